"""An option's one definition: a field of a frozen dataclass, from which its flag comes too."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal

from domi_jax.core.errors import check_choice
from domi_jax.core.files import Json
from domi_jax.core.fingerprints import describe_value
from domi_jax.core.shell import shell_line
from domi_jax.core.types import Dataclass

Many = Literal["words", "names", "all", "pairs", "one or more"]


@dataclass(frozen=True)
class Flag:
    """How a command line spells an option.

    Attributes:
        parse: turns a word into a value, or raises ValueError. None makes a switch, which gives
            the opposite of the default.
        names: the flags, if they are not just the field's name with dashes.
        many: how it takes several values. "words" takes `a b` and `a,b` alike. "names" takes
            `a b` and leaves commas alone. "all" takes one value, and may be given again. "pairs"
            takes `a=1 b=2` as a mapping. "one or more" is like "names", but may be given again,
            and a lone value stays as it is.
    """

    help: str
    parse: Callable[[str], object] | None
    metavar: str | None
    names: tuple[str, ...]
    many: Many | None


def option(
    default: object,
    help: str,
    parse: Callable[[str], object] = str,
    metavar: str | None = None,
    *,
    names: Iterable[str] = (),
    many: Many | None = None,
) -> Any:
    """A dataclass field that has a flag. One whose default is True or False is a switch."""
    flag = Flag(help, None if isinstance(default, bool) else parse, metavar, tuple(names), many)
    return field(default=default, metadata={"flag": flag})


def flags_of(config: type[Dataclass]) -> list[tuple[Field[Any], Flag, tuple[str, ...]]]:
    """Each field of a config class that has a flag, with the flag and its spellings."""
    return [
        (entry, flag, flag.names or (f"--{entry.name.replace('_', '-')}",))
        for entry in fields(config)
        if (flag := entry.metadata.get("flag"))
    ]


def split_options(options: Mapping[str, Any], *configs: type[Dataclass]) -> list[dict[str, Any]]:
    """The `options` by config class. A name that several have goes to the first of them."""
    owners = {f.name: config for config in reversed(configs) for f in fields(config)}
    for name in options:
        check_choice("option", name, dict.fromkeys(f.name for c in configs for f in fields(c)))
    return [{k: v for k, v in options.items() if owners[k] is config} for config in configs]


def options_among(arguments: Mapping[str, Any], *configs: type[Dataclass]) -> dict[str, Any]:
    """The `arguments` of a call that are options of the config classes."""
    names = (entry.name for config in configs for entry in fields(config))
    return {name: arguments[name] for name in names if name in arguments}


def changed_options(config: Dataclass) -> dict[str, Any]:
    """The options that differ from their defaults."""
    return {
        entry.name: value
        for entry in fields(config)
        if not _is_default(value := getattr(config, entry.name), entry.default)
    }


def _is_default(value: object, default: object) -> bool:
    """A default of None is compared directly, since describing an array reads all of it."""
    return value is None if default is None else describe_value(value) == describe_value(default)


def describe_options(config: Dataclass, always: Iterable[str]) -> dict[str, Json]:
    """The options, fit for JSON: those of `always`, and any other that is not at its default.

    Stored runs are known by this description, so a new option must leave theirs as it was.
    """
    included = {*always, *changed_options(config)}
    return {
        f.name: describe_value(getattr(config, f.name))
        for f in fields(config)
        if f.name in included
    }


def as_command_line(config: type[Dataclass], options: Mapping[str, Any]) -> str | None:
    """`options` of a config class as a command line, or None if one of them has no such form."""
    flags = {entry.name: (flag, names[0]) for entry, flag, names in flags_of(config)}
    words: list[object] = []
    for name, value in options.items():
        if name not in flags:
            return None
        flag, spelling = flags[name]
        values = list(value) if flag.many and isinstance(value, list | tuple) else [value]
        if flag.many == "pairs":
            values = [f"{key}={number}" for key, number in value.items()]
        if not all(isinstance(item, str | int | float) for item in values):
            return None
        if flag.many == "all":
            words += [word for item in values for word in (spelling, item)]
        else:
            words += [spelling, *(values if flag.parse else [])]
    return shell_line(*words)


def number_or_text(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


def parse_shard(text: str) -> tuple[int, int]:
    """One part of several, such as "2/8"."""
    number, _, total = text.partition("/")
    if not (number.isdecimal() and total.isdecimal() and 1 <= int(number) <= int(total)):
        raise ArgumentTypeError(f"{text!r} must be I/N with I from 1 to N, such as 2/8")
    return int(number), int(total)
