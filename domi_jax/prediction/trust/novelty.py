"""Which rows are unlike those that a model learnt from, so that its calibration is not for them."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from domi_jax.core.data import DomainData
from domi_jax.core.groups import means_by, ranks_within
from domi_jax.core.names import distinct_and_ids
from domi_jax.core.pooling import FEWEST_LEARNT_ROWS, FEWEST_POOLED_ROWS, revealing_columns
from domi_jax.core.rows import Inputs, shift_and_scale, take_rows
from domi_jax.core.threads import parallel_map
from domi_jax.data.columns.cells import is_missing
from domi_jax.learners.estimator import ROWS_AT_ONCE, flatten_rows
from domi_jax.scoring.holdout import FEWEST_DOMAINS, FOLDS


class Novelty(IntEnum):
    """Why a row is unfamiliar. Where several reasons apply, the row has the last."""

    NONE = 0
    UNLIKE_DOMAIN = 1
    MISSING_VALUE = 2
    UNKNOWN_CATEGORY = 3
    FAR_OFF = 4
    NO_INPUT = 5

    @property
    def words(self) -> str:
        return "" if self is Novelty.NONE else self.name.lower().replace("_", " ")


LEAST_REACH = 3.0  # standard deviations; see `KnownRows.reach`
LEAST_LIMIT = 2.0  # a value may always be so many times as far out as its column's `reach`
_FAMILIAR_SHARE = 0.995  # of held-out rows
_USUAL_GAP_SHARE, _USUAL_GAP_ROWS = 0.05, 20  # either is enough for a model to have learnt a gap
_LEAST_DOMAIN_SPREAD = 0.25  # between domains, as a share of the spread of all rows
_MOST_DOMAIN_DEVIATIONS = 4.0
_CELLS_AT_ONCE = 2**17
_PHOTOS_PER_DOMAIN = 16  # that give its mean
_PATCHES_PER_SIDE = 4  # a photo is summed up by the brightness of its patches


@dataclass(frozen=True, eq=False)
class KnownRows:
    """What the training rows had in common. Model files store these fields.

    Attributes:
        shift, scale: `[d]`, which standardise a row. A column with the scale 0 is not judged.
        reach: `[d]`, how far out each column's outermost rows lie on average.
        limits: `[2]`, for a row's greatest value over its reach, and for its root mean square.
        spreads: `[2, d]`, the variance of the domains' means, and that of rows within a domain.
            The first is 0 for categories and bits, in which domains may differ freely.
        usual_gaps: for each column of `_gaps`, whether training had many.
    """

    shift: np.ndarray
    scale: np.ndarray
    reach: np.ndarray
    limits: np.ndarray
    spreads: np.ndarray | None = None
    usual_gaps: np.ndarray | None = None

    @classmethod
    def of(cls, data: DomainData) -> Self:
        """From a sample of the training rows. Held-out ones show how far a usual row may lie."""
        x = np.vstack([_vectors(data.x[block]) for block in _blocks(data.x)])
        domains = np.unique(data.domain_ids, return_inverse=True)[1]
        has_domains = domains.max() + 1 >= FEWEST_DOMAINS
        embeddings, folds = data.encoding.embedding_numbers, np.arange(len(x)) % FOLDS
        folds = domains % FOLDS if has_domains else folds
        distances = np.vstack(
            [
                cls._of_vectors(x[folds != fold], embeddings)._distances(x[folds == fold])
                for fold in np.unique(folds)
            ]
        )
        middle, high = np.quantile(distances, [0.5, _FAMILIAR_SHARE], axis=0)
        known, is_measured = cls._of_vectors(x, embeddings), ((x != 0) & (x != 1)).any(0)
        return replace(
            known,
            limits=np.array([max(high[0], LEAST_LIMIT), 2 * high[1] - middle[1] + 0.1], np.float32),
            spreads=_spreads(known.standardised(x), domains, is_measured) if has_domains else None,
            usual_gaps=_usual_gaps(data, domains if has_domains else None),
        )

    @classmethod
    def _of_vectors(cls, x: np.ndarray, embeddings: np.ndarray | None) -> Self:
        shift, scale = shift_and_scale(x, embeddings)
        ignored = revealing_columns(x) | (np.ptp(x, axis=0) == 0)
        shift, scale = np.where(ignored, 0, shift), np.where(ignored, 0, scale)
        count = min(FEWEST_POOLED_ROWS, len(x))
        outermost = -np.partition(-np.abs((x - shift) * scale), count - 1, axis=0)[:count]
        reach = np.ceil(np.maximum(outermost.mean(0), LEAST_REACH))
        return cls(shift, scale, reach, limits=np.full(2, np.inf))

    def standardised(self, x: np.ndarray) -> np.ndarray:
        return (x - self.shift) * self.scale

    def novelty(self, data: DomainData) -> np.ndarray:
        """The `Novelty` of each row."""

        def far_rows(block: slice) -> np.ndarray:
            return np.asarray((self._distances(_vectors(data.x[block])) > self.limits).any(1))

        is_far = np.concatenate(list(parallel_map(far_rows, _blocks(data.x))))
        reasons = _marked(self._unlike_domains(data, ~is_far), Novelty.UNLIKE_DOMAIN)
        reasons = reasons[data.domain_ids]
        reasons[is_far] = Novelty.FAR_OFF
        gaps, is_blank = _gaps(data)
        if self.usual_gaps is not None and len(self.usual_gaps) == gaps.shape[1]:
            reasons = np.maximum(reasons, gaps[:, ~self.usual_gaps].max(1, initial=0))
        reasons[is_blank] = Novelty.NO_INPUT
        return reasons

    def _distances(self, x: np.ndarray) -> np.ndarray:
        """`[rows, 2]`, to be compared with the `limits`."""
        z = np.abs(self.standardised(x)).astype(float)
        mean_squares = np.einsum("ij,ij->i", z, z) / max(np.count_nonzero(self.scale), 1)
        z /= self.reach
        return np.array([z.max(1), np.sqrt(mean_squares)]).T

    def _unlike_domains(self, data: DomainData, is_used: np.ndarray) -> np.ndarray:
        """A mask of those whose used rows' mean is far out for its size: in all columns, or one."""
        x, domains, count = data.x, data.domain_ids, len(data.domain_names)
        if self.spreads is None or not (self.spreads[0].any() and is_used.any()):
            return np.zeros(count, bool)
        is_judged = self.spreads[0] > 0
        if x.ndim == 4:  # a few photos, evenly spread, since neighbours often share a burst
            strides, rows = -(-data.domain_sizes // _PHOTOS_PER_DOMAIN), np.flatnonzero(is_used)
            rows = rows[ranks_within(domains[rows]) % strides[domains[rows]] == 0]
            x, domains, is_used = take_rows(x, rows), domains[rows], is_used[rows]

        def sums_in(block: slice) -> tuple[np.ndarray, np.ndarray]:
            """The block's domains, and their sums. The unused rows go to a further domain."""
            present, ids = distinct_and_ids(np.where(is_used[block], domains[block], count))
            z = (_vectors(x[block])[:, is_judged] - self.shift[is_judged]) * self.scale[is_judged]
            return present, means_by(z, ids) * np.bincount(ids)[:, None]

        sums = np.zeros((count + 1, is_judged.sum()))
        for present, of_block in parallel_map(sums_in, _blocks(x)):
            sums[present] += of_block
        sizes = np.bincount(domains[is_used], minlength=count).clip(1)[:, None]
        between, within = self.spreads[:, is_judged].astype(float)
        squares = (sums[:-1] / sizes) ** 2 / (between + within / sizes)
        deviations = np.sqrt(np.maximum(squares.mean(1), squares.max(1) / 4))
        return (deviations > _MOST_DOMAIN_DEVIATIONS) & (sizes[:, 0] >= FEWEST_POOLED_ROWS)


def _marked(mask: ArrayLike, reason: Novelty) -> np.ndarray:
    return np.multiply(mask, np.int8(reason))


def _spreads(z: np.ndarray, domains: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    means, sizes, total = means_by(z, domains), np.bincount(domains), z.var(0)
    within = np.sum((z - means[domains]) ** 2, 0) / max(len(z) - len(sizes), 1)
    between = np.maximum(means.var(0, ddof=1) - within * np.mean(1 / sizes), 0)
    between = between * (1 + 1 / len(sizes)) + _LEAST_DOMAIN_SPREAD**2 * total
    return np.array([between * is_measured, within], np.float16)


def _gaps(data: DomainData) -> tuple[np.ndarray, np.ndarray]:
    """The `Novelty` of each cell that the model cannot read, and a mask of the rows with no input.

    The first is `[rows, columns]`: a table's columns, and then its texts.
    """
    encoding, gaps, blanks = data.encoding, [], []
    x = data.column_values if encoding.columns else np.empty((len(data), 0))
    for column, place in encoding.places():
        if column.kind == "category":
            is_unknown = ~x[:, place].any(1)
            blanks.append(
                is_unknown | x[:, place][:, list(map(is_missing, column.categories))].any(1)
            )
            gaps.append(_marked(is_unknown & (not column.ticked), Novelty.UNKNOWN_CATEGORY))
            continue
        blanks.append(x[:, place.stop] == 1 if column.flagged else np.zeros(len(x), bool))
        if column.name in data.raw.exact:
            blanks[-1] = blanks[-1] | np.isnan(data.raw.exact[column.name][data.raw.rows])
        gaps.append(_marked(blanks[-1], Novelty.MISSING_VALUE))
    for texts in data.originals.texts.values() if data.originals else ():
        blanks.append(np.array([not text.strip() for text in texts]))
        gaps.append(_marked(blanks[-1], Novelty.MISSING_VALUE))
    has_other_inputs = data.photos is not None or data.kind == "fingerprints" or not blanks
    table = np.array(gaps, np.int8).reshape(len(gaps), len(data)).T
    return table, np.zeros(len(data), bool) if has_other_inputs else np.all(blanks, axis=0)


def _usual_gaps(data: DomainData, domains: np.ndarray | None) -> np.ndarray:
    """A category counts as a gap if it was unknown to the model that its domain was held out of."""
    counts = np.count_nonzero(_gaps(data)[0], axis=0)
    usual = counts >= min(max(_USUAL_GAP_SHARE * len(data), FEWEST_LEARNT_ROWS), _USUAL_GAP_ROWS)
    for position, (column, place) in enumerate(data.encoding.places()):
        if column.kind == "category":
            x = data.column_values[:, place]
            is_new = x.sum(0) < FEWEST_LEARNT_ROWS
            if domains is not None:
                is_new |= np.count_nonzero(means_by(x, domains), axis=0) == 1
            usual[position] = x[:, is_new].sum() >= _USUAL_GAP_SHARE * len(data)
    return usual


def _blocks(x: Inputs) -> list[slice]:
    step = 64 if x.ndim == 4 else max(_CELLS_AT_ONCE // x.shape[1], ROWS_AT_ONCE)
    return [slice(start, start + step) for start in range(0, len(x), step)]


def _vectors(block: np.ndarray) -> np.ndarray:
    return block if block.ndim == 2 else _patch_brightness(block)


def _patch_brightness(photos: np.ndarray) -> np.ndarray:
    """`[n, patches]`, for photos of any size and any number of channels."""
    grey = flatten_rows(photos).reshape(photos.shape).mean(3)
    for axis in (1, 2):
        starts = np.arange(_PATCHES_PER_SIDE) * grey.shape[axis] // _PATCHES_PER_SIDE
        sizes = np.maximum(np.diff(starts, append=grey.shape[axis]), 1)
        grey = np.add.reduceat(grey, starts, axis) / (sizes[:, None] if axis == 1 else sizes)
    return grey.reshape(len(grey), -1)
