"""`domi train`."""

from pathlib import Path

from domi_jax.campaign.folder import campaign_folder
from domi_jax.cli import common
from domi_jax.cli.next_steps import with_next
from domi_jax.cli.parser import Options, Parser, given, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.learners import DEFAULT_LEARNER, LEARNERS
from domi_jax.report import study_text
from domi_jax.report.folder import page_name
from domi_jax.training import train
from domi_jax.training.folder import RECORD_FILE
from domi_jax.training.result import MODEL_FILE


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--out", metavar="DIR", help=f"for {MODEL_FILE} and its page (default: a campaign's model/)"
    )
    add("--overwrite", action="store_true", help="replace a model, or another run, in DIR")
    add("--seed", type=int, help="default: 0, or a campaign's")
    add("--selection", metavar="FILE", help="from domi select (default: train on everything)")
    add(
        "--backbone",
        help=f"{', '.join(LEARNERS)} (default: {DEFAULT_LEARNER}, or a campaign's learner)",
    )
    add(
        "--validation",
        default="auto",
        metavar="DATA",
        help="picks a network's epoch: data, none, or auto (the default), which holds some out",
    )
    add("--test", metavar="DATA", help="is only scored")
    add("--batch-size", type=int, metavar="N", help="rows per domain and step, without a selection")
    add("--no-score", dest="score", action="store_false", help="skip the score on new domains")
    add(
        "--random-labels",
        action="store_true",
        default=None,
        help="no labelled row was chosen for being hard",
    )
    common.add_data(parser)
    common.add_training(parser)


def run(options: Options, progress: Progress) -> str:
    if options.out is None:
        if (campaign := campaign_folder(options.data)) is None:
            raise DomiError("--out is required, unless DATA is a campaign (see domi train --help)")
        options.out, options.overwrite = campaign / "model", True  # that of the latest labels
    common.start_jax(options)
    settings = common.train_settings(options) | settings_of(options, LoadOptions)
    settings |= given(options, "seed", "validation", "test", "batch_size", "out", "overwrite")
    settings |= given(options, "score", "random_labels")
    common.announce_devices(settings.get("precision"))
    result = train(options.data, options.selection, options.backbone, progress=progress, **settings)
    assert result.record is not None
    out = Path(options.out)
    text = (
        f"{study_text([result.record])}\n\nIn {out}: {MODEL_FILE}, {page_name(out)}, {RECORD_FILE}"
    )
    return with_next(text, common.source_of(options).predicting(out))
