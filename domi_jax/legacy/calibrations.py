"""Version 4 of a model's file stored each held-out row, and the mean of each training domain."""

from collections.abc import Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]

_REACH = 4.0  # standard deviations. That version did not store how far out its rows lay.


def has_single_rows(version: int) -> bool:
    return version <= 4


def held_out_fields(stored: Arrays) -> dict[str, np.ndarray]:
    """Those of `HeldOutRows`. An error of a number had no sign, so it is taken to go either way."""
    rows, fields = np.arange(len(stored["domains"])), dict(stored)
    if (errors := fields.pop("errors", None)) is not None:
        rows, fields = np.tile(rows, 2), {name: np.tile(a, 2) for name, a in fields.items()}
        fields["truth"] = fields["predicted"] + np.r_[-errors, errors]
    return fields | {"units": rows, "weights": np.ones(len(rows))}


def known_rows_fields(domains: Arrays, scale: np.ndarray) -> dict[str, np.ndarray]:
    """Those of `KnownRows`, from the domains' means, which were multiplied by `scale`."""
    means, sizes = domains["means"], domains["sizes"]
    centre = np.average(means, axis=0, weights=sizes)
    # Nothing says how the spread within domains was shared among the columns.
    within = np.full(len(scale), domains["spread"][0] / len(scale))
    between = means.var(0, ddof=1) + within / 16
    return {
        "shift": (centre / scale).astype(np.float32),
        "scale": scale,
        "reach": np.full(len(scale), _REACH),
        "limits": np.array([2.0, np.inf]),
        "spreads": np.array([between, within], np.float16),
    }
