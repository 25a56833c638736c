"""The sweep of `compare`: does selection beat random domains on the user's own data?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.files import PathLike
from domi_jax.core.groups import group_means
from domi_jax.core.options import option
from domi_jax.core.progress import Progress
from domi_jax.core.rows import shift_and_scale
from domi_jax.learners import DEFAULT_BACKBONE, LEARNERS, LearnerLike, find_learner
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.estimator import flatten_rows
from domi_jax.loading.new_rows import with_training_encoding
from domi_jax.scoring.holdout import spread_over_domains
from domi_jax.scoring.splits import comparison_splits
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies import find_strategy, strategy_names
from domi_jax.strategies.diverse import Diverse
from domi_jax.strategies.features import given_embeddings
from domi_jax.study.compare.commands import RemakeCommands
from domi_jax.study.compare.request import ComparisonRequest
from domi_jax.study.sweep.arms import SamplersLike, comparison_arms, samplers_by_name
from domi_jax.study.sweep.records import study_record
from domi_jax.study.sweep.runner import Sweep
from domi_jax.study.sweep.specs import Study

SAMPLER_SEEDS = 10
_ROWS_PER_DOMAIN, _TARGET_ROWS = 64, 256  # that give a mean input
_DEFAULT_SAMPLERS = ("auto", "dpp", "greedy", "kcenter", "coverage", "proxy")


@dataclass(frozen=True)
class CompareOptions:
    """The options that only `compare` has."""

    samplers: SamplersLike = option(
        _DEFAULT_SAMPLERS, "to set against random domains", metavar="NAME", many="words"
    )
    learner: LearnerLike = option(DEFAULT_BACKBONE, ", ".join(LEARNERS), metavar="NAME")
    test_share: float = option(0.2, "of the domains, to hold out", float, "SHARE")
    validation: DataLike | None = option(
        None, "picks the epoch; by default a tenth of the rows", metavar="DATA"
    )
    controls: bool = option(True, "leave out the three controls", names=["--no-controls"])


def sampler_sweep(
    data: DataLike | Splits,
    out: PathLike | None,
    progress: Progress,
    keywords: Mapping[str, object],
) -> Sweep:
    """Checks the call's `keywords`, reads the data, and plans the runs. It trains nothing."""
    request = ComparisonRequest("compare", CompareOptions, data, out, progress, keywords)
    options, seeds = CompareOptions(**request.own_keywords), request.sweep_options.seeds
    learner = find_learner(options.learner, "learner")
    sizes = _sizes(request.select_keywords.get("domains"))
    # The protocol needs a sampler that takes the target. Each arm replaces it by its own.
    toward_target = {} if request.select_keywords.get("target") is None else {"sampler": "proxy"}
    select = request.select_config(domains=next(iter(sizes), None), **toward_target)
    samplers = options.samplers if "samplers" in request.own_keywords else _default_samplers(select)
    by_name = samplers_by_name(samplers)
    arms = comparison_arms(by_name, controls=options.controls)
    for size in sizes[1:]:
        arms += comparison_arms(by_name, size, options.controls)
    given_options = [*request.train_keywords, *request.tuning_keywords]
    train = TrainConfig(**request.train_keywords)
    train, tuning = learner.applicable_options(train, request.tuning, given_options)
    protocol = request.protocol(select, train, tuning)
    if learner.has_epochs and train.epochs is None:
        protocol = replace(protocol, epoch_share=None)
    study = Study(
        "compare",
        protocol,
        datasets=(request.dataset_name,),
        backbones=(learner,),
        arms=tuple(arms),
        seeds=SAMPLER_SEEDS if seeds is None else seeds,
        first_seed=request.sweep_options.seed,
        kind="comparison",
    )

    splits, scorable, _ = request.read_data(options.validation, train)
    included, excluded = select.included_and_excluded(splits.train)
    largest_size = max(filter(None, sizes), default=1)
    with_files = select.with_files_read(splits.train)
    draw_splits = comparison_splits(
        splits,
        options.test_share,
        never_tested=included + excluded,
        most_chosen=largest_size,
        scorable=scorable,
        distances=None if splits.test else _distances_from_target(with_files, splits.train),
    )

    def benchmarks(dataset: str, seed: int) -> Splits:
        return with_training_encoding(draw_splits(seed))

    study = replace(study, protocol=replace(study.protocol, select=with_files))
    remake = RemakeCommands(request, select, splits.train)
    record = partial(study_record, select_command=remake.for_selection)
    return request.sweep(study, select, splits.train, benchmarks, record)


def _distances_from_target(select: SelectConfig, data: DomainData) -> np.ndarray | None:
    """For each domain, from its mean input to that of the target, if there is one."""
    if not isinstance(target := select.target, DomainData):
        return None
    embeddings = given_embeddings(select.features, data)
    x = data.x if embeddings is None else embeddings
    rows = spread_over_domains(
        data, np.arange(len(data)), _ROWS_PER_DOMAIN * len(data.domain_names), 0
    )
    means = group_means(lambda block: flatten_rows(x[block]), rows, data.domain_ids[rows])
    target_rows = np.arange(len(target))[:: -(-len(target) // _TARGET_ROWS)]
    target_x = flatten_rows(target.x[target_rows])
    _, scale = shift_and_scale(np.vstack([means, target_x]), target.encoding.embedding_numbers)
    return np.linalg.norm((means - target_x.mean(0)) * scale, axis=1)


def _sizes(domains: int | Sequence[int] | None) -> Sequence[int | None]:
    """The numbers of domains, the smallest first. None leaves the size to a share or a budget."""
    if domains is None or isinstance(domains, int):
        return [domains]
    return sorted(set(np.ravel(domains).tolist()))


def _default_samplers(select: SelectConfig) -> Sequence[str]:
    """Only those that can serve a target or a schedule, if there is one."""
    if select.target is not None:
        return strategy_names(lambda strategy: "target" in strategy.needs)
    if select.schedule:
        return [name for name in _DEFAULT_SAMPLERS if isinstance(find_strategy(name), Diverse)]
    return _DEFAULT_SAMPLERS
