"""Pretrained encoders of photos, each with the preprocessing that its weights were made for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from domi_jax.core.encoding import EncoderUsage
from domi_jax.core.errors import DomiError
from domi_jax.encoders.base import Crop
from domi_jax.encoders.frozen_network import Forward, FrozenNetwork, checked
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.int8 import in_8_bits
from domi_jax.encoders.resnet_weights import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    load_resnet,
    resnet_preprocessing,
)
from domi_jax.encoders.transformer_weights import vision_model
from domi_jax.models.layers import Engine
from domi_jax.models.network import Network, Tree

CALLS_AT_ONCE = 16


@dataclass(frozen=True)
class Normalised:
    """Pixels travel to the devices as bytes. The weights are `(params, mean, deviation)`."""

    program: Callable[..., jax.Array]

    def __call__(self, shared: jax.Array, weights: Tree, photos: jax.Array) -> jax.Array:
        params, mean, deviation = weights
        return self.program(shared, params, (photos - mean) / deviation)


class PhotoEncoder(FrozenNetwork):
    reads = "photos"
    usage = EncoderUsage(whole_photo=True)
    on_a_core = 1

    @property
    def at_once(self) -> int:  # type: ignore[override]
        return CALLS_AT_ONCE * self.layout.seats * self.share(1)

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        vectors: dict[int, np.ndarray] = {}
        for shape in dict.fromkeys(photo.shape for photo in inputs):
            rows = [at for at, photo in enumerate(inputs) if photo.shape == shape]
            found = self.run(self.share(self.on_a_core), np.stack([inputs[at] for at in rows]))
            vectors.update(zip(rows, found, strict=True))
        return np.stack([vectors[at] for at in range(len(inputs))])

    def set_weights(self, params: Tree, mean: Any, deviation: Any, top: float = 255) -> None:
        """`mean` and `deviation` are in units of `top`."""
        levels = (
            np.broadcast_to(np.float32(each), 3) * np.float32(top) for each in (mean, deviation)
        )
        self.weights = params, *levels


class Dinov2(PhotoEncoder):
    has_int8 = True

    def __init__(self, files: ModelFiles) -> None:
        config = files.settings("config.json")
        files.require("preprocessor_config.json")
        how = files.settings("preprocessor_config.json")
        self.crop = crop = _crop_of(how)
        self.identify(files)
        module, params = vision_model(config, files.weights())
        self._module, self.step = module, module.patch
        params = checked(params, module, np.zeros((1, *crop.size, 3), np.float32))
        mean, deviation = (
            (how["image_mean"], how["image_std"]) if how.get("do_normalize", True) else (0, 1)
        )
        factor = how.get("rescale_factor", 1 / 255) if how.get("do_rescale", True) else 1
        self.set_weights(params, mean, deviation, 1 / factor)

    @property
    def program(self) -> Normalised:  # type: ignore[override]
        form = replace(self._module.form, int8=self.usage.int8)
        return Normalised(Forward(self._module.clone(form=form)))

    def weights_in_8_bits(self) -> Tree:
        assert self.crop is not None
        params, mean, deviation = self.weights
        photos = (_made_up_scenes(*self.crop.size) - mean) / deviation
        return in_8_bits(self._module, params, photos), mean, deviation


def _made_up_scenes(height: int, width: int) -> np.ndarray:
    """A few things before a plain background, which excites the same large channels as photos."""
    random, scenes = np.random.RandomState(0), []  # it draws the same in every NumPy
    for _ in range(4):
        corners = Image.fromarray(random.randint(256, size=(2, 2, 3), dtype=np.uint8))
        scenes.append(scene := corners.resize((width, height), Image.Resampling.BICUBIC))
        for size in (0.22, 0.13, 0.05, 0.035, 0.02):
            centre, radii = random.uniform(0.2, 0.8, 2), size * np.array([1, 0.6])
            box = np.ravel([centre - radii, centre + radii] * np.array([width, height]))
            ImageDraw.Draw(scene).ellipse(box.tolist(), tuple(random.randint(256, size=3)))
    return np.array(scenes)


def _crop_of(how: dict[str, Any]) -> Crop:
    size, kept = how["size"], how["crop_size"]
    by_short_side = isinstance(size, int) or "shortest_edge" in size
    if not (by_short_side and how.get("do_resize", True) and how.get("do_center_crop", True)):
        raise DomiError("its preprocessing does not resize the short side and crop the centre")
    return Crop(
        size if isinstance(size, int) else size["shortest_edge"],
        (kept, kept) if isinstance(kept, int) else (kept["height"], kept["width"]),
        Image.Resampling(how.get("resample", Image.Resampling.BICUBIC)),
    )


@dataclass(frozen=True)
class _Features:
    model: str
    engine: Engine

    def __call__(self, shared: jax.Array, variables: Tree, photos: jax.Array) -> jax.Array:
        network = Network(self.model, photos.shape[1:], self.engine)
        return network.embed(network.pack(variables["params"]), variables["stats"], photos)


class PretrainedResNet(PhotoEncoder):
    """By timm's config, or without one by torchvision's preprocessing."""

    on_a_core = 8
    step = 32

    def __init__(self, files: ModelFiles) -> None:
        how = resnet_preprocessing(files)
        _, height, width = how["input_size"]
        resample = Image.Resampling[how.get("interpolation", "bilinear").upper()]
        self.crop = Crop(int(height / how.get("crop_pct", 0.875)), (height, width), resample)
        self.identify(files)
        model, variables = load_resnet(files)
        self.set_weights(variables, how.get("mean", IMAGENET_MEAN), how.get("std", IMAGENET_STD))
        self.program = Normalised(_Features(model, Engine(self.layout.platform != "cpu")))
