"""`domi report`."""

import shlex
from pathlib import Path

from domi_jax.cli.next_steps import ON_YOUR_DATA, predicting, with_next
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
    text, folder, steps = report_folder(options.folder), Path(options.folder), ON_YOUR_DATA
    if (folder / "model.safetensors").exists():
        steps = predicting(folder)
    elif (selection := folder / "selection.json").exists():
        words = ["domi", "train", "DATA", "--selection", str(selection), "--out", "model"]
        steps = {"train on the chosen domains": shlex.join(words)}
    elif any(folder.glob("runs/compare*")):
        steps = {
            "choose from all the data": "domi select DATA --domains K --sampler auto --out chosen"
        }
    return with_next(text, steps)
