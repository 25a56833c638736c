"""The commands that run a sweep: `domi study`, `domi compare` and `domi compare-learners`."""

from pathlib import Path
from typing import Any

import jax

from domi_jax.cli import common
from domi_jax.cli.next_steps import DataArgument, command, same_command, with_next_steps
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.core.types import Dataclass
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import note_source
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.learners import SearchOptions, learner_sweep, run_search
from domi_jax.study.compare.request import ComparisonOptions
from domi_jax.study.compare.samplers import SAMPLER_SEEDS, CompareOptions, sampler_sweep
from domi_jax.study.paper import running
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.sweep.duration import work_left
from domi_jax.study.sweep.runner import Sweep, SweepOptions

_AFTER_A_STUDY = {"try it on your own data": "domi compare YOUR_DATA --domains 5 --out verdict"}


def add_study_options(parser: Parser) -> None:
    add = parser.add_argument
    presets = f"{', '.join(PRESETS)} (default: %(default)s)"
    add("preset", nargs="?", default=running.DEFAULT_PRESET, help=presets)
    add("--out", metavar="DIR", help="for the results (default: results/EXPERIMENT)")
    parser.add_flags("changes to the preset", running.StudyOptions)
    _add_sweep(parser)
    parser.add_flags("selection", SelectConfig, defaults=False)
    common.add_training(parser)


def run_study(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    name, settings = options.preset, _sweep_settings(options, running.StudyOptions)
    study, sweep_options = running.changed_preset(name, settings)
    if name not in running.SMALL_STUDIES:
        out = options.out or f"results/{study.experiment}"
        sweep = running.study_sweep(study, sweep_options, out, settings)
        return _run_sweep(sweep, options, progress, _AFTER_A_STUDY)
    if options.dry_run:
        return _dry_run(f"{name} makes one table, and no run records.", options)
    common.announce_devices()
    out = options.out or f"results/{name}"
    report = running.run_study(name, out=out, progress=progress, **settings)
    return with_next_steps(str(report), _AFTER_A_STUDY)


def add_compare_options(parser: Parser) -> None:
    _add_comparison(parser, CompareOptions)
    parser.add_flags("selection", SelectConfig, without=["sampler"], several=["domains"])
    common.add_training(parser)


def run_compare(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = _sweep_settings(options, CompareOptions, ComparisonOptions, LoadOptions)
    sweep = sampler_sweep(options.data, options.out, progress, settings)
    seeds = max(SAMPLER_SEEDS, 2 * sweep.study.seeds)
    with_more_seeds = same_command(options, "--seeds", seeds, without="--seeds")
    steps = {
        "narrow the intervals with more seeds": with_more_seeds,
        "train on all that is labelled": DataArgument.of(options).train_line(),
    }
    _note_data(options)
    return _run_sweep(sweep, options, progress, steps)


def add_compare_learners_options(parser: Parser) -> None:
    _add_comparison(parser, SearchOptions)
    parser.add_flags("selection", SelectConfig, without=["sampler", "target"])
    common.add_training(parser)


def run_compare_learners(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = _sweep_settings(options, SearchOptions, ComparisonOptions, LoadOptions)
    for key, values in settings.pop("spaces", {}).items():
        learner, _, name = key.rpartition(".")
        if not learner:
            raise DomiError(f"--spaces needs the learner before the name, as in erm.{name}")
        settings.setdefault("spaces", {}).setdefault(learner, {})[name] = values
    sweep, plan = learner_sweep(options.data, options.out, progress, settings)
    common.announce_devices(sweep.study.protocol.train.precision)
    if options.dry_run:
        return _dry_run(work_left(sweep), options)
    _note_data(options)
    comparison = run_search(sweep, plan, progress)
    is_complete = len(comparison.records) == len(plan.runs)
    return str(comparison) if is_complete else _part_is_done(sweep)


def _add_sweep(parser: Parser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="list the runs and estimate the time")
    parser.add_flags("sweep", SweepOptions)


def _add_comparison(parser: Parser, config: type[Dataclass]) -> None:
    """The flags of `compare` or `compare-learners`, up to those of selection."""
    parser.add_argument("--out", metavar="DIR", help="keeps the records and writes the reports")
    parser.add_flags("the comparison", config)
    parser.add_flags("a test set of your own", ComparisonOptions)
    common.add_data(parser)
    _add_sweep(parser)


def _sweep_settings(options: Options, *configs: type[Dataclass]) -> dict[str, Any]:
    """The options of selection, `configs`, the sweep and training, by their library names."""
    selection = settings_of(options, SelectConfig)
    if "model" in selection:  # training has a `model` too
        selection["featurizer_model"] = selection.pop("model")
    return selection | settings_of(options, *configs, SweepOptions, TrainConfig, Tuning)


def _run_sweep(sweep: Sweep, options: Options, progress: Progress, steps: dict[str, str]) -> str:
    common.announce_devices(sweep.study.protocol.train.precision)
    if options.dry_run:
        return _dry_run(work_left(sweep), options)
    report = sweep.run_and_report(progress)
    if jax.process_index() > 0 or not report.records:
        return _part_is_done(sweep)
    return with_next_steps(str(report), steps)


def _note_data(options: Options) -> None:
    """Note the data in a comparison's folder, for the next steps that later commands print."""
    if options.out is not None and not options.dry_run:
        note_source(Path(options.out), options.data, common.load_options(options))


def _dry_run(plan: str, options: Options) -> str:
    return with_next_steps(plan, {"run it": same_command(options, without="--dry-run")})


def _part_is_done(sweep: Sweep) -> str:
    """What a shard or a process prints, when the report needs the runs of others too."""
    join = {"once all parts are done, join them": command("report", sweep.out)}
    return with_next_steps("This part of the sweep is done.", join if sweep.out else {})
