"""What a file that is handed to others may say about rows: only what several of them share."""

import math

import numpy as np

FEWEST_POOLED_ROWS = 5
"""No stored figure describes fewer rows."""
FEWEST_LEARNT_ROWS = 3
"""A model learns nothing from a column in which fewer rows stand out, such as a rare category."""
FEWEST_ROWS_TO_HIDE_AMONG = 30  # in a smaller table, every column has few rows that stand out


def too_small_to_show(sizes: np.ndarray) -> np.ndarray:
    """A mask of the groups whose figures must be left out, given their numbers of rows.

    If the small ones hold too few rows in all, the total would give them away. So then the next
    smallest is left out too.
    """
    hidden = sizes < FEWEST_POOLED_ROWS
    if 0 < sizes[hidden].sum() < FEWEST_POOLED_ROWS and not hidden.all():
        hidden[np.where(hidden, np.inf, sizes).argmin()] = True
    return hidden


def revealing_columns(x: np.ndarray) -> np.ndarray:
    """A mask of the columns of `x [n, d]` whose mean or weight would describe a row or two."""
    if len(x) < FEWEST_ROWS_TO_HIDE_AMONG:
        return np.zeros(x.shape[1], bool)
    usual = np.median(x[:FEWEST_ROWS_TO_HIDE_AMONG], axis=0)
    return np.count_nonzero(x != usual, axis=0) < FEWEST_LEARNT_ROWS


def coarse_step(extent: float, steps: int) -> float:
    """A power of two that divides `extent` into at least so many steps, and at most twice that."""
    return 2.0 ** math.floor(math.log2(extent / steps))
