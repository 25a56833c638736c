"""The one pipeline of level 1 and level 2, behind `select`, `compare` and every study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError
from domi_jax.core.progress import Progress, silent
from domi_jax.core.selection import Selection
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.selection.level1 import choose_domains
from domi_jax.selection.level2 import NEED_NO_ERM, erm_run, thin
from domi_jax.training.groups import fit_all
from domi_jax.training.result import Result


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
        if self.data.y is None and config.thins and config.level2_sampler not in NEED_NO_ERM:
            raise DomiError(
                "batches and examples below 1 need labels: level 2 trains an ERM model; "
                "--batch-sampler proxy does without"
            )
        # These are refused now, rather than after the features are made.
        config.given_weights(self.data)
        self.features.target(config)

    def thinned(self, chosen: Selection, erm: Result | None) -> "Levels":
        return Levels(chosen, thin(self.data, chosen, self.config, self.seed, self.features, erm))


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
            chosen = job.domains or choose_domains(
                job.data, job.config, job.seed, job.features, progress
            )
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
            outcomes[position] = job.thinned(chosen, erm)
    return [outcomes[position] for position in range(len(jobs))]


def signed(selection: Selection, job: Job) -> Selection:
    """With the settings and the data's fingerprint, which a selection needs once it is stored."""
    settings = job.config.describe() | {"seed": int(job.seed)}
    fingerprint = job.data.fingerprint(selection.indices)
    return replace(selection, settings=settings, fingerprint=fingerprint)
