"""Fixed batches, and the order in which training takes them."""

from dataclasses import dataclass, replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.core.selection import PADDING, Selection

BATCH_SIZE = 16


def shuffled_rows(data: DomainData, seed: int) -> np.ndarray:
    """The order in which rows are dealt into batches: the same whichever domains are chosen."""
    return generator(seed, "batches").permutation(len(data))


def batched_selection(
    data: DomainData, lists: np.ndarray, rows: np.ndarray, batch_size: int
) -> Selection:
    """Those of `rows` that lie in the domains `lists [lists, k]`, dealt into batches in order."""
    domains = np.unique(lists)
    rows = rows[np.isin(data.domain_ids[rows], domains)]
    batch_rows, owners = _dealt(rows, np.searchsorted(domains, data.domain_ids[rows]), batch_size)
    names = [[data.domain_names[i] for i in np.sort(chosen)] for chosen in lists]
    return Selection(names, batch_rows, owners, fingerprint="")


def select_all_domains(data: DomainData, batch_size: int, seed: int) -> Selection:
    everything = np.arange(len(data.domain_names))[None]
    return batched_selection(data, everything, shuffled_rows(data, seed), batch_size)


def keep_rows(selection: Selection, keep: np.ndarray) -> Selection:
    """`selection` without the rows where the mask `keep` is False. Some row must be left.

    Domains that keep no row go, and the lists are then cut to one length.
    """
    held = (selection.batch_rows != PADDING) & keep[selection.batch_rows]
    present = {selection.domains[i] for i in np.unique(selection.batch_domains[held.any(1)])}
    lists = [kept for names in selection.lists if (kept := [n for n in names if n in present])]
    length = min(map(len, lists))
    lists = [names[:length] for names in lists]
    listed = np.isin(selection.domains, lists)
    held &= listed[selection.batch_domains, None]
    owners = (np.cumsum(listed, dtype=np.int32) - 1)[selection.batch_domains]
    if selection.schedule is None:
        batch, place = np.nonzero(held)
        rows, owners = _dealt(selection.batch_rows[batch, place], owners[batch], held.shape[1])
        return replace(selection, lists=lists, batch_rows=rows, batch_domains=owners)
    # A schedule names its batches, so they stay, and an empty one gives way to the next.
    left = held.any(1)
    return replace(
        selection,
        lists=lists,
        batch_rows=np.where(held, selection.batch_rows, PADDING)[left],
        batch_domains=owners[left],
        schedule=((np.cumsum(left) - left) % left.sum()).astype(np.int32)[selection.schedule],
    )


def labelled_part(selection: Selection, data: DomainData) -> Selection:
    labelled = data.labelled[selection.indices]
    if not labelled.any():
        raise DomiError("training needs labels, and none of the selected rows has one")
    return selection if np.all(labelled) else keep_rows(selection, data.labelled)


def reshuffled_batch_rows(selection: Selection, random: np.random.Generator) -> np.ndarray:
    """Its `batch_rows`, with the rows of each domain in other places."""
    rows = selection.batch_rows.copy()
    held = rows != PADDING
    owners = selection.batch_domains[np.nonzero(held)[0]]
    moved = np.lexsort((random.random(len(owners)), owners))
    rows[held] = rows[held][moved[np.argsort(np.argsort(owners, kind="stable"))]]
    return rows


def _dealt(rows: np.ndarray, owners: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`rows` in batches of one owner each, in order, and each batch's owner."""
    batches = -(-np.bincount(owners) // size)
    number, place = np.divmod(ranks_within(owners), size)
    batch_rows = np.full((batches.sum(), size), PADDING)
    batch_rows[(np.cumsum(batches) - batches)[owners] + number, place] = rows
    return batch_rows, np.repeat(np.arange(len(batches), dtype=np.int32), batches)


@dataclass(frozen=True)
class StepOrder:
    """Which batches each step takes. An epoch depends on the seed alone, so runs can resume."""

    selection: Selection
    slots: int
    steps: int
    seed: int

    @classmethod
    def of(
        cls, selection: Selection, most_domains: int, steps: int | None, seed: int
    ) -> "StepOrder":
        if selection.schedule is None:
            slots = min(len(selection.lists[0]), most_domains)
            usual = -(-len(selection.batch_rows) // slots)
        else:
            usual, slots = selection.schedule.shape
        return cls(selection, slots, steps or usual, seed)

    def epoch(self, phase: int, epoch: int) -> np.ndarray:
        """Batch numbers `[steps, slots]` for an epoch, counted from 0."""
        steps = epoch * self.steps + np.arange(self.steps)
        if self.selection.schedule is not None:
            return self.selection.schedule[steps % len(self.selection.schedule)]
        random = generator(self.seed, "order", phase, epoch)
        domains = self._domains(steps, random)
        owners = self.selection.batch_domains
        counts = np.bincount(owners)
        shuffled = np.lexsort((random.random(len(owners)), owners))
        visit = ranks_within(domains.ravel()).reshape(domains.shape)
        return shuffled[(np.cumsum(counts) - counts)[domains] + visit % counts[domains]]

    def _domains(self, steps: np.ndarray, random: np.random.Generator) -> np.ndarray:
        lists = np.searchsorted(self.selection.domains, self.selection.lists)
        # A list too long for one step is shuffled and spread over several.
        share = lists.shape[1] // self.slots
        turns = steps[0] // share + np.arange(-(-len(steps) // share))
        shuffled = random.permuted(lists[turns % len(lists)], axis=1)
        return shuffled[:, : share * self.slots].reshape(-1, self.slots)[: len(steps)]
