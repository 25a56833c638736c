"""`select` and `score_curve`, from their arguments to a `SelectionTask` and its outcome."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np

from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DivergedError, check_count
from domi_jax.core.options import changed_options, options_among, split_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.selection import Selection
from domi_jax.core.types import FeaturesLike, Names, PerDomain
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import ModelLike
from domi_jax.loading.api import as_data
from domi_jax.loading.new_rows import NewRows
from domi_jax.method.domains import Allowance
from domi_jax.method.features import FeatureContext, FeatureOptions
from domi_jax.sampling import Sampler
from domi_jax.scoring.curve import Curve
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.curve import curve_of
from domi_jax.selection.pipeline import SelectionTask, select_all, warn_of_unused_options
from domi_jax.strategies import Pool, SamplerLike
from domi_jax.strategies.features import SharedFeatures, find_features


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


def select(
    data: DataLike,
    domains: int | None = None,
    *,
    sampler: SamplerLike = SelectConfig.sampler,
    seed: int = 0,
    include: Names = SelectConfig.include,
    exclude: Names = SelectConfig.exclude,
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
        features: "invdann", "raw", "standardised", embeddings `[n, d]`, or ResNet weights.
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
    return run_selection(_task_from_keywords(data, named | options, seed, progress))


def score_curve(
    data: DataLike,
    domains: int | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    **options: object,
) -> Curve | None:
    """For the arguments of `select`, the proxy's score against the number of domains.

    It is None with a target or a schedule, and where too few domains can be held out.
    """
    return curve_of(_task_from_keywords(data, options | {"domains": domains}, seed, progress))


def _task_from_keywords(
    data: DataLike, options: Mapping[str, object], seed: int, progress: Progress
) -> SelectionTask:
    select_options, load_options = split_options(options, SelectConfig, LoadOptions)
    config = SelectConfig(**select_options)
    loaded = as_data(data, LoadOptions(**load_options), progress)
    return selection_task(loaded, config, seed, progress)


def selection_task(
    data: DomainData, config: SelectConfig, seed: int, progress: Progress
) -> SelectionTask:
    """A task with features of its own. Options that have no effect on it get a notice."""
    check_count("seed", seed, low=0)
    context = FeatureContext(data, config.suited_to(data), seed, Layout.one_run(), progress)
    task = SelectionTask(data, config, seed, SharedFeatures(context))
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


def pool_without_labels(
    data: DomainData,
    allowed: np.ndarray,
    features: FeaturesLike | None,
    target: NewRows | None,
    seed: int,
    progress: Progress,
) -> Pool:
    """The domains in the mask `allowed`, as the proxy sees them when it reads no labels."""
    check_count("seed", seed, low=0)
    if features is None:
        features = find_features(None).default_options(data).get("features")
    options = FeatureOptions(features=features)
    shared = SharedFeatures(FeatureContext(data, options, seed, Layout.one_run(), progress))
    every_domain = Allowance(np.ones(len(allowed)), len(allowed), included=[], allowed=allowed)
    return Pool(
        data,
        shared,
        every_domain,
        seed,
        may_read_labels=False,
        target_inputs=shared.target_inputs(target),
        progress=progress,
    )
