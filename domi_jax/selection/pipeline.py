"""The one pipeline of level 1 and level 2, behind `select`, `compare` and every study."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, keyword
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import Selection
from domi_jax.learners.base import Model
from domi_jax.learners.network.groups import fit_all
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.level1 import choose_domains
from domi_jax.selection.level2 import erm_run, thin
from domi_jax.strategies import Pool
from domi_jax.strategies.features.descriptions import DomainFeatures


@dataclass(frozen=True, eq=False)
class Job:
    """One selection to make.

    Attributes:
        features: of `data`; jobs that share them share one featurizer.
        domains: level 1's outcome, where the caller has fixed it.
    """

    data: DomainData
    config: SelectConfig
    seed: int
    features: DomainFeatures
    domains: Selection | None = None

    def __post_init__(self) -> None:
        config = self.config.suited_to(self.data)
        object.__setattr__(self, "config", config)
        if self.data.y is None and config.has_level2 and config.thinning.needs_erm:
            raise DomiError(
                f"{keyword('batches')} and {keyword('examples')} below 1 need labels: level 2 "
                f"trains an ERM model; {keyword('batch_sampler', 'proxy')} does without"
            )
        _ = self.pool  # refuses bad weights or a bad target now, before any features are made

    @cached_property
    def pool(self) -> Pool:
        data, config, kept = self.data, self.config, self.features.kept
        if config.target is not None and kept.get("target", [None])[0] is not config.target:
            kept["target"] = config.target, config.target_for(data)
        return Pool(
            data,
            self.features,
            config.allowance(data),
            self.seed,
            config.lists,
            weights=config.given_weights(data),
            by_size=isinstance(config.weights, str) and config.weights == "size",
            may_read_labels=config.labels,
            target_rows=None if config.target is None else kept["target"][1].x,
            progress=self.features.setting.progress,
        )

    def thinned(self, chosen: Selection, erm: Model | None) -> "Levels":
        return Levels(chosen, thin(self.pool, chosen, self.config, erm))


class Levels(NamedTuple):
    domains: Selection  # after level 1
    kept: Selection  # after level 2


def select_all(
    jobs: Sequence[Job], at_once: int | None = None, progress: Progress = silent
) -> list[Levels | DivergedError]:
    """Each job's outcome. Level-2 featurizers of one shape train as one, `at_once` at most."""
    outcomes: dict[int, Levels | DivergedError] = {}
    waiting, runs = [], []
    for position, job in enumerate(jobs):
        try:
            chosen = job.domains or choose_domains(job.pool, job.config)
        except DivergedError as error:
            outcomes[position] = error
            continue
        if run := erm_run(job.data, chosen, job.config, job.seed):
            waiting.append((position, job, chosen))
            runs.append(run)
        else:
            outcomes[position] = job.thinned(chosen, None)
    for number, erm in fit_all(runs, at_once, progress):
        position, job, chosen = waiting[number]
        if isinstance(erm, DivergedError):
            outcomes[position] = erm
        else:
            outcomes[position] = job.thinned(chosen, erm.model)
    return [outcomes[position] for position in range(len(jobs))]


def ready_to_store(selection: Selection, job: Job) -> Selection:
    """With the data's fingerprint and the settings, of which those that had no effect are None."""
    unread = dict.fromkeys(job.config.unread(job.data) & job.config.describe().keys())
    settings = job.config.describe() | unread | {"seed": int(job.seed)}
    fingerprint = job.data.own_fingerprint(selection.indices)
    return replace(selection, settings=settings, fingerprint=fingerprint)


def tell_unread(given: Iterable[str], configs: Sequence[SelectConfig], data: DomainData) -> None:
    """A notice for each of the options `given` that none of `configs` reads."""
    names = ", ".join(dict.fromkeys(config.sampler_name for config in configs))
    for name in (n for n in given if configs and all(n in each.unread(data) for each in configs)):
        said = f"{keyword(name)} has no effect on this choice by {names}."
        if name == "labels":
            said = (
                f"{keyword(name, False)} has no effect on this choice by {names}, whose features "
                f"are trained on the labels. To do without them, use {keyword('sampler', 'auto')}."
            )
        notices.warning("%s", said)
