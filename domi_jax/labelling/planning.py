"""From a request for so many domains, rows or money to the rows that need a label next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.batches import ranks_within
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_count, check_positive, keyword
from domi_jax.core.options import option
from domi_jax.core.progress import Progress, notices
from domi_jax.core.seeds import generator
from domi_jax.data.keys import AT_RANDOM_EVERY
from domi_jax.labelling.next_labels import NextLabels
from domi_jax.selection.api import job_for
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies.allowance import ROUNDING, Allowance

PLANS = 12  # numbers of new domains that are tried under a budget


def number_or_file(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


@dataclass(frozen=True, eq=False)
class Request:
    """What `suggest` is asked for."""

    domains: int | None = option(None, "how many new sources to label", int, "K")
    rows: int | None = option(None, "how many rows: from anywhere, or within --domains", int, "N")
    budget: float | None = option(
        None, "in place of those: what the round may cost", float, "AMOUNT"
    )
    domain_cost: Any = option(
        None, "of opening a source: a number, or a table of domain and cost", number_or_file, "COST"
    )
    row_cost: float = option(1.0, "of labelling one row", float, "COST")
    exclude: Any = option((), "sources that you rule out", str, "DOMAIN", many="names")
    target: Any = option(None, "unlabelled rows from where the model will run", metavar="DATA")
    features: Any = option(None, "to choose on: a .npy of embeddings, or an encoder of photos")

    def __post_init__(self) -> None:
        sizes = [name for name in ("domains", "rows") if getattr(self, name) is not None]
        if bool(sizes) == (self.budget is not None):
            raise DomiError(
                f"say how much to label: {keyword('domains')}, {keyword('rows')} or both of "
                f"them, or else {keyword('budget')}"
            )
        for name in sizes:
            check_count(name, getattr(self, name))
        if len(sizes) == 2:
            check_count("rows", self.rows, low=self.domains or 1)
        check_positive("row_cost", self.row_cost, or_zero=True)
        if self.budget is not None:
            check_positive("budget", self.budget)
        elif self.domain_cost is not None or self.row_cost != 1:
            raise DomiError(
                f"{keyword('domain_cost')} and {keyword('row_cost')} need a {keyword('budget')}"
            )


class Plan(NamedTuple):
    """The rows to label, sorted; their domains, the most useful first; and any cost."""

    rows: np.ndarray
    domains: list[int]
    cost: float | None = None

    @classmethod
    def of(cls, data: DomainData, rows: np.ndarray) -> "Plan":
        """From rows that come the most useful first."""
        return cls(np.sort(rows), list(dict.fromkeys(data.domain_ids[rows].tolist())))


class Planner:
    """A row is open if it has no label and is on no sheet. A new domain has only open rows.

    `set_aside` gives a mask of the rows that may only be drawn at random.
    """

    def __init__(
        self,
        data: DomainData,
        request: Request,
        seed: int,
        progress: Progress,
        set_aside: Callable[[], np.ndarray],
    ) -> None:
        self.data, self.request, self._seed, self._set_aside = data, request, seed, set_aside
        taken = data.asked
        asked = SelectConfig(1, sampler="proxy", exclude=request.exclude)
        allowed = ~np.isin(np.arange(len(data.domain_names)), asked.constraints(data)[1])
        self.open = ~taken & allowed[data.domain_ids]
        self.sizes = np.bincount(data.domain_ids[self.open], minlength=len(allowed))
        self.new = self.sizes == data.domain_sizes
        self.fees = self._fees(asked)
        # The labels of an excluded domain still teach.
        unread = np.setdiff1d(np.flatnonzero(~allowed), data.domain_ids[taken])
        config = replace(
            asked, exclude=[data.domain_names[at] for at in unread if len(unread) < len(allowed)]
        )
        config = replace(config, target=request.target, features=request.features, labels=False)
        self.next = NextLabels(job_for(data, config, seed, progress).pool, taken)

    def _fees(self, asked: SelectConfig) -> np.ndarray:
        """Per domain, what its first label costs beside that row's own cost."""
        given = 0 if self.request.domain_cost is None else self.request.domain_cost
        if isinstance(given, int | float | np.number):
            check_positive("domain_cost", given, or_zero=True)
            return self.new * float(given)
        opened = [
            name for name, new in zip(self.data.domain_names, self.new, strict=True) if not new
        ]
        free = replace(asked, domains=None, budget=1, costs=given, exclude=opened)
        return self.new * free.costs_of(self.data, "domain_cost")

    def plan(self) -> Plan:
        request = self.request
        if not self.open.any():
            return Plan(np.empty(0, int), [])
        if request.budget is not None:
            return self._within_budget(request.budget)
        if request.domains is None:
            assert request.rows is not None
            return Plan.of(self.data, self._rows(self.sizes > 0, request.rows))
        domains = self._domains(request.domains)
        chosen = np.isin(np.arange(len(self.sizes)), domains)
        if request.rows is None:
            return Plan(np.flatnonzero(self.open & chosen[self.data.domain_ids]), domains)
        return Plan(np.sort(self._in_each(self._rows(chosen, request.rows), domains)), domains)

    def _domains(self, count: int) -> list[int]:
        """New ones, and only when those run out, ones that are partly labelled."""
        ones, begun = np.ones(len(self.sizes)), (self.sizes > 0) & ~self.new
        picks = self.next.domains(Allowance(ones, count, [], self.new)) if self.new.any() else []
        if len(picks) < count:
            notices.warning("Only %d of the domains on offer have no label yet.", len(picks))
            if begun.any():
                picks += self.next.domains(Allowance(ones, count - len(picks), [], begun))
        return picks

    def _rows(self, domains: np.ndarray, count: int, quietly: bool = False) -> np.ndarray:
        among = np.flatnonzero(self.open & domains[self.data.domain_ids])
        if len(among) < count and not quietly:
            notices.warning("Only %s of the rows on offer have no label yet.", f"{len(among):,}")
        if len(among) <= count:
            return among
        aside = self._set_aside()[among]
        wanted = max(round(count / AT_RANDOM_EVERY), count - np.sum(~aside))
        drawn = generator(self._seed, "rows to score on").permutation(among[aside])[:wanted]
        return np.append(self.next.rows(among[~aside], count - len(drawn), drawn), drawn)

    def _in_each(self, rows: np.ndarray, domains: list[int]) -> np.ndarray:
        """With the last of `rows` giving way to one of each of the `domains` that has none."""
        owners = self.data.domain_ids
        missed = np.setdiff1d(domains, owners[rows])
        firsts = [self._rows(np.arange(len(self.sizes)) == domain, 1) for domain in missed]
        spare = np.flatnonzero(ranks_within(owners[rows]) > 0)[::-1][: len(missed)]
        return np.concatenate([np.delete(rows, spare), *firsts])

    def _within_budget(self, budget: float) -> Plan:
        """Of several numbers of new domains, the one whose rows cover the data best."""
        price, limit = self.request.row_cost, budget * (1 + ROUNDING)
        offered, dear = self.sizes > 0, self.fees > 0
        if (least := self.fees[offered].min() + price) > limit:
            raise DomiError(
                f"the budget of {budget:,.10g} buys no label: the first costs {least:,.10g}"
            )
        # A domain costs its fee, plus as many rows as that fee would buy.
        costs = self.fees + np.minimum(self.fees, price * self.sizes)
        affordable = dear & (self.fees + price <= limit)
        allowance = Allowance(np.minimum(costs, budget), 2 * budget, [], affordable)
        order = self.next.domains(allowance) if affordable.any() else []
        order = Allowance(self.fees + price, budget, [], affordable).take(order)
        plans = []
        for count in np.unique(np.geomspace(1, len(order) + 1, PLANS).round().astype(int) - 1):
            domains = (offered & ~dear) | np.isin(np.arange(len(dear)), order[:count])
            left = limit - self.fees[order[:count]].sum()
            rows = self._rows(domains, int(left // price) if price else len(self.data), True)
            if len(rows):
                plans.append(rows)
        best = Plan.of(self.data, max(plans, key=self.next.coverage))
        return best._replace(cost=float(self.fees[best.domains].sum() + price * len(best.rows)))
