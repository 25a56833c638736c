"""What a selection can be asked for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, Name, as_inputs, to_numpy
from domi_jax.core.errors import DomiError, check_choice, check_count, check_positive, check_share
from domi_jax.core.options import describe, option
from domi_jax.core.parts import described
from domi_jax.core.rows import encoding_of
from domi_jax.data.costs import read_costs
from domi_jax.data.new_inputs import read_like
from domi_jax.sampling import KERNELS, SAMPLERS, Sampler, choose
from domi_jax.selection.allowance import Allowance
from domi_jax.training.batching import BATCH_SIZE
from domi_jax.training.config import check_model

FEATURES = ("invdann", "raw", "standardised")
AIMED = ("proxy", "herding")
"""The samplers that look at rows, and so can aim at a target."""

_ALWAYS_DESCRIBED = (
    *("domains", "domain_share", "batches", "examples", "sampler", "batch_sampler", "scope"),
    *("lists", "schedule", "features", "distance", "kernel", "bandwidth", "rank", "weights"),
    *("include", "exclude", "model", "batch_size", "rows_per_domain", "featurizer_epochs"),
    "erm_epochs",
)


def _number_or_text(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


@dataclass(frozen=True, eq=False)
class SelectConfig:
    """The options of `select`, with their defaults and their flags."""

    domains: int | None = option(None, "how many domains to choose", int, "K")
    domain_share: float | None = option(
        None, "or their share, β", float, "SHARE", names=("--beta", "--domain-share")
    )
    batches: float = option(
        1.0, "the share of batches to keep, δ", float, "SHARE", names=("--batches", "--delta")
    )
    examples: float | None = option(None, "or the share of single examples", float, "SHARE")
    sampler: str | Sampler = option("dpp", ", ".join([*SAMPLERS, *AIMED]), metavar="NAME")
    batch_sampler: str | Sampler | None = option(None, "level 2's, if another", metavar="NAME")
    scope: str = option("domain", "of level 2's kernel: domain or global")
    lists: int = option(1, "draw N lists of domains; FISH uses 30", int, "N")
    schedule: int | None = option(None, "draw new domains for each of so many steps", int, "STEPS")
    features: Any = option(
        None, "invdann, raw, standardised, a .npy of embeddings, or ResNet weights"
    )
    distance: str = option("mean", "between domains: mean or mmd")
    kernel: str | None = option(
        None, "rbf, laplace, cosine, tanimoto or manhattan; by default the one that suits"
    )
    bandwidth: str | float = option(
        "median", "a number, or a multiple such as 0.5*median", _number_or_text
    )
    rank: int | None = option(None, "factor the kernel at this rank", int, "N")
    weights: Any = option("size", "size holds tiny domains back; none does not")
    include: Any = option(
        (), "domains you already have; K counts them", str, "DOMAIN", many="names"
    )
    exclude: Any = option((), "domains that you rule out", str, "DOMAIN", many="names")
    model: Any = option(
        None, "of invDANN and of level 2's ERM", metavar="NAME", names=("--featurizer-model",)
    )
    batch_size: int = option(BATCH_SIZE, "rows per batch", int, "N")
    rows_per_domain: int = option(200, "rows that describe a domain", int, "N")
    featurizer_epochs: int = option(10, "of invDANN", int, "N")
    erm_epochs: int = option(2, "of level 2's ERM", int, "N")
    budget: float | None = option(None, "in place of K: in rows, or in --costs", float, "AMOUNT")
    costs: Any = option(None, "a table with the columns domain and cost", metavar="FILE")
    target: Any = option(
        None, "unlabelled rows from where the model will run, for proxy or herding", metavar="DATA"
    )
    labels: bool = option(True, "the proxy ignores the labels", names=["--no-labels"])

    def __post_init__(self) -> None:
        if sum(size is not None for size in (self.domains, self.domain_share, self.budget)) != 1:
            raise DomiError(
                "say how many domains to choose: either domains (--domains K), domain_share "
                "(--beta SHARE) or budget (--budget AMOUNT), and only one of them"
            )
        if self.budget is not None:
            check_positive("budget", self.budget)
        elif self.costs is not None:
            raise DomiError("costs need a budget (--budget AMOUNT) in place of a count of domains")
        shares = {"domain_share (β)": self.domain_share, "examples": self.examples}
        check_share("batches (δ)", self.batches)
        for name, share in shares.items():
            if share is not None:
                check_share(name, share)
        if self.examples is not None and (self.batches != 1 or self.schedule is not None):
            raise DomiError("examples cannot be combined with batches or a schedule")
        self._check_samplers()
        check_choice("scope", self.scope, ("domain", "global"))
        check_choice("distance", self.distance, ("mean", "mmd"))
        if self.kernel is not None:
            check_choice("kernel", self.kernel, [name for name in KERNELS if name != "precomputed"])
        check_model(self.model)
        for name in ("lists", "batch_size", "rows_per_domain", "featurizer_epochs", "erm_epochs"):
            check_count(name, getattr(self, name))
        if self.schedule is not None:
            check_count("schedule", self.schedule)
            if self.lists > 1 or _listed(self.include) or self.budget or self.aims:
                raise DomiError(
                    "a schedule draws anew at every step: it takes no lists or include, no budget, "
                    "and neither proxy nor herding"
                )
        if isinstance(self.weights, str):
            check_choice("weights", self.weights, ("size", "none"))
        if isinstance(self.features, str) and not _names_weights(self.features):
            check_choice("features", self.features, [*FEATURES, "a hub name or a safetensors file"])
        # Let the sampler refuse its own options now, rather than after the featurizer has trained.
        choose(np.eye(2), 1, "random", bandwidth=self.bandwidth, rank=self.rank)

    def changed_to(self, **changes: Any) -> "SelectConfig":
        """With `changes`, and without what the samplers then cannot use."""
        first, second = (changes.get(n, getattr(self, n)) for n in ("sampler", "batch_sampler"))
        if first not in AIMED and second not in AIMED:
            changes = {"target": None} | changes
        if first in AIMED and isinstance(self.features, str) and self.features == "invdann":
            changes = {"features": None} | changes
        return replace(self, **changes)

    def _check_samplers(self) -> None:
        if not callable(self.sampler):
            check_choice("sampler", self.sampler, [*SAMPLERS, *AIMED])
        if not callable(self.level2_sampler):
            check_choice("batch_sampler", self.level2_sampler, [*SAMPLERS, "proxy"])
        check_choice("labels", self.labels, (True, False))
        if self.target is not None and not self.aims:
            raise DomiError("a target needs the sampler herding or proxy (--sampler herding)")
        if self.sampler in AIMED and isinstance(self.features, str) and self.features == "invdann":
            raise DomiError(
                f"{self.sampler} cannot use invdann's features, which are trained to forget the "
                "class; leave features out, or give embeddings or pretrained weights"
            )

    @property
    def level2_sampler(self) -> str | Sampler:
        return self.batch_sampler or ("proxy" if self.sampler in AIMED else self.sampler)

    @property
    def aims(self) -> bool:
        """Whether either level could use a target."""
        return self.sampler in AIMED or self.level2_sampler in AIMED

    @property
    def thins(self) -> bool:
        """Whether level 2 has anything to do."""
        return (self.examples or self.batches) < 1

    def model_for(self, data: DomainData) -> Any:
        return self.model or ("convnet" if data.x.ndim == 4 else "mlp")

    def suited_to(self, data: DomainData) -> "SelectConfig":
        """With what depends on the data settled: raw fingerprints get the kernel made for them."""
        features = "raw" if self.features is None and data.y is None else self.features
        as_they_are = isinstance(features, str) and features == "raw"
        if as_they_are and data.kind == "fingerprints":
            return replace(self, features="raw", kernel=self.kernel or "tanimoto")
        return replace(self, kernel=self.kernel or "rbf")

    def within(self, whole: DomainData, part: DomainData, rows: np.ndarray) -> "SelectConfig":
        """For `part`, which is the `rows` of the data `whole` that these options speak of."""
        present = set(part.domain_names)
        included, excluded = (
            [whole.domain_names[i] for i in positions if whole.domain_names[i] in present]
            for positions in self.constraints(whole)
        )
        changes: dict[str, Any] = {"include": included, "exclude": excluded}
        if (embeddings := self.embeddings(whole)) is not None:
            changes["features"] = embeddings[rows]
        if (weights := self.given_weights(whole)) is not None:
            changes["weights"] = weights[domain_positions(whole, "weights", part.domain_names)]
        if self.costs is not None:
            costs = dict(zip(whole.domain_names, self._costs(whole).tolist(), strict=True))
            changes["costs"] = {name: costs[name] for name in part.domain_names}
        return replace(self, **changes)

    def embeddings(self, data: DomainData) -> np.ndarray | None:
        """The caller's own features `[rows, d]`, if they were given as an array or a .npy file."""
        given = array_or_path("features", self.features)
        if given is None or isinstance(given, str | os.PathLike):
            return None
        try:
            embeddings = as_inputs(given)
        except DomiError as error:
            raise DomiError(f"features: {error}") from error
        if embeddings.ndim != 2 or len(embeddings) != len(data):
            raise DomiError(f"features must have shape [{len(data)}, d], not {embeddings.shape}")
        return embeddings  # type: ignore[return-value]

    def target_for(self, data: DomainData) -> DomainData | None:
        """The target's rows, like those of `data`, or like the embeddings if some were given."""
        given = array_or_path("target", self.target)
        if given is None:
            return None
        if (embeddings := self.embeddings(data)) is None:
            return read_like(given, data, role="the target")
        shape: Any = getattr(given.x if isinstance(given, DomainData) else given, "shape", ())
        if shape[1:] != embeddings.shape[1:] or not shape[0]:
            raise DomiError(
                f"features are embeddings, so the target must be embeddings too: an array or a "
                f".npy file of shape [rows, {embeddings.shape[1]}]"
            )
        return read_like(given, encoding_of(embeddings), role="the target")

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
        allowance = Allowance(self._costs(data), self.budget, included, allowed)
        budget = f"the budget of {self.budget:,.10g}{' rows' * (self.costs is None)}"
        if allowance.left(included) < 0:
            spent = allowance.costs[included].sum()
            raise DomiError(f"the included domains take {spent:,.10g}, more than {budget}")
        if not allowed.any():
            raise DomiError("exclude leaves no domain to choose")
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

    def _costs(self, data: DomainData) -> np.ndarray:
        if self.costs is None:
            return data.domain_sizes.astype(float)
        costs = _per_domain(data, "cost", self._given_costs, np.nan)
        excluded = self.constraints(data)[1]
        costs[excluded] = np.nan_to_num(costs[excluded])
        if len(lacking := np.flatnonzero(np.isnan(costs))):
            more = f" and {len(lacking) - 1:,} more" * (len(lacking) > 1)
            raise DomiError(
                f"costs lacks the domain {data.domain_names[lacking[0]]!r}{more}; give every "
                "domain a cost, or exclude it"
            )
        return costs

    def constraints(self, data: DomainData) -> tuple[list[int], list[int]]:
        """The positions of the included and the excluded domains."""
        included = domain_positions(data, "include", _listed(self.include))
        excluded = domain_positions(data, "exclude", _listed(self.exclude))
        for both in set(included) & set(excluded):
            raise DomiError(f"domain {data.domain_names[both]!r} is in both include and exclude")
        return list(dict.fromkeys(included)), list(dict.fromkeys(excluded))

    def describe(self) -> dict[str, Any]:
        """The options, fit for JSON."""
        names = {key: _listed(getattr(self, key)) for key in ("include", "exclude")}
        return describe(self, _ALWAYS_DESCRIBED) | {
            "kernel": self.kernel or "rbf",
            **{key: list(map(described, value)) for key, value in names.items()},
        }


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


def array_or_path(option: str, given: Any) -> Any:
    """`given`, or its array if it names a .npy file."""
    if not (isinstance(given, str | os.PathLike) and os.fspath(given).endswith(".npy")):
        return given
    try:
        return np.load(given, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise DomiError(
            f"cannot read --{option} {given} as an array of numbers: {error}"
        ) from error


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


def _names_weights(text: str) -> bool:
    return "/" in text or text.endswith((".safetensors", ".npy")) or Path(text).exists()


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str | int | float | np.generic) else list(names)
