"""An option's one definition: a field of a frozen dataclass, from which its flag comes too."""

import shlex
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any

from domi_jax.core.errors import check_choice
from domi_jax.core.fingerprints import describe_value


@dataclass(frozen=True)
class Flag:
    """How a command line spells an option.

    Attributes:
        parse: turns a word into a value, or raises ValueError. None makes a switch, which gives
            the opposite of the default.
        names: the flags, if they are not just the field's name with dashes.
        many: "words" takes `a b` and `a,b` alike; "names" takes `a b` and leaves commas alone;
            "all" takes one name, and may be given again; "pairs" takes `a=1 b=2` as a mapping.
    """

    help: str
    parse: Callable[[str], Any] | None
    metavar: str | None
    names: tuple[str, ...]
    many: str | None


def option(
    default: Any,
    help: str,
    parse: Callable[[str], Any] = str,
    metavar: str | None = None,
    *,
    names: Iterable[str] = (),
    many: str | None = None,
) -> Any:
    """A dataclass field that has a flag. One whose default is True or False is a switch."""
    flag = Flag(help, None if isinstance(default, bool) else parse, metavar, tuple(names), many)
    return field(default=default, metadata={"flag": flag})


def flags_of(config: Any) -> list[tuple[Field[Any], Flag, tuple[str, ...]]]:
    """Each field of a config class that has a flag, with the flag and its spellings."""
    return [
        (each, flag, flag.names or (f"--{each.name.replace('_', '-')}",))
        for each in fields(config)
        if (flag := each.metadata.get("flag"))
    ]


def split_options(options: Mapping[str, Any], *configs: Any) -> list[dict[str, Any]]:
    """For each config class, the options that are its own. The first to know a name takes it."""
    owners = {f.name: config for config in reversed(configs) for f in fields(config)}
    for name in options:
        check_choice("option", name, dict.fromkeys(f.name for c in configs for f in fields(c)))
    return [{k: v for k, v in options.items() if owners[k] is config} for config in configs]


def options_among(arguments: Mapping[str, Any], *configs: Any) -> dict[str, Any]:
    """Those of a call's `arguments` that are options of the config classes."""
    names = (each.name for config in configs for each in fields(config))
    return {name: arguments[name] for name in names if name in arguments}


def changed_options(config: Any) -> dict[str, Any]:
    """The options that differ from their defaults."""
    return {
        each.name: value
        for each in fields(config)
        if not _is_default(value := getattr(config, each.name), each.default)
    }


def _is_default(value: Any, default: Any) -> bool:
    """Describing an array would read all of it."""
    return value is None if default is None else describe_value(value) == describe_value(default)


def describe_options(config: Any, always: Iterable[str]) -> dict[str, Any]:
    """The options, fit for JSON: those of `always`, and any other that is not at its default.

    Stored runs are known by this description, so a new option must leave theirs as it was.
    """
    shown = {*always, *changed_options(config)}
    return {
        f.name: describe_value(getattr(config, f.name)) for f in fields(config) if f.name in shown
    }


def as_command_line(config: Any, options: Mapping[str, Any]) -> str | None:
    """`options` of a config class as a command line, or None if one of them has no such form."""
    flags = {each.name: (flag, names[0]) for each, flag, names in flags_of(config)}
    words: list[Any] = []
    for name, value in options.items():
        if name not in flags:
            return None
        flag, spelling = flags[name]
        values = list(value) if flag.many and isinstance(value, list | tuple) else [value]
        if flag.many == "pairs":
            values = [f"{key}={number}" for key, number in value.items()]
        if not all(isinstance(one, str | int | float) for one in values):
            return None
        if flag.many == "all":
            words += [word for one in values for word in (spelling, one)]
        else:
            words += [spelling, *(values if flag.parse else [])]
    return shlex.join(map(str, words))


def parse_shard(text: str) -> tuple[int, int]:
    number, _, total = text.partition("/")
    if not (number.isdecimal() and total.isdecimal() and 1 <= int(number) <= int(total)):
        raise ArgumentTypeError(f"{text!r} must be I/N with I from 1 to N, such as 2/8")
    return int(number), int(total)
