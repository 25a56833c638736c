"""`SelectConfig`: the options of `select`, their checks, and what they mean for some data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from domi_jax.core.batches import BATCH_SIZE
from domi_jax.core.data import DomainData, name_finder, to_numpy
from domi_jax.core.errors import (
    DomiError,
    check_choice,
    check_count,
    check_positive,
    check_share,
    keyword,
)
from domi_jax.core.files import Json
from domi_jax.core.fingerprints import describe_value, name_of
from domi_jax.core.options import describe_options, option
from domi_jax.core.progress import notices
from domi_jax.core.types import Name, Names, PerDomain
from domi_jax.data.costs import read_costs
from domi_jax.learners.config import check_model
from domi_jax.loading.new_rows import NewRows
from domi_jax.method.batches import BatchOptions
from domi_jax.method.domains import Allowance, DiverseOptions
from domi_jax.method.domi import share_of
from domi_jax.method.invdann import FeatureOptions
from domi_jax.sampling import KERNELS, Sampler
from domi_jax.sampling.arguments import read_bandwidth
from domi_jax.strategies import STRATEGIES, SamplerLike, Strategy, find_strategy, strategy_names
from domi_jax.strategies.base import BatchSelector
from domi_jax.strategies.diverse import Diverse
from domi_jax.strategies.features import (
    are_raw_fingerprints,
    asks_for_invdann,
    check_features,
    check_keeps_class,
    given_embeddings,
    read_target,
)

# Any other option is described only if it differs from its default, so that adding one leaves the
# identities of stored runs as they are.
_ALWAYS_DESCRIBED = (
    "domains", "domain_share", "batches", "examples", "sampler", "batch_sampler", "scope", "lists",
    "schedule", "features", "distance", "kernel", "bandwidth", "rank", "weights", "include",
    "exclude", "model", "batch_size", "rows_per_domain", "featurizer_epochs", "erm_epochs",
)  # fmt: skip
# Only some samplers, or some features, read these.
_OPTIONS_THAT_MAY_BE_UNUSED = {"weights", "labels", "target", "batch_sampler", "erm_epochs"} | {
    field.name for field in fields(DiverseOptions) + fields(FeatureOptions)
}


@dataclass(frozen=True, eq=False)
class SelectConfig(DiverseOptions, FeatureOptions):
    """The options of `select`, with their defaults and their flags."""

    domains: int | None = option(None, "how many domains to choose", int, "K")
    domain_share: float | None = option(
        None, "or their share, β", float, "SHARE", names=("--beta", "--domain-share")
    )
    batches: float = option(
        1.0, "the share of batches to keep, δ", float, "SHARE", names=("--batches", "--delta")
    )
    examples: float | None = option(None, "or the share of single examples", float, "SHARE")
    sampler: SamplerLike = option("dpp", ", ".join(STRATEGIES), metavar="NAME")
    batch_sampler: str | Sampler | None = option(None, "level 2's, if another", metavar="NAME")
    lists: int = option(1, "draw N lists of domains; FISH uses 30", int, "N")
    schedule: int | None = option(None, "draw new domains for each of so many steps", int, "STEPS")
    weights: PerDomain | None = option("size", "size holds tiny domains back; none does not")
    include: Names | None = option(
        (), "domains you already have; K counts them", str, "DOMAIN", many="names"
    )
    exclude: Names | None = option((), "domains that you rule out", str, "DOMAIN", many="names")
    batch_size: int = option(BATCH_SIZE, "rows per batch", int, "N")
    erm_epochs: int = option(2, "of level 2's ERM", int, "N")
    budget: float | None = option(None, "in place of K: in rows, or in --costs", float, "AMOUNT")
    costs: PerDomain | None = option(
        None, "a table with the columns domain and cost", metavar="FILE"
    )
    target: NewRows | None = option(
        None, "unlabelled rows from where the model will run", metavar="DATA"
    )
    labels: bool = option(True, "auto and proxy ignore the labels", names=["--no-labels"])

    def __post_init__(self) -> None:
        self._check_sizes()
        self._check_samplers()
        check_choice("scope", self.scope, ("domain", "global"))
        check_choice("distance", self.distance, ("mean", "mmd"))
        if self.kernel is not None:
            check_choice("kernel", self.kernel, [name for name in KERNELS if name != "precomputed"])
        read_bandwidth(self.bandwidth)
        check_model(self.model)
        for name in ("lists", "batch_size", "rows_per_domain", "featurizer_epochs", "erm_epochs"):
            check_count(name, getattr(self, name))
        for name in ("rank", "schedule"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if isinstance(self.weights, str):
            check_choice("weights", self.weights, ("size", "none"))

    def _check_sizes(self) -> None:
        if sum(size is not None for size in (self.domains, self.domain_share, self.budget)) != 1:
            raise DomiError(
                f"say how many domains to choose: either {keyword('domains')}, "
                f"{keyword('domain_share')} or {keyword('budget')}, and only one of them"
            )
        if self.budget is not None:
            check_positive("budget", self.budget)
        elif self.costs is not None:
            raise DomiError(
                f"{keyword('costs')} need a {keyword('budget')} in place of {keyword('domains')}"
            )
        shares = {f"{keyword('domain_share')} (β)": self.domain_share, "examples": self.examples}
        check_share(f"{keyword('batches')} (δ)", self.batches)
        for name, share in shares.items():
            if share is not None:
                check_share(name, share)
        if self.examples is not None and (self.batches != 1 or self.schedule is not None):
            raise DomiError(
                f"{keyword('examples')} cannot be combined with {keyword('batches')} or "
                + keyword("schedule")
            )

    def _check_samplers(self) -> None:
        """That the samplers and the features exist, and can do what is asked of them."""
        can_schedule = all(isinstance(s, Diverse) for s in (self.strategy, self.batch_selector))
        check_features(self.features)
        check_choice("labels", self.labels, (True, False))
        if self.target is not None and not self._takes_a_target:
            names = " or ".join(sorted(strategy_names(lambda strategy: "target" in strategy.needs)))
            raise DomiError(f"{keyword('target')} needs the {keyword('sampler')} {names}")
        if "rows" in self.strategy.needs:
            check_keeps_class(self.features, self.sampler_name)
        drawn_once = self.lists > 1 or listed_names(self.include) or self.budget
        if self.schedule and (drawn_once or not can_schedule):
            names = ", ".join(strategy_names(lambda strategy: isinstance(strategy, Diverse)))
            raise DomiError(
                f"a schedule draws anew at every step: it takes no {keyword('lists')} or "
                f"{keyword('include')}, no {keyword('budget')}, and only the samplers {names}"
            )

    @cached_property
    def strategy(self) -> Strategy:
        """Level 1's strategy."""
        return find_strategy(self.sampler, self)

    @cached_property
    def batch_selector(self) -> BatchSelector:
        """Level 2's strategy."""
        sampler = self.batch_sampler or self.strategy.level2_sampler
        strategy = find_strategy(sampler, self, "batch_sampler")
        if not isinstance(strategy, BatchSelector):
            names = strategy_names(lambda strategy: isinstance(strategy, BatchSelector))
            check_choice("batch_sampler", self.batch_sampler, names)
        return cast(BatchSelector, strategy)

    @property
    def sampler_name(self) -> str:
        return self.sampler if isinstance(self.sampler, str) else name_of(self.sampler)

    @property
    def has_level2(self) -> bool:
        return (self.examples or self.batches) < 1

    @property
    def _takes_a_target(self) -> bool:
        at_level2 = self.batch_selector.level2_options(whole_batches=True, scheduled=False)
        return "target" in {*self.strategy.needs, *at_level2}

    def unused_options(self, data: DomainData) -> set[str]:
        """The options that have no effect on this choice from `data`."""
        needs, scheduled = self.strategy.needs, self.schedule is not None
        used = self.strategy.level1_options(self.lists, scheduled)
        has_invdann = asks_for_invdann(self.features) and data.y is not None
        trains_on_labels = "means" in needs and has_invdann
        if {"means", "rows"} & set(needs):
            used |= {"features", "rows_per_domain"}
        if trains_on_labels:
            used |= {"model", "featurizer_epochs"}
        if self.has_level2:
            used |= self.batch_selector.level2_options(self.examples is None, scheduled)
            used.add("batch_sampler")
            if self.batch_selector.needs_erm:
                used |= {"model", "erm_epochs"}
                trains_on_labels = True
        if not self.labels:  # this takes effect unless a featurizer is trained on them anyway
            used = used - {"labels"} if trains_on_labels else used | {"labels"}
        return _OPTIONS_THAT_MAY_BE_UNUSED - used

    def changed_to(self, **changes: Any) -> "SelectConfig":
        """With `changes`, and without a target or features that the new samplers cannot use."""
        without_either: dict[str, Any] = {"target": None, "features": None}
        samplers = replace(self, **changes | without_either)
        if not samplers._takes_a_target:
            changes.setdefault("target", None)
        if "rows" in samplers.strategy.needs and asks_for_invdann(self.features):
            changes.setdefault("features", None)
        return replace(self, **changes)

    def suited_to(self, data: DomainData) -> "SelectConfig":
        """With the defaults that depend on the data: raw fingerprints get the Tanimoto kernel."""
        if are_raw_fingerprints(self.features, data):
            return replace(self, features="raw", kernel=self.kernel or "tanimoto")
        return replace(self, kernel=self.kernel_name)

    def restricted_to(
        self, whole: DomainData, part: DomainData, rows: np.ndarray
    ) -> "SelectConfig":
        """These options of the data `whole`, cut down to `part`, which is its `rows`."""
        present = set(part.domain_names)
        included, excluded = (
            [whole.domain_names[i] for i in positions if whole.domain_names[i] in present]
            for positions in self.included_and_excluded(whole)
        )
        features, weights, costs = self.features, self.weights, self.costs
        if (embeddings := given_embeddings(features, whole)) is not None:
            features = embeddings[rows]
        if (all_weights := domain_weights(whole, weights)) is not None:
            weights = all_weights[domain_positions(whole, "weights", part.domain_names)]
        if costs is not None:
            by_name = dict(zip(whole.domain_names, self._costs_of(whole).tolist(), strict=True))
            costs = {name: by_name[name] for name in part.domain_names}
        return replace(
            self,
            include=included,
            exclude=excluded,
            features=features,
            weights=weights,
            costs=costs,
        )

    def with_files_read(self, data: DomainData) -> "SelectConfig":
        """With the costs and the target in memory, so that a run is known by their content."""
        costs = read_costs(self.costs)
        target = None if self.target is None else read_target(self.target, data, self.features)
        return replace(self, costs=costs, target=target)

    def batch_options(self, data: DomainData) -> BatchOptions:
        return BatchOptions(
            batch_size=self.batch_size,
            model=self.model_for(data),
            erm_epochs=self.erm_epochs,
            scope=self.scope,
            single_examples=self.examples is not None,
        )

    def allowance(self, data: DomainData) -> Allowance:
        """How much of `data` level 1 may take. An impossible count or budget is refused."""
        n, (included, excluded) = len(data.domain_names), self.included_and_excluded(data)
        allowed = ~np.isin(np.arange(n), excluded)
        if self.budget is None:
            k = share_of(self.domain_share or 1, n) if self.domains is None else self.domains
            check_count("domains", k, low=max(1, len(included)), high=n - len(excluded))
            return Allowance(np.ones(n), k, included, allowed)
        allowance = Allowance(self._costs_of(data), self.budget, included, allowed)
        budget = f"the budget of {self.budget:,.10g}{' rows' if self.costs is None else ''}"
        if allowance.remaining(included) < 0:
            spent = allowance.costs[included].sum()
            raise DomiError(f"the included domains take {spent:,.10g}, more than {budget}")
        if not allowed.any():
            raise DomiError(f"{keyword('exclude')} leaves no domain to choose")
        if not included and not len(allowance.fitting([])):
            cheapest = int(np.argmin(np.where(allowed, allowance.costs, np.inf)))
            raise DomiError(
                f"{budget} fits no domain: the cheapest, {data.domain_names[cheapest]!r}, takes "
                f"{allowance.costs[cheapest]:,.10g}"
            )
        return allowance

    @cached_property
    def _costs_in_memory(self) -> PerDomain:
        return read_costs(self.costs)

    def _costs_of(self, data: DomainData) -> np.ndarray:
        if self.costs is None:
            return data.domain_sizes.astype(float)
        return domain_costs(data, self._costs_in_memory, self.included_and_excluded(data)[1])

    def included_and_excluded(self, data: DomainData) -> tuple[list[int], list[int]]:
        """Their positions in `data.domain_names`, without repeats."""
        included = domain_positions(data, "include", self.include)
        excluded = domain_positions(data, "exclude", self.exclude)
        if both := set(included) & set(excluded):
            raise DomiError(
                f"domain {data.domain_names[min(both)]!r} is in both {keyword('include')} and "
                + keyword("exclude")
            )
        return list(dict.fromkeys(included)), list(dict.fromkeys(excluded))

    def describe(self) -> dict[str, Json]:
        """The options, fit for JSON. They are part of a run's identity."""
        return {
            **describe_options(self, _ALWAYS_DESCRIBED),
            "kernel": self.kernel_name,
            "include": [describe_value(name) for name in listed_names(self.include)],
            "exclude": [describe_value(name) for name in listed_names(self.exclude)],
        }


def warn_of_unused_options(
    given: Iterable[str], configs: Sequence[SelectConfig], data: DomainData
) -> None:
    """A notice for each of the options `given` that has no effect in any of `configs`."""
    samplers = ", ".join(dict.fromkeys(config.sampler_name for config in configs))
    for name in given:
        if not configs or not all(name in config.unused_options(data) for config in configs):
            continue
        notice = f"{keyword(name)} has no effect on this choice by {samplers}."
        if name == "labels":
            notice = (
                f"{keyword(name, False)} has no effect on this choice by {samplers}, whose "
                "features are trained on the labels. To do without them, use "
                f"{keyword('sampler', 'auto')}."
            )
        notices.warning("%s", notice)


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
