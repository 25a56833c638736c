"""`select`: both levels, from a request to a `Selection`."""

from typing import Any, Unpack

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
from domi_jax.sampling import Sampler
from domi_jax.scoring.curve import Curve
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.curve import curve_of
from domi_jax.selection.pipeline import Job, ready_to_store, select_all, tell_unread
from domi_jax.strategies import SamplerLike
from domi_jax.strategies.features.base import Setting
from domi_jax.strategies.features.descriptions import DomainFeatures


class RareSelectKeywords(LoadKeywords, total=False):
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
    return selection_for(_job(data, named | options, seed, progress))


def score_curve(
    data: DataLike,
    domains: int | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Curve | None:
    """For the arguments of `select`, the proxy's score against the number of domains.

    It is None with a target or a schedule, and where too few domains can be held out.
    """
    return curve_of(_job(data, options | {"domains": domains}, seed, progress))


def _job(data: Any, options: dict[str, Any], seed: int, progress: Progress) -> Job:
    own, reading = split_options(options, SelectConfig, LoadOptions)
    config = SelectConfig(**own)
    return job_for(as_data(data, LoadOptions(**reading), progress), config, seed, progress)


def job_for(data: DomainData, config: SelectConfig, seed: int, progress: Progress) -> Job:
    check_count("seed", seed, low=0)
    setting = Setting(data, config.suited_to(data), seed, Layout.one_run(), progress)
    job = Job(data, config, seed, DomainFeatures(setting))
    tell_unread(changed_options(config), [job.config], data)
    return job


def selection_for(job: Job) -> Selection:
    (outcome,) = select_all([job], progress=job.pool.progress)
    if isinstance(outcome, DivergedError):
        raise outcome
    return ready_to_store(outcome.kept, job)
