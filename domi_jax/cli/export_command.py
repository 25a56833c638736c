"""`domi export`, which writes a model as an ONNX file."""

from domi_jax.cli.parser import Options, Parser
from domi_jax.core.progress import Progress
from domi_jax.training.result import MODEL_FILE, as_result


def add_export_options(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"the --out of domi train, or the {MODEL_FILE} in it")
    add("--out", required=True, metavar="FILE.onnx", help="the file, for ONNX Runtime")
    add("--overwrite", action="store_true", help="replace that file")


def run_export(options: Options, progress: Progress) -> str:
    return repr(as_result(options.model).export(options.out, overwrite=options.overwrite))
