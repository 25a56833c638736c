"""The model of some data: its lift, its targets and its ridge strength, from source rows alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress, silent
from domi_jax.core.seeds import generator
from domi_jax.strategies.features.base import Featurizer
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH, Lift, Space
from domi_jax.strategies.ridge.objectives import Groups

MOST_TARGETS = 64  # more classes share as many random codes
SAMPLE_ROWS = 4096  # that the lift is made from
ROWS_AT_ONCE = 4096
FEW_ROWS = 5
STRENGTHS = (0.01, 0.1, 1.0, 10.0)
STRENGTH_WITHOUT_LABELS = 1.0
RBF_REACH = 0.5**0.5
TRIALS = 4
BALANCE = 0.5  # the power of its rows by which a class's code is divided

Targets = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class RidgeModel:
    """`rows` are the source rows that it knows. Without `targets` it judges by variance."""

    data: DomainData
    rows: np.ndarray
    featurizer: Featurizer
    lift: Lift
    targets: Targets | None
    strength: float
    progress: Progress = silent

    @classmethod
    def of(
        cls,
        data: DomainData,
        rows: np.ndarray,
        featurizer: Featurizer,
        labels: bool,
        count: int,
        seed: int,
        progress: Progress = silent,
    ) -> "RidgeModel":
        """The one that learns best from about `count` random domains."""
        rng = generator(seed, "proxy")
        known = rows[data.labelled[rows]] if labels else rows
        sample = rng.permutation(np.sort(known))[:SAMPLE_ROWS]
        features = featurizer.of_rows(sample)
        lifts = _lifts(data, featurizer, features, rng)
        if not labels:
            return cls(data, rows, featurizer, next(lifts), None, STRENGTH_WITHOUT_LABELS, progress)
        targets, owners = _targets(data, known, rng), data.domain_ids[sample]
        size = np.clip(count * len(known) // len(np.unique(owners)), 1, len(sample) // 2 or 1)
        orders = [rng.permutation(len(data.domain_names))[owners] for _ in range(TRIALS)]
        trials = [np.argsort(order, kind="stable")[:size] for order in orders]
        tried = {
            lift: _best_strength(np.hstack([lift(features), targets(sample)]), trials)
            for lift in lifts
        }
        best = min(tried, key=tried.__getitem__)
        return cls(data, rows, featurizer, best, targets, tried[best][1], progress)

    @property
    def details(self) -> dict[str, Any]:
        labels = self.targets is not None
        return {"kernel": self.lift.kernel, "strength": self.strength, "labels": labels}

    def lifted(self, rows: np.ndarray) -> np.ndarray:
        """[φ | y] of rows of the data. The targets of a row without a label are 0."""
        width = WIDTH + (self.targets(rows[:0]).shape[1] if self.targets else 0)
        lifted = np.zeros((len(rows), width), np.float32)
        for at in range(0, len(rows), ROWS_AT_ONCE):
            part, some = slice(at, at + ROWS_AT_ONCE), rows[at : at + ROWS_AT_ONCE]
            lifted[part, :WIDTH] = self.lift(self.featurizer.of_rows(some))
            if self.targets:
                lifted[part, WIDTH:] = self.targets(some)
            self.progress("features", at + len(some), len(rows))
        return lifted

    def teaching(self, rows: np.ndarray) -> np.ndarray:
        """Per row, whether a model learns from it."""
        return self.data.labelled[rows] | (self.targets is None)

    def grouped(self, rows: np.ndarray, owners: np.ndarray, count: int) -> Groups:
        """The teaching ones of `rows`, in `count` groups."""
        rows, owners = rows[self.teaching(rows)], owners[self.teaching(rows)]
        lifted = self.lifted(rows[np.argsort(owners, kind="stable")])
        return Groups(lifted, np.bincount(owners, minlength=count))

    @cached_property
    def domains(self) -> Groups:
        data = self.data
        return self.grouped(self.rows, data.domain_ids[self.rows], len(data.domain_names))

    @cached_property
    def goal(self) -> algebra.Goal:
        """All the source rows."""
        unlabelled = self.lifted(self.rows[~self.teaching(self.rows)])
        sums, squares = self._answered(unlabelled[:, :WIDTH])
        return algebra.Goal.of(
            sums + self._sums, squares + _squares(self.domains.rows), self.strength
        )

    def goal_toward(self, target: np.ndarray | None) -> algebra.Goal:
        """Lifted rows of a target, or else all the source rows."""
        if target is None:
            return self.goal
        return algebra.Goal.of(*self._answered(target), self.strength)

    def goal_of(self, rows: np.ndarray) -> algebra.Goal:
        """Other rows of the data, with their own labels."""
        lifted = self.lifted(rows[self.teaching(rows)])
        return algebra.Goal.of(algebra.sums_of(lifted), _squares(lifted), self.strength)

    def makes_sense(self, domain: int) -> bool:
        """Whether the other domains predict its labels better than a constant guess does."""
        if self.targets is None:
            return True
        rows = self.domains[domain]
        own = algebra.sums_of(rows)
        goal = algebra.Goal.of(own, _squares(rows), self.strength)
        return len(rows) > 0 and algebra.loss(self._sums - own, goal) < 1

    @cached_property
    def _sums(self) -> np.ndarray:
        return algebra.sums_of(self.domains.rows)

    def _answered(self, lifted: np.ndarray) -> tuple[np.ndarray, float]:
        """Their sums and squares, with the answers of the model of all source rows as labels."""
        gram, weights = algebra.sums_of(lifted), np.zeros((WIDTH, 0))
        if self.targets:
            weights = algebra.weights_of(self._sums, self.strength)
        return np.hstack([gram, gram @ weights]), float(np.sum(weights * (gram @ weights)))


def model_of(pool: Pool, labels: bool) -> RidgeModel:
    """Of the allowed domains, made once for all who ask."""
    features, count = pool.features, len(pool.included) + pool.k
    kept, seed = features.kept, features.setting.seed
    if pool.fold:
        kept, seed, count = pool.fold.kept, pool.fold.seed, pool.fold.count
    if (key := (RidgeModel, labels, count)) not in kept:
        progress = silent if pool.fold else features.setting.progress
        kept[key] = RidgeModel.of(
            pool.data, pool.rows, features.row_featurizer, labels, count, seed, progress
        )
    return kept[key]


def lifted_target(pool: Pool, model: RidgeModel) -> np.ndarray | None:
    parts = [model.lift(part) for part in pool.target_parts()]
    return np.vstack(parts) if parts else None


def has_labels(data: DomainData, domains: np.ndarray) -> bool:
    """Whether at least half of the domains in a mask have labels, and not all the same one."""
    rows = np.flatnonzero(data.labelled & domains[data.domain_ids])
    labels = (data.class_ids if data.values is None else data.values)[rows]
    return 2 * len(np.unique(data.domain_ids[rows])) >= domains.sum() and np.ptp(labels) > 0


def _lifts(
    data: DomainData, featurizer: Featurizer, sample: np.ndarray, rng: np.random.Generator
) -> Iterator[Lift]:
    """Those to try; the first serves without labels."""
    space = Space.principal(sample, featurizer.scale_of(sample), rng)
    yield Lift.of(sample, space, "laplace")
    yield Lift.of(sample, space, "rbf", RBF_REACH)
    if data.kind == "fingerprints" and featurizer.own_columns:
        top = sample.max(0)  # a set bit, however it was scaled
        yield Lift.of(sample, Space(scale=(top > 0) / np.where(top > 0, top, 1)), "tanimoto")


def _best_strength(rows: np.ndarray, trials: list[np.ndarray]) -> tuple[float, float]:
    """The lowest mean loss on the other rows of a model of each trial's rows, and its strength."""
    everything, losses = algebra.sums_of(rows), np.zeros(len(STRENGTHS))
    for trial in trials:
        sums, squares = algebra.sums_of(rows[trial]), _squares(rows) - _squares(rows[trial])
        goals = (algebra.Goal.of(everything - sums, squares, strength) for strength in STRENGTHS)
        losses += [algebra.loss(sums, goal) for goal in goals]
    return losses.min(), STRENGTHS[int(np.argmin(losses))]


def _targets(data: DomainData, known: np.ndarray, rng: np.random.Generator) -> Targets:
    """The standardised number, or centred one-hot labels in which a rare class weighs more."""
    if (values := data.values) is not None:
        mean, spread = values[known].mean(dtype=float), values[known].std(dtype=float) or 1
        return lambda rows: np.nan_to_num((values[rows, None] - mean) / spread).astype(np.float32)
    counts = np.bincount(data.class_ids[known], minlength=len(data.class_names))
    present = np.flatnonzero(counts)
    codes = np.zeros((len(counts) + 1, min(len(present), MOST_TARGETS)))  # the last for a gap
    many = len(present) > MOST_TARGETS
    codes[present] = rng.normal(size=(len(present), MOST_TARGETS)) if many else np.eye(len(present))
    codes[present] /= (counts[present, None] + FEW_ROWS) ** BALANCE
    codes[present] -= np.average(codes[present], axis=0, weights=counts[present])
    return lambda rows: codes[data.class_ids[rows]].astype(np.float32)


def _squares(rows: np.ndarray) -> float:
    return float(np.einsum("ij,ij", rows[:, WIDTH:], rows[:, WIDTH:], dtype=np.float64))
