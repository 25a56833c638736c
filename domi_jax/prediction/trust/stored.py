"""What a model keeps from its training, to say later which predictions can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.progress import silent
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out
from domi_jax.learners.estimator import flatten_rows
from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.prediction.trust.novelty import MOST_KNOWN, KnownDomains
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.predictions import ScoredPredictions

MOST_HELD_OUT = 20_000  # rows
_ROWS_A_DOMAIN, _PHOTOS_A_DOMAIN = 64, 16
_FURTHER = 1.2
_GRID = 4  # a photo is summed up by the brightness of so many patches a side


@dataclass(frozen=True, eq=False)
class Trust:
    """Each part is None if the training could not tell it.

    Attributes:
        calibration: of the model. `plain` is that for the rows that it does not adapt to.
        inputs: the training domains, with their inputs multiplied by `scale`.
    """

    calibration: Calibration | None = None
    plain: Calibration | None = None
    inputs: KnownDomains | None = None
    scale: np.ndarray | None = None

    @classmethod
    def of(cls, fit: Fit, held_out: HeldOut | None) -> Self:
        if held_out is not None and held_out.data is fit.request.test:
            # The user's test rows steer nothing, so they do not calibrate the model either.
            without_test = replace(fit, request=replace(fit.request, test=None))
            held_out = hold_out(without_test, False, silent)
        known, model = _training_domains(fit), fit.outcome.model
        if held_out is None:
            return cls(None, None, *known)

        def calibration(answers: ScoredPredictions) -> Calibration | None:
            order = generator(fit.request.seed, "calibration").permutation(len(answers))
            order = order[np.argsort(ranks_within(answers.domains[order]), kind="stable")]
            some = answers.only(order[:MOST_HELD_OUT])
            return Calibration.of(some, model.class_names, held_out.new_domains)

        if model.plain is model:
            return cls(calibration(held_out.predictions), None, *known)
        plain = held_out.predictions_of(m._replace(model=m.model.plain) for m in held_out.models)
        adapted = held_out.predictions_of(
            m._replace(model=m.model.unguarded) for m in held_out.models
        )
        return cls(calibration(adapted), calibration(plain), *known)

    def remoteness(self, data: DomainData) -> np.ndarray:
        """For each domain, by its inputs. Above 1, it is unlike all training domains."""
        if self.inputs is None:
            return np.zeros(len(data.domain_names))
        rows = np.arange(len(data))
        if data.x.ndim == 4:  # evenly spread, as neighbours are often of one burst
            steps = -(-data.domain_sizes // _PHOTOS_A_DOMAIN)
            rows = rows[ranks_within(data.domain_ids) % steps[data.domain_ids] == 0]
        owners = data.domain_ids[rows]
        means = group_means(lambda some: _vectors(data, some), rows, owners)
        return self.inputs.remoteness(means * self.scale, np.bincount(owners), _FURTHER)

    def tensors(self) -> dict[str, Any]:
        def arrays(part: Any) -> Any:
            if part is None or isinstance(part, np.ndarray):
                return part
            return {each.name: arrays(getattr(part, each.name)) for each in fields(part)}

        return arrays(self)

    @classmethod
    def from_tensors(cls, tree: Mapping[str, Any]) -> Self:
        kinds = {"calibration": Calibration, "plain": Calibration, "inputs": KnownDomains}
        return cls(**{k: kinds[k](**part) if k in kinds else part for k, part in tree.items()})


def _training_domains(fit: Fit) -> tuple[KnownDomains | None, np.ndarray | None]:
    data, random = fit.request.data, generator(fit.request.seed, "known domains")
    domains = np.unique(data.domain_ids[fit.request.selection.indices])
    if len(domains) < FEWEST_DOMAINS:
        return None, None
    rows = np.flatnonzero(np.isin(data.domain_ids, random.permutation(domains)[:MOST_KNOWN]))
    rows, most = random.permutation(rows), _PHOTOS_A_DOMAIN if data.x.ndim == 4 else _ROWS_A_DOMAIN
    rows = np.sort(rows[ranks_within(data.domain_ids[rows]) < most])
    x = _vectors(data, rows)
    scale = shift_and_scale(x, data.encoding.embedding_numbers)[1]
    return KnownDomains.of(
        x * scale, np.unique(data.domain_ids[rows], return_inverse=True)[1]
    ), scale


def _vectors(data: DomainData, rows: np.ndarray) -> np.ndarray:
    if data.x.ndim == 2:
        return data.x[rows]
    return np.vstack([_patches(data.x[part]) for part in np.array_split(rows, len(rows) // 64 + 1)])


def _patches(photos: np.ndarray) -> np.ndarray:
    """Of any size and any number of channels."""
    grey = flatten_rows(photos).reshape(photos.shape).mean(3)
    for axis in (1, 2):
        starts = np.arange(_GRID) * grey.shape[axis] // _GRID
        sizes = np.maximum(np.diff(starts, append=grey.shape[axis]), 1)
        grey = np.add.reduceat(grey, starts, axis) / (sizes[:, None] if axis == 1 else sizes)
    return grey.reshape(len(grey), -1)
