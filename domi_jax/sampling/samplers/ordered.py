"""What the deterministic samplers share: picking rows one by one, and breaking ties."""

from collections.abc import Callable

import numpy as np

from domi_jax.sampling.request import Details, PreparedSampler, Request

TIE = 1e-9  # scores this close, relatively, differ only by rounding
ROWS_AT_ONCE, COLUMNS_AT_ONCE = 256, 2**14


def prepare_ordered(
    request: Request, order: Callable[[int | None], np.ndarray], details: Details
) -> PreparedSampler:
    """For a sampler whose `order(first)` gives its rows. Several lists get different `first`s."""

    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        if lists == 1:
            return order(None)[None]
        # A shuffle in proportion to q², so that no row starts twice before all have started.
        rows = request.candidates
        shuffled = rows[np.argsort(rng.gumbel(2 * np.log(request.weights[rows])))[::-1]]
        orders = np.stack([order(first) for first in shuffled[:lists]])
        return orders[np.arange(lists) % len(orders)]

    return PreparedSampler(draw, details)


class PickedRows:
    """The rows picked so far, and each row's distance to the nearest picked or included one."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.rows: list[int] = []
        self._free = request.weights > 0
        self._nearest = np.full(len(self._free), np.inf)
        for top in range(0, len(request.included), ROWS_AT_ONCE):
            rows = request.included[top : top + ROWS_AT_ONCE]
            for left in range(0, len(self._free), COLUMNS_AT_ONCE):
                part = slice(left, left + COLUMNS_AT_ONCE)
                nearest = request.similarity.distances(rows, part).min(axis=0)
                np.minimum(self._nearest[part], nearest, out=self._nearest[part])

    def add(self, row: int, distances: np.ndarray | None = None) -> None:
        """`distances` are the row's to all rows, if the caller has them already."""
        if distances is None:
            distances = self._request.similarity.row(row)[1]
        self.rows.append(row)
        self._free[row] = False
        np.minimum(self._nearest, distances, out=self._nearest)

    def best_next(self, gains: np.ndarray | None = None) -> int:
        """The free row of highest gain.

        Ties go to the highest weight × distance from the rows so far, then to the highest
        weight, then to the row farthest from the mean, then by the features themselves. So the
        order of the rows decides only between equal rows.
        """
        similarity, weights = self._request.similarity, self._request.weights
        tied = self._free
        if gains is not None:
            top = gains.max(where=self._free, initial=-np.inf)
            tied = tied & (gains >= top - TIE * abs(top))
        rows = np.flatnonzero(tied)
        if len(rows) > 1 and np.isfinite(self._nearest[rows[0]]):
            if self._nearest[self._free].any():
                rows = _tied_for_best(rows, self._nearest[rows] * weights[rows])
            else:
                self._nearest[:] = np.inf  # only copies are left: spread over them afresh
        if len(rows) > 1:
            rows = _tied_for_best(rows, weights[rows])
            rows = _tied_for_best(rows, similarity.distance_from_mean[rows])
        if len(rows) > 1 and similarity.name != "precomputed":
            features = self._request.features[rows]
            for column in np.flatnonzero((features != features[0]).any(axis=0)):
                values = self._request.features[rows, column]
                rows = rows[values == values.min()]
                if len(rows) == 1:
                    break
        return int(rows[0])


def _tied_for_best(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    top = scores.max()
    return rows[scores >= top - TIE * abs(top)]
