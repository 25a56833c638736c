"""`select`, and the pipeline that it shares with `compare` and the studies.

A `SelectionTask` runs level 1 and then level 2 of its strategy. The default strategy is
`strategies/diverse.py`, which runs the paper's algorithm in `method/domi.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_count, keyword
from domi_jax.core.options import changed_options, options_among, split_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.selection import Selection
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import FeaturesLike, Names, PerDomain
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import ModelLike
from domi_jax.loading.api import as_data
from domi_jax.loading.new_rows import NewRows
from domi_jax.method.batches import all_batches
from domi_jax.method.domains import Picks
from domi_jax.method.erm import PendingSelection, train_and_resume
from domi_jax.sampling import SAMPLER_VERSION, Sampler
from domi_jax.selection.config import SelectConfig, domain_weights, warn_of_unused_options
from domi_jax.strategies import Pool, SamplerLike
from domi_jax.strategies.diverse import Diverse
from domi_jax.strategies.features import SharedFeatures


class RareSelectKeywords(LoadKeywords, total=False):
    """The keywords that `select` takes as `**options`, for type checkers and editors."""

    domain_share: float | None
    batch_sampler: str | Sampler | None
    scope: str
    lists: int
    schedule: int | None
    distance: str
    kernel: str | None
    bandwidth: str | float
    rank: int | None
    weights: PerDomain | None
    model: ModelLike | None
    batch_size: int
    rows_per_domain: int
    featurizer_epochs: int
    erm_epochs: int


@one_blas_thread
def select(
    data: DataLike,
    domains: int | None = None,
    *,
    sampler: SamplerLike = SelectConfig.sampler,
    seed: int = 0,
    include: Names | None = SelectConfig.include,
    exclude: Names | None = SelectConfig.exclude,
    budget: float | None = None,
    costs: PerDomain | None = None,
    target: NewRows | None = None,
    labels: bool = SelectConfig.labels,
    features: FeaturesLike | None = None,
    batches: float = SelectConfig.batches,
    examples: float | None = None,
    progress: Progress = silent,
    **options: Unpack[RareSelectKeywords],
) -> Selection:
    """Choose domains and then, if asked, batches or examples within them.

    Args:
        data: a `DomainData`, or a path or a data frame for `load`.
        domains: how many to choose. Or give `budget`, or `domain_share`, the paper's β.
        sampler: by default the paper's "dpp". On real data, "auto" chooses better.
        include, exclude: names of domains. `domains` counts the included ones.
        budget: in rows, or in `costs`, which give each domain its own.
        target: unlabelled rows from where the model will run.
        labels: False has "auto" and "proxy" choose without them.
        features: "invdann", "raw", "standardised", embeddings `[n, d]`, or encoders of photos.
        batches, examples: the share to keep of the chosen domains' batches (δ), or of their rows.
        **options: rarer ones, and those of `load`; see docs/library.md.

    Raises:
        DomiError: for an impossible request, before any training.

    Example:
        >>> import domi_jax as domi
        >>> digits = domi.rotated("mnist", "sample", angles=range(0, 91, 15)).train
        >>> chosen = domi.select(digits, 3, sampler="auto")
        >>> chosen.domains[0], chosen.domains[-1]
        (0, 90)
    """
    named = options_among(locals(), SelectConfig)
    return run_selection(task_from_keywords(data, named | options, seed, progress))


@one_blas_thread
def domain_features(
    data: DataLike,
    *,
    seed: int = 0,
    model: ModelLike | None = None,
    rows_per_domain: int = SelectConfig.rows_per_domain,
    featurizer_epochs: int = SelectConfig.featurizer_epochs,
    progress: Progress = silent,
    **options: Unpack[LoadKeywords],
) -> np.ndarray:
    """`[domains, d]`: each domain's mean invDANN feature, in the order of the `domain_names`.

    These are the vectors among which `select` draws, given the same arguments.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x = np.random.default_rng(0).normal(size=(90, 2))
        >>> data = domi.DomainData(x, x[:, 0] > 0, np.arange(90) % 3)
        >>> len(domi.domain_features(data, featurizer_epochs=1))
        3
    """
    keywords = options_among(locals(), SelectConfig) | options
    keywords |= {"features": "invdann", "domains": 1}
    return task_from_keywords(data, keywords, seed, progress).features.means()


class SelectionTask:
    """One selection to make. An impossible one is refused here, before any training.

    Args:
        features: holds the data. Tasks that share them share one featurizer.
        given_domains: the outcome of level 1, if the caller has fixed it.
    """

    def __init__(
        self,
        config: SelectConfig,
        seed: int,
        features: SharedFeatures,
        given_domains: Picks | None = None,
    ) -> None:
        data, config = features.data, config.suited_to(features.data)
        if data.y is None and config.has_level2 and config.batch_selector.needs_erm:
            raise DomiError(
                f"{keyword('batches')} and {keyword('examples')} below 1 need labels: level 2 "
                f"trains an ERM model; {keyword('batch_sampler', 'proxy')} does without"
            )
        self.data, self.config, self.seed, self.features = data, config, seed, features
        self._domains = given_domains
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
            progress=features.progress,
        )

    def select_domains(self) -> Picks:
        """Level 1. It runs only once."""
        if self._domains is not None:
            return self._domains
        config, pool = self.config, self.pool
        if config.schedule is None:
            picks = config.strategy.pick(pool)
        else:
            assert isinstance(config.strategy, Diverse)
            batches = -(-self.data.domain_sizes // config.batch_size) * pool.allowance.allowed
            picks = config.strategy.schedule(pool, batches, config.schedule)
        defaults = {"features": None, "sampler_version": SAMPLER_VERSION}
        self._domains = replace(picks, details=defaults | picks.details)
        return self._domains

    def all_batches(self) -> Selection:
        """Level 1 alone."""
        return all_batches(self.data, self.select_domains(), self.config.batch_size, self.seed)

    def select_batches(self) -> Selection | PendingSelection:
        """Both levels. With δ = 1, level 2 keeps every batch, and so trains nothing."""
        config, domains = self.config, self.select_domains()
        if not config.has_level2:
            return self.all_batches()
        share, options = config.examples or config.batches, config.batch_options(self.data)
        return config.batch_selector.select_batches(self.pool, domains, share, options)


class SelectedLevels(NamedTuple):
    """A finished task, and what its two levels `kept`."""

    task: SelectionTask
    kept: Selection


def select_all(
    tasks: Sequence[SelectionTask], at_once: int | None = None, progress: Progress = silent
) -> list[SelectedLevels | DivergedError]:
    """Each task's outcome. Level 2's ERMs of one shape train as one, `at_once` at most."""
    finished: dict[int, Selection | DivergedError] = {}
    pending: dict[int, PendingSelection] = {}
    for number, task in enumerate(tasks):
        try:
            if isinstance(batches := task.select_batches(), Selection):
                finished[number] = batches
            else:
                pending[number] = batches
        except DivergedError as error:
            finished[number] = error
    if pending:
        finished.update(train_and_resume(pending, at_once, progress))
    return [
        kept if isinstance(kept, DivergedError) else SelectedLevels(tasks[number], kept)
        for number, kept in sorted(finished.items())
    ]


def task_from_keywords(
    data: DataLike, options: Mapping[str, object], seed: int, progress: Progress
) -> SelectionTask:
    """`options` mixes those of `select` with those of `load`."""
    select_options, load_options = split_options(options, SelectConfig, LoadOptions)
    config = SelectConfig(**select_options)
    loaded = as_data(data, LoadOptions(**load_options), progress)
    return selection_task(loaded, config, seed, progress)


def selection_task(
    data: DomainData, config: SelectConfig, seed: int, progress: Progress
) -> SelectionTask:
    """A task with features of its own. Options that have no effect on it get a notice."""
    check_count("seed", seed, low=0)
    features = SharedFeatures(data, config.suited_to(data), seed, Layout.one_run(), progress)
    task = SelectionTask(config, seed, features)
    warn_of_unused_options(changed_options(config), [task.config], data)
    return task


def run_selection(task: SelectionTask) -> Selection:
    """With the data's fingerprint and the settings, of which those without effect are None."""
    (outcome,) = select_all([task], progress=task.pool.progress)
    if isinstance(outcome, DivergedError):
        raise outcome
    options, unused = task.config.describe(), task.config.unused_options(task.data)
    settings = {name: None if name in unused else value for name, value in options.items()}
    return replace(
        outcome.kept,
        settings=settings | {"seed": int(task.seed)},
        fingerprint=task.data.own_fingerprint(outcome.kept.indices),
    )
