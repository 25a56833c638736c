"""Logistic regression with an offset to each row's logits, which scikit-learn's does not take."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax


def logistic_path(
    x: np.ndarray | csr_array,
    counts: np.ndarray,
    offsets: np.ndarray | float,
    penalties: Iterable[float],
    iterations: int,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The weights `[d, classes]` and the bias, for each penalty. Each fit starts from the last.

    They minimise the log-loss of `x @ weights + bias + offsets`, plus `penalty * |weights|² / 2`.
    `counts [n, classes]` says how much each row counts as each class.
    """
    from scipy.optimize import minimize  # slow to import, and predicting does not need it

    shape, totals = (x.shape[1] + 1, counts.shape[1]), counts.sum(1, keepdims=True)
    total = totals.sum()

    def objective(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        weights, bias = flat.reshape(shape)[:-1], flat.reshape(shape)[-1]
        logarithms = log_softmax(x @ weights.astype(x.dtype) + bias + offsets, axis=1)
        slopes = totals * np.exp(logarithms) - counts
        loss = penalty * np.sum(weights**2) / 2 - np.sum(counts * logarithms)
        gradient = np.vstack([x.T @ slopes.astype(x.dtype) + penalty * weights, slopes.sum(0)])
        return loss / total, gradient.ravel() / total

    flat, options = np.zeros(shape).ravel(), {"maxiter": iterations, "gtol": 1e-5}
    for penalty in penalties:
        flat = minimize(objective, flat, (penalty,), "L-BFGS-B", jac=True, options=options).x
        yield flat.reshape(shape)[:-1], flat.reshape(shape)[-1]
