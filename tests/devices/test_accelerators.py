"""The programs lower for the accelerators, which takes none of them."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.backbones import BACKBONES
from domi_jax.backbones.fish import FISH_WILDS
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import TrainConfig
from domi_jax.method.invdann import INVDANN
from domi_jax.models.layers import Engine
from domi_jax.models.network import Network
from domi_jax.sampling import choose, programs

PROGRAMS = runpy.run_path(str(Path(__file__).with_name("programs_to_lower.py")))
PLATFORMS = {"cuda": "float32", "tpu": "bfloat16"}


def lowered(program, arguments, platform, **named):
    text = program.trace(*arguments, **named).lower(lowering_platforms=(platform,)).as_text()
    assert "lapack" not in text and "callback" not in text
    assert "inlineable" not in text and "xla_cpu" not in text
    return text


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    "backbone", [*BACKBONES.values(), INVDANN, FISH_WILDS], ids=lambda b: b.name
)
def test_every_backbone(backbone, platform):
    layout = Layout(tuple(jax.devices()[:1]), False, 2)
    network = Network("convnet", (16, 16, 1), Engine(True, PLATFORMS[platform]))
    made = [PROGRAMS["training"](layout, backbone, network, n) for n in range(len(backbone.phases))]
    for program, arguments in [*made, PROGRAMS["prediction"](layout, backbone, network, 8)]:
        # JAX's pmap lowers only for its own devices, so this takes the function inside it.
        inner = jax.jit(jax.vmap(program.__wrapped__))
        assert "convolution" in lowered(inner, arguments, platform)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_samplers(platform, monkeypatch):
    function, arguments = PROGRAMS["draws"](61, 5, 10)
    lowered(jax.jit(function), arguments, platform)

    call, seen = programs.Program.__call__, set()

    def lowering(program, *arguments, **named):
        if program not in seen:
            seen.add(program)
            with programs.float64():
                lowered(program.jitted, arguments, platform, **named)
        return call(program, *arguments, **named)

    monkeypatch.setattr(programs.Program, "__call__", lowering)
    features = np.random.default_rng(0).normal(size=(300, 4))
    for sampler in ("dpp", "greedy", "kcenter", "coverage"):
        choose(features[:40], 3, sampler), choose(features, 20, sampler, rank=64)
    data = domi.DomainData(features, features[:, 0] > 0, np.arange(300) % 6)
    domi.select(data, 2, sampler="proxy", examples=0.5)
    assert len(seen) > 10


def test_a_tpu_computes_in_bfloat16_unless_asked(blobs, monkeypatch):
    assert TrainConfig().suited_to(blobs(), 16).precision == "float32"
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert TrainConfig().suited_to(blobs(), 16).precision == "bfloat16"
    assert TrainConfig(precision="float32").suited_to(blobs(), 16).precision == "float32"


def test_backward_passes_multiply_in_float32_too():
    layout = Layout(tuple(jax.devices()[:1]))
    network = Network("convnet", (136, 136, 3), Engine(False, "float32"))
    program, arguments = PROGRAMS["training"](layout, BACKBONES["erm"], network, steps=1)
    text = lowered(jax.jit(jax.vmap(program.__wrapped__)), arguments, "cuda")
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert len(products) > 10 and all("HIGHEST" in line for line in products)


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
