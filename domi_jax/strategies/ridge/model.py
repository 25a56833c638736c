"""The ridge model of some data: its lift, its responses and its strength λ.

All three are chosen on the data's own rows, and never on a target's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.files import JsonObject
from domi_jax.core.progress import Progress, silent
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.method.invdann import Featurizer
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH, Lift, Projection
from domi_jax.strategies.ridge.objectives import LiftedGroups

SAMPLE_ROWS = 4096  # that the lift is made from
ROWS_AT_ONCE = 4096
STRENGTHS = (0.01, 0.1, 1.0, 10.0)
STRENGTH_WITHOUT_LABELS = 1.0
RBF_TIMES_MEDIAN = 0.5**0.5
TRIALS = 4  # random sets of domains, on which the kernels and the strengths are compared
MOST_RESPONSES = 64  # with more classes than this, each gets a random code of this length
# A class's code is divided by (its rows + BALANCE_OFFSET) ** BALANCE_POWER.
BALANCE_OFFSET, BALANCE_POWER = 5, 0.5

Responses = Callable[[np.ndarray], np.ndarray]
"""From row numbers to `[rows, responses]`, the numbers y that the model predicts."""


@dataclass(frozen=True, eq=False)
class RidgeModel:
    """All that is needed to fit a ridge model on any rows of `data`.

    Attributes:
        rows: the sample that represents the domains.
        responses: None for a model without labels, whose loss is its predictive variance.
    """

    data: DomainData
    rows: np.ndarray
    featurizer: Featurizer
    lift: Lift
    responses: Responses | None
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
        """With the lift and the strength that learn best from about `count` random domains."""
        rng = generator(seed, "proxy")
        usable = rows[data.labelled[rows]] if labels else rows
        sample = rng.permutation(np.sort(usable))[:SAMPLE_ROWS]
        features = featurizer.of_rows(sample)
        lifts = _candidate_lifts(data, featurizer, features, rng)
        if not labels:
            return cls(data, rows, featurizer, next(lifts), None, STRENGTH_WITHOUT_LABELS, progress)
        responses, owners = _responses(data, usable, rng), data.domain_ids[sample]
        # A trial takes whole domains in a random order, until it has the rows of `count` domains.
        size = np.clip(count * len(usable) // len(np.unique(owners)), 1, len(sample) // 2 or 1)
        orders = [rng.permutation(len(data.domain_names))[owners] for _ in range(TRIALS)]
        trials = [np.argsort(order, kind="stable")[:size] for order in orders]
        loss_and_strength = {
            lift: _best_strength(np.hstack([lift(features), responses(sample)]), trials)
            for lift in lifts
        }
        lift, (_, strength) = min(loss_and_strength.items(), key=lambda item: item[1])
        return cls(data, rows, featurizer, lift, responses, strength, progress)

    @property
    def details(self) -> JsonObject:
        labels = self.responses is not None
        return {"kernel": self.lift.kernel, "strength": self.strength, "labels": labels}

    def lifted(self, rows: np.ndarray) -> np.ndarray:
        """[φ | y] of rows of the data. The responses of a row without a label are 0."""
        width = WIDTH + (self.responses(rows[:0]).shape[1] if self.responses else 0)
        lifted = np.zeros((len(rows), width), np.float32)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            lifted[part, :WIDTH] = self.lift(self.featurizer.of_rows(rows[part]))
            if self.responses:
                lifted[part, WIDTH:] = self.responses(rows[part])
            self.progress("features", start + len(rows[part]), len(rows))
        return lifted

    def learns_from(self, rows: np.ndarray) -> np.ndarray:
        """Per row, whether it can be fitted: any row without `responses`, else a labelled one."""
        return self.data.labelled[rows] | (self.responses is None)

    def grouped(self, rows: np.ndarray, owners: np.ndarray, count: int) -> LiftedGroups:
        """Those of `rows` that it learns from, lifted, in the `count` groups of their `owners`."""
        usable = self.learns_from(rows)
        rows, owners = rows[usable], owners[usable]
        lifted = self.lifted(rows[np.argsort(owners, kind="stable")])
        return LiftedGroups(lifted, np.bincount(owners, minlength=count))

    @cached_property
    def domains(self) -> LiftedGroups:
        """The lifted `rows`, by domain."""
        data = self.data
        return self.grouped(self.rows, data.domain_ids[self.rows], len(data.domain_names))

    @cached_property
    def goal(self) -> algebra.Goal:
        """All of `rows`. Those without a label get a pseudo-label."""
        unlabelled = self.lifted(self.rows[~self.learns_from(self.rows)])
        sums, squares = self._pseudo_labelled(unlabelled[:, :WIDTH])
        return algebra.Goal.of(
            sums + self._sums, squares + _squares(self.domains.rows), self.strength
        )

    def goal_toward(self, target: np.ndarray | None) -> algebra.Goal:
        """The lifted rows of a target, with pseudo-labels; without a target, `goal`."""
        if target is None:
            return self.goal
        sums, squares = self._pseudo_labelled(target)
        return algebra.Goal.of(sums, squares, self.strength)

    def goal_of(self, rows: np.ndarray) -> algebra.Goal:
        """Other rows of the data, with their own labels."""
        lifted = self.lifted(rows[self.learns_from(rows)])
        return algebra.Goal.of(algebra.sums_of(lifted), _squares(lifted), self.strength)

    def is_predictable(self, domain: int) -> bool:
        """Whether the other domains predict its labels better than a constant guess does."""
        if self.responses is None:
            return True
        rows = self.domains[domain]
        sums = algebra.sums_of(rows)
        goal = algebra.Goal.of(sums, _squares(rows), self.strength)
        return len(rows) > 0 and algebra.loss(self._sums - sums, goal) < 1

    @cached_property
    def _sums(self) -> np.ndarray:
        return algebra.sums_of(self.domains.rows)

    def _pseudo_labelled(self, lifted: np.ndarray) -> tuple[np.ndarray, float]:
        """The sums and squares of rows φ, with the predictions of the model of all `rows` as y."""
        gram, weights = algebra.sums_of(lifted), np.zeros((WIDTH, 0))
        if self.responses:
            weights = algebra.weights_of(self._sums, self.strength)
        return np.hstack([gram, gram @ weights]), float(np.sum(weights * (gram @ weights)))


def has_enough_labels(data: DomainData, domains: np.ndarray) -> bool:
    """Whether at least half of the domains in a mask have labels, and not all the same one."""
    rows = np.flatnonzero(data.labelled & domains[data.domain_ids])
    labels = (data.class_ids if data.values is None else data.values)[rows]
    return 2 * len(np.unique(data.domain_ids[rows])) >= domains.sum() and np.ptp(labels) > 0


def _candidate_lifts(
    data: DomainData, featurizer: Featurizer, sample: np.ndarray, rng: np.random.Generator
) -> Iterator[Lift]:
    """One for each kernel to try. Without labels to compare them by, the first is taken."""
    standardise = not featurizer.common_unit
    scale = shift_and_scale(sample, featurizer.embedding_numbers)[1] if standardise else 1.0
    projection = Projection.principal(sample, scale, rng)
    yield Lift.of(sample, projection, "laplace")
    yield Lift.of(sample, projection, "rbf", RBF_TIMES_MEDIAN)
    if data.kind == "fingerprints" and featurizer.keeps_columns:
        set_bit = sample.max(0)  # the value of a set bit, however its column was scaled
        to_bits = Projection(scale=(set_bit > 0) / np.where(set_bit > 0, set_bit, 1))
        yield Lift.of(sample, to_bits, "tanimoto")


def _best_strength(lifted: np.ndarray, trials: list[np.ndarray]) -> tuple[float, float]:
    """The lowest total loss, and its strength. A trial's model is scored on the other rows."""
    all_sums, losses = algebra.sums_of(lifted), np.zeros(len(STRENGTHS))
    for trial in trials:
        sums, squares = algebra.sums_of(lifted[trial]), _squares(lifted) - _squares(lifted[trial])
        goals = (algebra.Goal.of(all_sums - sums, squares, strength) for strength in STRENGTHS)
        losses += [algebra.loss(sums, goal) for goal in goals]
    return losses.min(), STRENGTHS[int(np.argmin(losses))]


def _responses(data: DomainData, labelled: np.ndarray, rng: np.random.Generator) -> Responses:
    """The standardised number, or a centred one-hot code in which a rare class weighs more."""
    if (values := data.values) is not None:
        mean, spread = values[labelled].mean(dtype=float), values[labelled].std(dtype=float) or 1
        return lambda rows: np.nan_to_num((values[rows, None] - mean) / spread).astype(np.float32)
    counts = np.bincount(data.class_ids[labelled], minlength=len(data.class_names))
    present = np.flatnonzero(counts)
    # The last code stays 0. It is that of a missing label, whose class id is −1.
    codes = np.zeros((len(counts) + 1, min(len(present), MOST_RESPONSES)))
    if len(present) > MOST_RESPONSES:
        codes[present] = rng.normal(size=(len(present), MOST_RESPONSES))
    else:
        codes[present] = np.eye(len(present))
    codes[present] /= (counts[present, None] + BALANCE_OFFSET) ** BALANCE_POWER
    codes[present] -= np.average(codes[present], axis=0, weights=counts[present])
    return lambda rows: codes[data.class_ids[rows]].astype(np.float32)


def _squares(lifted: np.ndarray) -> float:
    """The sum of the squared responses."""
    return float(np.einsum("ij,ij", lifted[:, WIDTH:], lifted[:, WIDTH:], dtype=np.float64))
