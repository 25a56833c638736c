"""What the deterministic samplers share: distances to the rows so far, and breaking ties."""

import numpy as np

from domi_jax.sampling.request import Request

TIE = 1e-9  # scores this close, relatively, differ only by rounding
ROWS_AT_ONCE, COLUMNS_AT_ONCE = 256, 2**14


class Frontier:
    """The rows picked so far, and each row's distance to the nearest picked or included one."""

    def __init__(self, request: Request):
        self._request = request
        self.picked: list[int] = []
        self._free = request.weights > 0
        self._nearest = np.full(len(self._free), np.inf)
        for at in range(0, len(request.included), ROWS_AT_ONCE):
            rows = request.included[at : at + ROWS_AT_ONCE]
            for start in range(0, len(self._free), COLUMNS_AT_ONCE):
                part = slice(start, start + COLUMNS_AT_ONCE)
                nearest = request.similarity.distances(rows, part).min(axis=0)
                np.minimum(self._nearest[part], nearest, out=self._nearest[part])

    def add(self, row: int, distances: np.ndarray | None = None) -> None:
        if distances is None:
            distances = self._request.similarity.row(row)[1]
        self.picked.append(row)
        self._free[row] = False
        np.minimum(self._nearest, distances, out=self._nearest)

    def best(self, gains: np.ndarray | None = None) -> int:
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
                rows = _leaders(rows, self._nearest[rows] * weights[rows])
            else:
                self._nearest[:] = np.inf  # only copies are left: spread over them afresh
        if len(rows) > 1:
            rows = _leaders(rows, weights[rows])
            rows = _leaders(rows, similarity.remoteness[rows])
        if len(rows) > 1 and similarity.name != "precomputed":
            own = self._request.features[rows]
            for column in np.flatnonzero((own != own[0]).any(axis=0)):
                values = self._request.features[rows, column]
                rows = rows[values == values.min()]
                if len(rows) == 1:
                    break
        return int(rows[0])


def _leaders(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    top = scores.max()
    return rows[scores >= top - TIE * abs(top)]
