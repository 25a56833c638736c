"""`domi train`, which makes a model, and `domi evaluate` and `domi predict`, which apply it."""

from collections import Counter
from dataclasses import fields
from pathlib import Path

import numpy as np

from domi_jax.campaign.folder import campaign_folder, expand_campaign
from domi_jax.cli import common
from domi_jax.cli.next_steps import DataArgument, same_command, with_next_steps
from domi_jax.cli.parser import Options, Parser, given_options, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.files import columns_as_csv, write_atomically
from domi_jax.core.formatting import counted, joined
from domi_jax.core.options import as_command_line, changed_options
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.labelling.options import SuggestRequest
from domi_jax.learners import DEFAULT_BACKBONE, LEARNERS
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.prediction.evaluate import PAGE, evaluate
from domi_jax.prediction.trust.columns import Predictions
from domi_jax.report import study_text
from domi_jax.report.folder import page_name
from domi_jax.report.tables import listed, paragraph
from domi_jax.scoring.metrics import METRIC_NAMES
from domi_jax.training import train
from domi_jax.training.records import RECORD_FILE
from domi_jax.training.result import MODEL_FILE, Result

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
    common.start_jax(options)
    settings = settings_of(options, TrainConfig, Tuning, LoadOptions)
    settings |= given_options(options, "seed", "validation", "test", "batch_size", "score")
    settings |= given_options(options, "random_labels", "out", "overwrite")
    common.announce_devices(settings.get("precision"))
    result = train(options.data, options.selection, options.backbone, progress=progress, **settings)
    assert result.record is not None
    out = Path(options.out)
    files = f"In {out}: {MODEL_FILE}, {page_name(out)}, {RECORD_FILE}"
    text = f"{study_text([result.record])}\n\n{files}"
    return with_next_steps(text, DataArgument.of(options).predict_step(out))


def add_evaluate_options(parser: Parser) -> None:
    add = parser.add_argument
    _add_model(parser)
    common.add_data(parser)
    add("--by", nargs="+", metavar="NAME", help="also score groups: a column, or such as chol=0")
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


def add_predict_options(parser: Parser) -> None:
    add = parser.add_argument
    _add_model(parser)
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
        by_frequency = Counter(columns["prediction"].tolist()).most_common()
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
    if reasons := Counter(filter(None, columns.get("unfamiliar", ()))):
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


def _add_model(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"the --out of domi train, or the {MODEL_FILE} in it")
    add("--split", default="train", metavar="NAME", help="of a data set that has several")
