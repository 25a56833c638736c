"""What a selection can be asked for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, Name
from domi_jax.core.errors import DomiError, check_choice, check_count, check_share
from domi_jax.models.encoders import MODELS
from domi_jax.sampling import KERNELS, SAMPLERS, Sampler, choose

FEATURES = ("invdann", "raw", "standardised")


@dataclass(frozen=True, eq=False)
class SelectConfig:
    """The options of `select`; docs/library.md describes each."""

    domains: int | None = None
    domain_share: float | None = None
    batches: float = 1.0
    examples: float | None = None
    sampler: str | Sampler = "dpp"
    batch_sampler: str | Sampler | None = None
    scope: str = "domain"
    lists: int = 1
    schedule: int | None = None
    features: Any = None
    distance: str = "mean"
    kernel: str = "rbf"
    bandwidth: str | float = "median"
    rank: int | None = None
    weights: Any = "size"
    include: Any = ()
    exclude: Any = ()
    model: str | None = None
    batch_size: int = 16
    rows_per_domain: int = 200
    featurizer_epochs: int = 10
    erm_epochs: int = 2

    def __post_init__(self) -> None:
        if (self.domains is None) == (self.domain_share is None):
            raise DomiError("give either domains (a count) or domain_share (β), and not both")
        shares = {"domain_share (β)": self.domain_share, "examples": self.examples}
        check_share("batches (δ)", self.batches)
        for option, share in shares.items():
            if share is not None:
                check_share(option, share)
        if self.examples is not None and (self.batches != 1 or self.schedule is not None):
            raise DomiError("examples cannot be combined with batches or a schedule")
        for option, sampler in {
            "sampler": self.sampler,
            "batch_sampler": self.level2_sampler,
        }.items():
            if not callable(sampler):
                check_choice(option, sampler, SAMPLERS)
        check_choice("scope", self.scope, ("domain", "global"))
        check_choice("distance", self.distance, ("mean", "mmd"))
        check_choice("kernel", self.kernel, [name for name in KERNELS if name != "precomputed"])
        if self.model is not None:
            check_choice("model", self.model, MODELS)
        for option in ("lists", "batch_size", "rows_per_domain", "featurizer_epochs", "erm_epochs"):
            check_count(option, getattr(self, option))
        if self.schedule is not None:
            check_count("schedule", self.schedule)
            if self.lists > 1 or _listed(self.include):
                raise DomiError("a schedule draws anew at every step: it takes no lists or include")
        if isinstance(self.weights, str):
            check_choice("weights", self.weights, ("size", "none"))
        if isinstance(self.features, str) and not _names_weights(self.features):
            check_choice("features", self.features, [*FEATURES, "a hub name or a safetensors file"])
        # Let the sampler refuse its own options now, rather than after the featurizer has trained.
        choose(np.eye(2), 1, bandwidth=self.bandwidth, rank=self.rank)

    @property
    def level2_sampler(self) -> str | Sampler:
        return self.batch_sampler or self.sampler

    @property
    def thins(self) -> bool:
        """Whether level 2 has anything to do."""
        return (self.examples or self.batches) < 1

    def model_for(self, data: DomainData) -> str:
        return self.model or ("convnet" if data.x.ndim == 4 else "mlp")

    def count(self, data: DomainData) -> int:
        """How many domains of `data` to choose."""
        total = len(data.domain_names)
        k = self.domains
        if k is None:
            k = max(1, round((self.domain_share or 1) * total))
        included, excluded = self.constraints(data)
        check_count("domains", k, low=max(1, len(included)), high=total - len(excluded))
        return k

    def constraints(self, data: DomainData) -> tuple[list[int], list[int]]:
        """The positions of the included and the excluded domains."""
        included = domain_positions(data, "include", _listed(self.include))
        excluded = domain_positions(data, "exclude", _listed(self.exclude))
        for both in set(included) & set(excluded):
            raise DomiError(f"domain {data.domain_names[both]!r} is in both include and exclude")
        return list(dict.fromkeys(included)), list(dict.fromkeys(excluded))

    def describe(self) -> dict[str, Any]:
        """The options, fit for JSON."""
        described = {option.name: _plain(getattr(self, option.name)) for option in fields(self)}
        names = {key: _listed(getattr(self, key)) for key in ("include", "exclude")}
        return described | {key: list(map(_plain, value)) for key, value in names.items()}


def domain_positions(data: DomainData, option: str, names: list[Name]) -> list[int]:
    """Names may also be spelt as text, which is how a command line gives them."""
    if not names:
        return []
    known: dict[Name, int] = {str(name): i for i, name in enumerate(data.domain_names)}
    known |= {name: i for i, name in enumerate(data.domain_names)}
    for name in names:
        if name not in known:
            examples = ", ".join(map(repr, data.domain_names[:5]))
            raise DomiError(f"{option} names the domain {name!r}; the data has {examples}, …")
    return [known[name] for name in names]


def _names_weights(text: str) -> bool:
    return "/" in text or text.endswith(".safetensors") or Path(text).exists()


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str | int | float | np.generic) else list(names)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if callable(value) and not isinstance(value, Mapping):
        return getattr(value, "__name__", type(value).__name__)
    return "given by the caller"
