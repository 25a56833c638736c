"""The options of `load`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TypedDict

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, check_choice, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.labels import TASKS
from domi_jax.core.missing import MissingValues, as_missing_values
from domi_jax.core.options import option
from domi_jax.core.types import EncoderLike
from domi_jax.data.bad_rows import SkipBad

MAX_IMAGE_SIZE = 2048
_FOR_EVERY_FORMAT = (
    "skip_bad",
    "task",
    "sheet",
    "encoder",
    "encoder_precision",
    "cache",
    "label_sheets",
    "missing_values",
    "exact_names",
)
_CHOICES = {"decimal": ("point", "comma"), "date_order": ("dmy", "mdy", "ymd"), "task": TASKS}


class RareLoadKeywords(TypedDict, total=False):
    """The options that `load` takes only as `**settings`."""

    categorical_columns: Sequence[str] | None
    smiles_column: str | None
    decimal: str | None
    date_order: str | None
    image_root: str | None
    sheet: str | None
    text_columns: Sequence[str] | None
    encoder_precision: str | None
    cache: bool
    label_sheets: PathLike | Sequence[PathLike] | None
    missing_values: MissingValues | None
    exact_names: bool


class LoadKeywords(RareLoadKeywords, total=False):
    """`LoadOptions` as keywords, for editors and type checkers."""

    domain_column: str | None
    label_column: str | None
    feature_columns: Sequence[str] | None
    task: str | None
    image_size: int | None
    skip_bad: bool
    encoder: EncoderLike | None


@dataclass(frozen=True)
class LoadOptions:
    """How to read a data set. Column names ignore case and surrounding spaces."""

    domain_column: str | None = option(None, "if it is not 'domain'", metavar="NAME")
    label_column: str | None = option(None, "if it is not 'label'", metavar="NAME")
    feature_columns: tuple[str, ...] | None = option(
        None, "the inputs, by name or pattern (default: all but IDs)", metavar="NAME", many="words"
    )
    categorical_columns: tuple[str, ...] | None = option(
        None, "to one-hot encode, though they look like numbers", metavar="NAME", many="words"
    )
    smiles_column: str | None = option(None, "if its name lacks 'smiles'", metavar="NAME")
    decimal: str | None = option(
        None, "point or comma, where numbers such as 1,234 leave it open", metavar="MARK"
    )
    image_root: str | None = option(
        None, "where a table's image paths start (default: its folder)", metavar="DIR"
    )
    image_size: int | None = option(None, "resize images to this side", int, "PIXELS")
    # A campaign gives the faults that it was told to skip; see campaign/skipping.py.
    skip_bad: SkipBad = option(False, "list bad rows and go on without them")
    task: str | None = option(
        None, "classification or regression (default: by the labels)", metavar="TASK"
    )
    date_order: str | None = option(
        None, "dmy, mdy or ymd, where dates such as 01/02/2024 leave it open", metavar="ORDER"
    )
    sheet: str | None = option(None, "of a workbook that holds several tables", metavar="NAME")
    encoder: EncoderLike | None = option(
        None,
        "makes vectors of photos or text: vision, minilm, multilingual, a hub name or a folder; "
        "several stand side by side",
        metavar="NAME",
        many="one or more",
    )
    text_columns: tuple[str, ...] | None = option(
        None, "for the encoder (default: those with free text)", metavar="NAME", many="words"
    )
    cache: bool = option(True, "keep no embeddings on disk", names=["--no-cache"])
    label_sheets: Sequence[PathLike] | None = option(
        None, "filled sheets of domi suggest, or their folders", metavar="PATH", many="all"
    )
    missing_values: tuple[str, ...] | None = option(
        None,
        "what else marks a missing value, also among labels; off keeps codes such as 999",
        metavar="VALUE",
        many="words",
    )
    exact_names: bool = option(False, "keep apart names that differ only in case or spaces")
    encoder_precision: str | None = option(
        None, "float32 (the default), or int8, which is faster on a CPU", metavar="NAME"
    )

    def __post_init__(self) -> None:
        for key in ("domain_column", "label_column", "smiles_column", "sheet"):
            if not isinstance(name := getattr(self, key), str | None):
                raise DomiError(f"{keyword(key)} must be a name, not {name!r}")
        for key in ("feature_columns", "categorical_columns", "text_columns"):
            if (names := getattr(self, key)) is not None:
                object.__setattr__(self, key, _as_column_names(key, names))
        for key, allowed in _CHOICES.items():
            if getattr(self, key) is not None:
                check_choice(key, getattr(self, key), allowed)
        if self.label_sheets is not None:
            object.__setattr__(self, "label_sheets", _as_paths(self.label_sheets))
        if self.missing_values is not None:
            object.__setattr__(self, "missing_values", as_missing_values(self.missing_values))
        if self.image_size is not None:
            check_count("image_size", self.image_size, high=MAX_IMAGE_SIZE)

    def with_settings_of(self, trained: Encoding) -> "LoadOptions":
        """These options, plus the `missing_values` and `exact_names` that training had."""
        declared = dict.fromkeys([*trained.missing_values, *(self.missing_values or ())])
        exact_names = self.exact_names or trained.exact_names
        return replace(self, missing_values=tuple(declared) or None, exact_names=exact_names)

    def allow_only(self, allowed: tuple[str, ...], what: str) -> None:
        """Refuse a given option that is not `allowed`, since it would have no effect on `what`."""
        for field in fields(self):
            if (
                field.name not in (*_FOR_EVERY_FORMAT, *allowed)
                and getattr(self, field.name) is not None
            ):
                raise DomiError(f"{keyword(field.name)} does not apply to {what}")


def _as_paths(given: object) -> tuple[str, ...]:
    paths = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not paths or not all(isinstance(p, str | os.PathLike) and p != "" for p in paths):
        raise DomiError(f"{keyword('label_sheets')} must be a file or a folder, not {given!r}")
    return tuple(map(os.fspath, paths))


def _as_column_names(key: str, names: object) -> tuple[str, ...]:
    as_tuple = (
        (names,) if isinstance(names, str) or not hasattr(names, "__iter__") else tuple(names)
    )
    if not as_tuple or not all(isinstance(name, str) for name in as_tuple):
        raise DomiError(f"{keyword(key)} must list one or more column names, not {names!r}")
    return as_tuple
