"""The one way from the lower layers to the readers in `domi_jax.data`.

A model, a selection's target and a `DomainData` all take raw files and data frames, but their
packages may not import the readers. So they are found by name, when first needed.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from domi_jax.core.encoding import Encoding

if TYPE_CHECKING:
    from domi_jax.core.data import DomainData


def read_like(
    source: Any,
    like: "DomainData | Encoding",
    *,
    labels: bool = False,
    role: str = "the input",
    **settings: Any,
) -> "DomainData":
    """New rows, in their order, encoded as the training data was.

    Args:
        source: a file, a folder, a data frame, a `DomainData`, a list of SMILES or image paths,
            or an array that is encoded already. Columns are matched by name.
        like: the training data, or its encoding.
        labels: also read the labels, and the domains if there are any. Otherwise a file needs
            neither, and all of its rows get one domain.
        role: what a message calls a `source` that has no path.
        settings: the keywords of `load`.
    """
    return _readers().read_like(source, like, labels=labels, role=role, **settings)


def encode_frame(frame: Any) -> tuple[np.ndarray, Encoding]:
    """A data frame of inputs, with text, dates or gaps, as numbers."""
    return _readers().encode_frame(frame)


def read_costs(given: Any) -> Any:
    """A file or a data frame as a mapping from domains to costs, and anything else as it is."""
    if not (isinstance(given, str | os.PathLike) or is_frame(given)):
        return given
    return import_module("domi_jax.data.costs").read_costs(given)


def is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    return hasattr(value, "columns") and len(getattr(value, "shape", ())) == 2


def _readers() -> Any:
    return import_module("domi_jax.data.new_inputs")
