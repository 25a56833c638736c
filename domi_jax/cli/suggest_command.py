"""`domi suggest`."""

from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.next_steps import again, with_next
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.progress import Progress
from domi_jax.data import LoadOptions
from domi_jax.labelling.api import Scoring, suggest
from domi_jax.labelling.keys import FILE_NAME
from domi_jax.labelling.page import PAGE
from domi_jax.labelling.planning import Request


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the campaign's folder, for all its rounds")
    add("--seed", type=int, default=0)
    parser.add_flags("what to label", Request)
    parser.add_flags("the score", Scoring)
    common.add_data(parser)


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    configs = Request, Scoring, LoadOptions
    settings = {k: v for config in configs for k, v in settings_of(options, config).items()}
    found = suggest(options.data, seed=options.seed, out=options.out, progress=progress, **settings)
    out, steps = Path(options.out), {}
    if found.sheet is not None:
        steps[f"fill in the column 'label' of {found.sheet}, and run"] = again(options)
    if found.data.y is not None:
        scoring = {"learner": Scoring.learner} | settings_of(options, Scoring)
        words = ["--backbone", scoring["learner"]]
        words += ["--metric", scoring["metric"]] if "metric" in scoring else []
        words += ["--random-labels"] if "random_labels" in scoring else []
        words += ["--seed", options.seed] if options.seed else []
        sheets = {"label_sheets": options.out} if (out / FILE_NAME).exists() else {}
        train = common.on_same_data("train", options, *words, "--out", "model", **sheets)
        steps["train on the labels so far"] = train
    blocks = [repr(found), f"{out / PAGE} shows all this."]
    return with_next("\n\n".join(blocks), steps)
