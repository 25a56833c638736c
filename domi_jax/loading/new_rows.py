"""Rows to predict, score or validate on, whatever form they come in."""

import os
from collections.abc import Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from domi_jax.campaign.folder import campaign_folder
from domi_jax.core.data import ONE_DOMAIN, DataLike, DomainData, Splits
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.missing import OFF
from domi_jax.core.options import changed_options
from domi_jax.core.progress import Progress, notices, silent, without_notices
from domi_jax.core.types import ArrayLike, is_frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, as_text
from domi_jax.data.columns.recoding import refitted
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.conforming import conform_inputs, conform_labels
from domi_jax.data.embedding import embed_photos, is_picture
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.data.reading import DataOrModel, ReadRequest
from domi_jax.data.sources import run_reader, source_name
from domi_jax.encoders.lookup import stored_encoder
from domi_jax.loading.api import check_readable, load_splits, read_request, read_with_campaigns

NewRows = DataLike | ArrayLike
"""Also a list of texts, SMILES or image paths, or an array that is encoded already."""


def read_like(
    source: NewRows,
    like: DataOrModel | Encoding,
    *,
    labels: bool = False,
    role: str = "the input",
    any_size: bool = False,
    options: LoadOptions | None = None,
    split: str = "train",
    progress: Progress = silent,
    **settings: Unpack[LoadKeywords],
) -> DomainData:
    """New rows, in their order, encoded as the training data was.

    Args:
        source: a file, a folder, a data frame, a `DomainData`, a list of texts, SMILES or
            image paths, or an array that is encoded already. Columns are matched by name.
        like: the training data, a model of it, or its encoding.
        labels: also read the labels. Domains are read where there are any, and the rows that have
            none are in `ONE_DOMAIN`.
        role: what a message calls a `source` that has no path.
        any_size: lets images in memory keep their size.
        settings: the keywords of `load`.
    """
    request = read_request(options, like, progress, settings)
    request = replace(request, needs="labels" if labels else "inputs")
    trained = request.trained
    if _text_columns(trained) and isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110
        raise DomiError(f"there is no file {quoted(source)}; give a single text in a list")
    frame_is_table = labels or _finds_inputs_by_name(trained)
    if isinstance(source, str | os.PathLike) or (is_frame(source) and frame_is_table):
        data, role = read_with_campaigns(source, request, split), source_name(source)
    else:
        data = _rows_in_memory(source, request, role)
    data = conform_inputs(
        data, request, role, resize_files=isinstance(source, DomainData), any_size=any_size
    )
    if labels and data.y is None:
        raise DomiError(f"scoring needs labels, and {role} has none")
    return conform_labels(data, request.like) if labels and request.like is not None else data


def read_if_campaign(
    source: NewRows,
    like: DataOrModel,
    *,
    options: LoadOptions | None = None,
    split: str = "train",
    progress: Progress = silent,
    **settings: Unpack[LoadKeywords],
) -> DomainData | None:
    """For a campaign, or with `label_sheets`, the rows with their labels so far. Else None."""
    if isinstance(source, DomainData):
        return source if source.added is not None else None
    request = read_request(options, like, progress, settings)
    if campaign_folder(source) is None and request.options.label_sheets is None:
        return None
    return read_with_campaigns(check_readable(source), request, split)


def read_splits(
    data: DataLike | Splits,
    validation: DataLike | None,
    test: DataLike | None,
    options: LoadOptions,
    progress: Progress,
) -> Splits:
    """The training data of a call. A given `validation` or `test` replaces the format's own."""
    if isinstance(data, DomainData | Splits):
        options.allow_only((), "data that is already read")
        for name in changed_options(options):
            if name in ("encoder", "label_sheets"):
                raise DomiError(f"{keyword(name)} does not apply to data that is already read")
            if validation is None and test is None:
                notices.warning("%s has no effect on data that is already read.", keyword(name))
        splits = data if isinstance(data, Splits) else Splits(data, None, None, "the given data")
    else:
        splits = load_splits(check_readable(data), options, progress=progress)

    def read(source: DataLike, role: str) -> DomainData:
        return read_like(
            source, splits.train, labels=True, role=role, options=options, progress=progress
        )

    return replace(
        splits,
        validation=splits.validation if validation is None else read(validation, "validation"),
        test=splits.test if test is None else read(test, "test"),
    )


def with_training_encoding(splits: Splits) -> Splits:
    """Splits that were cut from one table, all encoded as the training rows alone suggest.

    Otherwise the held-out rows would have had a say in the categories and the filled-in values.
    """
    with without_notices():  # they would repeat for every seed
        train = refitted(splits.train)
        validation, test = (
            read_like(part, train, labels=True) if part and train.encoding.columns else part
            for part in (splits.validation, splits.test)
        )
    return replace(splits, train=train, validation=validation, test=test)


def _text_columns(trained: Encoding) -> tuple[str, ...]:
    return trained.embedding.texts if trained.embedding else ()


def _finds_inputs_by_name(trained: Encoding) -> bool:
    """If not, training was on a bare array, and a data frame is taken as one too."""
    has_names = trained.columns or trained.source_column or _text_columns(trained)
    return bool(has_names) or trained.photo_encoding.kind == "images"


def _rows_in_memory(source: Any, request: ReadRequest, role: str) -> DomainData:
    """A list, an array or a `DomainData` as data, not yet in the encoding of training."""
    trained = request.trained
    if isinstance(source, DomainData):
        return source
    if trained.columns and trained.columns[0].name in getattr(source, "axes", [()])[0]:
        raise DomiError(
            f"{role} is one row as a Series; give it as a frame, such as frame.iloc[[0]]"
        )
    if (column := _column_for_strings(trained)) and _is_list_of_strings(source):
        bad = BadRows(role, "index", np.arange(len(source)))
        table = Cells({column: TextColumn(map(as_text, source))}, bad, Path())
        return run_reader(role, lambda request: table, request)
    is_list_of_photos = isinstance(source, list) and any(map(is_picture, source))
    if trained.embedding and not trained.embedding.texts and is_list_of_photos:
        encoder = stored_encoder(trained.embedding)
        vectors = embed_photos(source, encoder, request.options.cache, request.progress).vectors
        return DomainData(vectors, None, np.full(len(vectors), ONE_DOMAIN))
    domains = np.full(_row_count(source, role), ONE_DOMAIN)
    # Only the encoding of training may say which values are missing, and which spellings are one.
    return DomainData(source, None, domains, missing_values=OFF, exact_names=True)


def _column_for_strings(trained: Encoding) -> str | None:
    """The column that a plain list of strings stands for: texts, image paths or SMILES."""
    if text_columns := _text_columns(trained):
        return text_columns[0]
    default = {"images": "path", "fingerprints": "smiles"}.get(trained.photo_encoding.kind)
    return trained.source_column or default


def _is_list_of_strings(source: Any) -> bool:
    if not (isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 1):
        return False
    first_filled = next((value for value in source if as_text(value)), "")
    return len(source) > 0 and isinstance(first_filled, str | os.PathLike)


def _row_count(source: object, role: str) -> int:
    if shape := getattr(source, "shape", ()):  # a sparse matrix has no length
        return shape[0]
    if not isinstance(source, Sized) or isinstance(source, dict):
        raise DomiError(
            f"{role} must be a path, a data frame, an array or a DomainData, not "
            f"{type(source).__name__}"
        )
    return len(source)
