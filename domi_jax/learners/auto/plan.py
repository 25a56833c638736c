"""What `auto` fits on data of some size: which rows and columns, which kinds, and which label."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.seeds import derive, generator
from domi_jax.learners.auto.kinds import KINDS, Size, thinned
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.estimator import Examples, NamedArrays, flatten_rows, labels_to_learn
from domi_jax.learners.targets import class_weights
from domi_jax.scoring.interval import is_skewed

# What one fit holds in memory. Data that is too large loses columns first, down to the fewest.
_MOST_ROWS, _MOST_CELLS, _FEWEST_COLUMNS = 300_000, 40_000_000, 4096
_CELLS_AT_ONCE = 10_000_000
_SPARSE_COST = 8  # of a cell that is stored with its position


class Plan(NamedTuple):
    """What the folds' models have in common with the model of all rows.

    Attributes:
        logarithm: each kind also learns the label's logarithm.
    """

    size: Size
    logarithm: bool
    seed: int

    @classmethod
    def of(cls, request: TrainRequest) -> "Plan":
        data, rows = request.data, request.selection.indices
        filled = _filled_shares(data, rows)
        columns = min(len(filled), max(_FEWEST_COLUMNS, _MOST_CELLS // len(rows)))
        cells = min(columns, round(_SPARSE_COST * filled.sum()))
        outputs = len(np.unique(data.class_ids[rows]))
        labels = None if data.values is None else labels_to_learn(request, rows)[0]
        logarithm = labels is not None and bool(labels.min() > 0) and is_skewed(labels)
        return cls(
            Size(len(rows), columns, cells, outputs), logarithm, derive(request.seed, "auto")
        )

    def as_array(self) -> np.ndarray:
        return np.array([*self.size, self.logarithm, self.seed], np.int64)

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Plan":
        *size, logarithm, seed = array.tolist()
        return cls(Size(*size), bool(logarithm), seed)

    @property
    def most_rows(self) -> int:
        return max(min(self.size.rows, _MOST_ROWS, _MOST_CELLS // self.size.columns), 1)

    @property
    def rows_by_kind(self) -> dict[str, int]:
        """The most that each kind learns from. Kinds that are left out are missing."""
        rows = {name: int(kind.most_rows(self.size)) for name, kind in KINDS.items()}
        return {name: min(count, self.most_rows) for name, count in rows.items() if count}

    def examples(self, request: TrainRequest) -> tuple[Examples, np.ndarray]:
        """Those of the request's rows that fit in memory, and which of the columns they have."""
        data, rows = request.data, request.selection.indices
        rows, weights = weighted_sample(request, rows, self.most_rows, self.seed)
        columns = np.arange(width := math.prod(data.x.shape[1:]))
        if width > self.size.columns:  # such as the rare words of a vocabulary
            order = np.argsort(-_filled_shares(data, rows), kind="stable")
            columns = np.sort(order[: self.size.columns])
        blocks = np.array_split(rows, min(len(rows), -(-len(rows) * width // _CELLS_AT_ONCE)))
        x = np.vstack([flatten_rows(data.x[block]).take(columns, 1) for block in blocks])
        y, classes, offsets = labels_to_learn(request, rows)
        numbers = data.encoding.embedding_numbers
        examples = Examples(
            x=x,
            y=y,
            classes=classes,
            domains=data.domain_ids[rows],
            weights=None if np.all(weights == 1) else weights,
            frame=lambda: None,
            embedding_numbers=None if numbers is None else numbers[columns],
            sequences=None,
            copies=None,
            offsets=offsets,
        )
        return examples, columns

    def candidates(self, name: str, examples: Examples) -> Iterator[dict[str, np.ndarray]]:
        """A kind's models at each of its settings, and then those of the logarithm."""
        random, kind = generator(self.seed, name), KINDS[name]
        examples = examples if kind.takes_offsets else examples.without_offsets()
        if len(examples.y) > (most := self.rows_by_kind[name]):
            classes = examples.y if examples.classes else np.zeros(len(examples.y), int)
            rows, weights = thinned(classes, most, random)
            weights = weights if examples.weights is None else weights * examples.weights[rows]
            weights /= weights.mean()
            offsets = None if examples.offsets is None else examples.offsets[rows]
            examples = examples._replace(
                x=examples.x[rows], y=examples.y[rows], weights=weights, offsets=offsets
            )
        if examples.classes:
            yield from kind.candidates(examples, self.size, random)
            return
        for is_logarithm in (False, True)[: 1 + self.logarithm]:
            y = examples.y
            if is_logarithm:  # a later training may meet labels that have none
                y = np.log(np.maximum(y, y[y > 0].min(initial=1)))
            mean, spread = y.mean(), y.std() or 1.0
            label = {"label": np.array([mean, spread])}
            if is_logarithm:  # it is rounded up, so that it tells no row's label
                label["highest"] = np.array([math.ceil(2 * y.max()) / 2])
            standardised = examples._replace(y=(y - mean) / spread)
            for candidate in kind.candidates(standardised, self.size, random):
                yield candidate | label


def outputs_of(kind: str, arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
    """`[n, outputs]` of one of `Plan.candidates`: numbers in the label's units, or about logits."""
    outputs = KINDS[kind].outputs(arrays, x).astype(float)
    if "label" in arrays:
        outputs = arrays["label"][0] + arrays["label"][1] * outputs
    return np.exp(np.minimum(outputs, arrays["highest"])) if "highest" in arrays else outputs


def weighted_sample(
    request: TrainRequest, rows: np.ndarray, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """About the `most` of those rows, with weights for that times the request's own."""
    data, asked = request.data, request.config.class_weights
    classes = np.unique(data.class_ids[rows], return_inverse=True)[1]
    kept, weights = thinned(classes, most, generator(seed, "rows"))
    if asked is not None:
        weights *= class_weights(asked, data, request.selection.indices)[data.class_ids[rows[kept]]]
    return rows[kept], np.asarray(request.correction.emphasised(rows[kept], weights))


def _filled_shares(data: DomainData, rows: np.ndarray) -> np.ndarray:
    """For each column, the share of evenly spaced rows in which it is not 0."""
    step = -(-len(rows) * math.prod(data.x.shape[1:]) // (2 * _CELLS_AT_ONCE))
    return np.mean(flatten_rows(data.x[rows[::step]]) != 0, axis=0)
