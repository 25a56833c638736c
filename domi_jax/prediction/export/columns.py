"""The part of the graph that encodes its inputs as `x`, as `data/columns` does for `predict`.

It rounds to float32 at the same steps, so that a value on a tree's threshold goes the same way.
"""

import math

import numpy as np

from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.missing import CODES, OFF, declared_numbers, new_codes
from domi_jax.data.columns.dates import PERIODS, TREND_OVERSHOOT
from domi_jax.prediction.export.categories import category_patterns, declared_pattern, positions_of
from domi_jax.prediction.export.graph import Graph, Tensor
from domi_jax.prediction.export.inputs import FileInput


def encoded(graph: Graph, inputs: list[FileInput], encoding: Encoding, used: np.ndarray) -> Tensor:
    """float32 `[n, d]`. The file does not name a category whose column of `x` is not `used`."""
    parts = []
    for one, (column, place) in zip(inputs, encoding.places(), strict=False):
        if column.kind == "category":
            parts.append(_one_hot(graph, one.name, column, encoding, used[place]))
        else:
            parts.append(_filled(graph, one.name, column, encoding))
    for one in inputs[len(parts) :]:
        values = graph("Flatten", one.name)
        if encoding.array_offsets:  # as `subtract_offset`
            less = graph("Sub", values, np.array(encoding.array_offsets))
            is_raw = graph("Less", graph("Abs", less), graph("Abs", values))
            values = graph("Where", is_raw, less, values)
        parts.append(values)
    return graph.cast(graph.side_by_side(parts), np.float32)


def gap_numbers(column: InputColumn, encoding: Encoding) -> tuple[list[float], list[float]]:
    """The numbers that mean a gap: those that must match exactly, and those that do in float32."""
    declared = declared_numbers(encoding.missing_values) if column.kind == "number" else []
    if OFF in encoding.missing_values:
        return declared, []
    far = new_codes(CODES, column.usual) if column.usual else ()
    return [*declared, *far], list(column.codes)


def _one_hot(
    graph: Graph, cells: Tensor, column: InputColumn, encoding: Encoding, used: np.ndarray
) -> Tensor:
    never = graph("RegexFullMatch", cells, pattern=r"[^\s\S]")
    matches = [
        graph("RegexFullMatch", cells, pattern=pattern) if is_used else never
        for pattern, is_used in zip(category_patterns(column), used, strict=True)
    ]
    one_hot = graph.cast(graph.side_by_side(matches))
    if not (words := [word for word in encoding.missing_values if word != OFF]):
        return one_hot
    is_gap = graph("RegexFullMatch", cells, pattern=declared_pattern(words))
    of_gap = np.arange(column.width) == positions_of([""], column)
    return graph("Where", is_gap, of_gap.astype(float), one_hot)


def _filled(graph: Graph, values: Tensor, column: InputColumn, encoding: Encoding) -> Tensor:
    """The parts of a number, a date or a time, and its flag if it has one."""
    is_gap = graph("IsNaN", values)
    for codes, dtype in zip(gap_numbers(column, encoding), (float, np.float32), strict=True):
        if codes:
            equal = graph("Equal", graph.cast(values, dtype), np.array(codes, dtype))
            is_code = graph("ReduceMax", graph.cast(equal, np.float32), [1])
            is_gap = graph("Or", is_gap, graph.cast(is_code, bool))
    if column.kind != "number":
        values = _trend_and_cycles(graph, values, column)
    elif column.offset:
        values = graph("Sub", values, column.offset)
    parts = graph("Where", is_gap, np.array(column.fill or 0, float), values)
    return graph.side_by_side([parts, graph.cast(is_gap)]) if column.flagged else parts


def _trend_and_cycles(graph: Graph, days: Tensor, column: InputColumn) -> Tensor:
    first, last = map(float, column.span)
    trend = graph("Div", graph("Sub", days, first), last - first)
    if column.kind == "date":
        within = graph("Min", graph("Max", trend, 0.0), 1.0)
        beyond = graph("Sub", trend, within)
        damped = graph("Div", beyond, graph("Add", graph("Abs", beyond), TREND_OVERSHOOT))
        trend = graph("Add", within, graph("Mul", damped, TREND_OVERSHOOT))
    parts = [trend]
    for period in (PERIODS[cycle] for cycle in column.cycles):
        angle = graph("Mul", graph("Mod", days, period, fmod=1), 2 * math.pi / period)
        # Some runtimes have no cosine in float64.
        parts.append(graph("Sin", graph("Add", angle, np.array([0, math.pi / 2]))))
    return graph.side_by_side(parts)
