"""`domi explain`, which says what a model relies on, and how to give a shortcut up."""

import os
from dataclasses import replace
from pathlib import Path

from domi_jax.campaign.folder import campaign_folder
from domi_jax.cli import common
from domi_jax.cli.next_steps import DataArgument, same_command, with_next_steps
from domi_jax.cli.parser import Options, Parser, given_options, settings_of
from domi_jax.core.errors import naming_options_by_flags
from domi_jax.core.files import check_writable
from domi_jax.core.options import changed_options
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import noted_training
from domi_jax.prediction.explain.api import explain
from domi_jax.report.explanation.explanation import PAGE
from domi_jax.report.pages import page_path
from domi_jax.training.result import Result

_KEPT_OPTIONS = ("metric", "class_weights", "adapt")  # they say what the user wants of a model


def add_explain_options(parser: Parser) -> None:
    add = parser.add_argument
    common.add_model(parser)
    common.add_data(parser)
    add(
        "--random-labels",
        action="store_true",
        help="the labels that came with the data are of random rows",
    )
    add("--training", metavar="DATA", help="the training photos, to show beside the mistakes")
    add("--seed", type=int, help="default: 0")
    add("--out", metavar="DIR", help=f"for {PAGE} (default: the model's folder)")


def run_explain(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    model = Path(options.model)
    folder = model if model.is_dir() else model.parent
    out = options.out or (folder if os.access(folder, os.W_OK) else None)
    settings = settings_of(options, LoadOptions)
    result = Result.load(model, encoder=settings.get("encoder"))
    if out is not None:
        check_writable(page_path(out, PAGE).parent)
    settings |= given_options(options, "training", "split", "random_labels", "seed")
    found = explain(result, options.data, progress=progress, **settings)
    if found.suspects:
        found = replace(found, command=_train_line(result, folder, options, found.suspects))
        steps = {f"train a model that gives up {', '.join(found.suspects)}": str(found.command)}
    else:
        split = () if options.split == "train" else ("--split", options.split)
        steps = DataArgument.of(options).predict_step(model, *split)
    if (
        found.mistakes
        and found.mistakes.lacks_training
        and (noted := DataArgument.noted_in(folder))
    ):
        steps["see the training photos too"] = same_command(options, "--training", noted.data)
    with naming_options_by_flags({"spurious": "--spurious"} | options.flags):
        if out is None:
            steps["get this as a page"] = same_command(options, "--out", "explanation")
            return with_next_steps(repr(found), steps)
        page = found.saved(out).page
        return with_next_steps(f"{found!r}\n\n{page} shows this with plots.", steps)


def _train_line(result: Result, folder: Path, options: Options, spurious: list[str]) -> str:
    """The model's own training if that was noted, and else the like of it on the given rows."""
    noted = DataArgument.noted_in(folder)
    data = noted or _read_as_for(result, DataArgument.of(options))
    kept = {k: v for k, v in changed_options(result.config).items() if k in _KEPT_OPTIONS}
    if kept.get("metric") == ("accuracy" if result.class_names else "r2"):
        del kept["metric"]
    kept |= noted_training(folder) if noted else {}
    words: list[object] = [] if result.backbone == "auto" else ["--backbone", result.backbone]
    for name, value in kept.items():
        if name == "hyperparameters":
            words += [word for key, number in value for word in ("--set", f"{key}={number}")]
        elif isinstance(value, str | int | float):  # so not the names that were given up
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    if any(name.startswith("-") for name in spurious):  # on its own, it would be read as a flag
        return data.train_line(*words, *(f"--spurious={name}" for name in spurious))
    return data.train_line(*words, "--spurious", *spurious)


def _read_as_for(result: Result, data: DataArgument) -> DataArgument:
    """With the options that the model knows, and so did not have to be given."""
    encoding, embedding = result.encoding, result.encoding.embedding
    if campaign_folder(data.data):
        return data
    smiles = encoding.fingerprint_radius is not None and encoding.source_column
    texts = embedding.texts if embedding else ()
    names = [*(column.name for column in encoding.columns), *texts, *filter(None, [smiles])]
    known = {
        "domain_column": encoding.domain_column,
        "label_column": encoding.label_column,
        "task": result.task,
        "feature_columns": names,
        "categorical_columns": [c.name for c in encoding.columns if c.kind == "category"],
        "smiles_column": smiles,
        "text_columns": texts,
        "encoder": embedding and embedding.encoder_names,
        "missing_values": encoding.missing_values,
        "exact_names": encoding.exact_names,
    }
    return DataArgument(data.data, {k: v for k, v in known.items() if v} | data.options)
