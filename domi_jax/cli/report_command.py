"""`domi report`."""

from domi_jax.cli.parser import Options
from domi_jax.core.progress import Progress
from domi_jax.report import report_folder


def run(options: Options, progress: Progress) -> str:
    return report_folder(options.folder)
