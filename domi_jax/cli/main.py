"""The entry point. A command's module, and with it JAX, is imported only once it is to run."""

import difflib
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from domi_jax.cli.display import display
from domi_jax.cli.parser import Options, Parser
from domi_jax.core import __version__
from domi_jax.core.errors import DomiError, naming_options_by_flags
from domi_jax.core.progress import Progress

# For each command, its module and its line in the help. The module has two functions for it:
# `add_NAME_options(parser)`, and `run_NAME(options, progress)`, which returns the text to print.
_COMMANDS = {
    "study": ("sweep_commands", "run the paper's experiments"),
    "select": ("select_command", "choose domains of your data"),
    "suggest": ("campaign_commands", "say what to label next, and how good the model is"),
    "label": ("label_command", "label a campaign's rows in your browser"),
    "merge": ("team_commands", "join the labels of copies of a campaign's folder"),
    "classes": ("team_commands", "list, rename or merge a campaign's classes"),
    "train": ("model_commands", "train on your data"),
    "evaluate": ("model_commands", "score a trained model on labelled rows"),
    "predict": ("predict_command", "apply a trained model to new rows or images"),
    "explain": ("explain_command", "show what a model relies on, and its shortcuts"),
    "export": ("export_command", "write a model as an ONNX file, to use it without domi-jax"),
    "estimate": (
        "estimate_command",
        "count each class, or give a mean, by domain and with intervals",
    ),
    "compare": ("sweep_commands", "does selection beat random domains on your data?"),
    "compare-learners": (
        "sweep_commands",
        "which learner does best on domains that it has not seen?",
    ),
    "report": ("report_command", "rebuild the tables and pages of a folder"),
}
_PATH_METAVARS = ("CAMPAIGN", "COPY", "DATA", "DIR", "FILE", "MODEL", "PATH", "WEIGHTS")


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output, progress to standard error. A user's mistake returns 2."""
    try:
        run, options = _parse(sys.argv[1:] if arguments is None else arguments)
        with display() as progress, naming_options_by_flags(options.flags):
            text = run(options, progress)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
    except DomiError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from what was saved.", file=sys.stderr)
        return 130
    return 0


def _parse(arguments: Sequence[str]) -> tuple[Callable[[Options, Progress], str], Options]:
    """The command's function and its options, which also get `words` and `flags`.

    `words` is the command line, and `flags` gives the flag of each option of the library.
    """
    parser = Parser(prog="domi", description="Choose diverse domains, and train on them.")
    parser.add_argument("--version", action="version", version=f"domi-jax {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, (module_name, summary) in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            module, stem = import_module(f"domi_jax.cli.{module_name}"), name.replace("-", "_")
            getattr(module, f"add_{stem}_options")(subparser)
            for action in subparser._actions:
                if str(action.metavar).partition(".")[0] in _PATH_METAVARS:
                    action.type = os.path.expanduser  # no shell does so in --out=~/x
    options, unknown = parser.parse_known_args(arguments)
    actions = subparsers.choices[options.command]._option_string_actions
    if unknown:
        similar = difflib.get_close_matches(unknown[0].partition("=")[0], actions, 1)
        hint = f"did you mean {similar[0]}? See" if similar else "see"
        raise DomiError(f"unknown option {unknown[0]}; {hint} domi {options.command} --help")
    options.flags = {a.dest.rpartition(".")[2]: a.option_strings[0] for a in actions.values()}
    options.flags |= {flag.lstrip("-").replace("-", "_"): flag for flag in actions}
    options.words = list(arguments)
    return getattr(module, f"run_{stem}"), options
