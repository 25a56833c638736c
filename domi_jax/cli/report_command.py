"""`domi report`."""

from pathlib import Path

from domi_jax.cli.next_steps import Source, with_next
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.progress import Progress
from domi_jax.core.records import pack_records
from domi_jax.report import report_folder


def add_options(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --out folder of an earlier command")
    parser.add_argument(
        "--pack", action="store_true", help="join the records, a file an experiment"
    )


def run(options: Options, progress: Progress) -> str:
    if options.pack:
        pack_records(options.folder)
    text, folder = report_folder(options.folder), Path(options.folder)
    if (source := Source.behind(folder)) is None:
        return text
    if (folder / "model.safetensors").exists():
        return with_next(text, source.predicting(folder))
    if (selection := folder / "selection.json").exists():
        return with_next(
            text, {"train on the chosen domains": source.training("--selection", selection)}
        )
    return with_next(text, {"train on all that is labelled": source.training()})
