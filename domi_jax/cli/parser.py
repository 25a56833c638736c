"""The command line. Flags come from the library's options; one that is not given is None."""

import argparse
import difflib
import sys
from collections.abc import Sequence
from dataclasses import fields
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from domi_jax.core import __version__
from domi_jax.core.errors import DomiError
from domi_jax.core.options import Flag, flags_of

Options = argparse.Namespace

COMMANDS = {
    "study": "run the paper's experiments",
    "select": "choose domains of your data",
    "suggest": "say what to label next, and how good the model is",
    "label": "label a campaign's rows in your browser",
    "train": "train on your data",
    "evaluate": "score a trained model on labelled rows",
    "predict": "apply a trained model to new rows or images",
    "estimate": "count each class, or give a mean, by domain and with intervals",
    "compare": "does selection beat random domains on your data?",
    "compare-learners": "which learner does best on domains that it has not seen?",
    "report": "rebuild the tables and pages of a folder",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise DomiError(f"{message} (see {self.prog} --help)")

    def add_flags(
        self,
        title: str,
        config: type,
        *,
        without: Sequence[str] = (),
        several: Sequence[str] = (),
        defaults: bool = True,
    ) -> None:
        """A flag for each option of a config class. Those in `several` take more than one value."""
        group = self.add_argument_group(title)
        for field, flag, names in flags_of(config):
            if field.name in without:
                continue
            default: Any = field.default
            text = flag.help.replace("%", "%%")
            if defaults and flag.parse and default not in (None, ()):
                text += f" (default: {' '.join(default) if flag.many else default})"
            settings: dict[str, Any] = {"action": "store_const", "const": not default}
            if flag.parse is not None:
                settings = {"type": flag.parse, "metavar": flag.metavar or field.name.upper()}
            if flag.many == "all":
                settings["action"] = "append"
            elif flag.many or field.name in several:
                settings |= {"type": str, "nargs": "+", "action": _Many, "const": flag}
            group.add_argument(
                *names, dest=f"{config.__name__}.{field.name}", help=text, **settings
            )


class _Many(argparse.Action):
    const: Flag

    def __call__(self, parser: Any, options: Options, words: Any, name: Any = None) -> None:
        flag = self.const
        assert flag.parse is not None
        if flag.many not in ("names", "pairs"):
            words = [word for value in words for word in value.split(",") if word]
        if not words:
            parser.error(f"{name} needs a value")
        values = []
        for word in words:
            key, _, text = word.partition("=") if flag.many == "pairs" else ("", "", word)
            try:
                values.append((key, flag.parse(text)))
            except ValueError:
                parser.error(f"argument {name}: {word!r} is no valid {flag.metavar}")
        if flag.many == "pairs":
            setattr(options, self.dest, (getattr(options, self.dest) or {}) | dict(values))
        else:
            setattr(options, self.dest, tuple(value for _, value in values))


def parse(arguments: Sequence[str] | None) -> tuple[ModuleType, Options]:
    """The command's module and its options. No other command's module is imported."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = Parser(prog="domi", description="Choose diverse domains, and train on them.")
    parser.add_argument("--version", action="version", version=f"domi-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            module = import_module(f"domi_jax.cli.{name.replace('-', '_')}_command")
            module.add_options(command)
    options, unknown = parser.parse_known_args(arguments)
    flags = commands.choices[options.command]._option_string_actions
    if unknown:
        near = difflib.get_close_matches(unknown[0].partition("=")[0], flags, 1)
        hint = f"did you mean {near[0]}? See" if near else "see"
        raise DomiError(f"unknown option {unknown[0]}; {hint} domi {options.command} --help")
    options.flags = {a.dest.rpartition(".")[2]: a.option_strings[0] for a in flags.values()}
    options.flags |= {flag.lstrip("-").replace("-", "_"): flag for flag in flags}
    options.words = list(arguments)
    return module, options


def given(options: Options, *names: str) -> dict[str, Any]:
    """Those of a command's own options `names` that the user gave."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def settings_of(options: Options, config: type) -> dict[str, Any]:
    """The options of a config class that the user gave, by their names in the library."""
    found = given(options, *(f"{config.__name__}.{field.name}" for field in fields(config)))
    return {name.partition(".")[2]: value for name, value in found.items()}
