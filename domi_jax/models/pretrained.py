"""ResNet weights from a safetensors file with the layer names of timm and torchvision."""

from pathlib import Path

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load_file

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.models.network import Network, Tree

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)

_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_SETTLED = 1000.0  # batch-norm steps: enough that the running statistics are kept


def load_pretrained(weights: PathLike) -> tuple[str, Tree]:
    """The model's name and standard variables, from a local file or a Hugging Face hub name."""
    try:
        tensors = load_file(_locate(weights))
    except (SafetensorError, OSError, TypeError) as error:
        raise DomiError(f"{weights} is not a readable safetensors file: {error}") from error
    model = "resnet50" if "layer1.0.conv3.weight" in tensors else "resnet18"
    variables = {}
    for path, leaf in flatten_dict(Network(model, (32, 32, 3)).shapes()).items():
        _, *layer, kind = path
        if kind == "steps":
            variables[path] = np.array(_SETTLED, np.float32)
            continue
        name = ".".join([*layer, _NAMES.get(kind, kind)])
        tensor = tensors.pop(name, np.empty(0))
        variables[path] = (tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor).astype(
            np.float32
        )
        if variables[path].shape != leaf.shape:
            raise _foreign(weights, f"its tensor {name} is missing or has another shape")
    for name in tensors:
        if name.startswith("layer") and not name.endswith("num_batches_tracked"):
            raise _foreign(weights, f"it has the extra tensor {name}")
    return model, unflatten_dict(variables)


def _foreign(weights: PathLike, cause: str) -> DomiError:
    return DomiError(
        f"{weights} is not a ResNet-18 or ResNet-50 with timm's or torchvision's names: {cause}"
    )


def _locate(weights: PathLike) -> str:
    path = Path(weights)
    if path.is_dir():
        return str(path / "model.safetensors")
    if path.exists() or path.suffix == ".safetensors":
        return str(path)
    if len(path.parts) != 2:
        raise DomiError(
            f"{weights} is neither a safetensors file nor a hub name such as timm/resnet18.a1_in1k"
        )
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(path.as_posix(), "model.safetensors")
    except Exception as error:  # the hub client's errors share no base class
        raise DomiError(
            f"cannot fetch {weights} from the Hugging Face hub ({type(error).__name__}); "
            "download its model.safetensors and give that file's path"
        ) from error
