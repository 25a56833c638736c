"""What a selection can be asked for."""

from collections.abc import Mapping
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
from domi_jax.core.fingerprints import describe_value, name_of
from domi_jax.core.options import describe_options, option
from domi_jax.core.rows import infer_encoding
from domi_jax.core.types import Name
from domi_jax.data.costs import read_costs
from domi_jax.learners.config import check_model
from domi_jax.loading.new_rows import read_like
from domi_jax.sampling import KERNELS, Sampler
from domi_jax.sampling.options import read_bandwidth
from domi_jax.strategies import STRATEGIES, Strategy, find_strategy, names_of
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.base import Scheduling, Thinning
from domi_jax.strategies.diverse import DiverseOptions
from domi_jax.strategies.features import find_features
from domi_jax.strategies.features.base import FeatureOptions
from domi_jax.strategies.features.plain import array_or_path

_ALWAYS_DESCRIBED = (
    *("domains", "domain_share", "batches", "examples", "sampler", "batch_sampler", "scope"),
    *("lists", "schedule", "features", "distance", "kernel", "bandwidth", "rank", "weights"),
    *("include", "exclude", "model", "batch_size", "rows_per_domain", "featurizer_epochs"),
    "erm_epochs",
)


_OPTIONS_OF_PARTS = (
    *(each.name for part in (DiverseOptions, FeatureOptions) for each in fields(part)),
    *("weights", "labels", "target", "batch_sampler", "erm_epochs"),
)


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
    sampler: str | Sampler | Strategy = option("dpp", ", ".join(STRATEGIES), metavar="NAME")
    batch_sampler: str | Sampler | None = option(None, "level 2's, if another", metavar="NAME")
    lists: int = option(1, "draw N lists of domains; FISH uses 30", int, "N")
    schedule: int | None = option(None, "draw new domains for each of so many steps", int, "STEPS")
    weights: Any = option("size", "size holds tiny domains back; none does not")
    include: Any = option(
        (), "domains you already have; K counts them", str, "DOMAIN", many="names"
    )
    exclude: Any = option((), "domains that you rule out", str, "DOMAIN", many="names")
    batch_size: int = option(BATCH_SIZE, "rows per batch", int, "N")
    erm_epochs: int = option(2, "of level 2's ERM", int, "N")
    budget: float | None = option(None, "in place of K: in rows, or in --costs", float, "AMOUNT")
    costs: Any = option(None, "a table with the columns domain and cost", metavar="FILE")
    target: Any = option(None, "unlabelled rows from where the model will run", metavar="DATA")
    labels: bool = option(True, "auto and proxy ignore the labels", names=["--no-labels"])

    def __post_init__(self) -> None:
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
        self._check_parts()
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

    def _check_parts(self) -> None:
        parts, features = (self.strategy, self.thinning), find_features(self.features)
        check_choice("labels", self.labels, (True, False))
        if self.target is not None and not self._takes_a_target:
            aiming = " or ".join(sorted(names_of(lambda each: "target" in each.needs)))
            raise DomiError(f"{keyword('target')} needs the {keyword('sampler')} {aiming}")
        if "rows" in self.strategy.needs and self.features is not None and not features.keeps_class:
            raise DomiError(
                f"{self.sampler_name} cannot use {self.features}'s features, which are trained to "
                f"forget the class; leave {keyword('features')} out, or give embeddings or "
                "pretrained weights"
            )
        drawn_once = self.lists > 1 or listed_names(self.include) or self.budget
        if self.schedule and (drawn_once or not all(isinstance(p, Scheduling) for p in parts)):
            drawing = ", ".join(names_of(lambda each: isinstance(each, Scheduling)))
            raise DomiError(
                f"a schedule draws anew at every step: it takes no {keyword('lists')} or "
                f"{keyword('include')}, no {keyword('budget')}, and only the samplers {drawing}"
            )

    @cached_property
    def strategy(self) -> Strategy:
        return find_strategy(self.sampler, self)

    @cached_property
    def thinning(self) -> Thinning:
        """Level 2's strategy."""
        found = find_strategy(
            self.batch_sampler or self.strategy.level2_sampler, self, "batch_sampler"
        )
        if not isinstance(found, Thinning):
            thinning = names_of(lambda each: isinstance(each, Thinning))
            check_choice("batch_sampler", self.batch_sampler, thinning)
        return cast(Thinning, found)

    @property
    def sampler_name(self) -> str:
        return self.sampler if isinstance(self.sampler, str) else name_of(self.sampler)

    @property
    def has_level2(self) -> bool:
        return (self.examples or self.batches) < 1

    @property
    def _takes_a_target(self) -> bool:
        return "target" in {*self.strategy.needs, *self.thinning.reads_to_thin(True, False)}

    def unread(self, data: DomainData) -> set[str]:
        """The options that have no effect on this choice from `data`."""
        needs, features = self.strategy.needs, find_features(self.features)
        reads = self.strategy.reads(self.lists, self.schedule is not None)
        learns = "means" in needs and features.learns_labels and data.y is not None
        if {"means", "rows"} & set(needs):
            reads |= {"features", "rows_per_domain", *(features.reads if learns else ())}
        if self.has_level2:
            reads |= self.thinning.reads_to_thin(self.examples is None, self.schedule is not None)
            reads |= {
                "batch_sampler",
                *(("model", "erm_epochs") if self.thinning.needs_erm else ()),
            }
            learns |= self.thinning.needs_erm
        if not self.labels:  # that holds unless something is trained on them all the same
            reads = reads - {"labels"} if learns else reads | {"labels"}
        return set(_OPTIONS_OF_PARTS) - reads

    def changed_to(self, **changes: Any) -> "SelectConfig":
        """With `changes`, and without what the samplers then cannot use."""
        without: dict[str, Any] = {"target": None, "features": None}
        bare = replace(self, **changes | without)
        if not bare._takes_a_target:
            changes = {"target": None} | changes
        if "rows" in bare.strategy.needs and not find_features(self.features).keeps_class:
            changes = {"features": None} | changes
        return replace(self, **changes)

    def suited_to(self, data: DomainData) -> "SelectConfig":
        """With what depends on the data settled: raw fingerprints get the kernel made for them."""
        defaults: dict[str, Any] = {"kernel": "rbf"} | find_features(self.features).default_options(
            data
        )
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def within(self, whole: DomainData, part: DomainData, rows: np.ndarray) -> "SelectConfig":
        """For `part`, which is the `rows` of the data `whole` that these options speak of."""
        present = set(part.domain_names)
        included, excluded = (
            [whole.domain_names[i] for i in positions if whole.domain_names[i] in present]
            for positions in self.constraints(whole)
        )
        changes: dict[str, Any] = {"include": included, "exclude": excluded}
        if (embeddings := find_features(self.features).given(whole)) is not None:
            changes["features"] = embeddings[rows]
        if (weights := self.given_weights(whole)) is not None:
            changes["weights"] = weights[domain_positions(whole, "weights", part.domain_names)]
        if self.costs is not None:
            costs = dict(zip(whole.domain_names, self.costs_of(whole).tolist(), strict=True))
            changes["costs"] = {name: costs[name] for name in part.domain_names}
        return replace(self, **changes)

    def target_for(self, data: DomainData) -> DomainData | None:
        """The target's rows, like those of `data`, or like the embeddings if some were given."""
        given = array_or_path("target", self.target)
        if given is None:
            return None
        if (embeddings := find_features(self.features).given(data)) is None:
            return read_like(given, data, role="the target")
        shape: Any = getattr(given.x if isinstance(given, DomainData) else given, "shape", ())
        if shape[1:] != embeddings.shape[1:] or not shape[0]:
            raise DomiError(
                f"features are embeddings, so the target must be embeddings too: an array or a "
                f".npy file of shape [rows, {embeddings.shape[1]}]"
            )
        return read_like(given, infer_encoding(embeddings), role="the target")

    def with_files_read(self, data: DomainData) -> "SelectConfig":
        """So that they are read once, and a run is known by their content."""
        return replace(self, costs=read_costs(self.costs), target=self.target_for(data))

    def given_weights(self, data: DomainData) -> np.ndarray | None:
        """The caller's own weights, if any, in the order of `data.domain_names`."""
        given = self.weights
        if given is None or given is False or isinstance(given, str):
            return None
        return _per_domain(data, "weight", given, 1.0)

    def count(self, data: DomainData) -> int:
        """How many domains of `data` to choose; under a budget, about how many will fit."""
        allowance = self.allowance(data)
        return len(allowance.included) + allowance.room(allowance.included)

    def allowance(self, data: DomainData) -> Allowance:
        total, (included, excluded) = len(data.domain_names), self.constraints(data)
        allowed = ~np.isin(np.arange(total), excluded)
        if self.budget is None:
            k = self.domains
            if k is None:
                k = max(1, round((self.domain_share or 1) * total))
            check_count("domains", k, low=max(1, len(included)), high=total - len(excluded))
            return Allowance(np.ones(total), k, included, allowed)
        allowance = Allowance(self.costs_of(data), self.budget, included, allowed)
        budget = f"the budget of {self.budget:,.10g}{' rows' if self.costs is None else ''}"
        if allowance.left(included) < 0:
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
    def _given_costs(self) -> Any:
        return read_costs(self.costs)

    def costs_of(self, data: DomainData, option: str = "costs") -> np.ndarray:
        if self.costs is None:
            return data.domain_sizes.astype(float)
        costs = _per_domain(data, "cost", self._given_costs, np.nan)
        excluded = self.constraints(data)[1]
        costs[excluded] = np.nan_to_num(costs[excluded])
        if len(unpriced := np.flatnonzero(np.isnan(costs))):
            more = f" and {len(unpriced) - 1:,} more" if len(unpriced) > 1 else ""
            raise DomiError(
                f"{keyword(option)} lacks the domain {data.domain_names[unpriced[0]]!r}{more}; "
                "give every domain a cost, or exclude it"
            )
        return costs

    def constraints(self, data: DomainData) -> tuple[list[int], list[int]]:
        """The positions of the included and the excluded domains."""
        included = domain_positions(data, "include", listed_names(self.include))
        excluded = domain_positions(data, "exclude", listed_names(self.exclude))
        if both := set(included) & set(excluded):
            raise DomiError(
                f"domain {data.domain_names[min(both)]!r} is in both {keyword('include')} and "
                + keyword("exclude")
            )
        return list(dict.fromkeys(included)), list(dict.fromkeys(excluded))

    def describe(self) -> dict[str, Any]:
        """The options, fit for JSON."""
        names = {key: listed_names(getattr(self, key)) for key in ("include", "exclude")}
        return describe_options(self, _ALWAYS_DESCRIBED) | {
            "kernel": self.kernel or "rbf",
            **{key: list(map(describe_value, value)) for key, value in names.items()},
        }


def domain_positions(data: DomainData, option: str, names: list[Name]) -> list[int]:
    """Names may also be spelt as text, which is how a command line gives them."""
    if not names:
        return []
    find = name_finder(data.domain_names)
    places = [place for place in map(find, names) if place is not None]
    if unknown := [name for name in names if find(name) is None]:
        examples = ", ".join(map(repr, data.domain_names[:5]))
        raise DomiError(
            f"{keyword(option)} names the domain {unknown[0]!r}; the data has {examples}, …"
        )
    return places


def _per_domain(data: DomainData, noun: str, given: Any, default: float) -> np.ndarray:
    """Numbers of at least 0, from a mapping or from an array in the order of the domains."""
    names, numbers = data.domain_names, np.full(len(data.domain_names), default)
    if not isinstance(given, Mapping) and not hasattr(given, "items"):
        values = to_numpy(given)
        if values.shape != numbers.shape:
            raise DomiError(
                f"{noun}s must be a mapping from domain names, or {len(names)} numbers in the "
                f"order of domain_names, not shape {values.shape}"
            )
        given = dict(zip(names, values.tolist(), strict=True))
    pairs = dict(given.items())
    for name, number in pairs.items():
        check_positive(f"the {noun} of domain {name!r}", number, or_zero=True)
    numbers[domain_positions(data, f"{noun}s", list(pairs))] = list(pairs.values())
    return numbers


def listed_names(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str | int | float | np.generic) else list(names)
