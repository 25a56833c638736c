"""How to read a data set."""

from dataclasses import dataclass, fields
from typing import Literal

from domi_jax.core.errors import DomiError, check_choice, check_count

MAX_IMAGE_SIZE = 2048


@dataclass(frozen=True)
class LoadOptions:
    """How to read a data set. Column names ignore case and surrounding spaces."""

    domain_column: str | None = None
    """The column or key that names each row's domain, if it is not 'domain'."""
    label_column: str | None = None
    """The column or key that holds the labels, if it is not 'label'."""
    feature_columns: tuple[str, ...] | None = None
    """The input columns, by name or by a pattern such as 'emb_*'. Default: all but the IDs."""
    categorical_columns: tuple[str, ...] | None = None
    """Columns to one-hot encode even though they look like numbers or IDs."""
    smiles_column: str | None = None
    """The column of SMILES, if its name does not contain 'smiles'."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for a table whose numbers (such as 1,234) leave it open."""
    image_root: str | None = None
    """The folder that a table's image paths start from. Default: the table's own."""
    image_size: int | None = None
    """Resize images to this many pixels a side. Default: their common size if small, or 224."""
    skip_bad: bool = False
    """Leave out and list the rows with a bad image, name or number, instead of stopping."""

    def __post_init__(self) -> None:
        for option in ("domain_column", "label_column", "smiles_column"):
            if not isinstance(name := getattr(self, option), str | None):
                raise DomiError(f"{option} must be a column name, not {name!r}")
        for option in ("feature_columns", "categorical_columns"):
            if (names := getattr(self, option)) is not None:
                object.__setattr__(self, option, _as_column_names(option, names))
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
