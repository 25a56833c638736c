"""The samplers of `select`, each implemented by a `Strategy`. To make your own, subclass it."""

from collections.abc import Callable

from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.method.domains import DiverseOptions
from domi_jax.sampling import Sampler
from domi_jax.strategies.auto import Auto
from domi_jax.strategies.base import Strategy
from domi_jax.strategies.diverse import Diverse, Random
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
    sampler: SamplerLike, options: DiverseOptions = _DEFAULTS, option: str = "sampler"
) -> Strategy:
    """From a name, a sampler function, or a strategy. An error names `option` as its source."""
    if isinstance(sampler, Strategy):
        return sampler
    if isinstance(sampler, type) and Strategy in sampler.__mro__:
        raise DomiError(f"{keyword(option)} takes an instance: {sampler.__name__}()")
    if callable(sampler):
        return Diverse(sampler, options)
    check_choice(option, sampler, STRATEGIES)
    return STRATEGIES[sampler](sampler, options)


def strategy_names(condition: Callable[[Strategy], bool]) -> list[str]:
    """The names of the built-in strategies that meet `condition`."""
    return [name for name in STRATEGIES if condition(find_strategy(name))]
