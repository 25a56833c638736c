"""`domi predict`."""

from collections import Counter
from dataclasses import fields
from pathlib import Path

import numpy as np

from domi_jax.campaign.folder import campaign_folder, expand_campaign
from domi_jax.cli import common
from domi_jax.cli.next_steps import Source, with_next
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.files import columns_as_csv, write_atomically
from domi_jax.core.formatting import counted, joined
from domi_jax.core.options import as_command_line, changed_options
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.labelling.options import SuggestRequest
from domi_jax.prediction.trust.columns import Predictions
from domi_jax.report.tables import listed, paragraph
from domi_jax.training.result import Result

MORE_ROWS = 100
MOST_CLASSES = 5
_OF_THE_INPUTS = (
    *("domain_column", "feature_columns", "categorical_columns", "smiles_column", "text_columns"),
    *("image_size", "encoder", "encoder_precision", "missing_values", "exact_names"),
)
_OF_ROUNDS = [each.name for each in fields(SuggestRequest) if each.name not in ("error", "misses")]


def add_options(parser: Parser) -> None:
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
    parser.add_flags("what needs review", SuggestRequest, without=_OF_ROUNDS)


def run(options: Options, progress: Progress) -> str:
    model, out = Path(options.model), Path(options.out)
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise DomiError(f"--out must name a .csv file, not {out}")
    if out.exists() and Path(options.data).exists() and out.samefile(options.data):
        raise DomiError(f"--out {out} would replace the data itself")
    common.check_output(out.parent, [out.name], options.overwrite)
    common.start_jax(options)
    result = Result.load(model)
    bounds = settings_of(options, SuggestRequest)
    reading = {
        "options": common.load_options(options),
        "split": options.split,
        "progress": progress,
    }
    columns = result.predictions(options.data, coverage=options.coverage, **bounds, **reading)
    write_atomically(out, columns_as_csv(columns), options.overwrite)
    text = f"In {out}: {counted(len(columns['prediction']), 'row')}"
    text = "\n\n".join([text, *map(paragraph, _sentences(columns, bool(result.class_names)))])
    folder = model if model.is_dir() else model.parent
    steps = _reviewing(model, folder, columns, options) | _improving(folder, options)
    return with_next(text, steps)


def _sentences(columns: Predictions, of_classes: bool) -> list[str]:
    said, rows = [], len(columns["prediction"])
    if of_classes:
        common_ones = Counter(columns["prediction"].tolist()).most_common()
        shares = [f"{name} {count / rows:.0%}" for name, count in common_ones if name is not None]
        said.append(f"Predicted: {joined(shares, MOST_CLASSES)}.")
    if "labelled_by" in columns:
        people = np.sum(columns["labelled_by"] == "person")
        said.append(f"People's labels stand in place of {counted(people, 'prediction')}.")
    if "review" in columns:
        count = int(columns["review"].sum())
        said.append(f"To review: {counted(count, 'row')}, which is {count / rows:.1%}.")
    if columns.unlike:
        names = listed(list(columns.unlike), MOST_CLASSES) if "domain" in columns else "these rows"
        said.append(f"Unlike all training domains: {names}.")
    return said


def _reviewing(model: Path, folder: Path, columns: Predictions, options: Options) -> dict[str, str]:
    """A campaign needs each row's domain, and reads new data as the training data was read."""
    if not np.any(columns.get("review", False)) or None in columns.get("domain", [None]):
        return {}
    new, training = common.source_of(options), Source.behind(folder)
    if options.split != "train" or not Path(new.data).exists():
        return {}
    if not campaign_folder(new.data):
        if training is None:
            return {}
        known = changed_options(expand_campaign(training.data, LoadOptions(**training.options))[1])
        new = Source(new.data, {n: known[n] for n in _OF_THE_INPUTS if n in known} | new.options)
    bounds = as_command_line(SuggestRequest, settings_of(options, SuggestRequest))
    return {"make a round of the rows to review": f"{new.suggesting('--review', model)} {bounds}"}


def _improving(model: Path, options: Options) -> dict[str, str]:
    """A command that will run, which takes known training data, and rows that can be a target."""
    training, new = Source.behind(model), common.source_of(options)
    if campaign_folder(new.data):
        return {"for a better model, ask for more labels": new.suggesting("--rows", MORE_ROWS)}
    if training is None or not Path(new.data).exists() or options.split != "train":
        return {}
    shared = {name: new.options[name] for name in ("skip_bad", "cache") if name in new.options}
    if Path(new.data).samefile(training.data) or new.options.keys() - {*shared, "encoder"}:
        return {}
    training = Source(training.data, training.options | shared)
    more = training.suggesting("--rows", MORE_ROWS, "--target", new.data)
    return {"for a better model of such rows, ask which of them to label": more}
