"""`select`: both levels, from a request to a `Selection`."""

from dataclasses import fields, replace
from typing import Any

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice, check_count
from domi_jax.core.progress import Progress, silent
from domi_jax.core.selection import Selection
from domi_jax.sampling import Sampler
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.selection.level1 import choose_domains
from domi_jax.selection.level2 import erm_run, thin
from domi_jax.training.devices import Layout
from domi_jax.training.loop import fit_one


def select(
    data: DomainData,
    domains: int | None = None,
    *,
    domain_share: float | None = None,
    batches: float = 1.0,
    examples: float | None = None,
    sampler: str | Sampler = "dpp",
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Selection:
    """Choose diverse domains and then, if asked, diverse batches or examples within them.

    Args:
        domains: how many domains to choose; or give `domain_share`, the paper's β.
        batches: the share of their batches to keep, the paper's δ.
        examples: instead of `batches`, the share of single examples to keep in each class.
        sampler: "dpp", "greedy", "kcenter", "coverage", "random", or a function.
        **options: `features`, `distance`, `kernel`, `bandwidth`, `rank`, `weights`, `include`,
            `exclude`, `lists`, `schedule`, `batch_sampler`, `scope`, `batch_size`, `model`,
            `rows_per_domain`, `featurizer_epochs` and `erm_epochs`; see docs/library.md.

    Raises:
        DomiError: for an impossible request, before any training.
    """
    for option in options:
        check_choice("option", option, [known.name for known in fields(SelectConfig)])
    config = SelectConfig(domains, domain_share, batches, examples, sampler, **options)
    return select_with_features(data, config, seed, progress)[0]


def select_with_features(
    data: DomainData, config: SelectConfig, seed: int, progress: Progress
) -> tuple[Selection, DomainFeatures]:
    if not isinstance(data, DomainData):
        raise DomiError(f"data must be a DomainData, not {type(data).__name__}")
    check_count("seed", seed, low=0)
    if data.y is None and config.thins and config.level2_sampler != "random":
        raise DomiError("batches and examples below 1 need labels: level 2 trains an ERM model")
    layout = Layout.one_run()
    features = DomainFeatures(data, config, seed, layout, progress)
    chosen = choose_domains(data, config, seed, features)
    run = erm_run(data, chosen, config, seed)
    erm = None if run is None else fit_one(run, layout, progress)
    selection = thin(data, chosen, config, seed, erm)
    settings = config.describe() | {"seed": int(seed)}
    fingerprint = data.fingerprint(selection.indices)
    return replace(selection, settings=settings, fingerprint=fingerprint), features
