"""Runs level 1 and then level 2 of any strategy, for `select`, `compare` and every study."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, keyword
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import Selection
from domi_jax.method.batches import fixed_batches
from domi_jax.method.domains import Picks
from domi_jax.method.erm import PendingSelection, train_and_resume
from domi_jax.sampling import SAMPLER_VERSION
from domi_jax.selection.arguments import domain_weights
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies import Pool
from domi_jax.strategies.base import Scheduler
from domi_jax.strategies.features import SharedFeatures


class SelectionTask:
    """One selection to make. An impossible one is refused here, before any training.

    Args:
        features: those of `data`. Tasks that share them share one featurizer.
        given_domains: the outcome of level 1, if the caller has fixed it.
    """

    def __init__(
        self,
        data: DomainData,
        config: SelectConfig,
        seed: int,
        features: SharedFeatures,
        given_domains: Picks | None = None,
    ) -> None:
        config = config.suited_to(data)
        if data.y is None and config.has_level2 and config.batch_selector.needs_erm:
            raise DomiError(
                f"{keyword('batches')} and {keyword('examples')} below 1 need labels: level 2 "
                f"trains an ERM model; {keyword('batch_sampler', 'proxy')} does without"
            )
        self.data, self.config, self.seed, self.features = data, config, seed, features
        self._given_domains = given_domains
        target_inputs = features.target_inputs(config.target)
        self.pool = Pool(
            data,
            features,
            config.allowance(data),
            seed,
            config.lists,
            weights=domain_weights(data, config.weights),
            by_size=isinstance(config.weights, str) and config.weights == "size",
            may_read_labels=config.labels,
            target_inputs=target_inputs,
            progress=features.context.progress,
        )

    def select_domains(self) -> Picks:
        """Level 1."""
        if self._given_domains is not None:
            return self._given_domains
        config, pool = self.config, self.pool
        if config.schedule is None:
            picks = config.strategy.pick(pool)
        else:
            assert isinstance(config.strategy, Scheduler)
            batches = -(-self.data.domain_sizes // config.batch_size) * pool.allowance.allowed
            picks = config.strategy.schedule(pool, batches, config.schedule)
        defaults = {"features": None, "sampler_version": SAMPLER_VERSION}
        return replace(picks, details=defaults | picks.details)

    def all_batches(self, domains: Picks) -> Selection:
        return fixed_batches(self.data, domains, self.config.batch_size, self.seed)

    def select_batches(self, domains: Picks) -> Selection | PendingSelection:
        """Level 2. With δ = 1 it keeps every batch, and so trains nothing."""
        config = self.config
        if not config.has_level2:
            return self.all_batches(domains)
        share, options = config.examples or config.batches, config.batch_options(self.data)
        return config.batch_selector.select_batches(self.pool, domains, share, options)


@dataclass(frozen=True, eq=False)
class Levels:
    """The outcome of a task: the `picks` of level 1, and what level 2 `kept` of them."""

    task: SelectionTask
    picks: Picks
    kept: Selection

    @cached_property
    def domains(self) -> Selection:
        """What the selection would be without level 2."""
        return self.task.all_batches(self.picks) if self.task.config.has_level2 else self.kept


def select_all(
    tasks: Sequence[SelectionTask], at_once: int | None = None, progress: Progress = silent
) -> list[Levels | DivergedError]:
    """Each task's outcome. Level 2's ERMs of one shape train as one, `at_once` at most."""
    picks: dict[SelectionTask, Picks] = {}
    finished: dict[SelectionTask, Selection | DivergedError] = {}
    pending: dict[SelectionTask, PendingSelection] = {}
    for task in tasks:
        try:
            picks[task] = task.select_domains()
        except DivergedError as error:
            finished[task] = error
            continue
        if isinstance(batches := task.select_batches(picks[task]), Selection):
            finished[task] = batches
        else:
            pending[task] = batches
    waiting = list(pending)
    for position, outcome in train_and_resume(list(pending.values()), at_once, progress):
        finished[waiting[position]] = outcome
    return [
        Levels(task, picks[task], kept) if isinstance(kept := finished[task], Selection) else kept
        for task in tasks
    ]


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
