"""`run_study`: a preset with the user's changes, run and reported."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax

from domi_jax.backbones import BACKBONES
from domi_jax.core.errors import DomiError, check_choice, check_count
from domi_jax.core.files import PathLike, write_document
from domi_jax.core.options import option, split_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.records import digest
from domi_jax.data.costs import read_costs
from domi_jax.learners.config import TrainConfig, Tuning, with_pretrained_weights
from domi_jax.report import StudyReport, Table, write_study_report
from domi_jax.report.study.verdicts import for_a_newcomer
from domi_jax.selection.config import SelectConfig, warn_of_unused_options
from domi_jax.study.paper.angles import angles_table
from domi_jax.study.paper.benchmarks import benchmarks_of
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.paper.toy import toy_table
from domi_jax.study.sweep.runner import Sweep, SweepOptions
from domi_jax.study.sweep.specs import Study

DEFAULT_PRESET = "quick"
SMALL_STUDIES = {"angles": angles_table, "toy": toy_table}
"""Presets that make one table, and no run records."""


@dataclass(frozen=True)
class StudyOptions:
    """Changes to a preset."""

    datasets: Sequence[str] | None = option(
        None,
        "mnist, fashion_mnist, …",
        metavar="NAME",
        names=["--dataset"],
        many="words",
    )
    backbones: Sequence[Any] | None = option(
        None,
        ", ".join(BACKBONES),
        metavar="NAME",
        many="words",
    )
    levels: Sequence[Any] | None = option(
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
    featurizer_model: Any = None


def run_study(
    preset: str = DEFAULT_PRESET,
    *,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> StudyReport:
    """Run a preset of `domi study`, and give its records and tables, printable.

    Args:
        out: a folder for the records and the report. The same call goes on from what it holds.
        **options: `datasets`, `backbones` (names or your own), `levels` (names or sampler
            functions), `source`, `seeds`, and the options of `select` and `train`; see
            docs/studies.md.
    """
    study, sweep = customised(preset, options)
    if preset not in SMALL_STUDIES:
        return finish(study_sweep(study, sweep, out, options), progress)
    table = SMALL_STUDIES[preset](study, progress)
    if out is not None:
        # The note states the settings, so other settings get another file.
        name = f"{preset}-{digest([table['note'], [row[0] for row in table['rows']]])}.json"
        write_document(Path(out) / "tables" / name, "table", 1, table)
    return StudyReport([], [Table(**table)])


def study_sweep(
    study: Study, sweep: SweepOptions, out: PathLike | None, given: Iterable[str] = ()
) -> Sweep:
    """`given` names the options that the user set, for a notice of those that no arm reads."""
    made = Sweep(study, benchmarks_of(study), out, sweep.shard, sweep.at_once)
    read = ("model" if name == "featurizer_model" else name for name in given if name != "model")
    warn_of_unused_options(read, study.select_configs(), made.samples[study.datasets[0]].train)
    return made


def finish(sweep: Sweep, progress: Progress) -> StudyReport:
    """Run a sweep, and write the report of its folder."""
    records = sweep.run(progress)
    notes = []
    if sweep.out is not None and jax.process_index() == 0 and records:
        names = ", ".join(path.name for path in write_study_report(sweep.out))
        notes.append(f"{len(records)} of {len(sweep.specs)} runs; in {sweep.out}: {names}")
    if sweep.study.introductory and records:
        notes.append(for_a_newcomer(records))
    return StudyReport(records, note="\n\n".join(notes))


def customised(name: str, options: dict[str, Any]) -> tuple[Study, SweepOptions]:
    check_choice("preset", name, PRESETS)
    changes, sweeping, training, tuning, selecting = split_options(
        options, StudyOptions, SweepOptions, TrainConfig, Tuning, SelectConfig
    )
    asked, sweep, start = StudyOptions(**changes), SweepOptions(**sweeping), Tuning(**tuning)
    check_count("seed", sweep.seed, low=0)
    preset, base = PRESETS[name], PRESETS[name].protocol
    source = preset.source if asked.source is None else os.fspath(asked.source)
    # The sample is smaller than the full sets' presets ask for, so it sets its own sizes.
    shrinks = source == "sample" != preset.source
    given = (asked.train_per_domain, asked.validation_per_domain, asked.test_per_domain)
    train, validation, test = (
        size if size is not None or shrinks else default
        for size, default in zip(given, base.sizes, strict=True)
    )
    if asked.featurizer_model or (base.select.model and "model" in training):
        selecting["model"] = asked.featurizer_model or training["model"]
    if {"domains", "domain_share", "budget"} & selecting.keys():
        selecting = {"domains": None, "domain_share": None} | selecting
    if selecting.get("costs") is not None:
        selecting["costs"] = read_costs(selecting["costs"])
    if selecting.get("target") is not None:
        raise DomiError("a study takes no target; use compare, or the preset named target")
    if "examples" in selecting:
        selecting = {"batches": 1.0} | selecting
    config = replace(base.train, **training)
    protocol = replace(
        base,
        select=replace(base.select, **selecting),
        train=with_pretrained_weights(config, start.pretrained)[0],
        sizes=(train, validation, test),
        development=asked.development,
        hyperparameters={**base.hyperparameters, **(start.hyperparameters or {})},
        pretrained=base.pretrained if start.pretrained is None else os.fspath(start.pretrained),
        image_size=asked.image_size or base.image_size,
    )
    by_dataset = {
        dataset: {key: value for key, value in chosen.items() if key not in selecting}
        for dataset, chosen in preset.by_dataset.items()
    }
    # A name of the preset's own arms means that arm.
    named = {getattr(arm, "name", arm): arm for arm in preset.arms}
    study = replace(
        preset,
        protocol=protocol,
        datasets=_several(asked.datasets) or preset.datasets,
        backbones=_several(asked.backbones) or preset.backbones,
        arms=tuple(named.get(level, level) for level in _several(asked.levels)) or preset.arms,
        seeds=preset.seeds if sweep.seeds is None else sweep.seeds,
        first_seed=sweep.seed,
        source=source,
        by_dataset=by_dataset,
        deltas={} if "batches" in selecting else preset.deltas,
    )
    return study, sweep


def _several(given: Any) -> tuple[Any, ...]:
    return (
        ()
        if given is None
        else tuple(given)
        if isinstance(given, list | tuple | range)
        else (given,)
    )
