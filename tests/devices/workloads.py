"""Calls that, between them, make the package build every program that it has.

A new `jit` or `pmap` needs a call here that reaches it, or `check_programs.py` fails.
"""

import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file

import domi_jax as domi
from domi_jax.backbones import BACKBONES
from domi_jax.backbones.fish import FISH_WILDS
from domi_jax.data.benchmarks.base_images import idx_bytes
from domi_jax.data.benchmarks.rotation import rotate
from domi_jax.encoders.lookup import find_encoder
from domi_jax.encoders.precision import with_precision
from domi_jax.models.network import Network
from domi_jax.sampling import (
    KERNELS,
    SAMPLERS,
    Chooser,
    choose,
    kernel_matrix,
    sample_kdpp,
    streamed_factor,
)
from domi_jax.strategies import STRATEGIES
from domi_jax.study.paper.running import run_study

TINY = runpy.run_path(str(Path(__file__).parents[1] / "encoders" / "tiny.py"))
DINOV2_SMALL = TINY["ModelSize"](384, 6, 12, 1536, patch=14, grid=37, crop=224)
MINILM = TINY["ModelSize"](384, 12, 6, 1536)
ALL_BACKBONES = BACKBONES | {"fish_wilds": FISH_WILDS}
RANDOM = np.random.default_rng(0)


class Workload(NamedTuple):
    """`run` is called in an empty folder. No product of floats may fall below the `precision`."""

    run: Callable[[], object]
    devices: int = 1
    precision: str = "float32"


def rows(shape, count=64, domains=4, classes=3):
    """Vectors or photos. Without classes, the label is a number."""
    if len(shape) == 1:
        x = RANDOM.standard_normal((count, *shape), np.float32)
    else:
        x = RANDOM.integers(256, size=(count, *shape), dtype=np.uint8)
    y = RANDOM.integers(classes, size=count) if classes else RANDOM.normal(size=count)
    return domi.DomainData(x, y, np.arange(count) % domains)


def training(backbone, model, shape, devices=1, classes=3, count=64, domains=4, **options):
    def run():
        data = rows(shape, count, domains, classes)
        weights = {"pretrained": resnet_file(model)} if options.get("pretrained") else {}
        how = {"model": model, "epochs": 1, "validation": data, "score": False, "adapt": False}
        domi.train(data, None, ALL_BACKBONES[backbone], **how | options | weights).predict(data)

    return Workload(run, devices, options.get("precision", "float32"))


def stacked(backbone, model, shape, devices=1):
    def run():
        how = {"search": 2 * devices, "seeds": 1, "model": model, "epochs": 1}
        held_out = {"validation": rows(shape), "test": rows(shape)}
        domi.compare_learners(rows(shape), [ALL_BACKBONES[backbone]], **how, **held_out)

    return Workload(run, devices)


def resnet_file(model):
    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    tensors = {
        ".".join([*layer, names.get(name, name)]): np.ascontiguousarray(
            array.transpose(3, 2, 0, 1) if array.ndim == 4 else array
        )
        for (_, *layer, name), array in flatten_dict(Network(model, (32, 32, 3)).init(0)).items()
        if name != "steps"
    }
    save_file(tensors, "resnet.safetensors")
    return Path("resnet.safetensors").absolute()


class OwnModule(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        x = nn.BatchNorm(not train)(nn.Conv(8, (3, 3))(x))
        return nn.Dense(8)(nn.Dropout(0.1, deterministic=not train)(x.mean((1, 2))))


def small_draws():
    features = RANDOM.normal(size=(60, 4))
    for sampler in SAMPLERS:
        choose(features, 5, sampler)
    choose(features, 20)
    choose(features, 5, weights=np.geomspace(1, 1e-90, 60))  # too wide for an eigensolver
    Chooser(features, 5).draw(lists=256)
    sample_kdpp(jax.random.key(0), kernel_matrix(features), 5)


def large_draws():
    features = RANDOM.normal(size=(600, 4))
    for sampler in ("greedy", "kcenter", "coverage"):
        choose(features, 5, sampler)
    choose(features, 20, rank=64, include=[0])
    with mock.patch.object(streamed_factor, "LARGEST_STORED", 0):
        choose(features, 20, rank=64)


def kernels():
    features = RANDOM.random((600, 4))
    for kernel in set(KERNELS) - {"precomputed"}:
        choose(features, 5, "greedy", kernel=kernel)
        kernel_matrix(features[:60], kernel)


def strategies():
    data = rows((6,), 240, 6)
    for sampler in STRATEGIES:
        domi.select(data, 3, sampler=sampler, features="raw")
    domi.select(data, 3, sampler="proxy", examples=0.5)


def domi_itself(model, shape):
    """invDANN for level 1, and the ERM of level 2."""
    data = rows(shape, 256)
    domi.select(data, 2, features="invdann", model=model, batches=0.5, featurizer_epochs=1)


def photo_encoder(make, precision="float32", suffix=""):
    encoder = with_precision(find_encoder(f"{make()}{suffix}"), precision, "precision")
    encoder([np.zeros((*encoder.crop.size, 3), np.uint8)])


def dinov2(size, precision="float32", suffix="", **kind):
    make = partial(TINY["make_dinov2"], size=size, **kind)
    return Workload(lambda: photo_encoder(lambda: make(Path.cwd()), precision, suffix))


def bert(size, precision="float32", **kind):
    def run():
        encoder = find_encoder(TINY["make_bert"](Path.cwd(), size=size, **kind))
        with_precision(encoder, precision, "precision")(["send water"])

    return Workload(run)


def resnet_encoder(model):
    return Workload(partial(photo_encoder, partial(resnet_file, model)))


def paper_preset():
    """The four seeds that a GPU takes at once, on random images as many as MNIST's."""
    for part, count in {"train": 60_000, "t10k": 10_000}.items():
        images = RANDOM.integers(256, size=(count, 28, 28), dtype=np.uint8)
        Path(f"{part}-images-idx3-ubyte").write_bytes(idx_bytes(images))
        Path(f"{part}-labels-idx1-ubyte").write_bytes(idx_bytes(images[:, 0, 0] % 10))
    run_study("paper", source=Path.cwd(), datasets=["mnist"], seeds=4, epochs=1)


def search(shape, count, backbones, **options):
    def run():
        data = rows(shape, count, domains=30)
        domi.compare_learners(data, backbones, epochs=1, **options)

    return Workload(run)


VECTORS, DIGITS, PHOTOS = (6,), (28, 28, 1), (32, 32, 3)
SHORT_DINOV2, SHORT_MINILM = DINOV2_SMALL._replace(depth=2), MINILM._replace(depth=2)

QUICK = {
    "small draws": Workload(small_draws),
    "large draws": Workload(large_draws),
    "strategies": Workload(strategies),
    "rotation": Workload(lambda: rotate(np.zeros((1, 28, 28), np.uint8), np.zeros(1))),
    "invdann, mlp": Workload(partial(domi_itself, "mlp", VECTORS)),
    **{f"{name}, mlp": training(name, "mlp", VECTORS) for name in ALL_BACKBONES},
    "augmented, enlarged and averaged": training(
        "erm", "convnet", (8, 8, 3), augment="domainbed", enlarge_to=16, average=True
    ),
    "convnet by matmuls": training("erm", "convnet", (136, 136, 3), convolutions="matmul"),
    "spurious input": training("erm", "mlp", VECTORS, spurious=np.arange(64) % 3),
    "own module, split": training("dann", OwnModule(), (8, 8, 1), devices=2),
    "stacked on two devices": stacked("erm", "mlp", VECTORS, devices=2),
    "tiny dinov2, int8": dinov2(TINY["TINY"], "int8", "+middle"),
    "tiny bert": bert(TINY["TINY"]),
}
"""They reach every `jit` and `pmap`, and every backbone."""

USUAL = {
    "kernels": Workload(kernels),
    "invdann, convnet": Workload(partial(domi_itself, "convnet", DIGITS)),
    **{f"{name}, convnet, stacked": stacked(name, "convnet", DIGITS) for name in ALL_BACKBONES},
    "regression": training("erm", "mlp", VECTORS, classes=0),
    **{
        f"{name}, spurious input": training(name, "mlp", VECTORS, spurious=np.arange(64) % 3)
        for name in ("fish", "irm", "mixup")  # they read a batch in ways of their own
    },
    "class weights": training("erm", "mlp", VECTORS, class_weights="balanced"),
    "fish, convnet, split": training("fish", "convnet", DIGITS, devices=2),
    **{
        precision: training("erm", "convnet", PHOTOS, augment="domainbed", precision=precision)
        for precision in ("tensorfloat32", "bfloat16")
    },
    "coral, resnet18": training("coral", "resnet18", DIGITS),
    "fine-tuned resnet50": training(
        "erm", "resnet50", PHOTOS, count=80, domains=5, pretrained=True, augment="domainbed"
    ),
    **{f"short dinov2, {name}": dinov2(SHORT_DINOV2, name) for name in ("float32", "int8")},
    **{f"short minilm, {name}": bert(SHORT_MINILM, name) for name in ("float32", "int8")},
    "resnet18 as an encoder": resnet_encoder("resnet18"),
}
"""Each network and each option that changes a program. A short encoder has two of its blocks."""

WIDE = {
    **{
        f"{name}, {model}": training(name, model, DIGITS)
        for model in ("convnet", "resnet18", "resnet50")
        for name in ALL_BACKBONES
        if f"{name}, {model}" not in USUAL
    },
    "invdann, resnet18": Workload(partial(domi_itself, "resnet18", DIGITS)),
    "erm, resnet18, split": training("erm", "resnet18", DIGITS, devices=2),
    "resnet18 by matmuls": training("erm", "resnet18", (64, 64, 3), convolutions="matmul"),
    **{f"dinov2, {name}": dinov2(DINOV2_SMALL, name, "+middle") for name in ("float32", "int8")},
    **{f"minilm, {name}": bert(MINILM, name) for name in ("float32", "int8")},
    "dinov2 with registers and SwiGLU": dinov2(TINY["TINY"], gated=True, registers=4),
    **{f"bert by {name}": bert(TINY["TINY"], pooling=name) for name in ("cls_token", "max_tokens")},
    "resnet50 as an encoder": resnet_encoder("resnet50"),
}
"""Every backbone on every network, and the encoders whole."""

MEMORY = {
    "the paper preset": Workload(paper_preset),
    "a search on vectors": search((384,), 30_000, ["erm", "mmd", "matchdg"], search=20),
    "a search on photos": search((64, 64, 3), 6_000, ["erm", "coral"]),
}
"""Whole jobs at their true sizes, cut to one epoch."""

SETS = {"quick": QUICK, "usual": USUAL, "wide": WIDE, "memory": MEMORY}
