"""`domi predict`, which applies a model and writes a table."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from domi_jax.campaign.folder import campaign_folder, expand_campaign
from domi_jax.cli import common
from domi_jax.cli.next_steps import DataArgument, with_next_steps
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.errors import DomiError
from domi_jax.core.files import write_atomically
from domi_jax.core.formatting import counted, joined
from domi_jax.core.names import Names
from domi_jax.core.options import as_command_line, changed_options
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.labelling.options import SuggestRequest
from domi_jax.prediction.trust.columns import Predictions
from domi_jax.report.tables import listed, paragraph
from domi_jax.training.result import Result

_MORE_ROWS = 100  # that a next step asks to have labelled
_MAX_NAMES = 5  # classes or domains in one sentence
# The options of `load` that say what the model's inputs are.
_INPUT_OPTIONS = (
    "domain_column",
    "feature_columns",
    "categorical_columns",
    "smiles_column",
    "text_columns",
    "image_size",
    "encoder",
    "encoder_precision",
    "missing_values",
    "exact_names",
)
_REVIEW_OPTIONS = ("error", "misses")  # the options of `suggest` that `predict` also takes


def add_predict_options(parser: Parser) -> None:
    add = parser.add_argument
    common.add_model(parser)
    common.add_data(parser)
    add("--out", required=True, metavar="FILE.csv", help="a row for each row or image of DATA")
    add("--overwrite", action="store_true", help="replace that file")
    add(
        "--coverage",
        type=float,
        metavar="SHARE",
        help="add a set of classes, or an interval, that holds the truth so often, such as 0.9",
    )
    others = [field.name for field in fields(SuggestRequest) if field.name not in _REVIEW_OPTIONS]
    parser.add_flags("what needs review", SuggestRequest, without=others)


def run_predict(options: Options, progress: Progress) -> str:
    model, out = Path(options.model), Path(options.out)
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise DomiError(f"--out must name a .csv file, not {out}")
    if out.exists() and Path(options.data).exists() and out.samefile(options.data):
        raise DomiError(f"--out {out} would replace the data itself")
    common.check_output(out.parent, [out.name], options.overwrite)
    common.start_jax(options)
    result = Result.load(model)
    columns = result.predictions(
        options.data,
        coverage=options.coverage,
        options=common.load_options(options),
        split=options.split,
        progress=progress,
        **settings_of(options, SuggestRequest),
    )
    write_atomically(out, columns_as_csv(columns), options.overwrite)
    summary = _prediction_summary(columns, has_classes=bool(result.class_names))
    blocks = [f"In {out}: {counted(len(columns['prediction']), 'row')}", *map(paragraph, summary)]
    folder = model if model.is_dir() else model.parent
    steps = _review_steps(model, folder, columns, options) | _more_labels_step(folder, options)
    return with_next_steps("\n\n".join(blocks), steps)


def _prediction_summary(columns: Predictions, has_classes: bool) -> list[str]:
    sentences, rows = [], len(columns["prediction"])
    if has_classes:
        by_frequency = Names.of(columns["prediction"]).counts().most_common()
        shares = [f"{name} {count / rows:.0%}" for name, count in by_frequency if name is not None]
        sentences.append(f"Predicted: {joined(shares, _MAX_NAMES)}.")
    if "labelled_by" in columns:
        by_people = np.sum(columns["labelled_by"] == "person")
        sentences.append(f"People's labels stand in place of {counted(by_people, 'prediction')}.")
    if "review" in columns:
        count = int(columns["review"].sum())
        sentences.append(f"To review: {counted(count, 'row')}, which is {count / rows:.1%}.")
    if columns.acceptance is not None and columns.acceptance.sentences:
        sentences.append(" ".join(columns.acceptance.sentences))
    if "unfamiliar" in columns and (reasons := Names.of(columns["unfamiliar"]).word_counts()):
        counts = joined([f"{reason} ({count:,})" for reason, count in reasons.most_common()])
        sentences.append(
            f"Unlike the training rows, and so marked in the column unfamiliar: {counts}."
        )
    if columns.unlike:
        names = listed(list(columns.unlike), _MAX_NAMES) if "domain" in columns else "these rows"
        sentences.append(f"Unlike all training domains: {names}.")
    return sentences


def _review_steps(
    model: Path, folder: Path, columns: Predictions, options: Options
) -> dict[str, str]:
    """The steps that make a round to check or to review, if there is a command that will run.

    A campaign needs each row's domain, and must read the new data as the training data was read.
    """
    if not np.any(columns.get("review", False)) or None in columns.get("domain", [None]):
        return {}
    new, training = DataArgument.of(options), DataArgument.noted_in(folder)
    if options.split != "train" or not Path(new.data).exists():
        return {}
    if not campaign_folder(new.data):
        if training is None:
            return {}
        _, training_options = expand_campaign(training.data, LoadOptions(**training.options))
        known = changed_options(training_options)
        inherited = {name: known[name] for name in _INPUT_OPTIONS if name in known}
        new = DataArgument(new.data, inherited | new.options)
    bounds = as_command_line(SuggestRequest, settings_of(options, SuggestRequest))
    steps = {"make a round of the rows to review": new.suggest_line("--review", model)}
    if columns.acceptance is not None and (checks := columns.acceptance.checks):
        line = new.suggest_line("--check", model, "--rows", checks)
        steps = {"to accept more, check a random sample, and predict that campaign": line} | steps
    return {purpose: f"{line} {bounds}" for purpose, line in steps.items()}


def _more_labels_step(model: Path, options: Options) -> dict[str, str]:
    """The step that asks for more labels, if there is a command that will run.

    Outside a campaign, that takes known training data, and new rows that can be a `--target`.
    """
    training, new = DataArgument.noted_in(model), DataArgument.of(options)
    if campaign_folder(new.data):
        return {"for a better model, ask for more labels": new.suggest_line("--rows", _MORE_ROWS)}
    if training is None or not Path(new.data).exists() or options.split != "train":
        return {}
    shared = {name: new.options[name] for name in ("skip_bad", "cache") if name in new.options}
    if Path(new.data).samefile(training.data) or new.options.keys() - {*shared, "encoder"}:
        return {}
    training = DataArgument(training.data, training.options | shared)
    line = training.suggest_line("--rows", _MORE_ROWS, "--target", new.data)
    return {"for a better model of such rows, ask which of them to label": line}
