"""`domi compare-learners`."""

from domi_jax.cli import common, sweeps
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.learners import SearchOptions, learner_sweep, run_search


def add_options(parser: Parser) -> None:
    sweeps.add_comparison(parser, SearchOptions)
    parser.add_flags("selection", SelectConfig, without=["sampler", "target"])
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = sweeps.comparison_settings(options, SearchOptions)
    for key, values in settings.pop("spaces", {}).items():
        learner, _, name = key.rpartition(".")
        if not learner:
            raise DomiError(f"--spaces needs the learner before the name, as in erm.{name}")
        settings.setdefault("spaces", {}).setdefault(learner, {})[name] = values
    sweep, plan = learner_sweep(options.data, options.out, progress, settings)
    common.announce_devices(sweep.study.protocol.train.precision)
    if options.dry_run:
        return sweeps.dry_run(sweep, options)
    sweeps.store_source(options)
    comparison = run_search(sweep, plan, progress)
    is_complete = len(comparison.records) == len(plan.runs)
    return str(comparison) if is_complete else sweeps.part_is_done(sweep)
