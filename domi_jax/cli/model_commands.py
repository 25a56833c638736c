"""`domi train`, which makes a model, and `domi evaluate`, which scores it."""

from pathlib import Path

from domi_jax.campaign.folder import campaign_folder
from domi_jax.cli import common
from domi_jax.cli.next_steps import DataArgument, same_command, with_next_steps
from domi_jax.cli.parser import Options, Parser, given_options, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.core.progress import Progress, notices
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import noted_training
from domi_jax.learners import DEFAULT_BACKBONE, LEARNERS
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.prediction.evaluate import PAGE, evaluate
from domi_jax.report import study_text
from domi_jax.report.folder import page_name
from domi_jax.scoring.metrics import METRIC_NAMES
from domi_jax.training.api import train
from domi_jax.training.records import RECORD_FILE
from domi_jax.training.result import MODEL_FILE


def add_train_options(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--out", metavar="DIR", help=f"for {MODEL_FILE} and its page (default: a campaign's model/)"
    )
    add("--overwrite", action="store_true", help="replace a model, or another run, in DIR")
    add("--seed", type=int, help="default: 0, or a campaign's")
    add("--selection", metavar="FILE", help="from domi select (default: train on everything)")
    add(
        "--backbone",
        help=f"{', '.join(LEARNERS)} (default: auto; {DEFAULT_BACKBONE} for raw "
        "images or with a network's options; or the learner that a campaign was given)",
    )
    add(
        "--validation",
        metavar="DATA",
        help="picks a network's epoch: data, none, or auto (the default), which holds some out",
    )
    add("--test", metavar="DATA", help="is only scored")
    add("--batch-size", type=int, metavar="N", help="rows per domain and step, without a selection")
    parser.add_names(
        "--spurious",
        "columns, or names that domi explain gives, from which the model is to earn nothing",
    )
    add("--no-score", dest="score", action="store_false", help="skip the score on new domains")
    add(
        "--random-labels",
        action="store_true",
        default=None,
        help="no labelled row was chosen for being hard",
    )
    common.add_data(parser)
    common.add_training(parser)


def run_train(options: Options, progress: Progress) -> str:
    if options.out is None:
        if (campaign := campaign_folder(options.data)) is None:
            raise DomiError("--out is required, unless DATA is a campaign (see domi train --help)")
        # A campaign keeps one model, which is that of its latest labels.
        options.out, options.overwrite = campaign / "model", True
        if not options.spurious and (names := noted_training(options.out).get("spurious")):
            notices.warning(
                "The campaign's last model gave up %s. Without --spurious, this one does not.",
                listed(names),
            )
    common.start_jax(options)
    settings = settings_of(options, TrainConfig, Tuning, LoadOptions)
    settings |= given_options(options, "seed", "validation", "test", "batch_size", "score")
    settings |= given_options(options, "random_labels", "spurious", "out", "overwrite")
    common.announce_devices(settings.get("precision"))
    result = train(options.data, options.selection, options.backbone, progress=progress, **settings)
    assert result.record is not None
    out = Path(options.out)
    files = f"In {out}: {MODEL_FILE}, {page_name(out)}, {RECORD_FILE}"
    text = f"{study_text([result.record])}\n\n{files}"
    data = DataArgument.of(options)
    explaining = {"see what it relies on, and whether that is a shortcut": data.explain_line(out)}
    return with_next_steps(text, data.predict_step(out) | explaining)


def add_evaluate_options(parser: Parser) -> None:
    add = parser.add_argument
    common.add_model(parser)
    common.add_data(parser)
    parser.add_names("--by", "also score groups: a column, or such as chol=0")
    add("--metric", metavar="NAME", help=f"{', '.join(METRIC_NAMES)} (default: the model's)")
    add(
        "--random-labels",
        action="store_true",
        help="the labels that came with the data are of random rows",
    )
    add("--out", metavar="DIR", help=f"for {PAGE}")


def run_evaluate(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    settings = settings_of(options, LoadOptions)
    settings |= given_options(options, "by", "metric", "split", "random_labels", "out")
    evaluation = evaluate(options.model, options.data, progress=progress, **settings)
    split = () if options.split == "train" else ("--split", options.split)
    steps = DataArgument.of(options).predict_step(Path(options.model), *split)
    if evaluation.page is None:
        steps["get this as a page"] = same_command(options, "--out", "evaluation")
        return with_next_steps(repr(evaluation), steps)
    return with_next_steps(f"{evaluation!r}\n\n{evaluation.page} shows all this.", steps)
