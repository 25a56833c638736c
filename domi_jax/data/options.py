"""How to read a data set."""

from dataclasses import dataclass, fields
from typing import Literal

from domi_jax.core.errors import DomiError, check_choice, check_count
from domi_jax.core.options import option

MAX_IMAGE_SIZE = 2048


@dataclass(frozen=True)
class LoadOptions:
    """How to read a data set. Column names ignore case and surrounding spaces."""

    domain_column: str | None = option(None, "if it is not 'domain'", metavar="NAME")
    label_column: str | None = option(None, "if it is not 'label'", metavar="NAME")
    feature_columns: tuple[str, ...] | None = option(
        None, "names, or patterns such as emb_*", metavar="NAME", many="words"
    )
    categorical_columns: tuple[str, ...] | None = option(
        None, "to one-hot encode", metavar="NAME", many="words"
    )
    smiles_column: str | None = option(None, "if its name lacks 'smiles'", metavar="NAME")
    decimal: Literal["point", "comma"] | None = option(None, "point or comma, where it is open")
    image_root: str | None = option(None, "where a table's image paths start", metavar="DIR")
    image_size: int | None = option(None, "resize images to this side", int, "PIXELS")
    skip_bad: bool = option(False, "list bad rows and go on without them")

    def __post_init__(self) -> None:
        for key in ("domain_column", "label_column", "smiles_column"):
            if not isinstance(name := getattr(self, key), str | None):
                raise DomiError(f"{key} must be a column name, not {name!r}")
        for key in ("feature_columns", "categorical_columns"):
            if (names := getattr(self, key)) is not None:
                object.__setattr__(self, key, _as_column_names(key, names))
        if self.decimal is not None:
            check_choice("decimal", self.decimal, ("point", "comma"))
        if self.image_size is not None:
            check_count("image_size", self.image_size, high=MAX_IMAGE_SIZE)

    def allow_only(self, allowed: tuple[str, ...], what: str) -> None:
        """Refuse an option that would have no effect on `what`."""
        for field in fields(self):
            if field.name not in (*allowed, "skip_bad") and getattr(self, field.name) is not None:
                raise DomiError(f"--{field.name.replace('_', '-')} does not apply to {what}")


def _as_column_names(option: str, names: object) -> tuple[str, ...]:
    listed = (names,) if isinstance(names, str) or not hasattr(names, "__iter__") else tuple(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise DomiError(f"{option} must list one or more column names, not {names!r}")
    return listed
