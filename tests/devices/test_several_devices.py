import json
import socket
import stat
from pathlib import Path

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.core.records import load_records
from domi_jax.devices.hardware import unused_gpu


@pytest.mark.parametrize(
    ("model", "backbones", "steps"),
    [
        pytest.param("convnet", "coral", 2, marks=pytest.mark.slow),
        ("mlp", "erm dann matchdg fish mmd invdann group_dro irm vrex mixup", 11),
    ],
)
def test_three_and_four_devices_compute_what_one_does(python, model, backbones, steps):
    script = Path(__file__).with_name("on_many_devices.py")
    out, log = python(script, model, *backbones.split(), JAX_NUM_CPU_DEVICES="4").communicate(
        timeout=600
    )
    assert out, log
    errors = json.loads(out)
    assert len(errors) == steps + (3 if model == "mlp" else 0)
    assert {name: error for name, error in errors.items() if not error < 1e-3} == {}


def in_two_processes(python, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    joining = ("--coordinator", address, "--process")
    jobs = [python("-m", "domi_jax", *arguments, *joining, f"{i}/2") for i in (1, 2)]
    try:
        logs = [job.communicate(timeout=300)[1] for job in jobs]
    finally:
        for job in jobs:
            job.kill()
    assert [job.returncode for job in jobs] == [0, 0], logs
    assert "2 × cpu in 2 processes" in logs[0]


@pytest.fixture
def archive(tmp_path):
    random = np.random.default_rng(0)
    images = random.random((120, 8, 8, 1), np.float32)
    np.savez(tmp_path / "data.npz", x=images, y=np.arange(120) % 2, domain=np.arange(120) // 24)
    return str(tmp_path / "data.npz")


@pytest.mark.slow
def test_two_processes_give_the_weights_of_one(python, archive, tmp_path):
    command = ["train", archive, "--backbone", "dann", "--model", "convnet", "--epochs", "2"]
    in_two_processes(python, *command, "--out", tmp_path / "two")
    assert main([*command, "--out", str(tmp_path / "one")]) == 0
    two, one = (domi.Result.load(tmp_path / name / "model.safetensors") for name in ("two", "one"))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4),
        (two.params, two.stats),
        (one.params, one.stats),
    )


@pytest.mark.slow
def test_two_processes_divide_a_sweep(python, archive, tmp_path):
    options = "--domains 2 --features raw --model mlp --epochs 1 --seeds 3 --samplers greedy"
    command = ["compare", archive, *options.split(), "--no-controls", "--out"]
    in_two_processes(python, *command, tmp_path / "two")
    assert main([*command, str(tmp_path / "one")]) == 0
    two, one = ([r.history for r in load_records(tmp_path / name)] for name in ("two", "one"))
    assert len(two) == 6
    assert two == [[pytest.approx(row, abs=1e-4) for row in history] for history in one]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="JAX has an accelerator here")
def test_a_gpu_that_jax_does_not_use_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert unused_gpu() is None
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-1)'\n")
    tool.chmod(stat.S_IRWXU)
    assert unused_gpu() == "GPU 0: Tesla T4"
