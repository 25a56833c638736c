"""`domi study`."""

from domi_jax.cli import common
from domi_jax.cli.next_steps import ON_YOUR_DATA, again, with_next
from domi_jax.cli.parser import Options, Parser
from domi_jax.cli.sweeps import add_sweep, run_sweep, sweep_settings
from domi_jax.core.progress import Progress
from domi_jax.selection.config import SelectConfig
from domi_jax.study.paper import running
from domi_jax.study.paper.presets import PRESETS


def add_options(parser: Parser) -> None:
    presets = f"{', '.join(PRESETS)} (default: %(default)s)"
    parser.add_argument("preset", nargs="?", default=running.DEFAULT_PRESET, help=presets)
    parser.add_argument(
        "--out", metavar="DIR", help="for the results (default: results/EXPERIMENT)"
    )
    parser.add_flags("changes to the preset", running.StudyOptions)
    add_sweep(parser)
    parser.add_flags("selection", SelectConfig, defaults=False)
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    name, settings = options.preset, sweep_settings(options, running.StudyOptions)
    study, sweep_options = running.changed_preset(name, settings)
    if name not in running.SMALL_STUDIES:
        out = options.out or f"results/{study.experiment}"
        sweep = running.study_sweep(study, sweep_options, out, settings)
        return run_sweep(sweep, options, progress, ON_YOUR_DATA)
    if options.dry_run:
        steps = {"run it": again(options, without="--dry-run")}
        return with_next(f"{name} makes one table, and no run records.", steps)
    common.announce_devices()
    out = options.out or f"results/{name}"
    report = running.run_study(name, out=out, progress=progress, **settings)
    return with_next(str(report), ON_YOUR_DATA)
