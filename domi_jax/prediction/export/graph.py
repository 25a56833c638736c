"""Builds an ONNX graph one operator at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy.typing import DTypeLike
from onnx import (
    GraphProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

Tensor = str
"""The name of a value in the graph."""
Operand = Tensor | np.ndarray | np.generic | float | list[int]
"""Anything but a name becomes a constant. Python's numbers become float64 or int64."""


@dataclass(frozen=True)
class Graph:
    """Its own tensors' names begin with a space, which that of no table's column does."""

    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=count)

    def __call__(
        self, operator: str, *operands: Operand, **attributes: int | str | GraphProto
    ) -> Tensor:
        inputs, output = list(map(self.tensor, operands)), self.new_name()
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))  # type: ignore[arg-type]
        return output

    def new_name(self) -> Tensor:
        return f" {next(self.numbers)}"

    def tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(numpy_helper.from_array(array, self.new_name()))
        return self.constants[-1].name

    def cast(self, operand: Operand, dtype: DTypeLike = float) -> Tensor:
        return self("Cast", operand, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def side_by_side(self, parts: Sequence[Operand]) -> Tensor:
        return self("Concat", *parts, axis=1)

    def output(self, name: str, tensor: Tensor) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))

    def inner(self) -> "Graph":
        """For the body of a loop. It may read this graph's tensors."""
        return Graph([], self.constants, self.numbers)


def declared(name: str, dtype: DTypeLike, shape: Sequence[int | str] | None) -> ValueInfoProto:
    """A graph's input or output. Text has the type `object`."""
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )
