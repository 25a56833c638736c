"""From a request for so many domains, so many rows or a budget to rows that will teach a model.

A row is *open* if it may be asked for: neither it nor an equal input has a label or was asked for.
A domain is *new* if it has open rows, and none that was asked for. Most rows of a round are
*chosen* by `NextLabels`. A quarter is *drawn* at random, since only those can score a model.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from domi_jax.campaign.sample.standing import RANDOM_ONE_IN, label_sample, reserved_rows
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_positive, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import Progress
from domi_jax.core.seeds import generator
from domi_jax.core.spellings import name_finder
from domi_jax.data.duplicates import input_codes
from domi_jax.labelling.options import SuggestRequest
from domi_jax.labelling.rounds.next_labels import NextLabels
from domi_jax.labelling.rounds.plan import RoundPlan
from domi_jax.labelling.rounds.verifying import plan_check, plan_counts, plan_review
from domi_jax.method.domains import ROUNDING, Allowance
from domi_jax.selection.api import selection_task
from domi_jax.selection.config import SelectConfig, domain_costs, domain_positions
from domi_jax.strategies.features import check_keeps_class

BUDGET_PLANS = 12  # so many numbers of new domains are tried under a budget


class RoundPlanner:
    """Plans one round.

    Args:
        is_recorded: a campaign will record which rows were drawn, so any open row may be. Otherwise
            only the `reserved_rows` are drawn, and only the others are chosen.
        random_labels: as in `label_sample`.
        in_target: a mask of the rows of `data` that are the target's.
        barred: a mask of rows that must not be asked for.
    """

    def __init__(
        self,
        data: DomainData,
        request: SuggestRequest,
        seed: int,
        progress: Progress,
        *,
        is_recorded: bool = False,
        random_labels: bool = False,
        in_target: np.ndarray | None = None,
        barred: np.ndarray | None = None,
    ) -> None:
        self._data, self._request, self._seed, self._progress = data, request, seed, progress
        self._is_recorded, self._random_labels = is_recorded, random_labels
        self._in_target = np.zeros(len(data), bool) if in_target is None else in_target
        self._excluded = self._domain_mask(domain_positions(data, "exclude", request.exclude))
        self._begun = self._domain_mask(data.domain_ids[data.asked])

        self._on_offer = ~self._excluded[data.domain_ids]
        if barred is not None:
            self._on_offer &= ~barred
        self._unasked = ~data.asked & self._on_offer
        allows_repeats = request.repeats or not request.teaches
        codes = np.arange(len(data)) if allows_repeats else input_codes(data)
        self._input_codes = np.unique(codes, return_inverse=True)[1]
        self._open = self._unasked & ~self._same_input_as(data.asked)
        self._open_counts = np.bincount(data.domain_ids[self._open], minlength=len(self._begun))
        self._new = (self._open_counts > 0) & ~self._begun
        self._fees = self._domain_fees()
        check_keeps_class(request.features, "proxy")
        self._class_to_find = (
            None if request.find is None else name_finder(data.class_names)(request.find)
        )

    @cached_property
    def next_labels(self) -> NextLabels:
        """It ignores an excluded domain, unless that has labels, which still teach the model."""
        data, request, ignored = self._data, self._request, self._excluded & ~self._begun
        excluded = [] if ignored.all() else [data.domain_names[i] for i in np.flatnonzero(ignored)]
        config = SelectConfig(
            domains=len(ignored) - len(excluded),
            exclude=excluded,
            sampler="proxy",
            labels=False,
            features=request.features,
            target=request.target,
        )
        pool = selection_task(data, config, self._seed, self._progress).pool
        return NextLabels(pool, data.asked)

    def plan(self) -> RoundPlan:
        data, request, remarks = self._data, self._request, []
        sample = label_sample(data, self._random_labels)
        waiting = self._on_offer & ~sample.answered
        if not (self._open if request.teaches else waiting).any():
            plan = RoundPlan.of_chosen(np.empty(0, int))
        elif request.review is not None:
            return plan_review(data, request, self._open, self._progress)
        elif request.check is not None:
            plan = plan_check(sample, request, self._on_offer, self._seed, self._progress)
        elif request.random:
            plan = plan_counts(sample, request, self._on_offer, self._seed)
        elif request.budget is not None:
            plan = self._plan_for_budget(request.budget)
        elif request.domains is None:
            plan = self._plan_rows(self._open_counts > 0, request.rows or 0)
        else:
            domains = self._best_domains(request.domains)
            if (new_count := int(self._new[domains].sum())) < request.domains:
                remarks.append(f"Only {new_count:,} of the domains on offer have no label yet.")
            plan = self._plan_in_domains(domains, request.rows)
        if 0 < len(plan.rows) < (request.rows or 0):
            remarks.append(f"Only {len(plan.rows):,} of the rows on offer are left to ask for.")
        ruled_out = np.unique(data.domain_ids[self._excluded[data.domain_ids] & ~data.asked])
        if len(ruled_out) and len(plan.rows) < (request.rows or 1):
            names = listed([str(data.domain_names[domain]) for domain in ruled_out], 5)
            remarks.append(f"{keyword('exclude')} rules out {names}. A campaign remembers that.")
        if request.teaches and (repeats := self._count_repeats_left_out(plan)):
            remarks.append(
                f"Left out, as the same input is asked for or labelled elsewhere: "
                f"{counted(repeats, 'row')}. {keyword('repeats', True)} asks for those too."
            )
        if request.find is not None and self._class_to_find is None:
            remarks.append(
                f"No row has the label {quoted(str(request.find))} yet, so nothing shows what to "
                "look for. These rows are of all kinds, which is the best way to meet the first."
            )
        purpose = plan.purpose if request.find is None else "find"
        return replace(plan, purpose=purpose, remarks=(*plan.remarks, *remarks))

    def _plan_rows(
        self, domains: np.ndarray, count: int, max_drawn: int | None = None
    ) -> RoundPlan:
        """`count` rows from the mask `domains`: the chosen ones, and then the drawn ones.

        While a target has open rows, the draw is from those, so that it scores the target.
        """
        open_rows = np.flatnonzero(self._open & domains[self._data.domain_ids])
        candidates = self._one_of_each_input(open_rows)
        whole, count = len(candidates) <= count, min(count, len(candidates))
        draw_count = min(round(count / RANDOM_ONE_IN), max_drawn or count)
        scope = self._on_offer & domains[self._data.domain_ids]
        if self._in_target[open_rows].any():
            open_rows, scope = open_rows[self._in_target[open_rows]], scope & self._in_target
        population = self._one_of_each_input(open_rows)
        drawable, choosable = population, candidates
        if not (self._is_recorded or whole):
            drawable = population[self._reserved[population]]
            choosable = candidates[~self._reserved[candidates]]
            if len(choosable) < count - draw_count:
                drawable = candidates[self._reserved[candidates]]
                draw_count = count - len(choosable)
        drawn = generator(self._seed, "rows to score on").permutation(drawable)[:draw_count]

        # Of several rows with one input, only one was in the draw.
        copies = np.maximum(np.bincount(self._input_codes, scope), 1)[self._input_codes]
        pool = scope * len(drawn) / len(population) / copies
        plan = RoundPlan(drawn, pool[drawn], whole, pool=pool, was_open=self._open)
        choosable = choosable[~self._same_input_as(drawn)[choosable]]
        chosen = choosable if whole else self._choose_rows(choosable, count - len(drawn), drawn)
        return plan.with_chosen_first(chosen)

    def _choose_rows(self, candidates: np.ndarray, count: int, planned: np.ndarray) -> np.ndarray:
        if not (count := min(count, len(candidates))):
            return candidates[:0]
        if self._class_to_find is None:
            return self.next_labels.best_rows(candidates, count, planned)
        return self.next_labels.likeliest_rows(candidates, count, self._class_to_find)

    def _choose_more_rows(self, plan: RoundPlan, domains: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` rows from the mask `domains`, in addition to those of `plan`."""
        still_open = self._open & ~self._same_input_as(plan.rows) & domains[self._data.domain_ids]
        candidates = self._one_of_each_input(np.flatnonzero(still_open))
        return self._choose_rows(candidates, count, plan.rows)

    def _best_domains(self, count: int) -> list[int]:
        """New domains, and only when those run out, partly labelled ones."""
        costs, domains = np.ones(len(self._new)), list[int]()
        for allowed in (self._new, (self._open_counts > 0) & self._begun):
            if len(domains) < count and allowed.any():
                allowance = Allowance(costs, count - len(domains), included=[], allowed=allowed)
                domains += self.next_labels.best_domains(allowance)
        return domains

    def _plan_in_domains(self, domains: list[int], count: int | None) -> RoundPlan:
        """All open rows of `domains`, or `count` of them with at least one from each."""
        mask = self._domain_mask(domains)
        if count is None:
            plan = self._plan_rows(mask, len(self._data))
        else:
            plan = self._plan_rows(mask, count, max_drawn=count - len(domains) + 1)
            plan = self._with_a_row_from_each(plan, domains)
        ranks = np.zeros(len(mask), int)
        ranks[domains] = range(len(domains))
        return plan.take(np.argsort(ranks[self._data.domain_ids[plan.rows]], kind="stable"))

    def _with_a_row_from_each(self, plan: RoundPlan, domains: list[int]) -> RoundPlan:
        """Add a row for each domain that has none, and drop as many of the least useful ones."""
        domain_ids, count = self._data.domain_ids, len(plan.rows)
        for domain in np.setdiff1d(domains, domain_ids[plan.rows]):
            added = self._choose_more_rows(plan, self._domain_mask([domain]), 1)
            plan = plan.with_chosen_first(added)
        plan = plan.take(np.argsort(plan.chances == 0, kind="stable"))  # the drawn rows first
        droppable = np.flatnonzero((ranks_within(domain_ids[plan.rows]) > 0) & (plan.chances == 0))
        dropped = droppable[::-1][: len(plan.rows) - count]
        return plan.take(np.delete(np.arange(len(plan.rows)), dropped))

    def _plan_for_budget(self, budget: float) -> RoundPlan:
        """Try paying for several numbers of new domains, and keep the plan that covers most."""
        row_cost, fees, limit = self._request.row_cost, self._fees, budget * (1 + ROUNDING)
        has_open_rows, has_fee = self._open_counts > 0, fees > 0
        if (cheapest := fees[has_open_rows].min() + row_cost) > limit:
            raise DomiError(
                f"the budget of {budget:,.10g} buys no label: the first costs {cheapest:,.10g}"
            )
        # To rank the domains, each is taken to cost its fee, plus as much again in rows.
        expected_costs = np.minimum(fees + np.minimum(fees, row_cost * self._open_counts), budget)
        affordable = has_fee & (fees + row_cost <= limit)
        allowance = Allowance(expected_costs, 2 * budget, included=[], allowed=affordable)
        ranked = self.next_labels.best_domains(allowance) if affordable.any() else []
        payable = Allowance(fees + row_cost, budget, included=[], allowed=affordable).take(ranked)

        plans = []
        counts = np.geomspace(1, len(payable) + 1, BUDGET_PLANS).round().astype(int) - 1
        for count in np.unique(counts):
            domains = (has_open_rows & ~has_fee) | self._domain_mask(payable[:count])
            if domains.any():
                plans.append(self._plan_rows(domains, self._rows_for(limit - fees[domains].sum())))
        best = max(plans, key=lambda plan: self.next_labels.coverage(plan.rows))
        cheapest_first = np.flatnonzero(affordable)[np.argsort(fees[affordable], kind="stable")]
        further_domains = list(dict.fromkeys([*ranked, *cheapest_first.tolist()]))
        return self._with_cost(self._spend_the_rest(best, limit, further_domains), budget)

    def _spend_the_rest(
        self, plan: RoundPlan, limit: float, further_domains: list[int]
    ) -> RoundPlan:
        """Buy more rows where no further fee is due, and then in the `further_domains`."""

        def with_more_rows(plan: RoundPlan, domains: np.ndarray, fee: float) -> RoundPlan:
            if (money := limit - self._cost(plan) - fee) < self._request.row_cost:
                return plan
            rows = self._choose_more_rows(plan, domains, self._rows_for(money))
            return replace(plan.with_chosen_first(rows), whole=plan.whole and not len(rows))

        paid_for = (self._fees == 0) | self._domain_mask(plan.domains(self._data))
        plan = with_more_rows(plan, paid_for, fee=0)
        for domain in further_domains:
            if domain not in plan.domains(self._data):
                plan = with_more_rows(plan, self._domain_mask([domain]), self._fees[domain])
        return plan

    def _with_cost(self, plan: RoundPlan, budget: float) -> RoundPlan:
        """With its cost, and with a remark if money for another row is left."""
        plan, unspent = replace(plan, cost=self._cost(plan)), budget - self._cost(plan)
        if unspent < max(self._request.row_cost, budget * ROUNDING):
            return plan
        cause = "no row is left to ask for"
        if np.any(self._open & ~self._same_input_as(plan.rows)):
            cause = "the domains that are paid for have no row left, and another costs more"
        return replace(plan, remarks=(f"Of the budget, {unspent:,.10g} is not spent: {cause}.",))

    def _domain_fees(self) -> np.ndarray:
        """Per domain, what its first label costs on top of that row's own cost."""
        domain_cost = 0 if self._request.domain_cost is None else self._request.domain_cost
        if isinstance(domain_cost, int | float | np.number):
            check_positive("domain_cost", domain_cost, or_zero=True)
            return self._new * float(domain_cost)
        # A table of costs need not list the target's domains.
        has_fee = self._new & ~self._domain_mask(self._data.domain_ids[self._in_target])
        free_domains = np.flatnonzero(~has_fee).tolist()
        return has_fee * domain_costs(self._data, domain_cost, free_domains, "domain_cost")

    def _rows_for(self, money: float) -> int:
        row_cost = self._request.row_cost
        return int(money // row_cost) if row_cost else len(self._data)

    def _cost(self, plan: RoundPlan) -> float:
        fees = self._fees[plan.domains(self._data)].sum()
        return float(fees + self._request.row_cost * len(plan.rows))

    def _count_repeats_left_out(self, plan: RoundPlan) -> int:
        """The rows that were skipped for repeating an input, if that has cut the round short."""
        if len(plan.rows) and not (plan.whole or plan.remarks):
            return 0
        domain_ids, left_out = self._data.domain_ids, self._unasked.copy()
        if self._request.domains is not None and len(plan.rows):
            left_out &= np.isin(domain_ids, domain_ids[plan.rows])
        left_out[plan.rows] = False
        return int(np.sum(left_out & (~self._open | self._same_input_as(plan.rows))))

    def _same_input_as(self, rows: np.ndarray) -> np.ndarray:
        """A mask of all rows whose input is that of one of `rows`."""
        return np.isin(self._input_codes, self._input_codes[rows])

    def _one_of_each_input(self, rows: np.ndarray) -> np.ndarray:
        """Of rows with equal inputs, keep one of the target's, or else a random one. Sorted."""
        rows = generator(self._seed, "repeats").permutation(rows)
        rows = rows[np.argsort(~self._in_target[rows], kind="stable")]
        _, first_of_each = np.unique(self._input_codes[rows], return_index=True)
        return np.sort(rows[first_of_each])

    def _domain_mask(self, domains: list[int] | np.ndarray) -> np.ndarray:
        return np.isin(np.arange(len(self._data.domain_names)), domains)

    @cached_property
    def _reserved(self) -> np.ndarray:
        return reserved_rows(self._data)
