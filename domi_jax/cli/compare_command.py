"""`domi compare`."""

from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.next_steps import again
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.cli.sweeps import add_sweep, run_sweep, sweep_settings
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import note_source
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.samplers import SEEDS, CompareOptions, comparison_sweep


def add_options(parser: Parser) -> None:
    parser.add_argument("--out", metavar="DIR", help="keeps the records and writes the reports")
    parser.add_flags("the comparison", CompareOptions)
    common.add_data(parser)
    add_sweep(parser)
    parser.add_flags("selection", SelectConfig, without=["sampler"], several=["domains"])
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = settings_of(options, CompareOptions) | settings_of(options, LoadOptions)
    settings |= sweep_settings(options)
    domains = settings.pop("domains", None)
    sweep = comparison_sweep(options.data, domains, options.out, progress, settings)
    more = "--seeds", max(SEEDS, 2 * sweep.study.seeds)
    steps = {
        "narrow the intervals with more seeds": again(options, *more, without="--seeds"),
        "train on all that is labelled": common.source_of(options).training(),
    }
    if options.out is not None and not options.dry_run:
        note_source(Path(options.out), options.data, common.load_options(options))
    return run_sweep(sweep, options, progress, steps)
