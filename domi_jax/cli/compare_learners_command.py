"""`domi compare-learners`."""

from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.next_steps import command, with_next
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.cli.sweeps import add_sweep, dry_run, sweep_settings
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import note_source
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.learners import SearchOptions, finish_search, search_sweep


def add_options(parser: Parser) -> None:
    parser.add_argument("--out", metavar="DIR", help="keeps the records and writes the reports")
    parser.add_flags("the comparison", SearchOptions)
    common.add_data(parser)
    add_sweep(parser)
    parser.add_flags("selection", SelectConfig, without=["sampler", "target"])
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = settings_of(options, SearchOptions) | settings_of(options, LoadOptions)
    settings |= sweep_settings(options)
    for key, values in settings.pop("spaces", {}).items():
        learner, _, name = key.rpartition(".")
        if not learner:
            raise DomiError(f"--spaces needs the learner before the name, as in erm.{name}")
        settings.setdefault("spaces", {}).setdefault(learner, {})[name] = values
    sweep, plan = search_sweep(options.data, options.out, progress, settings)
    common.announce_devices(sweep.study.protocol.train.precision)
    if options.dry_run:
        return dry_run(sweep, options)
    if options.out is not None:
        note_source(Path(options.out), options.data, common.load_options(options))
    found = finish_search(sweep, plan, progress)
    if len(found.records) == len(plan.runs):
        return str(found)
    merge = {"once all parts are done, join them": command("report", options.out)}
    return with_next("This part of the sweep is done.", merge if options.out else {})
