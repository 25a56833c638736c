"""`domi predict`."""

from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.next_steps import Source, with_next
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.errors import DomiError
from domi_jax.core.files import FOR_EXCEL, csv_text, write_atomically
from domi_jax.core.progress import Progress
from domi_jax.core.words import counted
from domi_jax.data.campaigns import folder_of
from domi_jax.training.result import Result

MORE_ROWS = 100


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    common.add_model(parser)
    common.add_data(parser)
    add("--out", required=True, metavar="FILE.csv", help="a row for each row or image of DATA")
    add("--overwrite", action="store_true", help="replace that file")


def run(options: Options, progress: Progress) -> str:
    model, out = Path(options.model), Path(options.out)
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise DomiError(f"--out must name a .csv file, not {out}")
    if out.exists() and Path(options.data).exists() and out.samefile(options.data):
        raise DomiError(f"--out {out} would replace the data itself")
    common.check_output(out.parent, [out.name], options.overwrite)
    common.start_jax(options)
    result = Result.load(model)
    columns = result.predictions(
        options.data, options=common.load_options(options), split=options.split, progress=progress
    )
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    text = csv_text(list(columns), ([None if c != c else c for c in row] for row in cells))
    write_atomically(out, text if text.isascii() else FOR_EXCEL + text, options.overwrite)
    text = f"In {out}: {counted(len(columns['prediction']), 'row')}"
    return with_next(text, _improving(model if model.is_dir() else model.parent, options))


def _improving(model: Path, options: Options) -> dict[str, str]:
    """A command that will run, which takes known training data, and rows that can be a target."""
    training, new = Source.behind(model), common.source_of(options)
    if folder_of(new.data):
        return {"for a better model, ask for more labels": new.suggesting("--rows", MORE_ROWS)}
    if training is None or not Path(new.data).exists() or options.split != "train":
        return {}
    shared = {name: new.options[name] for name in ("skip_bad", "cache") if name in new.options}
    if Path(new.data).samefile(training.data) or new.options.keys() - {*shared, "encoder"}:
        return {}
    training = Source(training.data, training.options | shared)
    more = training.suggesting("--rows", MORE_ROWS, "--target", new.data)
    return {"for a better model of such rows, ask which of them to label": more}
