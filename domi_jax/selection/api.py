"""`select`: both levels, from a request to a `Selection`."""

from typing import Any

from domi_jax.core.curve import Curve
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_count
from domi_jax.core.options import sort_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.selection import Selection
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.curve import curve_of
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.selection.pipeline import Job, select_all, signed
from domi_jax.training.devices import Layout


def select(
    data: DomainData,
    domains: int | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Selection:
    """Choose diverse domains and then, if asked, diverse batches or examples within them.

    Args:
        domains: how many domains to choose; or give `domain_share`, the paper's β.
        **options: `sampler` (a name or a function), `batches` (the paper's δ), `examples`,
            `features`, and the other fields of `SelectConfig`; see docs/library.md.

    Raises:
        DomiError: for an impossible request, before any training.
    """
    (own,) = sort_options(options, SelectConfig)
    return select_with_features(data, SelectConfig(domains, **own), seed, progress)[0]


def score_curve(
    data: DomainData,
    domains: int | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Curve | None:
    """For the arguments of `select`, the proxy's score against the number of domains.

    It is None with a target or a schedule, and where too few domains can be held out.
    """
    (own,) = sort_options(options, SelectConfig)
    config = SelectConfig(domains, **own)
    return curve_of(data, config, seed, _features(data, config, seed, progress), progress)


def select_with_features(
    data: DomainData, config: SelectConfig, seed: int, progress: Progress
) -> tuple[Selection, DomainFeatures]:
    job = Job(data, config, seed, _features(data, config, seed, progress))
    (outcome,) = select_all([job], progress=progress)
    if isinstance(outcome, DivergedError):
        raise outcome
    return signed(outcome.kept, job), job.features


def _features(
    data: DomainData, config: SelectConfig, seed: int, progress: Progress
) -> DomainFeatures:
    if not isinstance(data, DomainData):
        raise DomiError(f"data must be a DomainData, not {type(data).__name__}")
    check_count("seed", seed, low=0)
    return DomainFeatures(data, config, seed, Layout.one_run(), progress)
