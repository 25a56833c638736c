"""The values that a search may give a hyperparameter."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from domi_jax.core.errors import DomiError


class Distribution(Protocol):
    """One of SciPy's distributions."""

    def rvs(self, *, random_state: np.random.Generator) -> Any: ...


Range = Sequence[Any] | np.ndarray | Distribution
"""A tuple `(low, high)`, a list of choices, or a distribution."""

SearchSpace = Mapping[str, Range]
"""By hyperparameter."""


def parse_range(text: str) -> Range:
    """From a command line: `1:100` is a range, and `1,10,100` are choices."""
    if ":" not in text:
        return [float(word) for word in text.split(",")]
    low, high = text.split(":")
    return float(low), float(high)


def check_range(name: str, values: Range) -> None:
    if hasattr(values, "rvs") or (isinstance(values, list | range | np.ndarray) and len(values)):
        return
    if not (
        isinstance(values, tuple)
        and len(values) == 2
        and all(isinstance(end, Real) and math.isfinite(end) for end in values)
    ):
        raise DomiError(
            f"the values of {name} must be a tuple (low, high), a list of choices or a SciPy "
            f"distribution, not {values!r:.60}"
        )
    if values[0] > values[1]:
        raise DomiError(f"the range of {name} must give its low end first, not {values}")


def draw_value(values: Range, random: np.random.Generator, whole: bool = False) -> Any:
    """A range above 0 is drawn on a log scale. Three digits are kept, so a user can retype it."""
    if hasattr(values, "rvs"):
        value = values.rvs(random_state=random)
    elif isinstance(values, tuple):
        low, high = values
        share = random.random()
        value = low * (high / low) ** share if low > 0 else low + (high - low) * share
        value = round(value) if whole else float(np.clip(float(f"{value:.3g}"), low, high))
    else:
        value = values[int(random.integers(len(values)))]
    return value.item() if isinstance(value, np.generic) else value


def has_whole_ends(values: Range) -> bool:
    return isinstance(values, tuple) and all(isinstance(end, Integral) for end in values)
