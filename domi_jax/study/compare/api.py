"""The two comparisons on a user's data: `compare` for samplers, and `compare_learners`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from domi_jax.core.data import DataLike, Splits
from domi_jax.core.files import PathLike
from domi_jax.core.progress import Progress, silent
from domi_jax.core.search_space import SearchSpace
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import FeaturesLike, Names, PerDomain
from domi_jax.learners import LearnerLike
from domi_jax.learners.config import ClassWeights, ModelLike
from domi_jax.loading.new_rows import NewRows
from domi_jax.report import Comparison, LearnerComparison
from domi_jax.selection.api import RareSelectKeywords
from domi_jax.strategies import SamplerLike
from domi_jax.study.compare.learners import LEARNER_SEEDS, SearchOptions, learner_sweep, run_search
from domi_jax.study.compare.named_learners import LearnersLike
from domi_jax.study.compare.samplers import SAMPLER_SEEDS, CompareOptions, sampler_sweep
from domi_jax.study.sweep.runner import SweepOptions
from domi_jax.training.api import RareTrainKeywords


class RareCompareKeywords(RareSelectKeywords, RareTrainKeywords, total=False):
    featurizer_model: ModelLike | None
    shard: tuple[int, int] | None
    at_once: int | None
    include: Names
    exclude: Names
    budget: float | None
    costs: PerDomain | None
    target: NewRows | None
    labels: bool
    random_labels: bool
    batches: float
    examples: float | None
    epochs: int | None
    adapt: bool
    average: bool
    class_weights: ClassWeights | None
    pretrained: PathLike | None
    hyperparameters: Mapping[str, float] | None


@one_blas_thread
def compare(
    data: DataLike | Splits,
    domains: int | Sequence[int] | None = None,
    *,
    samplers: SamplerLike | Sequence[SamplerLike] | None = None,
    learner: LearnerLike = CompareOptions.learner,
    metric: str | None = None,
    features: FeaturesLike | None = None,
    seeds: int = SAMPLER_SEEDS,
    seed: int = SweepOptions.seed,
    test_share: float = CompareOptions.test_share,
    validation: DataLike | None = None,
    test: DataLike | None = None,
    controls: bool = CompareOptions.controls,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RareCompareKeywords],
) -> Comparison:
    """Train on each sampler's domains and on random ones, and judge them on unseen domains.

    Args:
        data: a `DomainData`, splits with a test set of their own, a path or a data frame.
        domains: how many to choose, or several such sizes.
        samplers: names, functions or strategies. By default "auto", "proxy" and the diverse ones.
        learner: a backbone, "linear", "trees", or anything with `fit` and `predict`.
        seeds, seed: how many times to repeat it, and the first seed.
        test_share: of the domains, to hold out. Or give your own `test`.
        validation: picks a network's epoch. By default a tenth of the training rows.
        controls: also train on the largest domains, on rows from all, and on everything.
        out: a folder for the records and the report. The same call goes on from what it holds.
        **options: those of `select`, `train` and `load`; see docs/comparing.md.

    Raises:
        DomiError: for an impossible request, before any training.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x = np.random.default_rng(0).normal(size=(400, 2))
        >>> data = domi.DomainData(x, x[:, 0] > 0, np.arange(400) % 20)
        >>> comparison = domi.compare(data, 3, samplers=["auto"], learner="linear", seeds=3)
        >>> gain = comparison.gains["auto"]
        >>> gain.low < gain.mean < gain.high
        True
    """
    sweep = sampler_sweep(data, out, progress, _given_options(locals()) | options)
    report = sweep.run_and_report(progress)
    return Comparison(report.records, note=report.note)


@one_blas_thread
def compare_learners(
    data: DataLike | Splits,
    learners: LearnersLike,
    *,
    search: int = SearchOptions.search,
    spaces: Mapping[str, SearchSpace] | None = None,
    seeds: int = LEARNER_SEEDS,
    seed: int = SweepOptions.seed,
    metric: str | None = None,
    test_domains: Names | None = None,
    validation: DataLike | None = None,
    test: DataLike | None = None,
    oracle: bool = False,
    own_recipes: bool = False,
    domains: int | None = None,
    samplers: SamplerLike | Sequence[SamplerLike] | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RareCompareKeywords],
) -> LearnerComparison:
    """Train each learner without some domains, and score it on those.

    Args:
        data: a `DomainData`, splits with a test set of their own, a path or a data frame.
        learners: all that `train` takes, as a list or by names of your own. "erm+average" is
            "erm" with averaged weights. Gains are against the first.
        search: how many settings to try for each learner. The first are its defaults.
        spaces: by learner, for each hyperparameter a tuple `(low, high)`, a list of choices or
            a SciPy distribution. It replaces the space that the learner declares.
        seeds, seed: how many times to repeat the search, and the first seed.
        test_domains: to test on together. By default each of up to eight domains is the test in
            turn, and more go in five folds. Or give your own `test`.
        validation: picks the setting and the epoch: "rows", the default, holds out a fifth of
            each training domain, and "domains" a fifth of those domains. Or your own data.
        oracle: also show what picking by a fifth of the test labels scores on the others.
        own_recipes: each backbone has its paper's optimiser and schedule, not a shared one.
        domains, samplers: train on so many chosen domains, and on as many random ones.
        out: a folder for the records and the report. The same call goes on from what it holds.
        **options: those of `select`, `train` and `load`; see docs/learners.md.

    Raises:
        DomiError: for an impossible request, before any training.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x = np.random.default_rng(0).normal(size=(600, 2))
        >>> data = domi.DomainData(x, np.abs(x[:, 0]) > 0.7, np.arange(600) % 3)
        >>> ranking = domi.compare_learners(data, ["linear", "trees"], search=2)
        >>> ranking.best, ranking.gains["trees"].verdict
        ('trees', 'better')
    """
    sweep, plan = learner_sweep(data, out, progress, _given_options(locals()) | options)
    return run_search(sweep, plan, progress)


def _given_options(arguments: Mapping[str, object]) -> dict[str, object]:
    """Those of a call's named arguments that are options, and are not None."""
    others = ("data", "out", "progress", "options")
    return {
        name: value for name, value in arguments.items() if name not in others and value is not None
    }
