"""`compare`: does selection beat random domains on the user's own data?"""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.fingerprints import describe_value, name_of
from domi_jax.core.options import (
    as_command_line,
    changed_options,
    option,
    options_among,
    split_options,
)
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.types import FeaturesLike, Names, PerDomain
from domi_jax.data.options import LoadOptions
from domi_jax.learners import DEFAULT_LEARNER, LEARNERS, LearnerLike, find_learner
from domi_jax.learners.adapting.choosing import check_can_adapt
from domi_jax.learners.config import (
    ClassWeights,
    ModelLike,
    TrainConfig,
    Tuning,
    with_pretrained_weights,
)
from domi_jax.loading.new_rows import NewRows, read_splits, with_training_encoding
from domi_jax.report import Comparison
from domi_jax.scoring.splits import comparison_splits
from domi_jax.selection.api import RareSelectKeywords
from domi_jax.selection.config import SelectConfig, warn_of_unused_options
from domi_jax.strategies import SamplerLike, Strategy, find_strategy, strategy_names
from domi_jax.strategies.base import Scheduler
from domi_jax.study.paper.running import finish
from domi_jax.study.sweep.arms import Arm, comparison_arms, samplers_by_name
from domi_jax.study.sweep.records import record_of
from domi_jax.study.sweep.runner import Sweep, SweepOptions
from domi_jax.study.sweep.specs import Protocol, RunSpec, Study
from domi_jax.training.api import RareTrainKeywords

SEEDS = 10


@dataclass(frozen=True)
class CompareOptions:
    samplers: Sequence[Any] = option(
        ("auto", "dpp", "greedy", "kcenter", "coverage", "proxy"),
        "to set against random domains",
        metavar="NAME",
        many="words",
    )
    learner: Any = option(DEFAULT_LEARNER, ", ".join(LEARNERS), metavar="NAME")
    test_share: float = option(0.2, "of the domains, to hold out", float, "SHARE")
    validation: Any = option(
        None, "picks the epoch; by default a tenth of the rows", metavar="DATA"
    )
    test: Any = option(None, "in place of held-out domains", metavar="DATA")
    controls: bool = option(True, "leave out the three controls", names=["--no-controls"])
    featurizer_model: Any = None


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
    batches: float
    examples: float | None
    epochs: int | None
    adapt: bool
    average: bool
    class_weights: ClassWeights | None
    pretrained: PathLike | None
    hyperparameters: Mapping[str, float] | None


def compare(
    data: DataLike | Splits,
    domains: int | Sequence[int] | None = None,
    *,
    samplers: SamplerLike | Sequence[SamplerLike] | None = None,
    learner: LearnerLike = CompareOptions.learner,
    metric: str | None = None,
    features: FeaturesLike | None = None,
    seeds: int = SEEDS,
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
        >>> found = domi.compare(data, 3, samplers=["auto"], learner="linear", seeds=3)
        >>> gain = found.gains["auto"]
        >>> gain.low < gain.mean < gain.high
        True
    """
    named = options_among(locals(), CompareOptions, SweepOptions) | {"features": features}
    named = {name: value for name, value in named.items() if value is not None}
    settings = named | {"metric": metric} | options
    report = finish(comparison_sweep(data, domains, out, progress, settings), progress)
    return Comparison(report.records, note=report.note)


def comparison_sweep(
    data: Any, domains: Any, out: PathLike | None, progress: Progress, options: dict[str, Any]
) -> Sweep:
    if "sampler" in options:
        raise DomiError("compare takes samplers, a list, in place of sampler")
    comparing, sweeping, training, tuning, selecting, reading = split_options(
        options,
        *(CompareOptions, SweepOptions, TrainConfig, Tuning, SelectConfig, LoadOptions),
    )
    asked, sweep, start = CompareOptions(**comparing), SweepOptions(**sweeping), Tuning(**tuning)
    learner = find_learner(asked.learner, "learner")
    sizes = sorted(set(np.ravel(domains).tolist())) if np.ndim(domains) else [domains]
    if selecting.get("target") is not None:
        selecting["sampler"] = "proxy"  # for the protocol; each arm puts its own in its place
    select = SelectConfig(next(iter(sizes), None), model=asked.featurizer_model, **selecting)
    if "samplers" not in comparing:
        asked = replace(asked, samplers=_usual_samplers(select))
    arms = _arms(asked, sizes)
    config, start = learner.applicable_options(TrainConfig(**training), start, [*training, *tuning])
    protocol = Protocol(
        select,
        with_pretrained_weights(config, start.pretrained)[0],
        pretrained=None if start.pretrained is None else os.fspath(start.pretrained),
        image_size=reading.get("image_size"),
        hyperparameters=dict(start.hyperparameters or {}),
    )
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    study = Study(
        "compare",
        protocol,
        datasets=(dataset_name(path),),
        backbones=(learner,),
        arms=tuple(arms),
        seeds=SEEDS if sweep.seeds is None else sweep.seeds,
        first_seed=sweep.seed,
        kind="comparison",
    )
    loading = LoadOptions(**reading)
    splits = read_splits(data, asked.validation, asked.test, loading, progress)
    if config.adapt:
        check_can_adapt(splits.train)
    included, excluded = select.included_and_excluded(splits.train)
    most = max(filter(None, sizes), default=1)
    draw_splits = comparison_splits(splits, asked.test_share, [*included, *excluded], most)

    def benchmarks(dataset: str, seed: int) -> Splits:
        return with_training_encoding(draw_splits(seed))

    if select.target is not None and splits.test is None:
        notices.warning(
            "The test domains are held out at random, so they need not be like the target. To "
            "judge a choice toward it, give labelled rows from there as %s.",
            keyword("test"),
        )
    study = replace(study, protocol=replace(protocol, select=select.with_files_read(splits.train)))
    warn_of_unused_options(changed_options(select), study.select_configs(), splits.train)
    record = partial(record_of, remake=partial(select_command, path, loading, select, splits.train))
    return Sweep(study, benchmarks, out, sweep.shard, sweep.at_once, splits.train, record)


def dataset_name(path: str | None) -> str:
    return "data" if path is None else Path(path).resolve().name.partition(".")[0] or "data"


def _usual_samplers(select: SelectConfig) -> Sequence[str]:
    if select.target is not None:
        return strategy_names(lambda strategy: "target" in strategy.needs)
    usual = CompareOptions.samplers
    return [n for n in usual if not select.schedule or isinstance(find_strategy(n), Scheduler)]


def _arms(asked: CompareOptions, sizes: list[Any]) -> list[Arm]:
    samplers = samplers_by_name(asked.samplers)
    arms = comparison_arms(samplers, controls=asked.controls)
    for size in sizes[1:]:
        arms += comparison_arms(samplers, {"domains": size}, f":{size}", asked.controls)
    return arms


def select_command(
    path: str | None, reading: LoadOptions, asked: SelectConfig, data: DomainData, spec: RunSpec
) -> str | None:
    """The command, or else the call, that makes this arm's selection from all the data."""
    if spec.arm.role != "sampler":
        return None
    config = replace(
        spec.arm.select_config(asked), lists=spec.select.lists, scope=spec.select.scope
    )
    unread = config.unused_options(data)
    options = {name: value for name, value in changed_options(config).items() if name not in unread}
    options["sampler"] = config.sampler
    flags = [
        as_command_line(LoadOptions, changed_options(reading)),
        as_command_line(SelectConfig, options),
    ]
    if path is not None and None not in flags:
        return " ".join(filter(None, ["domi select", shlex.quote(path), *flags, "--out chosen"]))
    options = changed_options(reading) | options
    return f"domi.select(data, {', '.join(f'{k}={_spelt(k, v)}' for k, v in options.items())})"


def _spelt(name: str, value: Any) -> str:
    if isinstance(value, Strategy):
        return f"{name_of(value)}()"
    if callable(value):
        return name_of(value)
    plain = describe_value(value)
    return name if "#" in str(plain) and not isinstance(value, str) else repr(plain)
