"""What to label next, given the rows that are labelled or already asked for.

Whole domains are those that most lower a ridge model's predictive variance on all rows. Single
rows are those that most raise the similarity of all rows to their nearest labelled one, where rows
of a doubtful class count more.
"""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.core.threads import ignoring_warnings, one_blas_thread
from domi_jax.method.domains import Allowance
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH
from domi_jax.strategies.ridge.model import RidgeModel
from domi_jax.strategies.ridge.objectives import RidgeLoss
from domi_jax.strategies.ridge.search import ForwardSearch

SAMPLE = 4096  # rows to choose among, and as many to be covered, for every `PICKS_AT_ONCE`
PICKS_AT_ONCE = 512
MOST_TAKEN = 16_384  # more rows with labels are stood for by so many
NEARNESS = 1e-4  # breaks ties toward the rows to be covered, once all of them are
FINDING = 10.0  # the inverse of the penalty, for features whose variances add up to 1


@dataclass(frozen=True, eq=False)
class NextLabels:
    """The pool's allowed domains are those whose rows count, whether or not they may be picked.

    Attributes:
        taken: per row, whether it needs no label.
        doubt: how strongly rows count more where the labels so far leave the class open.
    """

    pool: Pool
    taken: np.ndarray
    doubt: float = 1.0

    @cached_property
    def _model(self) -> RidgeModel:
        return self.pool.ridge_model(labels=False)

    @one_blas_thread
    def domains(self, allowance: Allowance) -> list[int]:
        """As many as `allowance` takes, the best first."""
        pool, model, count = self.pool, self._model, len(self.pool.names)
        # The taken rows are one more group, which is included and costs nothing.
        owners = np.where(self.taken[model.rows], count, pool.data.domain_ids[model.rows])
        groups = model.grouped(model.rows, owners, count + 1)
        target = pool.lifted_target(model)
        sums = algebra.sums_of(groups.rows if target is None else target)
        objective = RidgeLoss(groups, algebra.Goal.of(sums, 0, model.strength))
        costs, allowed = np.append(allowance.costs, 0), np.append(allowance.allowed, True)
        wider = Allowance(costs, allowance.limit, [count], allowed)
        search = ForwardSearch(
            objective, wider, 1.0 * (groups.sizes > 0), generator(pool.seed, "shortlists")
        )
        return search.run(pool.progress)[1:]

    @one_blas_thread
    def rows(self, among: np.ndarray, count: int, beside: np.ndarray) -> np.ndarray:
        """`count` of the rows `among`, the best first. Those `beside` get a label too."""
        rng, picks = generator(self.pool.seed, "next rows"), np.empty(0, int)
        while len(picks) < count:
            self.pool.progress("picks", len(picks), count)
            offered = rng.permutation(np.setdiff1d(among, picks, assume_unique=True))[:SAMPLE]
            similar, nearest = self._similar(offered), self._nearest(np.append(beside, picks))
            found = greedy_cover(
                similar, nearest, self._weights, min(count - len(picks), PICKS_AT_ONCE)
            )
            picks = np.append(picks, offered[found])
        self.pool.progress("picks", count, count)
        return picks

    @one_blas_thread
    def likely(self, among: np.ndarray, count: int, class_id: int) -> np.ndarray:
        """The `count` rows `among` that are likeliest of that class, by a logistic regression."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        data, featurizer = self.pool.data, self._model.featurizer
        found = np.flatnonzero(data.class_ids == class_id)
        others = np.flatnonzero(data.labelled & (data.class_ids != class_id))
        if not len(others):  # most rows are not of a rare class
            others = generator(self.pool.seed, "stand-ins").permutation(among)[:SAMPLE]
        known = np.append(self._sample(found), self._sample(others))
        features, space = featurizer.of_rows(known), self._model.lift.projection
        scale = space.scale / (((features - space.shift) * space.scale).std() or 1)
        model = LogisticRegression(C=FINDING / features.shape[1], class_weight="balanced")
        with ignoring_warnings(module="sklearn|scipy"):
            model.fit((features - space.shift) * scale, data.class_ids[known] == class_id)
        parts = np.array_split(among, -(-len(among) // SAMPLE))
        scores = np.concatenate(
            [model.decision_function((featurizer.of_rows(p) - space.shift) * scale) for p in parts]
        )
        return among[np.argsort(-scores, kind="stable")[:count]]

    def coverage(self, picks: np.ndarray) -> float:
        """What `rows` raises."""
        return float(self._nearest(picks) @ self._weights)

    @cached_property
    def _goal(self) -> np.ndarray:
        """The features of the rows to be covered."""
        rng = generator(self.pool.seed, "rows to cover")
        if (target := self.pool.target) is not None:
            return target[rng.permutation(len(target))[:SAMPLE]]
        return self._model.featurizer.of_rows(np.sort(rng.permutation(self.pool.rows)[:SAMPLE]))

    @cached_property
    def _goal_points(self) -> np.ndarray:
        return self._model.lift.projection(self._goal)

    def _points(self, rows: np.ndarray) -> np.ndarray:
        return self._model.lift.projection(self._model.featurizer.of_rows(rows))

    def _similar(self, rows: np.ndarray) -> np.ndarray:
        """`[rows, rows to be covered]`."""
        return self._model.lift.similarities(self._points(rows), self._goal_points)

    def _nearest(self, picks: np.ndarray) -> np.ndarray:
        return np.maximum(self._nearest_taken, self._most_similar(picks))

    @cached_property
    def _nearest_taken(self) -> np.ndarray:
        return self._most_similar(np.flatnonzero(self.taken))

    def _most_similar(self, rows: np.ndarray) -> np.ndarray:
        rows, best = self._sample(rows), np.zeros(len(self._goal_points), np.float32)
        for at in range(0, len(rows), SAMPLE):
            best = np.maximum(best, self._similar(rows[at : at + SAMPLE]).max(0))
        return best

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        return np.sort(generator(self.pool.seed, "taken rows").permutation(rows)[:MOST_TAKEN])

    @cached_property
    def _weights(self) -> np.ndarray:
        """Of the rows to be covered: exp(−doubt × the margin of a ridge model of the labels)."""
        data, weights = self.pool.data, np.ones(len(self._goal_points), np.float32)
        if self.doubt and len(data.class_names) > 1:
            rows = self._sample(np.flatnonzero(data.labelled))
            lifted = self._model.lifted(rows)
            codes = np.zeros((len(data.class_names), WIDTH))
            np.add.at(codes, data.class_ids[rows], lifted)
            fit = algebra.weights_of(np.hstack([algebra.sums_of(lifted), codes.T]), 0.1)
            scores = np.partition(self._model.lift(self._goal) @ fit, -2, axis=1)
            weights *= np.exp(-self.doubt * (scores[:, -1] - scores[:, -2]))
        return weights / weights.sum()


def greedy_cover(
    similar: np.ndarray, nearest: np.ndarray, weights: np.ndarray, count: int
) -> list[int]:
    """Rows of `similar`, each the one that most raises `weights @ max(nearest, those so far)`.

    A row's gain only falls as others are picked, so few need to be computed again (Minoux 1978).
    """
    nearness, nearest, picks = NEARNESS * (similar @ weights), nearest.copy(), list[int]()

    def gain(row: int) -> float:
        return float(np.maximum(similar[row] - nearest, 0) @ weights + nearness[row])

    waiting = sorted((-gain(row), row) for row in range(len(similar)))
    while waiting and len(picks) < count:
        row = heapq.heappop(waiting)[1]
        if waiting and (now := (-gain(row), row)) > waiting[0]:
            heapq.heappush(waiting, now)
        else:
            picks.append(row)
            np.maximum(nearest, similar[row], out=nearest)
    return picks
