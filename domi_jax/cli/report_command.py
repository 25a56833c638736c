"""`domi report`."""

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
    return report_folder(options.folder)
