"""What a model keeps from its training, to say later which predictions can be trusted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out
from domi_jax.learners.estimator import flatten_rows
from domi_jax.models.network import Tree
from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.prediction.trust.novelty import MOST_KNOWN_DOMAINS, KnownDomains
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.predictions import ScoredPredictions

MOST_CALIBRATION_ROWS = 20_000
_ROWS_PER_DOMAIN, _PHOTOS_PER_DOMAIN = 64, 16  # that give a domain's mean
_INPUT_TOLERANCE = 1.2  # see `KnownDomains.remoteness`
_PATCHES_PER_SIDE = 4  # a photo is summed up by the brightness of its patches


@dataclass(frozen=True, eq=False)
class Trust:
    """Each part is None if the training could not tell it. Model files store these fields.

    Attributes:
        calibration: the model's errors on held-out rows.
        plain: for a model that adapts, the same for rows that it does not adapt to.
        inputs: the training domains, with their inputs multiplied by `scale`.
    """

    calibration: Calibration | None = None
    plain: Calibration | None = None
    inputs: KnownDomains | None = None
    scale: np.ndarray | None = None

    @classmethod
    def of(cls, fit: Fit, held_out: HeldOut | None) -> Self:
        """`held_out` has the rows that gave the model its score."""
        if held_out is not None and held_out.data is fit.request.test:
            # The user's test rows steer nothing, so they do not calibrate the model either.
            without_test = replace(fit, request=replace(fit.request, test=None))
            held_out = hold_out(without_test, may_refit=False)
        inputs, scale = _training_domains(fit)
        if held_out is None:
            return cls(inputs=inputs, scale=scale)
        if fit.outcome.model.plain is fit.outcome.model:
            return cls(_calibration(held_out, held_out.predictions), inputs=inputs, scale=scale)
        plain = [fold._replace(model=fold.model.plain) for fold in held_out.models]
        adapted = [fold._replace(model=fold.model.unguarded) for fold in held_out.models]
        return cls(
            calibration=_calibration(held_out, held_out.predictions_of(adapted)),
            plain=_calibration(held_out, held_out.predictions_of(plain)),
            inputs=inputs,
            scale=scale,
        )

    def remoteness(self, data: DomainData) -> np.ndarray:
        """For each domain, by its inputs. Above 1, it is unlike all training domains."""
        if self.inputs is None:
            return np.zeros(len(data.domain_names))
        rows = np.arange(len(data))
        if data.x.ndim == 4:  # a few photos, evenly spread, since neighbours often share a burst
            strides = -(-data.domain_sizes // _PHOTOS_PER_DOMAIN)
            rows = rows[ranks_within(data.domain_ids) % strides[data.domain_ids] == 0]
        domains = data.domain_ids[rows]
        means = group_means(lambda block: _as_vectors(data, block), rows, domains)
        return self.inputs.remoteness(means * self.scale, np.bincount(domains), _INPUT_TOLERANCE)

    @classmethod
    def from_tensors(cls, tree: Tree) -> Self:
        return cls(
            calibration=Calibration(**tree["calibration"]) if "calibration" in tree else None,
            plain=Calibration(**tree["plain"]) if "plain" in tree else None,
            inputs=KnownDomains(**tree["inputs"]) if "inputs" in tree else None,
            scale=tree.get("scale"),
        )


def _calibration(held_out: HeldOut, predictions: ScoredPredictions) -> Calibration | None:
    """From a sample of the rows, in which the largest domains lose rows first."""
    fit = held_out.fit
    order = generator(fit.request.seed, "calibration").permutation(len(predictions))
    order = order[np.argsort(ranks_within(predictions.domains[order]), kind="stable")]
    sample = predictions.only(order[:MOST_CALIBRATION_ROWS])
    return Calibration.of(sample, fit.outcome.model.class_names, held_out.new_domains)


def _training_domains(fit: Fit) -> tuple[KnownDomains | None, np.ndarray | None]:
    """The `inputs` and the `scale` of a `Trust`, from a sample of domains and of their rows."""
    data, random = fit.request.data, generator(fit.request.seed, "known domains")
    domains = np.unique(data.domain_ids[fit.request.selection.indices])
    if len(domains) < FEWEST_DOMAINS:
        return None, None
    domains = random.permutation(domains)[:MOST_KNOWN_DOMAINS]
    rows = random.permutation(np.flatnonzero(np.isin(data.domain_ids, domains)))
    per_domain = _PHOTOS_PER_DOMAIN if data.x.ndim == 4 else _ROWS_PER_DOMAIN
    rows = np.sort(rows[ranks_within(data.domain_ids[rows]) < per_domain])
    x = _as_vectors(data, rows)
    _, scale = shift_and_scale(x, data.encoding.embedding_numbers)
    domain_of_row = np.unique(data.domain_ids[rows], return_inverse=True)[1]
    return KnownDomains.of(x * scale, domain_of_row), scale


def _as_vectors(data: DomainData, rows: np.ndarray) -> np.ndarray:
    if data.x.ndim == 2:
        return data.x[rows]
    blocks = np.array_split(rows, len(rows) // 64 + 1)
    return np.vstack([_patch_brightness(data.x[block]) for block in blocks])


def _patch_brightness(photos: np.ndarray) -> np.ndarray:
    """`[n, patches]`, for photos of any size and any number of channels."""
    grey = flatten_rows(photos).reshape(photos.shape).mean(3)
    for axis in (1, 2):
        starts = np.arange(_PATCHES_PER_SIDE) * grey.shape[axis] // _PATCHES_PER_SIDE
        sizes = np.maximum(np.diff(starts, append=grey.shape[axis]), 1)
        grey = np.add.reduceat(grey, starts, axis) / (sizes[:, None] if axis == 1 else sizes)
    return grey.reshape(len(grey), -1)
