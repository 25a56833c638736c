"""What export checks before it writes a file: that it agrees with the model, and names no row."""

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from domi_jax.core.arrays import subtract_offset
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.missing import OFF
from domi_jax.core.pooling import FEWEST_LEARNT_ROWS, FEWEST_ROWS_TO_HIDE_AMONG
from domi_jax.core.progress import without_notices
from domi_jax.core.rows import ROWS_FOR_SCALING
from domi_jax.core.seeds import generator
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns import matrix, parsing
from domi_jax.data.columns.cells import Cells, Column, DeclaredType
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions
from domi_jax.learners.base import Model
from domi_jax.learners.network.trained import TrainedNetwork
from domi_jax.prediction.export.columns import gap_numbers
from domi_jax.prediction.export.inputs import PREDICTION, PROBABILITIES, FileInput
from domi_jax.prediction.export.learners import Scorer

TOLERANCE = 1e-4
_FEWEST_ROWS = 300


def check_agreement(
    file: onnx.ModelProto, model: Model, encoding: Encoding, inputs: list[FileInput], scorer: Scorer
) -> tuple[int, float]:
    """Runs both on made-up rows. Gives their number, and the greatest difference.

    That of a number is a share of how much the predictions vary.
    """
    onnx.checker.check_model(file, full_check=True)
    feeds = _made_up_rows(encoding, inputs, scorer)
    x = _encoded(feeds, inputs, encoding)
    if isinstance(model, TrainedNetwork):  # an accelerator may have multiplied more coarsely
        model = replace(model, config=replace(model.config, precision="float32"))
    with without_notices():
        expected = model.predict(DomainData(x, None, np.zeros(len(x), int), missing_values=OFF))
    output = PROBABILITIES if model.class_names else PREDICTION
    with np.errstate(invalid="ignore"):  # gaps are NaN until they are filled
        (given,) = np.asarray(ReferenceEvaluator(file).run([output], feeds))
    if model.class_names:
        differences = np.abs(given - expected.probabilities)
    else:
        away = np.abs(expected.best - np.median(expected.best))
        unit = away + away.mean() + 1e-8 * np.abs(expected.best)
        differences = np.abs(given - expected.best) / np.where(unit, unit, 1)
    if not (worst := float(differences.max())) <= TOLERANCE:
        raise DomiError(
            f"the ONNX graph differs from the model by {worst:.2g} on made-up rows, so no file is "
            "written; please report this"
        )
    return len(x), worst


def check_no_rare_category(encoding: Encoding, scorer: Scorer) -> None:
    """Earlier releases learnt even from a category of one row, which the file would have to name.

    Their models do not store the number of rows. But each category's share is a fraction of it.
    """
    mean_of = dict(zip(scorer.columns.tolist(), scorer.shift.tolist(), strict=True))
    shares = {
        (column.name, category): Fraction(mean_of[at]).limit_denominator(ROWS_FOR_SCALING)
        for column, place in encoding.places()
        for at, category in enumerate(column.categories, place.start)
        if at in mean_of
    }
    rows = math.lcm(*(share.denominator for share in shares.values()))
    for (name, category), share in shares.items():
        if rows >= FEWEST_ROWS_TO_HIDE_AMONG and share * rows < FEWEST_LEARNT_ROWS:
            raise DomiError(
                f"this model of an earlier release cannot be exported, since the file would name "
                f"{quoted(category)} in column {quoted(name)}, which only a row or two have; train "
                "it again"
            )


def _made_up_rows(
    encoding: Encoding, inputs: list[FileInput], scorer: Scorer
) -> dict[str, np.ndarray]:
    """Ordinary values, the trees' thresholds, and every category, kind of gap and code."""
    random, places = generator(0, "made-up rows"), list(encoding.places())
    special = [_special_cells(column, encoding) for column, _ in places]
    rows = max([_FEWEST_ROWS, *(2 * len(cells) for cells in special)])
    standardised = random.standard_normal((rows, len(scorer.columns)))
    for trees in scorer.trees:
        splits = random.permutation(np.flatnonzero(trees["left"] != trees["right"]))
        at = random.integers(rows // 2, size=len(splits)), trees["column"][splits]
        standardised[at] = trees["threshold"][splits]
    x = np.zeros((rows, math.prod(encoding.shape)))
    x[:, scorer.columns] = scorer.shift + standardised / np.where(scorer.scale, scorer.scale, 1)
    for position, offset in encoding.offsets.items():
        x[:, position] += offset

    feeds = {}
    for one, cells, (column, place) in zip(inputs, special, places, strict=False):
        values = x[:, place.start]
        if column.kind == "category":
            values = random.choice(np.array(column.categories, object), rows)
        elif column.kind != "number":
            values = column.span[0] + values * np.ptp(column.span)
        values[random.permutation(rows)[: len(cells)]] = cells
        feeds[one.name] = values[:, None]
    start = encoding.width
    for one in inputs[len(places) :]:
        block = x[:, start : (start := start + math.prod(one.shape))].reshape(rows, *one.shape)
        feeds[one.name] = (block > 2).astype(float) if one.kind == "fingerprint" else block
    return feeds


def _special_cells(column: InputColumn, encoding: Encoding) -> list[str] | list[float]:
    if column.kind != "category":
        exact, rounded = gap_numbers(column, encoding)
        return [math.nan, *exact, *rounded]
    cells = [*column.categories, *(f" {c.upper()}" for c in column.categories if c.isalnum())]
    if column.ticked:
        cells += [mark.join(column.categories) for mark in (",", "; ", "|")]
    return [*cells, "", "NA", "a new one", *encoding.missing_values]


def _encoded(
    feeds: dict[str, np.ndarray], inputs: list[FileInput], encoding: Encoding
) -> np.ndarray:
    """`x` of those rows, by the code with which `predict` reads a table."""
    columns: dict[str, Column] = {}
    types, blocks, rows = {}, [], np.arange(len(feeds[inputs[0].name]))
    for one in inputs:
        values = feeds[one.name].reshape(len(rows), -1)
        if one.column is None:
            blocks.append(subtract_offset(values, np.array(encoding.array_offsets or 0)))
            continue
        columns[one.source] = values[:, 0]
        if one.column.kind == "category":
            columns[one.source] = TextColumn(map(str.strip, values[:, 0]))
        else:
            kind = None if one.column.kind == "number" else one.column.kind
            types[one.source] = DeclaredType(kind, unit=one.column.unit)
    if columns:
        options = LoadOptions().with_settings_of(encoding)
        table = Cells(columns, BadRows("made-up rows", "index", rows), Path(), types=types)
        table = table.with_declared_missing(options.missing_values)
        with without_notices():
            parsed = parsing.parse_like(table, encoding, options)
            blocks.insert(0, matrix.encode(table, parsed, rows, encoding).x)
    return np.hstack(blocks).astype(np.float32).reshape(len(rows), *encoding.shape)
