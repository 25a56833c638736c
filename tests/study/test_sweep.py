import errno
import os
import time
from dataclasses import replace
from signal import SIGINT, default_int_handler
from signal import signal as set_handler

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.core.data import Splits
from domi_jax.core.records import load_records
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network import groups
from domi_jax.method import invdann
from domi_jax.method.invdann import DomainFeatures
from domi_jax.selection.config import SelectConfig
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.paper.running import changed_preset
from domi_jax.study.sweep.runner import Sweep
from domi_jax.study.sweep.specs import Protocol, Study

PROTOCOL = Protocol(SelectConfig(domains=4, batches=0.7, features="raw"), TrainConfig("mlp", 2))
STUDY = Study("test", PROTOCOL, ("blobs",), ("erm",), ("0", "1", "2"), seeds=3)

OPTIONS = (
    "--model mlp --features raw --levels 0 1 --backbones erm --epochs 3 --seeds 6 "
    "--train-per-domain 64 --validation-per-domain 4 --test-per-domain 50"
)
COMMAND = ["study", "quick", *OPTIONS.split(), "--out"]


@pytest.fixture(scope="module")
def benchmarks(blobs):
    return lambda name, seed: Splits(blobs(seed=seed), blobs(seed=50), blobs(seed=51), "made up")


def contents(folder):
    return [replace(record, seconds=0) for record in load_records(folder)]


def run(study, benchmarks, folder, **options):
    sweep = Sweep(study, benchmarks, folder, **options)
    sweep.run()
    return sweep.records()


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert main([*COMMAND, str(folder)]) == 0
    return contents(folder)


@pytest.mark.parametrize("signal", [9, 2])
def test_a_killed_sweep_resumes_to_the_records_of_an_uninterrupted_one(
    python, tmp_path, uninterrupted, signal
):
    # A shell's background jobs ignore Ctrl-C, and their children would inherit that.
    inherited = set_handler(SIGINT, default_int_handler)
    job = python("-m", "domi_jax", *COMMAND, tmp_path)
    set_handler(SIGINT, inherited)
    while job.poll() is None and len(list(tmp_path.glob("runs/[!.]*.json"))) < 3:
        time.sleep(0.005)
    job.send_signal(signal)
    log = job.communicate(timeout=120)[1]
    assert job.returncode == {9: -9, 2: 130}[signal], log
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/[!.]*.json")}
    assert 3 <= len(finished) < 12
    assert main([*COMMAND, str(tmp_path)]) == 0
    assert contents(tmp_path) == uninterrupted
    assert {path: path.stat().st_mtime_ns for path in finished} == finished


def test_a_full_disk_stops_the_sweep_and_loses_nothing(benchmarks, tmp_path, monkeypatch):
    run(STUDY, benchmarks, tmp_path / "whole")
    room = iter(range(4))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(domi.DomiError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        run(STUDY, benchmarks, tmp_path / "full")
    assert 0 < len(contents(tmp_path / "full")) < 9
    run(STUDY, benchmarks, tmp_path / "full")
    assert contents(tmp_path / "full") == contents(tmp_path / "whole")


def test_shards_merge_and_groups_change_nothing(benchmarks, tmp_path):
    whole = run(STUDY, benchmarks, tmp_path / "whole")
    parts = [run(STUDY, benchmarks, tmp_path / "parts" / str(i), shard=(i, 2)) for i in (1, 2)]
    assert list(map(len, parts)) == [6, 3]
    assert sorted(map(repr, contents(tmp_path / "parts"))) == sorted(
        map(repr, contents(tmp_path / "whole"))
    )
    for grouped, alone in zip(
        run(STUDY, benchmarks, tmp_path / "groups", at_once=3), whole, strict=True
    ):
        assert grouped.selection == alone.selection
        assert grouped.history == [pytest.approx(row, abs=1e-4) for row in alone.history]


def test_two_sweeps_share_a_folder_without_repeating_work(benchmarks, tmp_path):
    first, second = (Sweep(STUDY, benchmarks, tmp_path) for _ in range(2))
    claims = first._claims(1)
    assert next(claims)[0][0].seed == 0
    assert next(second._claims(1))[0][0].seed == 1
    claims.close()
    assert next(second._claims(1))[0][0].seed == 0


def test_other_settings_are_never_mixed_in(benchmarks, tmp_path):
    one_seed = replace(STUDY, seeds=1)
    longer = replace(one_seed, protocol=replace(PROTOCOL, train=TrainConfig("mlp", 3)))
    short, long = run(one_seed, benchmarks, tmp_path), run(longer, benchmarks, tmp_path)
    assert [len(record.history) for record in short + long] == [2, 2, 2, 3, 3, 3]
    assert short[0].protocol != long[0].protocol
    assert len(load_records(tmp_path)) == 6
    kernels = {path.stem for path in tmp_path.glob("kernels/*.json")}
    assert kernels == {f"test-blobs-{records[0].protocol}" for records in (short, long)}


def test_a_diverged_run_is_recorded_and_the_rest_go_on(benchmarks, tmp_path, caplog):
    protocol = replace(PROTOCOL, hyperparameters={"momentum": 1e9})
    study = replace(STUDY, protocol=protocol, backbones=("dann", "erm"), arms=("0",), seeds=1)
    diverged, sound = run(study, benchmarks, tmp_path)
    assert (diverged.test, diverged.history, sound.failure) == (None, [], None)
    assert "NaN" in diverged.failure
    assert "dann diverged" in caplog.text


def test_arms_share_their_featurizer_and_differ_only_as_they_should(
    benchmarks, tmp_path, monkeypatch
):
    trained, fit_one = [], invdann.fit_one
    monkeypatch.setattr(invdann, "fit_one", lambda *a: trained.append(a) or fit_one(*a))
    arms = ("1", "2", "random-batches", "level2-equal-steps", "level2@1", "examples", "even", "all")
    protocol = replace(PROTOCOL, select=SelectConfig(domains=4, batches=0.5, featurizer_epochs=1))
    study = replace(STUDY, protocol=protocol, arms=arms, backbones=("erm", "dann"), seeds=1)
    records = {r.arm: r for r in run(study, benchmarks, tmp_path) if r.backbone == "erm"}
    assert len(trained) == 1
    assert len({str(records[arm].selection["lists"]) for arm in list(records)[:6]}) == 1
    assert [r.history[0]["step"] for r in records.values()] == [3, 2, 2, 3, 3, 3, 3, 3]
    assert records["level2@1"].history == records["level1"].history
    assert records["even"].selection["lists"] == [["site00", "site02", "site05", "site07"]]
    assert records["all"].selection["rows"] == 8 * 48


def test_arms_added_on_another_machine_keep_the_domains_of_finished_ones(
    benchmarks, tmp_path, monkeypatch
):
    def domains(arms, folder):
        study = replace(STUDY, arms=arms, backbones=("erm", "fish"), seeds=1)
        return [record.selection["lists"] for record in run(study, benchmarks, tmp_path / folder)]

    before = domains(("2", "greedy"), "moved")
    means = DomainFeatures.domain_means
    monkeypatch.setattr(DomainFeatures, "domain_means", lambda *a: np.roll(means(*a), 1, axis=0))
    assert domains(("1", "greedy"), "moved") == before
    assert domains(("1", "greedy"), "fresh") != before
    for other in ("kcenter", "1+noise"):
        assert domains((other,), "moved") == domains((other,), "fresh")


def test_another_test_set_changes_neither_selection_nor_epoch(benchmarks, blobs, tmp_path):
    def other(name, seed):
        test = blobs(seed=7)
        return replace(
            benchmarks(name, seed), test=domi.DomainData(test.x, np.roll(test.y, 1), test.domain)
        )

    for a, b in zip(
        run(STUDY, benchmarks, tmp_path / "a"), run(STUDY, other, tmp_path / "b"), strict=True
    ):
        assert (a.selection, a.best_epoch) == (b.selection, b.best_epoch)
        assert a.test != b.test


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, 524])
def test_a_file_system_without_locks_neither_aborts_nor_hangs(
    benchmarks, tmp_path, monkeypatch, number
):
    def flock(*arguments):
        raise OSError(number, "no locks here")

    monkeypatch.setattr("fcntl.flock", flock)
    study = replace(STUDY, seeds=1, arms=("0",))
    dead = Sweep(study, benchmarks, tmp_path)._claims(1)
    next(dead)  # it may leave a marker file, as a dead job would
    assert len(run(study, benchmarks, tmp_path)) == 1


def test_a_group_that_runs_out_of_memory_is_split(benchmarks, tmp_path, monkeypatch, caplog):
    loop, most = groups.TrainingLoop, [1]

    def cramped(runs, *arguments):
        if len(runs) > most[0]:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return loop(runs, *arguments)

    monkeypatch.setattr(groups, "TrainingLoop", cramped)
    study = replace(STUDY, arms=("0",))
    assert len(run(study, benchmarks, tmp_path, at_once=3)) == 3
    assert "3 runs at once ran out of device memory" in caplog.text
    most[0] = 0
    with pytest.raises(domi.DomiError, match="one run does not fit"):
        run(study, benchmarks, tmp_path / "none")


def test_a_damaged_record_names_itself_and_is_made_anew(benchmarks, tmp_path, caplog):
    study = replace(STUDY, seeds=1)
    run(study, benchmarks, tmp_path)
    whole, path = contents(tmp_path), next(tmp_path.glob("runs/*.json"))
    path.write_bytes(path.read_bytes()[:100])
    assert len(load_records(tmp_path)) == 2
    assert path.name in caplog.text and "delete it and repeat" in caplog.text
    run(study, benchmarks, tmp_path)
    assert contents(tmp_path) == whole


def test_a_presets_hyperparameters_reach_its_runs(monkeypatch):
    protocol = replace(PROTOCOL, hyperparameters={"learning_rate": 0.5, "penalty_weight": 2})
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], protocol=protocol))
    study, _ = changed_preset("quick", {"hyperparameters": {"penalty_weight": 3}})
    assert study.protocol.hyperparameters == {"learning_rate": 0.5, "penalty_weight": 3}
