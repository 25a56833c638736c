"""Reading the arguments that name domains: `include`, `exclude`, `weights` and `costs`."""

from collections.abc import Sequence

import numpy as np

from domi_jax.core.data import DomainData, name_finder, to_numpy
from domi_jax.core.errors import DomiError, check_positive, keyword
from domi_jax.core.types import Name, Names, PerDomain
from domi_jax.data.costs import read_costs


def listed_names(names: Names | None) -> list[Name]:
    """One name, several or None, as a list."""
    if names is None:
        return []
    return [names] if isinstance(names, str | int | float | np.generic) else list(names)


def domain_positions(data: DomainData, option: str, names: Names | None) -> list[int]:
    """The positions in `data.domain_names` of the domains that `option` names.

    A name may also be spelt as text, which is how a command line gives it.
    """
    if not (listed := listed_names(names)):
        return []
    find, positions = name_finder(data.domain_names), []
    for name in listed:
        if (position := find(name)) is None:
            examples = ", ".join(map(repr, data.domain_names[:5]))
            raise DomiError(
                f"{keyword(option)} names the domain {name!r}; the data has {examples}, …"
            )
        positions.append(position)
    return positions


def domain_weights(data: DomainData, weights: PerDomain | bool | None) -> np.ndarray | None:
    """Per domain, the caller's own weight. None for the choices "size" and "none"."""
    if weights is None or weights is False or isinstance(weights, str):
        return None
    return _per_domain(data, "weight", weights, default=1.0)


def domain_costs(
    data: DomainData, costs: PerDomain, excluded: Sequence[int], option: str = "costs"
) -> np.ndarray:
    """Per domain, its cost. Only the `excluded` domains may lack one, and those then cost 0."""
    numbers = _per_domain(data, "cost", read_costs(costs), default=np.nan)
    numbers[list(excluded)] = np.nan_to_num(numbers[list(excluded)])
    if len(unpriced := np.flatnonzero(np.isnan(numbers))):
        more = f" and {len(unpriced) - 1:,} more" if len(unpriced) > 1 else ""
        raise DomiError(
            f"{keyword(option)} lacks the domain {data.domain_names[unpriced[0]]!r}{more}; "
            "give every domain a cost, or exclude it"
        )
    return numbers


def _per_domain(data: DomainData, noun: str, given: object, default: float) -> np.ndarray:
    """Numbers of at least 0, from a mapping or from an array in the order of the domains."""
    names, numbers = data.domain_names, np.full(len(data.domain_names), default)
    if hasattr(given, "items"):  # a mapping, or a pandas Series
        by_name = dict(given.items())
    else:
        values = to_numpy(given)
        if values.shape != numbers.shape:
            raise DomiError(
                f"{noun}s must be a mapping from domain names, or {len(names)} numbers in the "
                f"order of domain_names, not shape {values.shape}"
            )
        by_name = dict(zip(names, values.tolist(), strict=True))
    for name, number in by_name.items():
        check_positive(f"the {noun} of domain {name!r}", number, or_zero=True)
    numbers[domain_positions(data, f"{noun}s", list(by_name))] = list(by_name.values())
    return numbers
