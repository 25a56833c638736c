"""New rows in the encoding of the training data, whatever form they come in."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.campaign.folder import campaign_folder
from domi_jax.core.arrays import RawTable
from domi_jax.core.data import ONE_DOMAIN, DataLike, DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.missing import OFF
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.types import ArrayLike, is_frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.embedded import embed_photos, embedded, embedded_again, encoder_for, is_picture
from domi_jax.data.frames import all_rows
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.images.scales import check_grey_range, on_training_scale
from domi_jax.data.loading import check_readable, check_shape, read_opened, read_source, reading_for
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import Trained, spelt_like
from domi_jax.data.recoding import decode
from domi_jax.data.sources import name_of
from domi_jax.data.tables import features, values
from domi_jax.data.tables.columns import Cells, as_text, column_key, value_key
from domi_jax.data.tables.numbers import TRUTH
from domi_jax.encoders.lookup import stored_encoder

NewRows = DataLike | ArrayLike
"""Also a list of texts, SMILES or image paths, or an array that is encoded already."""


def read_like(
    source: Any,
    like: Trained | Encoding,
    *,
    labels: bool = False,
    role: str = "the input",
    any_size: bool = False,
    options: LoadOptions | None = None,
    split: str = "train",
    progress: Progress = silent,
    **settings: Any,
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
    reading = reading_for(options, like, progress, settings)
    reading = replace(reading, needs="labels" if labels else "inputs")
    trained = like if isinstance(like, Encoding) else like.encoding
    texts = trained.embedding.texts if trained.embedding else ()
    named = (
        trained.columns or trained.source_column or trained.photo_encoding.kind == "images" or texts
    )
    if texts and isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110
        raise DomiError(f"there is no file {quoted(source)}; give a single text in a list")
    if isinstance(source, str | os.PathLike) or (is_frame(source) and (named or labels)):
        data: DomainData = read_source(source, reading, split)
        role = name_of(source)
    elif trained.columns and trained.columns[0].name in getattr(source, "axes", [()])[0]:
        raise DomiError(
            f"{role} is one row as a Series; give it as a frame, such as frame.iloc[[0]]"
        )
    elif (name := _column_of_a_list(trained)) and _is_list_of_text(source):
        bad = BadRows(role, "index", np.arange(len(source)))
        table = Cells({name: list(map(as_text, source))}, bad, Path())
        data = read_opened(role, lambda reading: table, reading)
    elif (
        trained.embedding
        and not texts
        and isinstance(source, list)
        and any(map(is_picture, source))
    ):
        x = embed_photos(
            source, stored_encoder(trained.embedding), reading.options.cache, progress
        )[0]
        data = DomainData(x, None, np.full(len(x), ONE_DOMAIN))
    elif isinstance(source, DomainData):
        data = source
    else:
        rows = source.shape[0] if getattr(source, "shape", ()) else _length(source, role)
        # Only the encoding of training says what is a gap, and which spellings are one.
        data = DomainData(
            source, None, np.full(rows, ONE_DOMAIN), missing_values=OFF, exact_names=True
        )
    if trained.embedding and data.x.ndim == 4:
        photos = (
            _in_encoding(data, trained.photo_encoding, role, True)
            if isinstance(data.x, ImageRows)
            else data
        )
        data = embedded(photos, replace(reading, encoder=encoder_for(reading)), trained, role)
    _check_encoder(data.encoding, trained, role)
    if trained.reader and data.x.ndim == 2:
        data, trained = trained.reader.conform(data, trained, role)
    if (now := data.encoding.embedding) and (stored := trained.embedding):
        data = data if now.usage == stored.usage else embedded_again(data, stored, reading, role)
    data = _in_encoding(data, trained, role, resize=isinstance(source, DomainData))
    if not (any_size and data.x.ndim == 4):
        check_shape(role, data.x.shape[1:], trained)
    if labels and data.y is None:
        raise DomiError(f"scoring needs labels, and {role} has none")
    return _with_labels_like(data, like) if labels and not isinstance(like, Encoding) else data


def with_peoples_labels(
    source: Any,
    like: Trained,
    *,
    options: LoadOptions | None = None,
    split: str = "train",
    progress: Progress = silent,
    **settings: Any,
) -> DomainData | None:
    """For a campaign, or with `label_sheets`, the rows with their labels so far. Else None."""
    if isinstance(source, DomainData):
        return source if source.added is not None else None
    reading = reading_for(options, like, progress, settings)
    if campaign_folder(source) is None and reading.options.label_sheets is None:
        return None
    check_readable(source)
    return read_source(source, reading, split)


def _column_of_a_list(trained: Encoding) -> str | None:
    """What a plain list of strings is taken for: texts, image paths or SMILES."""
    if trained.embedding and trained.embedding.texts:
        return trained.embedding.texts[0]
    usual = {"images": "path", "fingerprints": "smiles"}.get(trained.photo_encoding.kind)
    return trained.source_column or usual


def _check_encoder(given: Encoding, trained: Encoding, role: str) -> None:
    if (now := given.embedding) is None or (stored := trained.embedding) is None:
        return
    if now.own and stored.own and now != stored:
        # Its function must be as it was for these rows, and as it was for training.
        stored_encoder(stored, stored_encoder(now))
    elif now.checksum != stored.checksum:
        raise DomiError(
            f"{role} was embedded by {now.encoder}, otherwise than the training data by "
            f"{stored.encoder}; give its file, or load it with like="
        )
    if list(map(column_key, now.texts)) != list(map(column_key, stored.texts)):
        raise DomiError(
            f"{role} has vectors of the columns {listed(now.texts)}, and training had "
            f"{listed(stored.texts)}; give its file, or load it with like="
        )


def _in_encoding(data: DomainData, trained: Encoding, role: str, resize: bool) -> DomainData:
    if trained.reader and data.x.ndim == 4:
        data, trained = trained.reader.conform(data, trained, role)
    given = data.encoding
    if isinstance(data.x, ImageRows):
        check_grey_range(given, trained, role)
        files = data.x.encoded_as(trained, resize)
        return data.with_inputs(on_training_scale(files, files.encoding(), trained, role), trained)
    if given.kind == trained.kind == "images":
        x = on_training_scale(data.x, given, trained, role)
        return data if x is data.x else data.with_inputs(x, replace(trained, shape=given.shape))
    alike = given.kind == trained.kind and bool(given.columns) == bool(trained.columns)
    if given.fingerprint_radius != trained.fingerprint_radius and alike:
        raise DomiError(f"{role} has other fingerprints than the training data; give its SMILES")
    if not given.columns or not trained.columns:
        data = data.with_offsets(trained.offsets)
        if given.shape == trained.shape and (given.columns or trained.columns):
            _tell_order(role, given, trained)
            if trained.columns and isinstance(data.x, np.ndarray) and data.x.dtype == np.float32:
                return data.with_inputs(data.x, trained)  # so that it can be encoded anew
        return data
    if given.same_columns(trained):
        return data.with_columns(trained.filled(data.column_values), trained)
    options = LoadOptions(decimal="point").repeating(trained)
    table = decode(data, role).without(options.missing_values)
    try:
        parsed = values.read_known(table, trained, options)
    except DomiError as error:
        raise DomiError(
            f"{error}. If its source has them, give that, or load it with like="
        ) from error
    x, _, exact = features.encode(table, parsed, all_rows(table), trained)
    recoded, raw = data.with_columns(x, trained), data.raw
    frame_rows = raw.frame_rows if raw.frame is None else raw.frame_rows[raw.rows]
    recoded.raw = RawTable(np.arange(len(x)), exact, raw.frame, frame_rows)
    return recoded


def _tell_order(role: str, given: Encoding, trained: Encoding) -> None:
    if given.columns:
        notices.warning(
            "Training stored no column names, so %s is taken in its own order: %s",
            *(role, listed(given.feature_names, 4)),
        )
    else:
        notices.warning(
            "There are no column names in %s, so it is taken in the order of training: %s. "
            "A file, a data frame or loaded data is matched by name.",
            *(role, listed(trained.feature_names, 4)),
        )


def _with_labels_like(data: DomainData, like: Trained) -> DomainData:
    """The same task and the same spellings, also of a number: 1, 1.0 and "1" are one class."""
    data = spelt_like(data, like)
    if like.task == "regression":
        return data if data.task == like.task else data.relabelled(data.y, data.domain, like.task)
    if data.task != like.task:
        data = data.relabelled(data.y, data.domain, like.task)
    known = set(like.class_names)
    if known.issuperset(data.class_names):
        return data
    spellings: dict[str, list[Any]] = {}
    for name in like.class_names:
        spellings.setdefault(_number_key(name), []).append(name)
    respelt = [
        alike[0]
        if name not in known and len(alike := spellings.get(_number_key(name), [])) == 1
        else name
        for name in data.class_names
    ]
    if respelt == data.class_names:
        return data
    if isinstance(like.class_names[0], str):
        respelt = list(map(as_text, respelt))
    elif any(isinstance(name, str) for name in respelt):
        return data  # no class of numbers can stand beside these, and the notice will name them
    return data.relabelled(np.array([*respelt, None], object)[data.class_ids], data.domain)


def _number_key(name: Any) -> str:
    text = as_text(name)
    if text.lower() in TRUTH:
        return text.lower()
    return value_key(text) if text[-1:].isdigit() and not text[:1].isalpha() else text


def _is_list_of_text(source: Any) -> bool:
    flat = isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 1
    filled = (each for each in source if as_text(each)) if flat else iter(())
    return flat and len(source) > 0 and isinstance(next(filled, ""), str | os.PathLike)


def _length(source: Any, role: str) -> int:
    if not hasattr(source, "__len__") or isinstance(source, dict):
        raise DomiError(
            f"{role} must be a path, a data frame, an array or a DomainData, not "
            f"{type(source).__name__}"
        )
    return len(source)
