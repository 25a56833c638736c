"""What the commands that run a sweep share."""

from pathlib import Path
from typing import Any

import jax

from domi_jax.cli import common
from domi_jax.cli.next_steps import again, command, with_next
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import note_source
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.request import ComparisonOptions
from domi_jax.study.sweep.duration import work_left
from domi_jax.study.sweep.runner import Sweep, SweepOptions


def add_sweep(parser: Parser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="list the runs and estimate the time"
    )
    parser.add_flags("sweep", SweepOptions)


def add_comparison(parser: Parser, own_options: type) -> None:
    """The flags of `compare` or `compare-learners`, up to those of selection."""
    parser.add_argument("--out", metavar="DIR", help="keeps the records and writes the reports")
    parser.add_flags("the comparison", own_options)
    parser.add_flags("a test set of your own", ComparisonOptions)
    common.add_data(parser)
    add_sweep(parser)


def sweep_settings(options: Options, *configs: type) -> dict[str, Any]:
    """The options of `configs`, selection, training and the sweep, by their library names."""
    settings = settings_of(options, SelectConfig)
    if "model" in settings:
        settings["featurizer_model"] = settings.pop("model")
    for config in (*configs, SweepOptions):
        settings |= settings_of(options, config)
    return settings | common.train_settings(options)


def comparison_settings(options: Options, own_options: type) -> dict[str, Any]:
    return sweep_settings(options, own_options, ComparisonOptions, LoadOptions)


def store_source(options: Options) -> None:
    """Notes the data in a comparison's folder, for the hints of later commands."""
    if options.out is not None and not options.dry_run:
        note_source(Path(options.out), options.data, common.load_options(options))


def dry_run(sweep: Sweep, options: Options) -> str:
    return with_next(work_left(sweep), {"run it": again(options, without="--dry-run")})


def part_is_done(sweep: Sweep) -> str:
    """What a shard or a process prints, when the report needs the runs of others too."""
    steps = (
        {"once all parts are done, join them": command("report", sweep.out)} if sweep.out else {}
    )
    return with_next("This part of the sweep is done.", steps)


def run_sweep(sweep: Sweep, options: Options, progress: Progress, steps: dict[str, str]) -> str:
    common.announce_devices(sweep.study.protocol.train.precision)
    if options.dry_run:
        return dry_run(sweep, options)
    report = sweep.run_and_report(progress)
    if jax.process_index() > 0 or not report.records:
        return part_is_done(sweep)
    return with_next(str(report), steps)
