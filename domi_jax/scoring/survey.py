"""Totals over all rows and over each domain, from predictions for all and labels for a few.

Rows with a label count as they are, `error_model` corrects the predictions of those that the random
rows stand for, and the others may be anything.

A domain's interval joins two. That of the mixed model holds on average over domains, but fails for
the odd one, which is the one that people look at. So it is stretched to take in the interval that
the domain's own random rows give. For a class, whose share is bounded, it is stretched only as far
as there is reason to doubt the other domains.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from domi_jax.scoring.error_model import CorrectedMeans, ErrorModel, SurveyRows
from domi_jax.scoring.interval import NORMAL_QUANTILE, SKEW_FACTOR, score_margin, wilson

# Every class is taken to have so many more errors, so that seeing none gives no certainty.
UNSEEN_ERRORS = 2.0
FEWEST_UNUSUAL = 3
"""Unless so many random labels differ from the commonest number, they do not show the spread."""
_OWN_QUANTILE = 1.55  # an odd domain can be missed on one side only
_NO_LABEL = 0.3  # a domain without a random row is given the interval of this part of one
_CLEARLY_BETWEEN = 0.2  # with this share of the errors' variance between domains, any may be odd
_FEW_OF_A_CLASS = 10  # so few random rows of a class cannot show that no domain is full of it
_MOST_GUESSED = 0.1  # with more rows that nothing stands for, a count has only its two ends
_RAKINGS = 30
_NO_FIGURE = np.c_[[np.nan, -np.inf, np.inf]]


class Totals(NamedTuple):
    """`[1 + domains, columns]`: over all rows, and then over each domain.

    Where there is no figure the mean is NaN, and the ends are all that is possible.
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def per(self, sizes: np.ndarray) -> "Totals":
        """Divided by a number of rows for each scope."""
        return Totals._make(total / sizes[:, None] for total in self)


def estimate_totals(rows: SurveyRows, of_classes: bool) -> Totals:
    """Counts of classes, or sums of numbers, with 95% intervals."""
    has_skipped = rows.skipped is not None and rows.skipped.any() and rows.rest.any()
    if not of_classes:
        return _sums(rows, can_correct=not has_skipped and shows_spread(rows))
    mean, low, high = _counts_despite_skipped(rows) if has_skipped else _counts(rows)
    is_guess = rows.by_scope(~rows.known & ~rows.rest) > _MOST_GUESSED * rows.sizes
    return Totals(np.where(is_guess[:, None], np.nan, mean), low, high)


def estimate_despite_gaps(rows: SurveyRows, gaps: np.ndarray) -> tuple[Totals, Totals, Totals]:
    """Where the known rows in the mask `gaps` can have no number: their count, and the sum and
    the mean of the other rows. That mean is a ratio, which is linearised around the sample's."""
    told = rows._replace(known=rows.known & ~gaps)
    can_correct = shows_spread(told) and not (rows.skipped is not None and rows.skipped.any())
    kinds = rows._replace(predicted=np.tile([1.0, 0.0], (len(gaps), 1)), labels=gaps * 1)
    counts = Totals._make(total[:, 1:] for total in estimate_totals(kinds, of_classes=True))
    weights = np.maximum(rows.weights, 0) * told.known
    centre = np.average(np.where(told.known, rows.labels, 0), weights=weights + 1e-300)
    sums, filled = (
        _sums(rows._replace(labels=np.where(gaps, fill, rows.labels)), can_correct)
        for fill in (0, centre)
    )
    missing, sizes = np.nan_to_num(counts.mean), rows.sizes[:, None]
    means = (np.array(filled) - centre * missing) / np.maximum(sizes - missing, 1)
    means = np.maximum(means, _least(told))
    means = np.where(sizes - missing < 1, _NO_FIGURE[..., None], means)
    return counts, sums, Totals._make(means)


def shows_spread(rows: SurveyRows) -> bool:
    """Whether the random labels of a number differ enough to tell how large the others may be."""
    is_random = np.flatnonzero(rows.known & (rows.weights > 0))
    one_of_each_burst = is_random[np.unique(rows.bursts[is_random], return_index=True)[1]]
    counts = np.unique(rows.labels[one_of_each_burst], return_counts=True)[1]
    return bool(counts.sum() - counts.max(initial=0) >= FEWEST_UNUSUAL)


def _sums(rows: SurveyRows, can_correct: bool) -> Totals:
    ends = np.tile(rows.by_scope(np.where(rows.known, rows.labels, 0)), (3, 1))
    is_open = ~rows.known
    if can_correct and rows.rest.any():
        model, labels = ErrorModel(rows), rows.labels[rows.known]
        shift, scale = rows.labels[model.sample].mean(), labels.std()
        means = model.corrected_means(
            (rows.predicted[:, 0] - shift) / scale, (rows.labels - shift) / scale, 0
        )
        ends += model.rest * np.maximum(shift + scale * _mean_intervals(model, means), _least(rows))
        is_open &= ~rows.rest
    ends[:, rows.by_scope(is_open) > 0] = _NO_FIGURE
    return Totals._make(ends[..., None])


def _least(rows: SurveyRows) -> float:
    """Costs and counts are never negative, though a model's predictions of them may be."""
    return 0 if rows.labels[rows.known].min() >= 0 else -np.inf


def _mean_intervals(model: ErrorModel, means: CorrectedMeans) -> np.ndarray:
    """`[3, scopes]`: the mean and its ends. Skewed errors move out the end on their long side."""
    pooled, sides = means.spread[0], np.c_[[-1, 1]]
    skews = np.maximum(sides * means.skew, 0)
    factors = np.append(SKEW_FACTOR, np.ones(len(model.noise)))
    margins = score_margin(model.quantile**2 * means.variance / pooled, pooled, factors * skews)
    ends = means.mean + sides * margins

    # A domain whose errors are larger than the others' has only its own few to show by how much.
    spread = np.maximum(means.spread, pooled)
    is_noisy = np.minimum((spread / pooled - 1) / 2, 1)
    for_few = stdtrit(np.maximum(model.random - 1, 2), ndtr(_OWN_QUANTILE))
    quantile = _OWN_QUANTILE + is_noisy * (for_few - _OWN_QUANTILE)
    margins = score_margin(
        quantile**2 * _own_noise(model), spread, skews * (spread / pooled) ** 0.5
    )
    own = means.own + sides * margins
    return np.vstack([means.mean, *_joined(ends, own)])


def _counts(rows: SurveyRows) -> Totals:
    """Rows that nothing stands for are counted as predicted, but may all be of any class."""
    unrepresented = ~rows.known & ~rows.rest
    columns = range(rows.predicted.shape[1])
    labelled = np.stack([rows.by_scope(rows.known & (rows.labels == k)) for k in columns], 1)
    guessed = np.stack([rows.by_scope(unrepresented * column) for column in rows.predicted.T], 1)
    totals = np.array([guessed, 0 * guessed, 0 * guessed + rows.by_scope(unrepresented)[:, None]])
    if rows.rest.any():
        model = ErrorModel(rows)
        mean, low, high = model.rest[:, None] * _share_intervals(rows, model)
        low = np.minimum(np.round(low), np.floor(mean))
        high = np.minimum(np.maximum(np.round(high), np.ceil(mean)), model.rest[:, None])
        totals += [mean, low, high]
    return Totals._make(labelled + totals)


def _counts_despite_skipped(rows: SurveyRows) -> Totals:
    """Rows like the skipped ones are counted as a further class, which may be any of the others."""
    assert rows.skipped is not None
    classes = rows.predicted.shape[1]
    mean, low, high = _counts(
        rows._replace(
            predicted=np.pad(rows.predicted, ((0, 0), (0, 1))),
            labels=np.where(rows.skipped, classes, rows.labels),
            known=rows.known | rows.skipped,
        )
    )
    unrepresented = rows.by_scope(~rows.known & ~rows.rest & ~rows.skipped)[:, None]
    above, sizes = np.maximum(high - mean - unrepresented, 0), mean.sum(1, keepdims=True)
    high = mean[:, :-1] + mean[:, -1:] + unrepresented + np.hypot(above[:, :-1], above[:, -1:])
    shares = mean[:, :-1] + 1e-9
    shares /= shares.sum(1, keepdims=True)
    return Totals(sizes * shares, low[:, :-1], np.minimum(np.ceil(high - 1e-6), sizes.round()))


def _share_intervals(rows: SurveyRows, model: ErrorModel) -> np.ndarray:
    """`[3, scopes, classes]`. A share's variance goes as share × (1 − share), as in Wilson's."""
    by_class = [
        model.corrected_means(column, (rows.labels == position).astype(float), UNSEEN_ERRORS)
        for position, column in enumerate(rows.predicted.T)
    ]
    shares = _raked(np.stack([means.mean for means in by_class], 1), model.shares)
    labels, sides, intervals = model.random[0], np.c_[[-1, 1]], []
    for position, (share, means) in enumerate(zip(shares.T, by_class, strict=True)):
        spread = share * (1 - share)
        usual = np.full(len(share), np.average(spread[1:], weights=model.random[1:]))
        usual[0] = spread[0]
        effective_rows = (usual + UNSEEN_ERRORS / labels) / np.maximum(means.variance, 1e-18)
        ends = np.array(wilson(share, effective_rows * (NORMAL_QUANTILE / model.quantile) ** 2))
        # Wilson's interval never reaches 0, but a model may see a class in a domain that has none.
        ends = _joined(ends, share + sides * model.quantile * np.sqrt(spread / effective_rows))

        seen = labels * np.mean(rows.labels[model.sample] == position)
        rarity = (_FEW_OF_A_CLASS / np.maximum(np.c_[[labels - seen, seen]], _FEW_OF_A_CLASS)) ** 2
        doubts = np.maximum(_doubts(model, means, share), rarity)
        # If the model is blind in a domain, its errors there vary as the share that it misses.
        margin = score_margin(
            _OWN_QUANTILE**2 * _own_noise(model),
            np.maximum(means.spread, means.spread[0] * spread / (usual + 1e-9)),
            slope=1,
            bend=1,
        )
        own = np.clip(means.own, 0, 1) + sides * doubts * margin
        intervals.append(np.vstack([share, *np.clip(_joined(ends, own), 0, 1)]))
    return np.stack(intervals, axis=2)


def _own_noise(model: ErrorModel) -> np.ndarray:
    """By scope, how far its random rows' mean lies from its rest's: a variance, in one row's."""
    return 1 / np.maximum(model.random, _NO_LABEL) + np.append(0, model.noise)


def _doubts(model: ErrorModel, means: CorrectedMeans, shares: np.ndarray) -> np.ndarray:
    """`[2, scopes]`, from 0 to 1: the reason to think a domain lower, or higher, than the others.

    It grows with how much domains differ, and with how far the domain's own rows point that way.
    """
    deviation = (means.own - shares) / np.sqrt(means.spread[0] * _own_noise(model))
    between = means.between / _CLEARLY_BETWEEN
    return np.clip(between * (between + np.c_[[-2, 2]] * deviation), 0, 1)


def _joined(ends: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The `ends [2, scopes]`, with each domain's stretched to take in the `others`."""
    joined = np.array([np.minimum(ends[0], others[0]), np.maximum(ends[1], others[1])])
    return np.c_[ends[:, :1], joined[:, 1:]]


def _raked(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shares from 0 to 1 that add up to 1 in each domain, and over the domains to the overall."""
    shares = np.clip(shares, 1e-9, 1)
    shares /= shares.sum(1, keepdims=True)
    overall, by_domain = shares[0], shares[1:]
    for _ in range(_RAKINGS):
        by_domain = by_domain * (overall / (weights @ by_domain))
        by_domain /= by_domain.sum(1, keepdims=True)
    return np.vstack([weights @ by_domain, by_domain])
