"""`domi report`. It imports no JAX."""

from pathlib import Path

from domi_jax.cli.next_steps import DataArgument, with_next_steps
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.progress import Progress
from domi_jax.core.records import pack_records
from domi_jax.report import report_folder


def add_report_options(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --out folder of an earlier command")
    parser.add_argument(
        "--pack", action="store_true", help="join the records, a file an experiment"
    )


def run_report(options: Options, progress: Progress) -> str:
    if options.pack:
        pack_records(options.folder)
    text, folder = report_folder(options.folder), Path(options.folder)
    if (source := DataArgument.noted_in(folder)) is None:
        return text
    if (folder / "model.safetensors").exists():
        steps = source.predict_step(folder)
    elif (selection := folder / "selection.json").exists():
        steps = {"train on the chosen domains": source.train_line("--selection", selection)}
    else:
        steps = {"train on all that is labelled": source.train_line()}
    return with_next_steps(text, steps)
