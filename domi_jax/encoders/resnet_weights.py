"""ResNet weights from a safetensors file with the layer names of timm and torchvision."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load_file

from domi_jax.core.errors import DomiError
from domi_jax.encoders.hub import ModelFiles
from domi_jax.models.network import Network, Tree

RESNETS = ("resnet18", "resnet50")
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# Batch norm starts its statistics as a plain average. After so many steps it keeps the loaded ones.
_SETTLED_STEPS = 1000.0


def load_resnet(files: ModelFiles) -> tuple[str, Tree]:
    """The architecture's name, and its standard variables."""
    config = files.read_json("config.json")
    # Variants such as resnetaa50 have ResNet-50's tensors, and compute something else with them.
    architecture = isinstance(config, dict) and (
        config.get("architecture") or config.get("model_type")
    )
    if architecture and architecture not in RESNETS:
        raise _not_a_resnet(files.name, f"its config.json names the architecture {architecture}")
    tensors = read_tensors(files.weights())
    model = "resnet50" if "layer1.0.conv3.weight" in tensors else "resnet18"
    variables = {}
    for path, leaf in flatten_dict(Network(model, (32, 32, 3)).shapes()).items():
        _, *layer, leaf_name = path
        if leaf_name == "steps":
            variables[path] = np.array(_SETTLED_STEPS, np.float32)
            continue
        name = ".".join([*layer, _TORCH_NAMES.get(leaf_name, leaf_name)])
        tensor = tensors.pop(name, np.empty(0))
        if tensor.ndim == 4:  # PyTorch's kernels are [out, in, h, w]
            tensor = tensor.transpose(2, 3, 1, 0)
        variables[path] = tensor.astype(np.float32)
        if variables[path].shape != leaf.shape:
            raise _not_a_resnet(files.name, f"its tensor {name} is missing or has another shape")
    for name in tensors:
        if name.startswith("layer") and not name.endswith("num_batches_tracked"):
            raise _not_a_resnet(files.name, f"it has the extra tensor {name}")
    return model, unflatten_dict(variables)


def resnet_preprocessing(files: ModelFiles) -> dict[str, Any]:
    """The settings in timm's config. Without one, the `input_size` is torchvision's."""
    config = files.read_json("config.json") or {}
    return {"input_size": (3, 224, 224)} | config.get("pretrained_cfg", config)


def _not_a_resnet(name: str, cause: str) -> DomiError:
    return DomiError(
        f"{name} is not a ResNet-18 or ResNet-50 with timm's or torchvision's names: {cause}"
    )


def read_tensors(files: Iterable[Path]) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    for file in files:
        try:
            tensors |= load_file(file)
        except (SafetensorError, OSError, TypeError) as error:
            raise DomiError(f"{file} is not a readable safetensors file: {error}") from error
    return tensors
