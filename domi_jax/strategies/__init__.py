"""Ways of choosing domains, one to a file. To make your own, subclass `Strategy`."""

from collections.abc import Callable
from typing import Any

from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.sampling import Sampler
from domi_jax.strategies.auto import Auto
from domi_jax.strategies.base import Strategy
from domi_jax.strategies.diverse import Diverse, DiverseOptions, Random
from domi_jax.strategies.herding import Herding
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.proxy import Proxy

__all__ = ["Pool", "Strategy"]

STRATEGIES: dict[str, Callable[[str, DiverseOptions], Strategy]] = {
    "dpp": Diverse,
    "greedy": Diverse,
    "kcenter": Diverse,
    "coverage": Diverse,
    "random": Random,
    "proxy": Proxy,
    "herding": Herding,
    "auto": Auto,
}
SamplerLike = str | Sampler | Strategy
_DEFAULTS = DiverseOptions()


def find_strategy(
    sampler: Any, options: DiverseOptions = _DEFAULTS, role: str = "sampler"
) -> Strategy:
    """From a name, a sampler function, or a strategy. `role` is the option that gave it."""
    if isinstance(sampler, Strategy):
        return sampler
    if isinstance(sampler, type) and issubclass(sampler, Strategy):
        raise DomiError(f"{keyword(role)} takes an instance: {sampler.__name__}()")
    if callable(sampler):
        return Diverse(sampler, options)
    check_choice(role, sampler, STRATEGIES)
    return STRATEGIES[sampler](sampler, options)


def names_of(suits: Callable[[Strategy], bool]) -> list[str]:
    return [name for name in STRATEGIES if suits(find_strategy(name))]
