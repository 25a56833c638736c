"""Level 2, steps 1, 3 and 5: the fixed batches, their mean features, and drawing a share of them.

The batches that share a kernel form a group. Each `BatchSampler` forms its groups in its own way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np

from domi_jax.core.batches import batched_selection, shuffled_rows
from domi_jax.core.data import DomainData
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import PADDING, Selection
from domi_jax.learners.base import Model
from domi_jax.learners.config import ModelLike
from domi_jax.method.domains import Picks
from domi_jax.sampling import Chooser, Sampler, choose
from domi_jax.sampling.request import Details
from domi_jax.sampling.similarity import Similarity

MOST_REDRAWS = 100  # from the single kernel, in the hope that every domain keeps a batch


@dataclass(frozen=True)
class BatchOptions:
    """Level 2's options, as in `select`. `single_examples` keeps rows in place of batches."""

    batch_size: int
    model: ModelLike
    erm_epochs: int
    scope: str
    single_examples: bool


def fixed_batches(data: DomainData, domains: Picks, batch_size: int, seed: int) -> Selection:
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


def with_only_batches(batches: Selection, kept: np.ndarray, details: Details) -> Selection:
    """Only the batches at the positions `kept`, with level 2's `details`."""
    return replace(
        batches,
        batch_rows=batches.batch_rows[kept],
        batch_domains=batches.batch_domains[kept],
        details=batches.details | {"level2": details},
    )


def rows_in_dealing_order(data: DomainData, batches: Selection, seed: int) -> np.ndarray:
    """The rows of `batches`, in the shuffled order in which they were dealt into them."""
    rows = shuffled_rows(data, seed)
    return rows[np.isin(rows, batches.indices)]


def with_only_rows(
    data: DomainData, batches: Selection, rows: np.ndarray, details: Details
) -> Selection:
    """Only `rows`, dealt into new batches, with level 2's `details`."""
    domains = np.unique(data.domain_ids[batches.indices])
    dealt = batched_selection(data, domains[None], rows, batches.batch_rows.shape[1])
    return replace(
        batches,
        batch_rows=dealt.batch_rows,
        batch_domains=dealt.batch_domains,
        details=batches.details | {"level2": details},
    )


class BatchGroup(NamedTuple):
    """The positions of the batches that share a kernel, and the seed of their draw."""

    members: np.ndarray
    seed: int


class BatchDraw(NamedTuple):
    """The positions of the batches that a group keeps, and how they were drawn."""

    kept: np.ndarray
    details: Details


@dataclass(frozen=True, eq=False)
class BatchSampler:
    """Groups `batches`, and draws from the kernel of each group by `sampler`."""

    data: DomainData
    batches: Selection
    sampler: str | Sampler
    seed: int

    def batch_means(self, erm: Model) -> np.ndarray:
        """`[batches, d]`: the mean of the model's features over each batch's rows."""
        batch, place = np.nonzero(self.batches.batch_rows != PADDING)
        rows = self.batches.batch_rows[batch, place]
        return group_means(partial(erm.embed, self.data.x), rows, batch)

    def groups(self) -> list[BatchGroup]:
        raise NotImplementedError

    def draw(self, L: Similarity, k: int, group: BatchGroup) -> BatchDraw:
        """`k` members of `group`, whose kernel is `L`."""
        raise NotImplementedError

    def selection(self, draws: Sequence[BatchDraw]) -> Selection:
        """What is kept, given one draw for each group."""
        raise NotImplementedError


class AcrossDomains(BatchSampler):
    """The paper's single kernel over all batches.

    A training step takes a batch from every domain, so every domain must keep one.
    """

    def groups(self) -> list[BatchGroup]:
        return [BatchGroup(np.arange(len(self.batches.batch_rows)), self.seed)]

    def draw(self, L: Similarity, k: int, group: BatchGroup) -> BatchDraw:
        owners, domains, seed = self.batches.batch_domains, len(self.batches.domains), group.seed
        k = max(k, domains)
        chooser = Chooser(L, k, self.sampler, seed=seed)
        for attempt in range(MOST_REDRAWS if self.sampler in ("dpp", "random") else 1):
            kept = chooser.draw(derive(seed, "batches", attempt))[0]
            if len(set(owners[kept])) == domains:
                return BatchDraw(kept, chooser.details | {"draws": attempt + 1})
        shuffled = generator(seed, "one of each").permutation(len(owners))
        one_of_each = shuffled[ranks_within(owners[shuffled]) == 0]
        chooser = Chooser(L, k, self.sampler, include=one_of_each, seed=seed)
        kept = chooser.draw(derive(seed, "batches"))[0]
        details = chooser.details | {"conditioned": "on a random batch of each domain"}
        return BatchDraw(kept, details)

    def selection(self, draws: Sequence[BatchDraw]) -> Selection:
        (draw,) = draws
        return with_only_batches(self.batches, np.sort(draw.kept), draw.details)


class WithinDomains(BatchSampler):
    """The default: a kernel for each domain, so that every domain keeps a batch."""

    largest_group: ClassVar[int] = 2048
    """Drawing a share of m items takes m³ steps, so a larger group is cut into random parts."""

    def groups(self) -> list[BatchGroup]:
        return self._groups_by(self.batches.batch_domains)

    def draw(self, L: Similarity, k: int, group: BatchGroup) -> BatchDraw:
        chooser = Chooser(L, k, self.sampler)
        drawn = chooser.draw(group.seed)[0]
        return BatchDraw(group.members[drawn], chooser.details)

    def selection(self, draws: Sequence[BatchDraw]) -> Selection:
        joined = _joined(draws)
        return with_only_batches(self.batches, joined.kept, joined.details)

    def _groups_by(self, owners: np.ndarray) -> list[BatchGroup]:
        """A group for each value of `owners`, or several if it is too large."""
        parts = -(-np.bincount(owners)[owners] // self.largest_group)
        keys = owners * parts.max() + ranks_within(owners) % parts
        order = np.argsort(keys, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
        return [
            BatchGroup(members, derive(self.seed, "group", number))
            for number, members in enumerate(groups)
        ]


class SingleExamples(WithinDomains):
    """Each row counts as a batch of its own, with a kernel for each class of each domain."""

    largest_group = 256

    @cached_property
    def _rows(self) -> np.ndarray:
        return rows_in_dealing_order(self.data, self.batches, self.seed)

    def batch_means(self, erm: Model) -> np.ndarray:
        return erm.embed(self.data.x, self._rows)

    def groups(self) -> list[BatchGroup]:
        classes = self.data.strata + 1  # 0 for a row without a label
        domains = self.data.domain_ids[self._rows]
        return self._groups_by(domains * np.int64(classes.max() + 1) + classes[self._rows])

    def selection(self, draws: Sequence[BatchDraw]) -> Selection:
        joined = _joined(draws)
        return with_only_rows(self.data, self.batches, self._rows[joined.kept], joined.details)


class WithinSteps(BatchSampler):
    """For a schedule: a kernel for the batches of each training step."""

    def groups(self) -> list[BatchGroup]:
        assert self.batches.schedule is not None
        return [
            BatchGroup(members, derive(self.seed, "step", step))
            for step, members in enumerate(self.batches.schedule)
        ]

    def draw(self, L: Similarity, k: int, group: BatchGroup) -> BatchDraw:
        return BatchDraw(group.members[choose(L, k, self.sampler, group.seed)], {})

    def selection(self, draws: Sequence[BatchDraw]) -> Selection:
        return _with_schedule(self.batches, np.array([draw.kept for draw in draws]))


def batch_sampler(
    data: DomainData, batches: Selection, sampler: str | Sampler, options: BatchOptions, seed: int
) -> BatchSampler:
    """The one that forms its groups as `options` ask."""
    if options.single_examples:
        return SingleExamples(data, batches, sampler, seed)
    if batches.schedule is not None:
        return WithinSteps(data, batches, sampler, seed)
    if options.scope == "global":
        return AcrossDomains(data, batches, sampler, seed)
    return WithinDomains(data, batches, sampler, seed)


def _joined(draws: Sequence[BatchDraw]) -> BatchDraw:
    """All that `draws` keep, sorted, with their number and the largest jitter that one needed."""
    jitters = (draw.details.get("jitter") for draw in draws)
    jitter = max((jitter for jitter in jitters if isinstance(jitter, float)), default=0.0)
    kept = np.sort(np.concatenate([draw.kept for draw in draws]))
    return BatchDraw(kept, {"draws": len(draws), "jitter": jitter})
