"""`Result`: a trained model with its history, and its file."""

from dataclasses import asdict, dataclass, field
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from domi_jax.backbones import Phase
from domi_jax.core.data import Name, as_inputs
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.models.network import Tree
from domi_jax.training.checkpoints import read_checkpoint, write_checkpoint
from domi_jax.training.config import TrainConfig
from domi_jax.training.devices import Layout
from domi_jax.training.feed import Feed, Inputs, Scaling
from domi_jax.training.programs import Predictor


@dataclass(frozen=True, eq=False)
class Result:
    """A trained model.

    Attributes:
        history: per epoch, the `phase`, `epoch`, `step`, `loss` and the held-out metrics.
        best_epoch: the epoch of the best validation metric, whose weights these are. None
            without validation data: then they are the last epoch's.
        params, stats: NumPy weights in the model's standard shapes.
    """

    backbone: str
    config: TrainConfig
    input_shape: tuple[int, ...]
    class_names: list[Name]
    best_epoch: int | None
    history: list[dict[str, Any]] = field(repr=False)
    params: Tree = field(repr=False)
    stats: Tree = field(repr=False)
    scaling: Scaling = field(repr=False)

    @property
    def metrics(self) -> dict[str, Any]:
        """The row of `history` that belongs to these weights."""
        last = self.history[-1]
        return (
            last if self.best_epoch is None else self.history[self.best_epoch - last["epoch"] - 1]
        )

    @property
    def test_accuracy(self) -> float | None:
        return self.metrics.get("test_accuracy")

    @property
    def maximal_accuracy(self) -> float | None:
        """The peak of test accuracy over epochs: an oracle figure, since the test set picks it."""
        return peak(self.history, "test_accuracy")

    def predict(self, x: Any) -> np.ndarray:
        """A label for each row, by the names in the training data."""
        x = as_inputs(x)
        return np.array(self.class_names)[outputs(self, "logits", x, np.arange(len(x))).argmax(1)]

    def features(self, x: Any) -> np.ndarray:
        """The encoder's output `[n, d]`, in evaluation mode."""
        x = as_inputs(x)
        return outputs(self, "features", x, np.arange(len(x)))

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `Result.load` reads."""
        about = {name: getattr(self, name) for name in _DESCRIBED} | {"config": asdict(self.config)}
        tree = {"params": self.params, "stats": self.stats, "scaling": self.scaling._asdict()}
        write_checkpoint(path, "model", tree, about)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        tensors, about = read_checkpoint(path, "model")
        tree = unflatten_dict(tensors, sep="/")
        try:
            about |= {
                "config": TrainConfig(**about["config"]),
                "input_shape": tuple(about["input_shape"]),
                "scaling": Scaling(**tree["scaling"]),
            }
            return cls(params=tree["params"], stats=tree.get("stats", {}), **about)
        except (KeyError, TypeError) as error:
            raise DomiError(f"{path} is a damaged model file: {error}") from error


_DESCRIBED = ("backbone", "input_shape", "class_names", "best_epoch", "history")


def peak(history: list[dict[str, Any]], column: str) -> float | None:
    return max((row[column] for row in history if column in row), default=None)


def outputs(result: Result, output: str, x: Inputs, rows: np.ndarray) -> np.ndarray:
    """The "features" or "logits" of `x[rows]`, read as they are needed."""
    layout = Layout.one_run(jax.local_devices())
    network = result.config.network(_network_input(result, x.shape[1:]), layout).on_one_device()
    params = {
        "encoder": network.pack(result.params["encoder"]),
        "classes": result.params["classes"],
    }
    weights = layout.place([(params, result.stats, result.scaling)])
    predictor = Predictor(layout, [x], [rows], Feed(layout, [x], None))
    return predictor(output, Phase(network, len(result.class_names), 1), *weights)[0]


def _network_input(result: Result, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A ResNet pools over space, so it takes any image size; the other models take their own."""
    expected = result.input_shape
    if len(shape) == len(expected) == 3 and shape[-1] in (1, expected[-1]):
        shape = (*shape[:2], expected[-1])
        if result.config.model.startswith("resnet"):
            return shape
    if shape != expected:
        raise DomiError(f"x has rows of shape {shape}, but the model was trained on {expected}")
    return shape
