"""The rules that choose what to label next, given the rows that are labelled or already asked for.

Whole domains are those that most lower a ridge model's predictive variance on all rows. Single
rows are those that most raise the *coverage*: the similarity of all rows to their nearest labelled
one, where rows of a doubtful class count more.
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

SAMPLE_SIZE = 4096  # of the rows to be covered, and of the candidates for each batch of picks
PICKS_PER_SAMPLE = 512
MAX_TAKEN_ROWS = 16_384  # more labelled rows are represented by a sample of this size
TIE_BREAK = 1e-4  # once all rows are covered, this prefers the candidates nearest to them
FIND_INVERSE_PENALTY = 10.0  # scikit-learn's C, for features whose variances add up to 1


@dataclass(frozen=True, eq=False)
class NextLabels:
    """Chooses domains or rows so as to serve the pool's target, or else all its allowed domains.

    Attributes:
        taken: a mask of the rows that have a label, or were asked for.
        doubt: how much more a row counts if the labels so far leave its class open.
    """

    pool: Pool
    taken: np.ndarray
    doubt: float = 1.0

    @cached_property
    def _model(self) -> RidgeModel:
        return self.pool.ridge_model(labels=False)

    @one_blas_thread
    def best_domains(self, allowance: Allowance) -> list[int]:
        """As many as `allowance` admits, the best first."""
        pool, model = self.pool, self._model
        # The taken rows form one more group, which is included from the start and costs nothing.
        taken_group = len(pool.names)
        group_ids = np.where(self.taken[model.rows], taken_group, pool.data.domain_ids[model.rows])
        groups = model.grouped(model.rows, group_ids, taken_group + 1)
        with_taken = Allowance(
            np.append(allowance.costs, 0),
            allowance.limit,
            included=[taken_group],
            allowed=np.append(allowance.allowed, True),
        )
        target = pool.lifted_target(model)
        sums = algebra.sums_of(groups.rows if target is None else target)
        objective = RidgeLoss(groups, algebra.Goal.of(sums, 0, model.strength))
        random = generator(pool.seed, "shortlists")
        search = ForwardSearch(objective, with_taken, 1.0 * (groups.sizes > 0), random)
        return search.run(pool.progress)[1:]

    @one_blas_thread
    def best_rows(self, candidates: np.ndarray, count: int, planned: np.ndarray) -> np.ndarray:
        """`count` of the `candidates`, the best first, given that the `planned` rows get labels."""
        random, picks = generator(self.pool.seed, "next rows"), np.empty(0, int)
        while len(picks) < count:
            self.pool.progress("picks", len(picks), count)
            remaining = np.setdiff1d(candidates, picks, assume_unique=True)
            sample = random.permutation(remaining)[:SAMPLE_SIZE]
            best = greedy_cover(
                self._similarities(sample),
                self._coverage_with(np.append(planned, picks)),
                self._weights,
                min(count - len(picks), PICKS_PER_SAMPLE),
            )
            picks = np.append(picks, sample[best])
        self.pool.progress("picks", count, count)
        return picks

    @one_blas_thread
    def likeliest_rows(self, candidates: np.ndarray, count: int, class_id: int) -> np.ndarray:
        """The `count` candidates that a logistic regression finds likeliest of that class."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        data, featurizer = self.pool.data, self._model.featurizer
        positives = np.flatnonzero(data.class_ids == class_id)
        negatives = np.flatnonzero(data.labelled & (data.class_ids != class_id))
        if not len(negatives):  # random rows will do, since few of them are of a rare class
            negatives = generator(self.pool.seed, "stand-ins").permutation(candidates)[:SAMPLE_SIZE]
        training_rows = np.append(self._sample(positives), self._sample(negatives))
        features, projection = featurizer.of_rows(training_rows), self._model.lift.projection
        shift = projection.shift
        scale = projection.scale / (((features - shift) * projection.scale).std() or 1)
        model = LogisticRegression(
            C=FIND_INVERSE_PENALTY / features.shape[1], class_weight="balanced"
        )
        with ignoring_warnings(module="sklearn|scipy"):
            model.fit((features - shift) * scale, data.class_ids[training_rows] == class_id)
        blocks = np.array_split(candidates, -(-len(candidates) // SAMPLE_SIZE))
        scores = [model.decision_function((featurizer.of_rows(b) - shift) * scale) for b in blocks]
        return candidates[np.argsort(-np.concatenate(scores), kind="stable")[:count]]

    def coverage(self, picks: np.ndarray) -> float:
        """The objective of `best_rows`, if these rows get labels."""
        return float(self._coverage_with(picks) @ self._weights)

    @cached_property
    def _features_to_cover(self) -> np.ndarray:
        """Those of a sample of the target, or else of the pool."""
        random = generator(self.pool.seed, "rows to cover")
        if (target := self.pool.target) is not None:
            return target[random.permutation(len(target))[:SAMPLE_SIZE]]
        rows = np.sort(random.permutation(self.pool.rows)[:SAMPLE_SIZE])
        return self._model.featurizer.of_rows(rows)

    @cached_property
    def _points_to_cover(self) -> np.ndarray:
        return self._model.lift.projection(self._features_to_cover)

    def _points(self, rows: np.ndarray) -> np.ndarray:
        return self._model.lift.projection(self._model.featurizer.of_rows(rows))

    def _similarities(self, rows: np.ndarray) -> np.ndarray:
        """`[rows, rows to be covered]`."""
        return self._model.lift.similarities(self._points(rows), self._points_to_cover)

    def _coverage_with(self, picks: np.ndarray) -> np.ndarray:
        """For each row to be covered, its similarity to the nearest of the picks and taken rows."""
        return np.maximum(self._coverage_of_taken, self._coverage_of(picks))

    @cached_property
    def _coverage_of_taken(self) -> np.ndarray:
        return self._coverage_of(np.flatnonzero(self.taken))

    def _coverage_of(self, rows: np.ndarray) -> np.ndarray:
        rows, coverage = self._sample(rows), np.zeros(len(self._points_to_cover), np.float32)
        for start in range(0, len(rows), SAMPLE_SIZE):
            similarities = self._similarities(rows[start : start + SAMPLE_SIZE])
            coverage = np.maximum(coverage, similarities.max(axis=0))
        return coverage

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        return np.sort(generator(self.pool.seed, "taken rows").permutation(rows)[:MAX_TAKEN_ROWS])

    @cached_property
    def _weights(self) -> np.ndarray:
        """Of the rows to be covered: exp(−doubt × margin), normalised.

        The margin is between the two likeliest classes, by a ridge model of the labels so far.
        """
        data, weights = self.pool.data, np.ones(len(self._points_to_cover), np.float32)
        if self.doubt and len(data.class_names) > 1:
            rows = self._sample(np.flatnonzero(data.labelled))
            lifted = self._model.lifted(rows)
            class_sums = np.zeros((len(data.class_names), WIDTH))
            np.add.at(class_sums, data.class_ids[rows], lifted)
            ridge = algebra.weights_of(np.hstack([algebra.sums_of(lifted), class_sums.T]), 0.1)
            scores = np.partition(self._model.lift(self._features_to_cover) @ ridge, -2, axis=1)
            weights *= np.exp(-self.doubt * (scores[:, -1] - scores[:, -2]))
        return weights / weights.sum()


def greedy_cover(
    similarities: np.ndarray, coverage: np.ndarray, weights: np.ndarray, count: int
) -> list[int]:
    """Pick `count` rows of `similarities`, each the one that most raises `weights @ coverage`.

    A pick raises `coverage` to its own similarities, where those are larger. A row's gain can only
    fall as others are picked, so few gains need to be computed again (lazy greedy; Minoux 1978).
    """
    tie_breaks, coverage = TIE_BREAK * (similarities @ weights), coverage.copy()

    def gain(row: int) -> float:
        return float(np.maximum(similarities[row] - coverage, 0) @ weights + tie_breaks[row])

    picks, heap = list[int](), sorted((-gain(row), row) for row in range(len(similarities)))
    while heap and len(picks) < count:
        _, row = heapq.heappop(heap)
        if heap and (updated := (-gain(row), row)) > heap[0]:
            heapq.heappush(heap, updated)
        else:
            picks.append(row)
            np.maximum(coverage, similarities[row], out=coverage)
    return picks
