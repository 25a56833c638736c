"""From a request for so many domains, rows or money to the rows that need a label next."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.content_keys import AT_RANDOM_EVERY, set_aside
from domi_jax.core.data import DomainData, name_finder
from domi_jax.core.errors import DomiError, check_positive, keyword
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import Progress
from domi_jax.core.seeds import generator
from domi_jax.data.duplicates import input_codes
from domi_jax.labelling.options import SuggestRequest
from domi_jax.labelling.rounds.next_labels import NextLabels
from domi_jax.method.domains import ROUNDING, Allowance
from domi_jax.prediction.trust.acceptance import DEFAULT_ERROR
from domi_jax.selection.arguments import domain_costs, domain_positions
from domi_jax.strategies.features import check_keeps_class
from domi_jax.strategies.pool import pool_without_labels
from domi_jax.training.result import as_result

PLANS = 12  # numbers of new domains that are tried under a budget


class RoundPlan(NamedTuple):
    """A round before it is written down.

    Attributes:
        rows: those to label, the most useful first.
        chances: for each, the chance with which it was drawn at random, or 0 if it was chosen.
        whole: they are all that is left to ask for in their domains.
        remarks: why it is not what was asked for.
    """

    rows: np.ndarray
    chances: np.ndarray
    whole: bool = False
    cost: float | None = None
    remarks: tuple[str, ...] = ()

    @classmethod
    def chosen(cls, rows: np.ndarray) -> "RoundPlan":
        return cls(rows, np.zeros(len(rows)))

    def only(self, some: np.ndarray) -> "RoundPlan":
        return self._replace(rows=self.rows[some], chances=self.chances[some])

    def after(self, chosen: np.ndarray) -> "RoundPlan":
        """With those rows in front."""
        chances = np.append(np.zeros(len(chosen)), self.chances)
        return self._replace(rows=np.append(chosen, self.rows), chances=chances)

    def domains(self, data: DomainData) -> list[int]:
        return list(dict.fromkeys(data.domain_ids[self.rows].tolist()))


class Planner:
    """A row is open if neither it nor its input was asked for. A new domain has no asked row.

    Args:
        recorded: a campaign will record which rows are random, so any open row may be drawn.
        in_target: a mask of the rows of `data` that are the target's.
        barred: a mask of rows that are not on offer.
    """

    def __init__(
        self,
        data: DomainData,
        request: SuggestRequest,
        seed: int,
        progress: Progress,
        recorded: bool = False,
        in_target: np.ndarray | None = None,
        barred: np.ndarray | None = None,
    ) -> None:
        self.data, self.request, self._seed, self._recorded = data, request, seed, recorded
        self._in_target = np.zeros(len(data), bool) if in_target is None else in_target
        taken, count = data.asked, len(data.domain_names)
        allowed = ~np.isin(np.arange(count), domain_positions(data, "exclude", request.exclude))
        self._unasked = ~taken & allowed[data.domain_ids]
        if barred is not None:
            self._unasked &= ~barred
        every_row = request.repeats or request.random or request.review is not None
        self._inputs = np.arange(len(data)) if every_row else input_codes(data)
        self.open = self._unasked & ~np.isin(self._inputs, self._inputs[taken])
        self.sizes = np.bincount(data.domain_ids[self.open], minlength=count)
        self.new = (self.sizes > 0) & ~np.isin(np.arange(count), data.domain_ids[taken])
        self.fees = self._fees()
        # The labels of an excluded domain still teach.
        unread = np.setdiff1d(np.flatnonzero(~allowed), data.domain_ids[taken])
        self._readable = ~np.isin(np.arange(count), unread if len(unread) < count else [])
        check_keeps_class(request.features, "proxy")
        self._progress = progress
        self._to_find = (
            None if request.find is None else name_finder(data.class_names)(request.find)
        )

    @cached_property
    def next(self) -> NextLabels:
        data, features, target = self.data, self.request.features, self.request.target
        pool = pool_without_labels(
            data, self._readable, features, target, self._seed, self._progress
        )
        return NextLabels(pool, data.asked)

    def _fees(self) -> np.ndarray:
        """Per domain, what its first label costs beside that row's own cost."""
        given = 0 if self.request.domain_cost is None else self.request.domain_cost
        if isinstance(given, int | float | np.number):
            check_positive("domain_cost", given, or_zero=True)
            return self.new * float(given)
        # A table of costs need not know the target's domains.
        dear = self.new.copy()
        dear[self.data.domain_ids[self._in_target]] = False
        return dear * domain_costs(self.data, given, np.flatnonzero(~dear).tolist(), "domain_cost")

    def plan(self) -> RoundPlan:
        request, remarks = self.request, []
        if not self.open.any():
            plan = RoundPlan.chosen(np.empty(0, int))
        elif request.review is not None:
            return RoundPlan.chosen(self._to_review()[: request.rows])
        elif request.random:
            offered = np.flatnonzero(self.open)
            drawn = generator(self._seed, "random rows", len(offered)).permutation(offered)[
                : request.rows
            ]
            plan = RoundPlan(drawn, np.full(len(drawn), len(drawn) / len(offered)))
        elif request.budget is not None:
            plan = self._within_budget(request.budget)
        elif request.domains is None:
            plan = self._rows(self.sizes > 0, request.rows or 0)
        else:
            domains = self._domains(request.domains)
            if (new := int(self.new[domains].sum())) < request.domains:
                remarks.append(f"Only {new:,} of the domains on offer have no label yet.")
            plan = self._within(domains, request.rows)
        if 0 < len(plan.rows) < (request.rows or 0):
            remarks.append(f"Only {len(plan.rows):,} of the rows on offer are left to ask for.")
        if repeats := self._repeats_left_out(plan):
            remarks.append(
                f"Left out, as the same input is asked for or labelled elsewhere: "
                f"{counted(repeats, 'row')}. {keyword('repeats', True)} asks for those too."
            )
        if request.find is not None and self._to_find is None:
            remarks.append(
                f"No row has the label {quoted(str(request.find))} yet, so nothing shows what to "
                "look for. These rows are of all kinds, which is the best way to meet the first."
            )
        return plan._replace(remarks=(*plan.remarks, *remarks))

    def _to_review(self) -> np.ndarray:
        """The open rows that the model does not accept, the least sure first."""
        request = self.request
        judged = as_result(request.review).assess(self.data, progress=self._progress)
        error = DEFAULT_ERROR if request.error is None else request.error
        rows = np.flatnonzero(self.open & ~judged.accepted(error, request.misses))
        if not len(rows):
            raise DomiError("there is nothing to review: the model accepts every row on offer")
        return rows[np.argsort(np.asarray(judged.confidence)[rows], kind="stable")]

    def _repeats_left_out(self, plan: RoundPlan) -> int:
        """Where that has cut the round short."""
        if len(plan.rows) and not (plan.whole or plan.remarks):
            return 0
        owners, left = self.data.domain_ids, self._unasked.copy()
        if self.request.domains is not None and len(plan.rows):
            left &= np.isin(owners, owners[plan.rows])
        left[plan.rows] = False
        return int(np.sum(left & (~self.open | np.isin(self._inputs, self._inputs[plan.rows]))))

    def _domains(self, count: int) -> list[int]:
        """New ones, and only when those run out, ones that are partly labelled."""
        ones, begun = np.ones(len(self.sizes)), (self.sizes > 0) & ~self.new
        picks = self.next.domains(Allowance(ones, count, [], self.new)) if self.new.any() else []
        if len(picks) < count and begun.any():
            picks += self.next.domains(Allowance(ones, count - len(picks), [], begun))
        return picks

    def _within(self, domains: list[int], count: int | None) -> RoundPlan:
        """All rows of `domains`, or `count` of them with at least one of each."""
        owners, chosen = self.data.domain_ids, np.isin(np.arange(len(self.sizes)), domains)
        if count is None:
            plan = self._rows(chosen, len(self.data))
        else:
            plan = self._in_each(self._rows(chosen, count, count - len(domains) + 1), domains)
        ranks = np.zeros(len(self.sizes), int)
        ranks[domains] = range(len(domains))
        return plan.only(np.argsort(ranks[owners[plan.rows]], kind="stable"))

    def _rows(self, domains: np.ndarray, count: int, most_drawn: int | None = None) -> RoundPlan:
        """A quarter of them is drawn at random: from the target, while it has rows on offer."""
        offered = np.flatnonzero(self.open & domains[self.data.domain_ids])
        among = self._one_of_each_input(offered)
        whole, count = len(among) <= count, min(count, len(among))
        wanted = min(round(count / AT_RANDOM_EVERY), most_drawn or count)
        if self._in_target[offered].any():
            offered = offered[self._in_target[offered]]
        frame = drawable = self._one_of_each_input(offered)
        choosable = among
        if not (self._recorded or whole):
            drawable, choosable = frame[self._set_aside[frame]], among[~self._set_aside[among]]
            if len(choosable) < count - wanted:
                drawable, wanted = among[self._set_aside[among]], count - len(choosable)
        drawn = generator(self._seed, "rows to score on").permutation(drawable)[:wanted]
        inputs, copies = np.unique(self._inputs[offered], return_counts=True)
        copies = copies[np.searchsorted(inputs, self._inputs[drawn]) % len(inputs)]
        plan = RoundPlan(drawn, len(drawn) / len(frame) / copies, whole)
        rest = choosable[~np.isin(self._inputs[choosable], self._inputs[drawn])]
        return plan.after(rest if whole else self._best(rest, count - len(drawn), drawn))

    def _best(self, among: np.ndarray, count: int, beside: np.ndarray) -> np.ndarray:
        if not (count := min(count, len(among))):
            return among[:0]
        if self._to_find is None:
            return self.next.rows(among, count, beside)
        return self.next.likely(among, count, self._to_find)

    @cached_property
    def _set_aside(self) -> np.ndarray:
        return set_aside(self.data)

    def _one_of_each_input(self, rows: np.ndarray) -> np.ndarray:
        """A random one, or the target's. They stay sorted."""
        rows = generator(self._seed, "repeats").permutation(rows)
        rows = rows[np.argsort(~self._in_target[rows], kind="stable")]
        return np.sort(rows[np.unique(self._inputs[rows], return_index=True)[1]])

    def _further(self, plan: RoundPlan, domains: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` chosen rows of the `domains` in a mask, beside those of `plan`."""
        left = self.open & ~np.isin(self._inputs, self._inputs[plan.rows])
        among = self._one_of_each_input(np.flatnonzero(left & domains[self.data.domain_ids]))
        return self._best(among, count, plan.rows)

    def _in_each(self, plan: RoundPlan, domains: list[int]) -> RoundPlan:
        """With the least useful chosen rows giving way to one of each domain that has none."""
        owners, count = self.data.domain_ids, len(plan.rows)
        for domain in np.setdiff1d(domains, owners[plan.rows]):
            plan = plan.after(self._further(plan, np.arange(len(self.sizes)) == domain, 1))
        plan = plan.only(np.argsort(plan.chances == 0, kind="stable"))
        spare = np.flatnonzero((ranks_within(owners[plan.rows]) > 0) & (plan.chances == 0))
        dropped = spare[::-1][: len(plan.rows) - count]
        return plan.only(np.delete(np.arange(len(plan.rows)), dropped))

    def _within_budget(self, budget: float) -> RoundPlan:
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
        ranked = self.next.domains(allowance) if affordable.any() else []
        order = Allowance(self.fees + price, budget, [], affordable).take(ranked)
        plans = []
        for count in np.unique(np.geomspace(1, len(order) + 1, PLANS).round().astype(int) - 1):
            domains = (offered & ~dear) | np.isin(np.arange(len(dear)), order[:count])
            if domains.any():
                plans.append(self._rows(domains, self._bought(limit - self.fees[domains].sum())))
        best = max(plans, key=lambda plan: self.next.coverage(plan.rows))
        others = np.flatnonzero(affordable)[np.argsort(self.fees[affordable], kind="stable")]
        return self._spent(best, budget, list(dict.fromkeys([*ranked, *others.tolist()])))

    def _spent(self, plan: RoundPlan, budget: float, closed: list[int]) -> RoundPlan:
        """What is left buys more rows where the fee is paid, and then opens `closed` domains."""
        limit, domains = budget * (1 + ROUNDING), self.fees == 0
        domains[plan.domains(self.data)] = True
        for domain in [None, *closed]:
            left = limit - self._cost(plan)
            if domain is not None:
                if domain in plan.domains(self.data):
                    continue
                left, domains = left - self.fees[domain], np.arange(len(domains)) == domain
            if left >= self.request.row_cost:
                more = self._further(plan, domains, self._bought(left))
                plan = plan.after(more)._replace(whole=plan.whole and not len(more))
        left = budget - self._cost(plan)
        plan = plan._replace(cost=self._cost(plan))
        if left < max(self.request.row_cost, budget * ROUNDING):
            return plan
        cause = "no row is left to ask for"
        if np.any(self.open & ~np.isin(self._inputs, self._inputs[plan.rows])):
            cause = "the domains that are paid for have no row left, and another costs more"
        return plan._replace(remarks=(f"Of the budget, {left:,.10g} is not spent: {cause}.",))

    def _bought(self, money: float) -> int:
        price = self.request.row_cost
        return int(money // price) if price else len(self.data)

    def _cost(self, plan: RoundPlan) -> float:
        fees = self.fees[plan.domains(self.data)].sum()
        return float(fees + self.request.row_cost * len(plan.rows))
