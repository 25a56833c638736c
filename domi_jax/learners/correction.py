"""How a model comes to earn nothing from the values that are named as `spurious`.

For classes, log P(class | the values) is added to the logits during training, and left out
afterwards (Clark et al. 2019; Menon et al. 2021). What the values tell is then already explained,
so no input gains by giving them away. A learner without logits weighs each row by the inverse of
that probability instead. For numbers, the values' effect is taken off the labels.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack
from scipy.special import log_softmax

from domi_jax.core.data import DomainData
from domi_jax.core.seeds import generator
from domi_jax.core.spurious import Spurious
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.logistic import logistic_path
from domi_jax.scoring.predictions import ScoredPredictions

_PENALTY = 0.2  # keeps each group's effect finite. More would leave rare values their shortcut.
_EMPHASIS_POWER, _MOST_EMPHASIS = 0.75, 5  # with a power of 1, all values would count the same
# A row whose value is unknown may hold the shortcut, which no offset then explains.
_EMPHASIS_IF_UNKNOWN = 0.1
_STEPS_PER_DEVIATION = 64
_MOST_ROWS, _MOST_COLUMNS = 4000, 600  # of the linear model that tells the effect on a number
_MOST_DIRECTIONS = 200
_RIDGE_PENALTIES = np.logspace(1, -4, 11)  # in units of the number of rows


@dataclass(frozen=True, eq=False)
class Correction:
    """What a learner does otherwise with some rows of a `DomainData`. Without `spurious`, nothing.

    Attributes:
        values: per row of the data, the number to learn. None for classes.
        cells, table: per row of the data, its row in a table of offsets `[cells, classes]`.
        emphasis: per row of the data, its weight. A model would neglect a rare value otherwise.
        left: the share of the classes' variance that the values leave unexplained.
    """

    values: np.ndarray | None
    cells: np.ndarray | None = None
    table: np.ndarray | None = None
    emphasis: np.ndarray | None = None
    left: float = 1.0

    @classmethod
    def of(
        cls,
        data: DomainData,
        rows: np.ndarray,
        config: TrainConfig,
        *,
        bends: bool = True,
        by_domain: bool = False,
    ) -> Self:
        """From those labelled `rows` alone.

        Args:
            bends: without them, a number keeps only what the inputs explain linearly.
            by_domain: the learner sees each domain equally often, so the classes are counted so.
        """
        if not config.spurious or data.spurious is None:
            return cls(data.values)
        spurious = data.spurious.subset(rows)
        if data.values is not None:
            values = data.values.astype(float)
            if not spurious.is_label:  # else nothing would be left to learn
                values[rows] = _without_effect(values[rows], _design(spurious), data, rows, bends)
            return cls(values)
        cells, weights = np.zeros(len(data), np.int32), np.ones(len(rows))
        if by_domain:
            _, domains, sizes = np.unique(data.domain_ids[rows], False, True, True)
            weights = sizes.mean() / sizes[domains]
        # Class weights say how much each class counts. Without any, all count the same.
        cells[rows], table, left = _offsets(
            spurious,
            data.class_ids[rows],
            weights,
            len(data.class_names),
            config.class_weights is None,
        )
        sizes = np.bincount(spurious.groups.ids, weights)[spurious.groups.ids]
        emphasis = np.ones(len(data), np.float32)
        commonest = sizes.max(where=~spurious.is_unknown, initial=0)
        emphasis[rows] = np.minimum((commonest / sizes) ** _EMPHASIS_POWER, _MOST_EMPHASIS)
        emphasis[rows[spurious.is_unknown]] = _EMPHASIS_IF_UNKNOWN
        return cls(None, cells, table, emphasis / emphasis[rows].mean(), left)

    def offsets(self, rows: np.ndarray) -> np.ndarray | None:
        """`[*rows.shape, classes]`, to add to the logits during training."""
        return None if self.cells is None or self.table is None else self.table[self.cells[rows]]

    def emphasised(self, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray | None:
        """The `weights` of those rows, times their `emphasis`."""
        if self.emphasis is None:
            return weights
        return self.emphasis[rows] * (1 if weights is None else weights)


def weights_for(
    offsets: np.ndarray | None, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """`weights`, changed so that they do the work of the `offsets`. Their mean is then 1."""
    if offsets is None:
        return weights
    changed = np.exp(-offsets[np.arange(len(y)), y]) * (1 if weights is None else weights)
    return changed / (changed.mean() or 1)


def without_shortcut(
    predictions: ScoredPredictions, data: DomainData, config: TrainConfig
) -> ScoredPredictions:
    """Predictions on rows of `data`, as if the spurious values told nothing of the label there.

    Every choice that held-out rows make goes by these, or it would prefer the shortcut again.
    """
    if not config.spurious:
        return predictions
    rows = predictions.rows
    correction = Correction.of(data, rows, config)
    if correction.values is not None:
        return replace(predictions, truth=correction.values[rows])
    weights = correction.emphasised(rows, predictions.weights)
    weights = weights_for(correction.offsets(rows), data.class_ids[rows], weights)
    return replace(predictions, weights=weights)


def _design(spurious: Spurious) -> csr_array:
    """A column for each group that occurs, and for each number."""
    rows, blocks = np.arange(len(spurious.codes)), [csr_array(spurious.numbers.astype(float))]
    for codes in spurious.codes.T:
        ids = np.unique(codes, return_inverse=True)[1]
        blocks.append(csr_array((np.ones(len(rows)), (rows, ids))))
    return hstack(blocks, format="csr")


def _offsets(
    spurious: Spurious, y: np.ndarray, weights: np.ndarray, classes: int, balances: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """The `cells` of these rows, the `table` and `left`. A class that they lack gets 0."""
    rounded = np.round(spurious.numbers * _STEPS_PER_DEVIATION)  # so that the cells stay few
    _, first, cells = np.unique(np.hstack([spurious.codes, rounded]), True, True, axis=0)
    present, y = np.unique(y, return_inverse=True)
    counts = np.zeros((len(first), len(present)))
    np.add.at(counts, (cells.ravel(), y), weights)
    design, shares = _design(spurious.subset(first)), np.log(counts.sum(0) / len(y))
    ((effects, bias),) = logistic_path(design, counts, shares, [_PENALTY], iterations=200)
    logarithms = log_softmax(design @ effects + bias + shares, axis=1)
    table = np.zeros((len(first), classes), np.float32)
    table[:, present] = logarithms - (-math.log(len(present)) if balances else shares)
    within = 1 - np.average(np.exp(2 * logarithms).sum(1), weights=counts.sum(1))
    return cells.ravel(), table, within / (1 - np.exp(2 * shares).sum()) if len(present) > 1 else 1


def _without_effect(
    y: np.ndarray, design: csr_array, data: DomainData, rows: np.ndarray, bends: bool
) -> np.ndarray:
    """The labels `y` of those `rows`, less the effect of the values with the inputs held fixed.

    The plain mean of the labels at each value would also take off what the inputs have rightly
    earned. So a linear model is fitted to how inputs and labels vary at equal values (Robinson
    1988), and the values get only what it leaves.
    """
    if not np.ptp(y):
        return y
    sample = np.arange(0, len(y), -(-len(y) // _MOST_ROWS))
    x, of_sample = _few_columns(data, rows[sample]), design[sample]
    mean, y = y.mean(), y - y.mean()
    y_within = y[sample] - of_sample @ _effects(of_sample, y[sample])
    between, held_out = min(
        (_signal(each, y_within, of_sample) for each in [x] + (_with_bends(x) if bends else [])),
        key=lambda signal: np.sum((y_within - signal[1]) ** 2),
    )
    effect = design @ (_effects(design, y) - between)
    stretch = _stretch(of_sample @ between + held_out, held_out, y[sample], y_within)
    return mean + stretch * (y - effect + effect.mean())


def _signal(
    x: np.ndarray, y_within: np.ndarray, design: csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """A linear model's output in two parts: its `_effects`, and the rest, as on held-out rows."""
    effects = _effects(design, x)
    within = x - design @ effects
    # An input that gives the values away hardly varies at equal values. Its slope would be noise.
    freedom = within.std(0) / np.maximum(x.std(0), 1e-6)
    slopes, held_out = _ridge(within * freedom, y_within)
    return effects @ (slopes * freedom), held_out


def _stretch(
    signal: np.ndarray, signal_within: np.ndarray, y: np.ndarray, y_within: np.ndarray
) -> float:
    """Values that echo the label take a share of every slope, which new rows need back.

    This is the label's slope on the linear model's `signal`, if the signal followed the label as
    it does at equal values, and the values told nothing. It is 1 where they are a cause.
    """
    follows = signal_within @ y_within / (y_within @ y_within or 1)
    variance = follows**2 * y.var() + np.var(signal - follows * y)
    most = y.var() / (y_within.var() or 1)
    return float(max(1, min(follows * y.var() / (variance or 1), most)))


def _effects(design: csr_array, targets: np.ndarray) -> np.ndarray:
    """The coefficients of a ridge regression of centred `targets`."""
    from scipy.sparse.linalg import splu  # slow to import

    gram = design.T @ design + _PENALTY * eye_array(design.shape[1])
    return splu(gram.tocsc(), permc_spec="MMD_AT_PLUS_A").solve(design.T @ targets)


def _few_columns(data: DomainData, rows: np.ndarray) -> np.ndarray:
    """The standardised inputs. Of many, such as pixels, those of a table and evenly spaced ones."""
    width = math.prod(data.x.shape[1:])
    columns = np.arange(0, width, -(-width // _MOST_COLUMNS))
    columns = np.union1d(columns, np.arange(min(data.encoding.width, _MOST_COLUMNS)))
    blocks = np.array_split(rows, -(-len(rows) // 128))
    x = np.vstack([data.x[block].reshape(len(block), -1)[:, columns] for block in blocks])
    return (x - x.mean(0, float)) / np.where(x.max(0) > x.min(0), x.std(0, float), np.inf)


def _with_bends(x: np.ndarray) -> list[np.ndarray]:
    """If there is room: with ReLU features of each column, and then also of random directions."""
    if (room := _MOST_COLUMNS - 4 * x.shape[1]) <= 0:
        return []
    random, count = generator(0, "bends"), min(room, _MOST_DIRECTIONS)
    turned = x @ random.standard_normal((x.shape[1], count)) / math.sqrt(x.shape[1])
    turned += random.standard_normal(count)
    bends = np.maximum(np.hstack([x + 1, x, x - 1, turned * math.sqrt(x.shape[1] / count)]), 0)
    wider = np.hstack([x, bends - bends.mean(0)])
    return [wider[:, :-count], wider]


def _ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes at the best penalty, and each row's prediction by a fit without it."""
    squares, directions = np.linalg.eigh(x.T @ x)
    turned = x @ directions
    inverses = 1 / (squares[:, None] + len(y) * _RIDGE_PENALTIES)
    slopes = inverses * (y @ turned)[:, None]
    errors = (y[:, None] - turned @ slopes) / (1 - turned**2 @ inverses)
    best = np.argmin(np.sum(errors**2, axis=0))
    return directions @ slopes[:, best], y - errors[:, best]
