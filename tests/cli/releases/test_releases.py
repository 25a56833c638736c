"""What an earlier release offered still works, and what it wrote still opens."""

import csv
import importlib
import inspect
import pkgutil
import runpy
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import domi_jax as domi
from domi_jax.core.options import split_options
from domi_jax.core.records import load_records
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.report import Diagnosis
from domi_jax.selection.config import SelectConfig

ROOT = Path(__file__).parents[3]
SNAPSHOT = runpy.run_path(str(Path(__file__).with_name("snapshot.py")))
# Second names that the manual never showed; CHANGELOG.md has the upgrade steps.
REMOVED_FLAGS = {
    "study": {"--datasets", "--backbone"},
    "train": {"--learner"},
    "compare": {"--sampler", "--backbone"},
    "suggest": {"--backbone", "--overwrite"},
}
OPTIONS = {"select": [SelectConfig], "train": [TrainConfig, Tuning]}


def written_by(*releases):
    """For files that only some releases could write."""
    return pytest.mark.parametrize("release", releases, indirect=True)


def assert_same(now, before, place="the answers"):
    """Nested lists and dictionaries are equal, with fractions equal up to rounding."""
    if isinstance(before, dict):
        assert list(now) == list(before), place
        for key, value in before.items():
            assert_same(now[key], value, f"{place}[{key!r}]")
    elif isinstance(before, list):
        assert len(now) == len(before), place
        for position, value in enumerate(before):
            assert_same(now[position], value, f"{place}[{position}]")
    else:
        expected = pytest.approx(before, rel=1e-5, abs=1e-6) if type(before) is float else before
        assert now == expected, place


@written_by("e3cfad5")
def test_every_import_in_its_manual_still_works(release):
    assert "domi_jax.data.load_splits" in release["imports"]
    for dotted_name in release["imports"]:
        assert pkgutil.resolve_name(dotted_name) is not None, dotted_name


def attribute_or_field(owner, name):
    """A dataclass's field without a default is an attribute only of its instances."""
    fields = getattr(owner, "__dataclass_fields__", {})
    return fields[name] if name in fields else getattr(owner, name)


def test_every_name_and_argument_is_still_there(release):
    for place, before in release["names"].items():
        module, name = place.split(":")
        thing = reduce(attribute_or_field, name.split("."), importlib.import_module(module))
        if before is None:
            continue
        now = SNAPSHOT["parameters"](thing)
        assert now["positional"][: len(before["positional"])] == before["positional"], place
        moved = set(before["named"]) - {*now["positional"], *now["named"]}
        assert not moved or name in OPTIONS, place
        split_options(dict.fromkeys(moved), *OPTIONS.get(name, ()))
        known = {*before["positional"], *before["named"]}
        for added in inspect.signature(thing).parameters.values():
            optional = added.default is not added.empty or added.kind.name.startswith("VAR")
            assert added.name in known or optional, f"{place} now needs {added.name}"


def test_every_flag_is_still_there(release):
    for command, before in release["flags"].items():
        promised = set(before) - REMOVED_FLAGS.get(command, set())
        assert promised <= set(SNAPSHOT["flags"](command)), command


@pytest.mark.slow
@pytest.mark.usefixtures("photos", "molecules", "visits")
def test_its_documented_examples_run(release, domi_says, blobs, tmp_path):
    (tmp_path / "chosen").rename("chosen before")
    names = {"data": blobs()}
    for page, examples in release["examples"].items():
        if all(code in (ROOT / page).read_text("utf-8") for _, code in examples):
            continue  # the tests of today's manual run them
        if examples in (other["examples"].get(page) for other in release["later releases"]):
            continue  # the test of that release runs them
        names["selection"] = None
        for language, code in examples:
            if language == "sh" and code.startswith("domi "):
                for line in code.splitlines():
                    assert domi_says(line.removeprefix("domi ")), line
            elif language == "python" and "path/to" not in code:
                exec(code, names)
        if page == "README.md":
            assert names["result"].test_accuracy > 0.5
        if page == "docs/your-data.md":
            assert set(names["labels"]) == {"fox"}


@written_by("e3cfad5")
def test_its_seeds_give_the_same_selections(release, snapshots):
    before = release["expected"]["seeded"]
    # The first release had version 1 of the sampler. The two after it chose as this one does.
    assert all(snapshots[name]["expected"]["seeded"] == before for name in ("b5ed884", "fd9b31f"))
    assert [[options, SNAPSHOT["seeded_selection"](options)] for options, _ in before] == before


def test_its_selection_and_model_mean_what_they_did(release, domi_says):
    data, expected = domi.load("data.npz"), release["expected"]
    assert domi.Selection.load("chosen/selection.json").indices.tolist() == expected["indices"]
    domi_says("train data.npz --selection chosen/selection.json --epochs 1 --out again")
    assert load_records("again")[0].selection["rows"] == len(expected["indices"])
    model = domi.Result.load("trained/model.safetensors")
    assert model.predict(data.x).tolist() == expected["predictions"]
    np.testing.assert_allclose(model.features(data.x[:2])[:, :8], expected["features"], atol=1e-4)


@written_by("fd9b31f", "e3cfad5")
def test_its_models_of_tables_its_campaign_and_its_interrupted_command(release, domi_says):
    expected = release["expected"]
    for name, before in expected["tables"].items():
        domi.Result.load(f"{name}/model.safetensors").save("again")
        for path in (f"{name}/model.safetensors", "again"):
            now = SNAPSHOT["last_answer_column"](domi.Result.load(path))
            np.testing.assert_allclose(now, before, atol=1e-6)
        assert "Guessing" in domi_says(f"report {name}")
    assert domi.load("unlabelled.csv", label_sheets="campaign").y.tolist() == expected["labels"]
    domi_says(f"{SNAPSHOT['INTERRUPTED']} --out interrupted")
    losses = [row["loss"] for row in domi.Result.load("interrupted/model.safetensors").history]
    assert losses == pytest.approx(expected["interrupted"], rel=1e-3)


def test_its_interrupted_training_goes_on(release):
    steps = []
    result = domi.train(
        domi.load("data.npz"),
        backbone="dann",
        epochs=4,
        checkpoint="resume.safetensors",
        progress=lambda task, done, total: steps.append(done / total),
    )
    assert steps == [0.75, 1]
    losses = [row["loss"] for row in result.history]
    assert losses == pytest.approx(release["expected"]["losses"], rel=1e-3)


@pytest.mark.parametrize("folder", ["study", "both"])
def test_its_records_give_the_same_figures_also_when_packed(release, domi_says, folder):
    def figures():
        with Path(folder, "table.csv").open(encoding="utf-8-sig") as file:
            lines = [line for line in csv.reader(file) if line[0]]  # without the small studies
        return [line for line in lines if line[0] != "compare" or "oracle" not in line[6]]

    before, records = figures(), load_records(folder)
    for option in ("", "--pack"):
        domi_says(f"report {folder} {option}")
        assert figures() == before
    assert [path.suffix for path in Path(folder, "runs").iterdir()] == [".jsonl"]
    assert load_records(folder) == records


def test_its_study_is_not_run_again_and_its_pages_are_rebuilt(release, domi_says):
    assert "0 of 2 runs are left" in domi_says(f"{SNAPSHOT['COMMANDS'][3]} --dry-run")
    assert sum(Diagnosis.load("chosen/diagnosis.json").rows) == 256
    domi_says("report chosen")
    assert "ERM" in domi_says("report both") and "CORAL" in domi_says("report trained")
    assert Path("chosen/report.html").stat().st_size > 10_000


@written_by("b5ed884", "fd9b31f", "e3cfad5")
def test_its_comparison_is_not_run_again(release, domi_says):
    assert "0 of 10 runs are left" in domi_says(f"{SNAPSHOT['COMMANDS'][2]} --dry-run")


@written_by("e3cfad5")
def test_its_search_gives_the_same_table_and_is_not_taken_for_a_new_one(release, domi_says):
    table = Path("search/table.csv")
    before = table.read_bytes()
    runs = {path: path.read_bytes() for path in Path("search/runs").iterdir()}
    table.unlink()
    said = " ".join(domi_says("report search").split())
    # The hints name the data, which `report` knows only from .source.json.
    assert "domi train speakers.csv" in said and "from an earlier release" in said
    assert table.read_bytes() == before
    # Its settings were picked by another rule.
    assert "6 of 6 runs are left" in domi_says(f"{SNAPSHOT['SEARCH']} --dry-run")
    assert {path: path.read_bytes() for path in Path("search/runs").iterdir()} == runs


@written_by("e3cfad5")
@pytest.mark.parametrize("folder", SNAPSHOT["CALIBRATED_MODELS"])
def test_its_adapted_and_calibrated_models_give_the_same_answers(release, folder):
    """Its promises are now kept by stricter rules, so they may only have become more cautious."""
    before, now = release["expected"]["calibrated"][folder], SNAPSHOT["model_answers"](folder)
    for name in before.keys() & {"score", "adaptation"}:
        assert_same(now[name], before[name])
    for name in before["columns"].keys() - {"confidence", "set", "low", "high", "review"}:
        assert_same(now["columns"][name], before["columns"][name])
    assert list(now["unlike"]) == ["new5"]
    familiar = np.array(now["columns"]["unfamiliar"]) == ""
    assert familiar.mean() == pytest.approx(5 / 6)
    if "sets" in before:
        assert np.all(np.array(now["accepted"]) <= before["accepted"])
        assert np.mean(np.equal(now["sets"], before["sets"])[familiar]) > 0.95
        confidences = (np.array(each["columns"]["confidence"])[familiar] for each in (now, before))
        np.testing.assert_allclose(*confidences, atol=0.01)
    else:
        widths = (np.diff(each["intervals"])[familiar] for each in (now, before))
        np.testing.assert_allclose(*widths, rtol=0.1)

    domi.Result.load(folder).save(path := Path(folder, "model.safetensors"))
    np.testing.assert_equal(SNAPSHOT["model_answers"](folder), now)
    stored = load_file(path)
    assert not any(name.endswith(("/means", "/predicted", "/truth")) for name in stored)


@written_by("e3cfad5")
@pytest.mark.parametrize("folder", SNAPSHOT["NEXT_ROUNDS"])
def test_its_campaigns_keep_their_labels_and_go_on_with_the_same_round(release, folder):
    label_files = [*Path(folder).glob("round-*.csv"), *Path(folder).glob("labels/*.jsonl")]
    before = {path: path.read_bytes() for path in label_files}
    assert any(path.suffix == ".jsonl" for path in before)
    now, then = SNAPSHOT["campaign_answers"](folder), dict(release["expected"]["campaigns"][folder])
    # The intervals now allow for more, and "cannot tell" has a count of its own.
    for name, (count, *_) in then.pop("counts", {}).items():
        assert now["counts"][name][1] <= count <= now["counts"][name][2]
    (score, here), (score_then, here_then) = now["scores"], then.pop("scores")
    assert_same(score and score[0], score_then and score_then[0])
    assert here is here_then or here[1] <= here_then[0] <= here[2]  # its rows now have weights
    for answers in (now, then):  # random rows are now asked for in random order
        answers["next rows"] = sorted(answers["next rows"])
        answers["next sheet"] = [answers["next sheet"][0], sorted(answers["next sheet"][1])]
    assert_same({name: now[name] for name in then}, then)
    assert {path: path.read_bytes() for path in label_files} == before
