"""Level 2, steps 1, 3 and 5: the fixed batches, their mean features, and drawing a share of them.

The batches that share a kernel form a *group*. By default each domain is one. The subclasses of
`FixedBatches` group them in other ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from domi_jax.core.batches import PADDING, shuffled_rows
from domi_jax.core.data import DomainData
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import Selection, batched_selection
from domi_jax.learners.base import Model
from domi_jax.learners.config import ModelLike
from domi_jax.method.domains import Picks
from domi_jax.sampling import Chooser, Sampler, choose
from domi_jax.sampling.request import Details
from domi_jax.sampling.similarity import Similarity

MOST_REDRAWS = 100  # from the single kernel, in the hope that every domain keeps a batch
# Drawing a share of m items takes m³ steps, so a larger group is split into random parts.
MOST_BATCHES_IN_GROUP, MOST_ROWS_IN_GROUP = 2048, 256


@dataclass(frozen=True)
class BatchOptions:
    """Level 2's options, as in `select`. `single_examples` keeps rows in place of batches."""

    batch_size: int
    model: ModelLike
    erm_epochs: int
    scope: str
    single_examples: bool


class BatchGroup(NamedTuple):
    """The positions of the batches that share a kernel, and the seed of their draw."""

    members: np.ndarray
    seed: int


class BatchDraw(NamedTuple):
    """The positions of the batches that are kept, and how they were chosen."""

    kept: np.ndarray
    details: Details


@dataclass(frozen=True, eq=False)
class FixedBatches:
    """The paper's B. `selection` holds all batches of the chosen domains of `data`."""

    data: DomainData
    selection: Selection
    seed: int

    def mean_features(self, erm: Model) -> np.ndarray:
        """`[batches, d]`: the mean of the model's features over each batch's rows."""
        batch, place = np.nonzero(self.selection.batch_rows != PADDING)
        rows = self.selection.batch_rows[batch, place]
        return group_means(partial(erm.embed, self.data.x), rows, batch)

    def groups(self) -> list[BatchGroup]:
        """The default: a kernel for each domain, so that every domain keeps a batch."""
        return _groups_by(self.selection.batch_domains, MOST_BATCHES_IN_GROUP, self.seed)

    def draw(self, L: Similarity, k: int, sampler: str | Sampler, group: BatchGroup) -> BatchDraw:
        """`k` members of `group`, whose kernel is `L`."""
        chooser = Chooser(L, k, sampler)
        drawn = chooser.draw(group.seed)[0]
        return BatchDraw(group.members[drawn], chooser.details)

    def keep_drawn(self, draws: Sequence[BatchDraw]) -> Selection:
        """What one draw for each group keeps. The details give the largest jitter of any draw."""
        jitters = (draw.details.get("jitter") for draw in draws)
        jitter = max((jitter for jitter in jitters if isinstance(jitter, float)), default=0.0)
        kept = np.sort(np.concatenate([draw.kept for draw in draws]))
        return self.keep(kept, {"draws": len(draws), "jitter": jitter})

    def keep(self, kept: np.ndarray, details: Details) -> Selection:
        """Only the batches at the sorted positions `kept`, with level 2's `details`."""
        return replace(
            self.selection,
            batch_rows=self.selection.batch_rows[kept],
            batch_domains=self.selection.batch_domains[kept],
            details=self.selection.details | {"level2": details},
        )


class AcrossDomains(FixedBatches):
    """The paper's single kernel over all batches.

    A training step takes a batch from every domain, so every domain must keep one.
    """

    def groups(self) -> list[BatchGroup]:
        return [BatchGroup(np.arange(len(self.selection.batch_rows)), self.seed)]

    def draw(self, L: Similarity, k: int, sampler: str | Sampler, group: BatchGroup) -> BatchDraw:
        owners, domains, seed = self.selection.batch_domains, self.selection.domains, group.seed
        k = max(k, len(domains))
        chooser = Chooser(L, k, sampler, seed=seed)
        for attempt in range(MOST_REDRAWS if sampler in ("dpp", "random") else 1):
            kept = chooser.draw(derive(seed, "batches", attempt))[0]
            if len(set(owners[kept])) == len(domains):
                return BatchDraw(kept, chooser.details | {"draws": attempt + 1})
        shuffled = generator(seed, "one of each").permutation(len(owners))
        one_of_each = shuffled[ranks_within(owners[shuffled]) == 0]
        chooser = Chooser(L, k, sampler, include=one_of_each, seed=seed)
        kept = chooser.draw(derive(seed, "batches"))[0]
        details = chooser.details | {"conditioned": "on a random batch of each domain"}
        return BatchDraw(kept, details)

    def keep_drawn(self, draws: Sequence[BatchDraw]) -> Selection:
        (draw,) = draws
        return self.keep(np.sort(draw.kept), draw.details)


class WithinSteps(FixedBatches):
    """For a schedule: a kernel for the batches of each training step."""

    def groups(self) -> list[BatchGroup]:
        assert self.selection.schedule is not None
        steps = enumerate(self.selection.schedule)
        return [BatchGroup(members, derive(self.seed, "step", step)) for step, members in steps]

    def draw(self, L: Similarity, k: int, sampler: str | Sampler, group: BatchGroup) -> BatchDraw:
        return BatchDraw(group.members[choose(L, k, sampler, group.seed)], {})

    def keep_drawn(self, draws: Sequence[BatchDraw]) -> Selection:
        return _with_schedule(self.selection, np.array([draw.kept for draw in draws]))


class SingleExamples(FixedBatches):
    """Each of `rows` counts as a batch of its own, with a kernel for each class of each domain."""

    @cached_property
    def rows(self) -> np.ndarray:
        """Those of the chosen domains, in the order in which they are dealt into batches."""
        rows = shuffled_rows(self.data, self.seed)
        return rows[np.isin(rows, self.selection.indices)]

    def mean_features(self, erm: Model) -> np.ndarray:
        return erm.embed(self.data.x, self.rows)

    def groups(self) -> list[BatchGroup]:
        classes = self.data.strata + 1  # 0 for a row without a label
        cells = self.data.domain_ids[self.rows] * np.int64(classes.max() + 1) + classes[self.rows]
        return _groups_by(cells, MOST_ROWS_IN_GROUP, self.seed)

    def keep(self, kept: np.ndarray, details: Details) -> Selection:
        """The rows that are kept are dealt into new batches."""
        domains = np.unique(self.data.domain_ids[self.rows])
        batch_size = self.selection.batch_rows.shape[1]
        dealt = batched_selection(self.data, domains[None], self.rows[kept], batch_size)
        return replace(
            self.selection,
            batch_rows=dealt.batch_rows,
            batch_domains=dealt.batch_domains,
            details=self.selection.details | {"level2": details},
        )


def fixed_batches(
    data: DomainData, domains: Picks, options: BatchOptions, seed: int
) -> FixedBatches:
    """The batches of the chosen domains, grouped as `options` ask."""
    selection = all_batches(data, domains, options.batch_size, seed)
    if options.single_examples:
        return SingleExamples(data, selection, seed)
    if domains.scheduled:
        return WithinSteps(data, selection, seed)
    if options.scope == "global":
        return AcrossDomains(data, selection, seed)
    return FixedBatches(data, selection, seed)


def all_batches(data: DomainData, domains: Picks, batch_size: int, seed: int) -> Selection:
    """All batches of the chosen domains. A domain has the same ones whatever else is chosen."""
    length = min(map(len, domains.lists))  # a budget may fit more domains in one list than another
    lists, names = np.array([picks[:length] for picks in domains.lists]), data.domain_names
    rows = shuffled_rows(data, seed)
    if domains.scheduled:
        batches = batched_selection(data, np.unique(lists)[None], rows, batch_size)
        return replace(_with_schedule(batches, _in_turn(batches, lists)), details=domains.details)
    return replace(
        batched_selection(data, lists, rows, batch_size),
        details=domains.details,
        order=[names[domain] for domain in lists[0]] if len(lists) == 1 else [],
        reasons={names[domain]: why for domain, why in domains.reasons.items() if domain in lists},
        gains=[float(f"{gain:z.6g}") for gain in domains.gains],
    )


def _in_turn(batches: Selection, step_domains: np.ndarray) -> np.ndarray:
    """`[steps, k]` batch numbers: each time that a domain is drawn, it gives its next batch."""
    owners = np.searchsorted(np.unique(step_domains), step_domains)
    first_batch = np.searchsorted(batches.batch_domains, owners)
    earlier_draws = ranks_within(owners.ravel()).reshape(owners.shape)
    return first_batch + earlier_draws % np.bincount(batches.batch_domains)[owners]


def _with_schedule(batches: Selection, schedule: np.ndarray) -> Selection:
    """Only the batches, and the domains, that `schedule` uses."""
    used, renumbered = np.unique(schedule, return_inverse=True)
    present, owners = np.unique(batches.batch_domains[used], return_inverse=True)
    return replace(
        batches,
        lists=[[batches.domains[domain] for domain in present]],
        batch_rows=batches.batch_rows[used],
        batch_domains=owners.astype(np.int32),
        schedule=renumbered.reshape(schedule.shape).astype(np.int32),
    )


def _groups_by(keys: np.ndarray, largest: int, seed: int) -> list[BatchGroup]:
    """A group for each value of `keys`. One with more than `largest` members is split."""
    parts = -(-np.bincount(keys)[keys] // largest)
    keys = keys * parts.max() + ranks_within(keys) % parts
    order = np.argsort(keys, kind="stable")
    groups = enumerate(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1))
    return [BatchGroup(members, derive(seed, "group", number)) for number, members in groups]
