"""`compare`: does selection beat random domains on the user's own data?"""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import keyword
from domi_jax.core.files import PathLike
from domi_jax.core.options import changed, command_words, option, sort_options
from domi_jax.core.parts import described, name_of
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.data import LoadOptions, load_splits
from domi_jax.report import Comparison
from domi_jax.selection.config import AIMED, SelectConfig
from domi_jax.study.arms import Arm, comparison_arms
from domi_jax.study.holdout import comparison_splits, with_given_splits
from domi_jax.study.learners import ESTIMATORS, find_learner
from domi_jax.study.running import finish
from domi_jax.study.specs import Protocol, RunSpec, Study
from domi_jax.study.sweep import Sweep, SweepOptions
from domi_jax.training.api import DEFAULT_BACKBONE, starting_point
from domi_jax.training.config import TrainConfig, Tuning

SEEDS = 10
_CONTROLS = ("random", "largest", "spread", "all")


@dataclass(frozen=True)
class CompareOptions:
    samplers: Sequence[Any] = option(
        ("dpp", "greedy", "kcenter", "coverage", "proxy"),
        "to set against random domains",
        metavar="NAME",
        names=("--samplers", "--sampler"),
        many="words",
    )
    learner: Any = option(
        DEFAULT_BACKBONE,
        ", ".join([*BACKBONES, *ESTIMATORS]),
        metavar="NAME",
        names=("--learner", "--backbone"),
    )
    test_share: float = option(0.2, "of the domains, to hold out", float, "SHARE")
    validation: Any = option(
        None, "picks the epoch; by default a tenth of the rows", metavar="DATA"
    )
    test: Any = option(None, "in place of held-out domains", metavar="DATA")
    controls: bool = option(True, "leave out the three controls", names=["--no-controls"])
    featurizer_model: Any = None


def compare(
    data: DomainData | Splits | PathLike,
    domains: int | Sequence[int] | None = None,
    *,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Comparison:
    """Train on each sampler's domains and on random ones, and judge them on unseen domains.

    Args:
        data: the examples, splits with a test set of their own, or a path for `load`.
        domains: how many to choose, or several such sizes.
        out: a folder for the records and the report. The same call goes on from what it holds.
        **options: `samplers` (names or functions), `learner` (a backbone, or anything with `fit`
            and `predict`), `seeds`, and the options of `select`, `train` and `load`; see
            docs/comparing.md.

    Raises:
        DomiError: for an impossible request, before any training.
    """
    report = finish(comparison_sweep(data, domains, out, progress, options), progress)
    return Comparison(report.records, note=report.note)


def comparison_sweep(
    data: Any, domains: Any, out: PathLike | None, progress: Progress, options: dict[str, Any]
) -> Sweep:
    aliases = {"sampler": "samplers", "backbone": "learner"}
    own, sweeping, training, tuning, selecting, reading = sort_options(
        {aliases.get(name, name): value for name, value in options.items()},
        *(CompareOptions, SweepOptions, TrainConfig, Tuning, SelectConfig, LoadOptions),
    )
    asked, sweep, start = CompareOptions(**own), SweepOptions(**sweeping), Tuning(**tuning)
    learner = find_learner(asked.learner)
    sizes = sorted(set(np.ravel(domains).tolist())) if np.ndim(domains) else [domains]
    if selecting.get("target") is not None:
        selecting["sampler"] = "proxy"  # each arm puts its own in its place
    select = SelectConfig(next(iter(sizes), None), model=asked.featurizer_model, **selecting)
    if "samplers" not in own:
        asked = replace(asked, samplers=_usual_samplers(select))
    arms = _arms(asked, sizes)
    config = TrainConfig(**training)
    if not isinstance(learner, Backbone):
        if unused := [
            name for name in training | tuning if name not in ("metric", "class_weights")
        ]:
            notices.warning("%s is no network, so it ignores %s.", learner.name, ", ".join(unused))
        config, start = (
            TrainConfig(metric=config.metric, class_weights=config.class_weights),
            Tuning(),
        )
    protocol = Protocol(
        select,
        starting_point(config, start.pretrained)[0],
        pretrained=None if start.pretrained is None else os.fspath(start.pretrained),
        image_size=reading.get("image_size"),
        hyperparameters=dict(start.hyperparameters or {}),
    )
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    study = Study(
        "compare",
        protocol,
        datasets=(
            "data" if path is None else Path(path).resolve().name.partition(".")[0] or "data",
        ),
        backbones=(learner,),
        arms=tuple(arms),
        seeds=SEEDS if sweep.seeds is None else sweep.seeds,
        first_seed=sweep.seed,
        kind="comparison",
    )
    loading = LoadOptions(**reading)
    splits = _splits(data, asked, loading, progress)
    included, excluded = select.constraints(splits.train)
    benchmarks = comparison_splits(splits, asked.test_share, [*included, *excluded])
    if select.target is not None and splits.test is None:
        notices.warning(
            "The test domains are held out at random, so they need not be like the target. To "
            "judge a choice toward it, give labelled rows from there as %s.",
            keyword("test"),
        )
    study = replace(study, protocol=replace(protocol, select=select.with_files_read(splits.train)))
    remake = partial(_remake, path, loading, select)
    return Sweep(study, benchmarks, out, sweep.shard, sweep.at_once, splits.train, remake)


def _usual_samplers(select: SelectConfig) -> Sequence[str]:
    if select.target is not None:
        return AIMED
    return [name for name in CompareOptions.samplers if name not in AIMED or not select.schedule]


def _arms(asked: CompareOptions, sizes: list[Any]) -> list[Arm]:
    given = asked.samplers
    samplers: dict[str, dict[str, Any]] = {}
    for sampler in [given] if isinstance(given, str) or callable(given) else given:
        name = sampler if isinstance(sampler, str) else name_of(sampler)
        if sampler in _CONTROLS:
            continue
        while name in _CONTROLS or (name in samplers and samplers[name]["sampler"] != sampler):
            name += "'"
        samplers[name] = {"sampler": sampler}
    arms = comparison_arms(samplers, controls=asked.controls)
    for size in sizes[1:]:
        arms += comparison_arms(samplers, {"domains": size}, f":{size}", asked.controls)
    return arms


def _splits(data: Any, asked: CompareOptions, reading: LoadOptions, progress: Progress) -> Splits:
    if isinstance(data, DomainData | Splits):
        reading.allow_only((), "data that is already read")
        splits = data if isinstance(data, Splits) else Splits(data, None, None, "the given data")
    else:
        splits = load_splits(data, reading, progress=progress)
    given = {"validation": asked.validation, "test": asked.test}
    return with_given_splits(splits, given, reading, progress)


def _remake(
    path: str | None, reading: LoadOptions, asked: SelectConfig, spec: RunSpec
) -> str | None:
    """The command, or else the call, that makes this arm's selection from all the data."""
    if spec.arm.role != "sampler":
        return None
    config = replace(
        spec.arm.select_config(asked), lists=spec.select.lists, scope=spec.select.scope
    )
    options = changed(config) | {"sampler": config.sampler}
    flags = [command_words(LoadOptions, changed(reading)), command_words(SelectConfig, options)]
    if path is not None and None not in flags:
        return " ".join(filter(None, ["domi select", shlex.quote(path), *flags, "--out chosen"]))
    return f"domi.select(data, {', '.join(f'{k}={_spelt(k, v)}' for k, v in options.items())})"


def _spelt(name: str, value: Any) -> str:
    if callable(value):
        return name_of(value)
    plain = described(value)
    return name if "#" in str(plain) and not isinstance(value, str) else repr(plain)
