"""`domi evaluate`."""

from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.next_steps import again, with_next
from domi_jax.cli.parser import Options, Parser, given, settings_of
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.prediction.evaluate import PAGE, evaluate
from domi_jax.scoring.metrics import METRIC_NAMES


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    common.add_model(parser)
    common.add_data(parser)
    add("--metric", metavar="NAME", help=f"{', '.join(METRIC_NAMES)} (default: the model's)")
    add("--random-labels", action="store_true", help="also score the rows that a campaign chose")
    add("--out", metavar="DIR", help=f"for {PAGE}")


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = settings_of(options, LoadOptions)
    settings |= given(options, "metric", "split", "random_labels", "out")
    found = evaluate(options.model, options.data, progress=progress, **settings)
    split = () if options.split == "train" else ("--split", options.split)
    steps = common.source_of(options).predicting(Path(options.model), *split)
    if found.page is None:
        return with_next(
            repr(found), steps | {"get this as a page": again(options, "--out", "evaluation")}
        )
    return with_next(f"{found!r}\n\n{found.page} shows all this.", steps)
