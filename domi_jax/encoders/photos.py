"""Pretrained encoders of photos, each with the preprocessing that its weights were made for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from domi_jax.core.encoding import EncoderUsage
from domi_jax.core.errors import DomiError
from domi_jax.encoders.base import Crop
from domi_jax.encoders.frozen_network import Forward, FrozenNetwork, check_shapes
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

DEVICE_CALLS_PER_WRITE = 16  # to the cache


@dataclass(frozen=True)
class Normalised:
    """Normalises pixels on the device, so that they can travel there as bytes."""

    program: Callable[..., jax.Array]

    def __call__(self, shared: jax.Array, weights: Tree, photos: jax.Array) -> jax.Array:
        normalised = (photos - weights["mean"]) / weights["deviation"]
        return self.program(shared, weights["network"], normalised)


class PhotoEncoder(FrozenNetwork):
    """Its weights are those of the `network`, and the pixels' `mean` and `deviation`."""

    reads = "photos"
    usage = EncoderUsage(whole_photo=True)
    core_batch = 1  # photos that a CPU core takes at a time

    @property
    def inputs_per_call(self) -> int:
        return DEVICE_CALLS_PER_WRITE * self.layout.seats * self.device_batch(1)

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        vectors: dict[int, np.ndarray] = {}
        for shape in dict.fromkeys(photo.shape for photo in inputs):
            rows = [row for row, photo in enumerate(inputs) if photo.shape == shape]
            photos = np.stack([inputs[row] for row in rows])
            outputs = self.run(self.device_batch(self.core_batch), photos)
            vectors.update(zip(rows, outputs, strict=True))
        return np.stack([vectors[row] for row in range(len(inputs))])

    def set_weights(
        self, network: Tree, mean: ArrayLike, deviation: ArrayLike, white: float = 255
    ) -> None:
        """`mean` and `deviation` are shares of the pixel value `white`."""

        def per_channel(share: ArrayLike) -> np.ndarray:
            return np.broadcast_to(np.asarray(share, np.float32), 3) * np.float32(white)

        self.weights = {
            "network": network,
            "mean": per_channel(mean),
            "deviation": per_channel(deviation),
        }


class Dinov2(PhotoEncoder):
    has_int8 = has_middle_layer = True

    def __init__(self, files: ModelFiles) -> None:
        config = files.read_json("config.json")
        files.require("preprocessor_config.json")
        settings = files.read_json("preprocessor_config.json")
        self.crop = crop = _crop_of(settings)
        self.identify(files)
        module, params = vision_model(config, files.weights())
        self._module, self.step = module, module.patch
        check_shapes(params, module, np.zeros((1, *crop.size, 3), np.float32))
        mean, deviation = 0, 1
        if settings.get("do_normalize", True):
            mean, deviation = settings["image_mean"], settings["image_std"]
        factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        self.set_weights(params, mean, deviation, white=1 / factor)

    @property
    def program(self) -> Normalised:
        config = replace(self._module.config, int8=self.usage.int8)
        module = self._module.clone(config=config, middle_layer=self.usage.middle_layer)
        return Normalised(Forward(module))

    def int8_weights(self) -> Tree:
        assert self.crop is not None
        scenes = _made_up_scenes(*self.crop.size)
        photos = (scenes - self.weights["mean"]) / self.weights["deviation"]
        return self.weights | {"network": in_8_bits(self._module, self.weights["network"], photos)}


def _made_up_scenes(height: int, width: int) -> np.ndarray:
    """A few ellipses on a smooth background. They excite the same large channels as photos."""
    random, scenes = np.random.RandomState(0), []  # it draws alike in every NumPy
    for _ in range(4):
        corners = Image.fromarray(random.randint(256, size=(2, 2, 3), dtype=np.uint8))
        scenes.append(scene := corners.resize((width, height), Image.Resampling.BICUBIC))
        for size in (0.22, 0.13, 0.05, 0.035, 0.02):
            centre, radii = random.uniform(0.2, 0.8, 2), size * np.array([1, 0.6])
            box = np.ravel([centre - radii, centre + radii] * np.array([width, height]))
            ImageDraw.Draw(scene).ellipse(box.tolist(), tuple(random.randint(256, size=3)))
    return np.array(scenes)


def _crop_of(settings: dict[str, Any]) -> Crop:
    size, crop_size = settings["size"], settings["crop_size"]
    by_short_side = isinstance(size, int) or "shortest_edge" in size
    if not (
        by_short_side and settings.get("do_resize", True) and settings.get("do_center_crop", True)
    ):
        raise DomiError("its preprocessing does not resize the short side and crop the centre")
    return Crop(
        size if isinstance(size, int) else size["shortest_edge"],
        (crop_size, crop_size)
        if isinstance(crop_size, int)
        else (crop_size["height"], crop_size["width"]),
        Image.Resampling(settings.get("resample", Image.Resampling.BICUBIC)),
    )


@dataclass(frozen=True)
class _ResNetFeatures:
    """A ResNet's forward pass, for photos of whatever size it gets."""

    model: str
    engine: Engine

    def __call__(self, shared: jax.Array, variables: Tree, photos: jax.Array) -> jax.Array:
        network = Network(self.model, photos.shape[1:], self.engine)
        return network.embed(network.pack(variables["params"]), variables["stats"], photos)


class PretrainedResNet(PhotoEncoder):
    """It preprocesses as timm's config says, or without one as torchvision does."""

    core_batch = 8
    step = 32

    def __init__(self, files: ModelFiles) -> None:
        settings = resnet_preprocessing(files)
        _, height, width = settings["input_size"]
        resample = Image.Resampling[settings.get("interpolation", "bilinear").upper()]
        self.crop = Crop(int(height / settings.get("crop_pct", 0.875)), (height, width), resample)
        self.identify(files)
        self._model, variables = load_resnet(files)
        self.set_weights(
            variables, settings.get("mean", IMAGENET_MEAN), settings.get("std", IMAGENET_STD)
        )

    @property
    def program(self) -> Normalised:
        return Normalised(
            _ResNetFeatures(self._model, Engine(native=self.layout.platform != "cpu"))
        )
