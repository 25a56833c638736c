"""`domi compare`."""

from domi_jax.cli import common, sweeps
from domi_jax.cli.next_steps import again
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.progress import Progress
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.samplers import SAMPLER_SEEDS, CompareOptions, sampler_sweep


def add_options(parser: Parser) -> None:
    sweeps.add_comparison(parser, CompareOptions)
    parser.add_flags("selection", SelectConfig, without=["sampler"], several=["domains"])
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = sweeps.comparison_settings(options, CompareOptions)
    sweep = sampler_sweep(options.data, options.out, progress, settings)
    more_seeds = max(SAMPLER_SEEDS, 2 * sweep.study.seeds)
    steps = {
        "narrow the intervals with more seeds": again(
            options, "--seeds", more_seeds, without="--seeds"
        ),
        "train on all that is labelled": common.source_of(options).training(),
    }
    sweeps.store_source(options)
    return sweeps.run_sweep(sweep, options, progress, steps)
