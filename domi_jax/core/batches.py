"""Fixed batches, and the order in which training takes them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.core.types import Name

BATCH_SIZE = 16
PADDING = -1  # fills the `batch_rows` of a batch that is not full
MOST_DOMAINS_PER_STEP = 64
PIXELS_PER_STEP = 5 * 16 * 224 * 224  # about 1.6 GB of scratch memory for ResNet-18 on a CPU


@dataclass(frozen=True, eq=False, repr=False)
class Batches:
    """The part of a `Selection` that training reads.

    Attributes:
        lists: the lists of domain names. Training cycles through them, one a step.
        batch_rows: `[batches, batch_size]`, the rows of each kept batch, padded with -1.
        batch_domains: `[batches]`, each batch's position in `domains`.
        schedule: `[steps, slots]`, the batches of each step, or None to take one batch from
            each domain of the step's list.
    """

    lists: list[list[Name]]
    batch_rows: np.ndarray
    batch_domains: np.ndarray
    schedule: np.ndarray | None = field(default=None, kw_only=True)

    @cached_property
    def domains(self) -> list[Name]:
        """The chosen domains of all lists, sorted."""
        return sorted({name for names in self.lists for name in names})

    @cached_property
    def indices(self) -> np.ndarray:
        """The kept rows, sorted."""
        rows = np.sort(self.batch_rows[self.batch_rows != PADDING]).astype(np.int64)
        return rows[np.diff(rows, prepend=PADDING) != 0]  # `np.unique` hashes, which is far slower


SomeBatches = TypeVar("SomeBatches", bound=Batches)


class Step(NamedTuple):
    """One training step: a batch from each of several domains. Padding is 0 in `x` and `y`."""

    x: np.ndarray  # [domains, batch_size, ...]
    y: np.ndarray | None  # [domains, batch_size]: positions in the `class_names`, or numbers
    mask: np.ndarray  # [domains, batch_size], False for padding
    domain: np.ndarray  # [domains]: positions in the selection's `domains`
    rows: np.ndarray  # [domains, batch_size]: positions in the data, or `PADDING`


def shuffled_rows(data: DomainData, seed: int) -> np.ndarray:
    """The order in which rows are dealt into batches: the same whichever domains are chosen."""
    return generator(seed, "batches").permutation(len(data))


def keep_rows(selection: SomeBatches, keep: np.ndarray) -> SomeBatches:
    """`selection` without the rows where the mask `keep` is False. Some row must be left.

    Domains that keep no row are dropped, and the lists are then cut to one length.
    """
    occupied = (selection.batch_rows != PADDING) & keep[selection.batch_rows]
    present = {selection.domains[i] for i in np.unique(selection.batch_domains[occupied.any(1)])}
    lists = [[name for name in names if name in present] for names in selection.lists]
    lists = [names for names in lists if names]
    length = min(map(len, lists))
    lists = [names[:length] for names in lists]
    is_listed = np.isin(selection.domains, lists)
    occupied &= is_listed[selection.batch_domains, None]
    domains = (np.cumsum(is_listed, dtype=np.int32) - 1)[selection.batch_domains]
    if selection.schedule is None:
        batch, slot = np.nonzero(occupied)
        rows, domains = deal(selection.batch_rows[batch, slot], domains[batch], occupied.shape[1])
        return replace(selection, lists=lists, batch_rows=rows, batch_domains=domains)
    # A schedule refers to batches by number, so they are not dealt again. Where one is now empty,
    # the schedule takes the next.
    non_empty = occupied.any(1)
    new_numbers = ((np.cumsum(non_empty) - non_empty) % non_empty.sum()).astype(np.int32)
    return replace(
        selection,
        lists=lists,
        batch_rows=np.where(occupied, selection.batch_rows, PADDING)[non_empty],
        batch_domains=domains[non_empty],
        schedule=new_numbers[selection.schedule],
    )


def labelled_part(selection: SomeBatches, data: DomainData) -> SomeBatches:
    """`selection` without its rows that have no label."""
    labelled = data.labelled[selection.indices]
    if not labelled.any():
        raise DomiError("training needs labels, and none of the selected rows has one")
    return selection if np.all(labelled) else keep_rows(selection, data.labelled)


def reshuffled_batch_rows(selection: Batches, random: np.random.Generator) -> np.ndarray:
    """The `batch_rows`, with each domain's rows shuffled among that domain's batches."""
    rows = selection.batch_rows.copy()
    occupied = rows != PADDING
    row_domains = selection.batch_domains[np.nonzero(occupied)[0]]
    shuffled = np.lexsort((random.random(len(row_domains)), row_domains))
    rows[occupied] = rows[occupied][shuffled[np.argsort(np.argsort(row_domains, kind="stable"))]]
    return rows


def deal(rows: np.ndarray, domains: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`rows` dealt in order into batches of one domain each, and each batch's domain."""
    batches = -(-np.bincount(domains) // size)
    number, slot = np.divmod(ranks_within(domains), size)
    batch_rows = np.full((batches.sum(), size), PADDING)
    batch_rows[(np.cumsum(batches) - batches)[domains] + number, slot] = rows
    return batch_rows, np.repeat(np.arange(len(batches), dtype=np.int32), batches)


def usual_domains_per_step(row_shape: tuple[int, ...], batch_size: int) -> int:
    """The most that a step takes by default: fewer for large images."""
    domains_that_fit = PIXELS_PER_STEP // (batch_size * math.prod(row_shape[:-1]))
    return max(2, min(MOST_DOMAINS_PER_STEP, domains_that_fit))


@dataclass(frozen=True)
class StepOrder:
    """Which batches each step takes. An epoch depends on the seed alone, so runs can resume.

    Attributes:
        slots: the batches in one step, each from another domain.
        steps: the steps in one epoch.
    """

    selection: Batches
    slots: int
    steps: int
    seed: int

    @classmethod
    def of(cls, selection: Batches, most_domains: int, steps: int | None, seed: int) -> "StepOrder":
        if selection.schedule is None:
            slots = min(len(selection.lists[0]), most_domains)
            default_steps = -(-len(selection.batch_rows) // slots)
        else:
            default_steps, slots = selection.schedule.shape
        return cls(selection, slots, steps or default_steps, seed)

    def epoch(self, phase: int, epoch: int) -> np.ndarray:
        """Batch numbers `[steps, slots]` for an epoch, counted from 0."""
        steps = epoch * self.steps + np.arange(self.steps)
        if self.selection.schedule is not None:
            return self.selection.schedule[steps % len(self.selection.schedule)]
        random = generator(self.seed, "order", phase, epoch)
        domains = self._domains(steps, random)
        batch_domains = self.selection.batch_domains
        counts = np.bincount(batch_domains)
        shuffled = np.lexsort((random.random(len(batch_domains)), batch_domains))
        # The n-th visit of a domain takes the n-th of its shuffled batches, in a cycle.
        visit = ranks_within(domains.ravel()).reshape(domains.shape)
        return shuffled[(np.cumsum(counts) - counts)[domains] + visit % counts[domains]]

    def read(self, data: DomainData, epochs: int) -> Iterator[Step]:
        """The steps of a backbone's first phase, with their rows of `data`."""
        labels = data.class_ids if data.values is None else data.values
        for epoch in range(epochs):
            for batches in self.epoch(0, epoch):
                rows = self.selection.batch_rows[batches]
                mask = rows != PADDING
                x = np.zeros((*rows.shape, *data.x.shape[1:]), data.x.dtype)
                x[mask] = data.x[rows[mask]]
                y = None if data.y is None else np.where(mask, labels[rows], 0)
                yield Step(x, y, mask, self.selection.batch_domains[batches], rows)

    def _domains(self, steps: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """`[steps, slots]`: each step's domains, as positions in `selection.domains`."""
        lists = np.searchsorted(self.selection.domains, self.selection.lists)
        # A list too long for one step is shuffled and spread over several.
        steps_per_list = lists.shape[1] // self.slots
        turns = steps[0] // steps_per_list + np.arange(-(-len(steps) // steps_per_list))
        shuffled = random.permuted(lists[turns % len(lists)], axis=1)
        return shuffled[:, : steps_per_list * self.slots].reshape(-1, self.slots)[: len(steps)]
