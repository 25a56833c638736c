"""`run_study`: a preset with the user's changes, run and reported."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from domi_jax.backbones import BACKBONES
from domi_jax.core.errors import DomiError, check_choice, check_count
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.options import option, split_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.records import digest
from domi_jax.core.threads import one_blas_thread
from domi_jax.data.costs import read_costs
from domi_jax.learners import LearnerLike
from domi_jax.learners.config import ModelLike, TrainConfig, Tuning, with_pretrained_weights
from domi_jax.report import StudyReport
from domi_jax.selection.config import SelectConfig, warn_of_unused_options
from domi_jax.study.paper.angles import angles_table
from domi_jax.study.paper.benchmarks import benchmarks_of
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.paper.toy import toy_table
from domi_jax.study.sweep.arms import ArmLike
from domi_jax.study.sweep.runner import Sweep, SweepOptions
from domi_jax.study.sweep.specs import Study

DEFAULT_PRESET = "quick"
SMALL_STUDIES = {"angles": angles_table, "toy": toy_table}
"""Presets that make one table, and no run records."""


@dataclass(frozen=True)
class StudyOptions:
    """Changes to a preset."""

    datasets: Sequence[str] | None = option(
        None, "mnist, fashion_mnist, …", metavar="NAME", names=["--dataset"], many="words"
    )
    backbones: Sequence[LearnerLike] | None = option(
        None, ", ".join(BACKBONES), metavar="NAME", many="words"
    )
    levels: Sequence[ArmLike] | None = option(
        None, "0, 1, 2, greedy, even, all, …", metavar="NAME", many="words"
    )
    source: PathLike | None = option(
        None,
        "sample, tfds, or a folder with the files",
        metavar="DIR",
        names=("--data-dir", "--source"),
    )
    train_per_domain: int | None = option(None, "images per training domain", int, "N")
    validation_per_domain: int | None = option(None, "images per validation domain", int, "N")
    test_per_domain: int | None = option(None, "images per test domain", int, "N")
    image_size: int | None = option(None, "for iwildcam", int, "PIXELS")
    development: bool = option(False, "keep away from the final test set, for tuning")
    featurizer_model: ModelLike | None = None


@one_blas_thread
def run_study(
    preset: str = DEFAULT_PRESET,
    *,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: object,
) -> StudyReport:
    """Run a preset of `domi study`, and give its records and tables, printable.

    Args:
        out: a folder for the records and the report. The same call goes on from what it holds.
        **options: `datasets`, `backbones` (names or your own), `levels` (names or sampler
            functions), `source`, `seeds`, and the options of `select` and `train`; see
            docs/studies.md.
    """
    study, sweep_options = changed_preset(preset, options)
    if preset not in SMALL_STUDIES:
        return study_sweep(study, sweep_options, out, options).run_and_report(progress)
    table = SMALL_STUDIES[preset](study, progress)
    if out is not None:
        # The note states the settings, so other settings get another file.
        name = f"{preset}-{digest([table.note, [row[0] for row in table.rows]])}.json"
        table.save(user_path(out) / "tables" / name)
    return StudyReport([], [table])


def study_sweep(
    study: Study, options: SweepOptions, out: PathLike | None, given: Iterable[str] = ()
) -> Sweep:
    """`given` names the options that the user set, for a notice of those that no arm reads."""
    sweep = Sweep(study, benchmarks_of(study), out, options.shard, options.at_once)
    # What `select` calls its model is a study's featurizer_model.
    names = ("model" if name == "featurizer_model" else name for name in given if name != "model")
    data = sweep.first_splits[study.datasets[0]].train
    warn_of_unused_options(names, study.select_configs(), data)
    return sweep


def changed_preset(name: str, keywords: Mapping[str, object]) -> tuple[Study, SweepOptions]:
    """The preset with the changes that the user's `keywords` ask for."""
    check_choice("preset", name, PRESETS)
    own, sweeping, training, tuning_keywords, selecting = split_options(
        keywords, StudyOptions, SweepOptions, TrainConfig, Tuning, SelectConfig
    )
    options, sweep = StudyOptions(**own), SweepOptions(**sweeping)
    tuning = Tuning(**tuning_keywords)
    check_count("seed", sweep.seed, low=0)
    preset, base = PRESETS[name], PRESETS[name].protocol
    source = preset.source if options.source is None else os.fspath(options.source)
    # The sample is smaller than the full sets' presets ask for, so it sets its own sizes.
    sizes = (None, None, None) if source == "sample" != preset.source else base.sizes
    if options.featurizer_model or (base.select.model and "model" in training):
        selecting["model"] = options.featurizer_model or training["model"]
    selecting = _select_changes(selecting)
    train = replace(base.train, **training)
    protocol = replace(
        base,
        select=replace(base.select, **selecting),
        train=with_pretrained_weights(train, tuning.pretrained)[0],
        sizes=(
            sizes[0] if options.train_per_domain is None else options.train_per_domain,
            sizes[1] if options.validation_per_domain is None else options.validation_per_domain,
            sizes[2] if options.test_per_domain is None else options.test_per_domain,
        ),
        development=options.development,
        hyperparameters={**base.hyperparameters, **(tuning.hyperparameters or {})},
        pretrained=base.pretrained if tuning.pretrained is None else os.fspath(tuning.pretrained),
        image_size=options.image_size or base.image_size,
    )
    by_dataset = {
        dataset: {key: value for key, value in changes.items() if key not in selecting}
        for dataset, changes in preset.by_dataset.items()
    }
    # A level that names one of the preset's own arms means that arm.
    own_arms = {getattr(arm, "name", arm): arm for arm in preset.arms}
    study = replace(
        preset,
        protocol=protocol,
        datasets=_as_tuple(options.datasets) or preset.datasets,
        backbones=_as_tuple(options.backbones) or preset.backbones,
        arms=tuple(own_arms.get(level, level) for level in _as_tuple(options.levels))
        or preset.arms,
        seeds=preset.seeds if sweep.seeds is None else sweep.seeds,
        first_seed=sweep.seed,
        source=source,
        by_dataset=by_dataset,
        deltas={} if "batches" in selecting else preset.deltas,
    )
    return study, sweep


def _select_changes(given: dict[str, Any]) -> dict[str, Any]:
    """The user's selection options, with those of the preset's cleared that they replace."""
    if {"domains", "domain_share", "budget"} & given.keys():
        given = {"domains": None, "domain_share": None} | given
    if given.get("costs") is not None:
        given = given | {"costs": read_costs(given["costs"])}
    if given.get("target") is not None:
        raise DomiError("a study takes no target; use compare, or the preset named target")
    return {"batches": 1.0} | given if "examples" in given else given


def _as_tuple(given: Any) -> tuple[Any, ...]:
    """A single value counts as one of several."""
    if given is None:
        return ()
    return tuple(given) if isinstance(given, list | tuple | range) else (given,)
