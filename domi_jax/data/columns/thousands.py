"""Numbers such as 450.000."""

import numpy as np

from domi_jax.data.columns.cells import _LIKE_THOUSANDS

LIKE_THOUSANDS = _LIKE_THOUSANDS


def rows_like_thousands(cells: list[str], values: np.ndarray) -> list[int]:
    """Those of cells such as 450.000 that may be 450000, as the other `values` are whole and large.

    The first of the `values` are what the `cells` were read as.
    """
    small = np.flatnonzero(np.abs(values[: len(cells)]) < 1000).tolist()
    rows = [row for row in small if LIKE_THOUSANDS.fullmatch(cells[row])]
    others = np.abs(np.delete(values, rows))
    others = others[others > 0]
    if not len(others) or np.mean(others % 1 == 0) < 0.9:
        return []
    typical = np.median(others)
    return [row for row in rows if typical > abs(values[row]) * 1000**0.5]
