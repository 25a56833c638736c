"""Flags from the library's options, and back. A flag that is not given has the value None."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import fields
from typing import Any, NoReturn

from domi_jax.core.errors import DomiError
from domi_jax.core.options import Flag, flags_of
from domi_jax.core.types import Dataclass

Options = argparse.Namespace


class Parser(argparse.ArgumentParser):
    """Takes no abbreviated flags, and raises its errors as `DomiError`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._one_or_more: list[str] = []

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str] | None = None, namespace: Options | None = None
    ) -> tuple[Options, list[str]]:
        """In `--encoder vision DATA`, the last word is no second encoder, since DATA is needed."""
        try:
            return super().parse_known_args(args, copy(namespace))
        except DomiError as error:
            words = list(args or ())
            for place in reversed(range(len(words) - 1)):
                if words[place] in self._one_or_more:
                    words[place : place + 2] = ["=".join(words[place : place + 2])]
            with suppress(DomiError):
                return super().parse_known_args(words, namespace)
            raise error

    def error(self, message: str) -> NoReturn:
        raise DomiError(f"{message} (see {self.prog} --help)")

    def add_names(self, flag: str, text: str) -> None:
        """A flag that takes one or more names, and more each time that it is given."""
        self.add_argument(flag, nargs="+", action="extend", metavar="NAME", help=text)
        self._one_or_more.append(flag)

    def add_flags(
        self,
        title: str,
        config: type[Dataclass],
        *,
        without: Sequence[str] = (),
        several: Sequence[str] = (),
        defaults: bool = True,
    ) -> None:
        """A group of flags, one for each option of a config class.

        Args:
            without: the options that get no flag.
            several: the options that take more than one value here.
            defaults: whether the help states each default.
        """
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
                settings |= {"type": str, "nargs": "+", "action": _SeveralValues, "const": flag}
            if flag.many == "one or more":
                self._one_or_more += names
            group.add_argument(
                *names, dest=f"{config.__name__}.{field.name}", help=text, **settings
            )


class _SeveralValues(argparse.Action):
    """Parses several words into a tuple or a mapping, as `Flag.many` says."""

    const: Flag

    def __call__(
        self, parser: argparse.ArgumentParser, options: Options, words: Any, name: str | None = None
    ) -> None:
        flag = self.const
        assert flag.parse is not None
        if flag.many not in ("names", "pairs", "one or more"):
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
        elif flag.many == "one or more":
            earlier = getattr(options, self.dest) or ()
            names = (*([earlier] if isinstance(earlier, str) else earlier), *words)
            setattr(options, self.dest, names if len(names) > 1 else names[0])
        else:
            setattr(options, self.dest, tuple(value for _, value in values))


def given_options(options: Options, *names: str) -> dict[str, Any]:
    """The options among `names` that the user gave."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def settings_of(options: Options, *configs: type[Dataclass]) -> dict[str, Any]:
    """The options of the config classes that the user gave, by their names in the library."""
    names = (f"{config.__name__}.{field.name}" for config in configs for field in fields(config))
    return {name.partition(".")[2]: value for name, value in given_options(options, *names).items()}
