"""The programs lower for the accelerators, which takes none of them."""

import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.learners.config import TrainConfig
from domi_jax.models.cpu import winograd
from domi_jax.sampling import choose, programs

SCRIPT = Path(__file__).with_name("check_programs.py")
PACKAGE = Path(domi.__file__).parent


def faults(python, *arguments, package=PACKAGE):
    """What the script reports, which is nothing if it passes."""
    path = os.pathsep.join([str(package.parent), os.environ.get("PYTHONPATH", "")])
    process = python(SCRIPT, *arguments, PYTHONPATH=path)
    _, errors = process.communicate()
    return errors if process.returncode else None


@pytest.mark.parametrize("platform", ["cuda", pytest.param("tpu", marks=pytest.mark.slow)])
def test_every_program_lowers_at_its_precision_and_without_hints_for_cpus(python, platform):
    assert (found := faults(python, platform, "quick")) is None, found


@pytest.mark.slow
def test_the_check_finds_a_hint_a_rough_product_and_a_program_left_out(python, tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "domi_jax")
    for file, old, new in [
        ("jax_extras.py", "cpu=lambda", "cuda=lambda"),
        ("models/augmentation.py", "(1, axis))", "(1, axis), precision='default')"),
        ("models/reversal.py", "import jax\n", "import jax\nunused = jax.jit(abs)\n"),
    ]:
        (copy / file).write_text((copy / file).read_text("utf-8").replace(old, new), "utf-8")
    workloads = "small draws", "augmented, enlarged and averaged"
    found = faults(python, "cuda", *workloads, "--complete", package=copy)
    assert "_draw_small has the compiler hint inlineable" in found
    assert "TrainingProgram of Phase has a product below float32" in found
    assert "reversal.py:" in found and "augmentation.py:" not in found


def test_only_a_cpu_gets_the_hints_of_the_fast_convolution():
    x, kernel = np.zeros((1, 8, 8, 4), np.float32), np.zeros((3, 3, 4, 4), np.float32)
    traced = jax.jit(jax.grad(lambda *given: winograd.convolve(*given).sum())).trace(x, kernel)
    for platform in ("cpu", "cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert ("inlineable" in text) == (platform == "cpu")


def test_a_tpu_computes_in_bfloat16_unless_asked(blobs, monkeypatch):
    assert TrainConfig().suited_to(blobs(), 16).precision == "float32"
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert TrainConfig().suited_to(blobs(), 16).precision == "bfloat16"
    assert TrainConfig(precision="float32").suited_to(blobs(), 16).precision == "float32"


def test_choosing_works_beside_a_tpu_without_a_cpu_backend(monkeypatch):
    def no_cpu(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    features = np.random.default_rng(0).normal(size=(40, 4))
    expected = choose(features, 5)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(jax, "local_devices", no_cpu)
    monkeypatch.setattr(programs, "_device_context", programs._device_context.__wrapped__)
    assert np.array_equal(choose(features, 5), expected)
    monkeypatch.setattr(programs, "core_devices", lambda count: ())
    with pytest.raises(domi.DomiError, match="JAX_PLATFORMS=tpu,cpu"):
        choose(features, 5)
