"""The part of the graph that turns `x` into scores, for each model that can be exported."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import helper

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.fingerprints import name_of
from domi_jax.learners.auto.dense import SQUASH, Layer
from domi_jax.learners.auto.learner import kinds_in
from domi_jax.learners.base import Model
from domi_jax.learners.estimator import ArrayModel, NamedArrays
from domi_jax.learners.network.trained import TrainedNetwork
from domi_jax.prediction.export.graph import Graph, Tensor, declared

_EXPORTABLE = "auto, linear, trees and the MLP can"


class Scorer(NamedTuple):
    """A model as a function of `(x[:, columns] - shift) * scale`.

    Attributes:
        scores: from that, in float64, to the number or the logits. For two classes, the second's
            logit will do.
        outputs: how many scores a row gets.
        trees: the arrays of each of its groups of trees.
    """

    columns: np.ndarray
    shift: np.ndarray
    scale: np.ndarray
    scores: Callable[[Graph, Tensor], Tensor]
    outputs: int
    trees: Sequence[NamedArrays] = ()

    @classmethod
    def of(cls, model: Model, learner: str) -> "Scorer":
        """Raises a `DomiError` that names what cannot be exported."""
        if model.plain is not model:
            raise DomiError(
                "an adapted model cannot be exported, since its prediction for a row depends on "
                f"the other rows of the domain; train without {keyword('adapt')}"
            )
        if isinstance(model, TrainedNetwork):
            return _network_scorer(model, learner)
        if not isinstance(model, ArrayModel):
            name = name_of(model.estimator)
            raise DomiError(f"your estimator {name} cannot be exported; {_EXPORTABLE}")
        arrays = model.arrays
        scores = {"auto": _blend, "linear": _linear, "trees": _boosted}[model.learner.name]
        trees = [part for part in (arrays, *kinds_in(arrays).values()) if "roots" in part]
        columns, shift, scale = (arrays[name] for name in ("columns", "shift", "scale"))
        return cls(columns, shift, scale, partial(scores, arrays), len(arrays["bias"]), trees)

    def __call__(self, graph: Graph, x: Tensor) -> Tensor:
        centred = graph("Sub", graph("Gather", x, self.columns, axis=1), self.shift)
        return self.scores(graph, graph.cast(graph("Mul", centred, self.scale)))


def _network_scorer(model: TrainedNetwork, backbone: str) -> Scorer:
    name = model.config.model_name
    if not isinstance(model.config.model, str):
        raise DomiError(f"your module {name} cannot be exported; {_EXPORTABLE}")
    if name != "mlp" or len(model.input_shape) > 1:
        raise DomiError(
            f"the image network {name} cannot be exported; a model of the vectors of an "
            f"{keyword('encoder')} can"
        )
    if model.phase.overrides("predict"):
        raise DomiError(
            f"your backbone {backbone} cannot be exported, since it has its own predict"
        )
    layers = [
        (part[key]["kernel"], part[key]["bias"])
        for part in (model.params["encoder"], model.params["classes"])
        for key in sorted(part)
    ]
    shift, scale = (array.astype(np.float32) for array in model.scaling)
    columns = np.flatnonzero(scale) if scale.any() else np.arange(1)
    layers[0] = layers[0][0][columns], layers[0][1]

    def scores(graph: Graph, x: Tensor) -> Tensor:
        outputs = _dense(layers, graph, x)
        return outputs if model.label_scale is None else _scaled(graph, outputs, *model.label_scale)

    return Scorer(columns, shift[columns], scale[columns], scores, len(layers[-1][1]))


def _linear(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    return _dense([(arrays["weights"], arrays["bias"])], graph, x)


def _dense(layers: Sequence[Layer], graph: Graph, x: Tensor) -> Tensor:
    for depth, (weights, bias) in enumerate(layers):
        x = graph("MatMul", graph("Max", x, 0.0) if depth else x, graph.cast(weights))
        x = graph("Add", x, graph.cast(bias))
    return x


def _scaled(graph: Graph, outputs: Tensor, mean: float, spread: float) -> Tensor:
    return graph("Add", graph("Mul", outputs, float(spread)), float(mean))


def _boosted(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    values = graph.cast(graph("Gather", arrays["value"], _leaves(arrays, graph, x)))
    by_round = graph("Reshape", values, [-1, *arrays["roots"].shape])
    return graph("Add", graph("ReduceSum", by_round, [1], keepdims=0), graph.cast(arrays["bias"]))


def _extra_trees(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    values = graph.cast(graph("Gather", arrays["value"], _leaves(arrays, graph, x)))
    mean = graph("ReduceMean", values, [1], keepdims=0)
    if "floor" not in arrays:
        return mean
    return graph("Log", graph("Add", mean, graph.cast(arrays["floor"])))


def _leaves(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    """`[n, trees]`, the node at which each row ends.

    ONNX's own operators for trees are deprecated, or hold one number in a leaf. So a loop takes
    every row one step down every tree, until the deepest leaf is reached.
    """
    roots, left, right = arrays["roots"].ravel(), arrays["left"], arrays["right"]
    depth, level = 0, roots
    while len(level := level[left[level] != level]):
        depth, level = depth + 1, np.concatenate([left[level], right[level]])

    body = graph.inner()
    step, goes_on, nodes = (body.new_name() for _ in range(3))
    cells = body(
        "GatherElements", x, body("Gather", arrays["column"].astype(np.int32), nodes), axis=1
    )
    is_above = body("Greater", cells, body.cast(body("Gather", arrays["threshold"], nodes)))
    children = (body("Gather", side.astype(np.int32), nodes) for side in (right, left))
    outputs = [
        declared(body("Identity", goes_on), bool, []),
        declared(body("Where", is_above, *children), np.int32, None),
    ]
    inputs = [declared(step, np.int64, []), declared(goes_on, bool, [])]
    loop = helper.make_graph(
        body.nodes, "step", [*inputs, declared(nodes, np.int32, None)], outputs
    )
    shape = graph("Concat", graph("Shape", x, end=1), [1], axis=0)
    start = graph("Expand", roots.astype(np.int32), shape)
    return graph("Loop", np.int64(max(depth, 1)), np.True_, start, body=loop)


def _blend(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    """As `AutoLearner.scores`."""
    total = graph.cast(arrays["bias"])
    for kind, part in kinds_in(arrays).items():
        outputs = _KINDS.get(kind, _dense_kind)(part, graph, x)
        if "label" in part:
            outputs = _scaled(graph, outputs, *part["label"])
        if "highest" in part:
            outputs = graph("Exp", graph("Min", outputs, graph.cast(part["highest"])))
        total = graph("Add", total, graph("Mul", outputs, graph.cast(part["weight"])))
    return total


def _dense_kind(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    depth = sum(name.startswith("weights") for name in arrays)
    if depth > 1:
        length = graph("Sqrt", graph("Add", graph("Mul", x, x), SQUASH**2))
        x = graph("Mul", graph("Div", x, length), SQUASH)
    return _dense([(arrays[f"weights{i}"], arrays[f"bias{i}"]) for i in range(depth)], graph, x)


def _boosted_kind(arrays: NamedArrays, graph: Graph, x: Tensor) -> Tensor:
    scores = _boosted(arrays, graph, x)
    has_two_classes = len(arrays["bias"]) == 1 and "label" not in arrays
    return graph("Mul", scores, np.array([-0.5, 0.5])) if has_two_classes else scores


_KINDS = {"boosted_trees": _boosted_kind, "extra_trees": _extra_trees}
