"""Builds a model's ONNX file, checks it, and writes it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from domi_jax.core import __version__
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, check_writable, plain_number, user_path, write_atomically
from domi_jax.core.types import Name
from domi_jax.learners.base import Model
from domi_jax.prediction.export.check import check_agreement, check_no_rare_category
from domi_jax.prediction.export.columns import encoded
from domi_jax.prediction.export.graph import Graph, Tensor, declared
from domi_jax.prediction.export.guide import description, program
from domi_jax.prediction.export.inputs import PREDICTION, PROBABILITIES, FileInput, file_inputs
from domi_jax.prediction.export.learners import Scorer
from domi_jax.report.tables import paragraph

_OPSET, _IR_VERSION = 20, 9  # the first that match text by patterns


@dataclass(frozen=True, repr=False)
class Exported:
    """A file that `export` wrote.

    Attributes:
        description: its inputs, outputs and limits.
        code: Python that defines `predict`, which prepares a table's columns and runs the file.
        rows, difference: the made-up rows on which it was compared with the model, and the
            greatest difference. That of a number is a share of how much the predictions vary.
    """

    path: Path
    description: str
    code: str
    class_names: list[Name]
    rows: int
    difference: float

    def __repr__(self) -> str:
        unit = "" if self.class_names else " of the predictions' spread"
        summary = paragraph(
            f"{self.path} runs in ONNX Runtime. On {self.rows:,} made-up rows, it differs from the "
            f"model by at most {self.difference:.1g}{unit}."
        )
        return f"{summary}\n\n{_guide(self.description, self.code)}"


def export(
    model: Model,
    encoding: Encoding,
    learner: str,
    path: PathLike,
    *,
    overwrite: bool,
    is_earlier: bool,
) -> Exported:
    """`Result.export`. `is_earlier` says that an earlier release trained the model."""
    path, scorer, inputs = user_path(path), Scorer.of(model, learner), file_inputs(encoding)
    if encoding.embedding and encoding.reader:
        raise DomiError(
            "this model of an earlier release cannot be exported, since domi.embed no longer makes "
            f"the vectors that {encoding.embedding.encoder} made for it; train it again"
        )
    if is_earlier:
        check_no_rare_category(encoding, scorer)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise DomiError(f"{path} must be the name of an .onnx file")
    if path.exists() and not overwrite:
        raise DomiError(f"{path} exists; give another name, or {keyword('overwrite', True)}")
    check_writable(path.parent)

    about = description(inputs, encoding, model.class_names, is_earlier)
    code = program(inputs, encoding, path.name)
    file = helper.make_model(
        _graph(inputs, encoding, scorer, model.class_names),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="domi-jax",
        producer_version=__version__,
        doc_string=_guide(about, code),
    )
    classes = json.dumps(model.class_names, default=plain_number)
    helper.set_model_props(file, {"learner": learner, "classes": classes, "python": code})
    rows, difference = check_agreement(file, model, encoding, inputs, scorer)
    write_atomically(path, file.SerializeToString(), overwrite)
    return Exported(path, about, code, model.class_names, rows, difference)


def _guide(about: str, code: str) -> str:
    return f"{about}\n\nThis Python prepares the inputs, and runs the file:\n\n{code.rstrip()}"


def _graph(
    inputs: list[FileInput], encoding: Encoding, scorer: Scorer, classes: Sequence[Name]
) -> onnx.GraphProto:
    graph, used = Graph(), np.isin(np.arange(math.prod(encoding.shape)), scorer.columns)
    x = encoded(graph, inputs, encoding, used)
    scores = scorer(graph, x)
    scores = graph("Add", scores, _zero_or_failure(graph, [graph.cast(x), scores]))
    if classes:
        if scorer.outputs == 1:  # the first of two classes has the logit 0
            scores = graph("Mul", scores, np.array([0.0, 1.0]))
        names = np.array(classes)
        graph.output(PROBABILITIES, graph("Softmax", scores, axis=1))
        best = graph("ArgMax", PROBABILITIES, axis=1, keepdims=0)
        graph.output(PREDICTION, graph("Gather", names, best))
        outputs = [
            declared(PROBABILITIES, float, ["n", len(classes)]),
            declared(PREDICTION, object if names.dtype.kind == "U" else names.dtype, ["n"]),
        ]
    else:
        graph.output(PREDICTION, graph("Squeeze", scores, [1]))
        outputs = [declared(PREDICTION, float, ["n"])]
    takes = [declared(one.name, one.dtype, ["n", *one.shape]) for one in inputs]
    return helper.make_graph(graph.nodes, "model", takes, outputs, graph.constants)


def _zero_or_failure(graph: Graph, tensors: list[Tensor]) -> Tensor:
    """`[n, 1]` zeros if all is finite. Otherwise the run fails, as `predict` does.

    ONNX has no assertion. But a runtime refuses an index out of range, and names that node.
    """
    values = graph.side_by_side(tensors)
    is_bad = graph("IsNaN", graph("ReduceSum", graph("Sub", values, values), [1]))
    zeros = graph("Gather", np.zeros(1), graph.cast(is_bad, np.int64))
    graph.nodes[-1].name = "An input is infinite, too large, or NaN where no gap is allowed"
    return zeros
