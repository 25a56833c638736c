"""What the commands that run a sweep share."""

import shlex
from typing import Any

import jax

from domi_jax.cli import common
from domi_jax.cli.next_steps import again, with_next
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.progress import Progress
from domi_jax.selection.config import SelectConfig
from domi_jax.study.paper.running import finish
from domi_jax.study.sweep.duration import work_left
from domi_jax.study.sweep.runner import Sweep, SweepOptions


def add_sweep(parser: Parser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="list the runs and estimate the time"
    )
    parser.add_flags("sweep", SweepOptions)


def sweep_settings(options: Options) -> dict[str, Any]:
    """The options of selection, training and the sweep, by their names in the library."""
    selecting = settings_of(options, SelectConfig)
    if "model" in selecting:
        selecting["featurizer_model"] = selecting.pop("model")
    return selecting | common.train_settings(options) | settings_of(options, SweepOptions)


def dry_run(sweep: Sweep, options: Options) -> str:
    return with_next(work_left(sweep), {"run it": again(options, without="--dry-run")})


def run_sweep(sweep: Sweep, options: Options, progress: Progress, steps: dict[str, str]) -> str:
    common.announce_devices(sweep.study.protocol.train.precision)
    if options.dry_run:
        return dry_run(sweep, options)
    report = finish(sweep, progress)
    if jax.process_index() > 0 or not report.records:
        merge = {
            "once all parts are done, join them": shlex.join(["domi", "report", str(sweep.out)])
        }
        return with_next("This part of the sweep is done.", merge if sweep.out else {})
    return with_next(str(report), steps)
