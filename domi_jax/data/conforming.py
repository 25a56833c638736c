"""Brings rows that are already read into the encoding and the labels of the training data."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from domi_jax.core.arrays import RawTable
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.core.progress import Progress, notices
from domi_jax.core.rows import LazyRows
from domi_jax.core.spellings import column_key, name_finder
from domi_jax.core.types import Name
from domi_jax.data.columns import matrix, parsing
from domi_jax.data.columns.cells import as_text
from domi_jax.data.columns.frames import all_rows
from domi_jax.data.columns.numbers import plain_number
from domi_jax.data.columns.recoding import decode
from domi_jax.data.embedding import embedded, embedded_again, encoder_for, without_encoder
from domi_jax.data.images.depth import check_grey_range
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import DataOrModel, ReadRequest, spelt_like
from domi_jax.data.sources import check_shape, read_source
from domi_jax.encoders.lookup import stored_encoder

_UNIT_SCALE_MAX = 1.5  # pixels up to this are on the scale 0 to 1: resizing overshoots a little
BYTE_SCALE_MIN = 32  # a data set whose brightest pixel is above this is on the scale of bytes
_MAX_OUTLIER_SHARE = 0.01  # the share of pixels that may lie far outside the range of training
_IMAGES_SAMPLED = 64


def read_file_like(
    path: Path, like: DomainData, options: LoadOptions, progress: Progress
) -> DomainData:
    """The rows of a file or a folder, without labels, encoded as `like` is."""
    request = ReadRequest(options, progress, like.encoding, like, needs="inputs")
    return conform_inputs(read_source(path, request), request, str(path))


def conform_inputs(
    data: DomainData,
    request: ReadRequest,
    role: str,
    *,
    resize_files: bool = False,
    any_size: bool = False,
) -> DomainData:
    """`data` in the encoding of training, or an error that calls it `role`.

    Args:
        resize_files: image files that were loaded at another size get that of training.
        any_size: images may keep a size other than that of training.
    """
    trained = request.trained
    if trained.kind == "images":
        data = without_encoder(data)
    if trained.embedding and data.x.ndim == 4:
        if isinstance(data.x, ImageRows):
            data = _in_encoding(data, trained.photo_encoding, role, resize_files=True)
        data = embedded(data, replace(request, encoder=encoder_for(request)), trained, role)
    _check_same_encoder(data.encoding, trained, role)
    if trained.reader and data.x.ndim == 2:
        data, trained = trained.reader.conform(data, trained, role)
    embedding = data.encoding.embedding
    if embedding and trained.embedding and embedding.usage != trained.embedding.usage:
        data = embedded_again(data, request, role)
    data = _in_encoding(data, trained, role, resize_files)
    if not (any_size and data.x.ndim == 4):
        check_shape(role, data.x.shape[1:], trained)
    return data


def conform_labels(data: DomainData, like: DataOrModel) -> DomainData:
    """`data` with the task of training, and its spellings: 1, 1.0 and "1" are one class."""
    _check_same_names(data, like)
    data = spelt_like(_renamed_like(data, like), like)
    if data.task != like.task:
        data = data.relabelled(data.y, data.domain, like.task)
    trained_classes = set(like.class_names)
    if like.task == "regression" or trained_classes.issuperset(data.class_names):
        return data
    find = name_finder(like.class_names)

    def as_trained(name: Name) -> Name:
        """Even with `exact_names`, a file cannot show whether 1 or True was text or a value."""
        text = as_text(name)
        is_value = not np.isnan(plain_number(text.replace(",", "."), "point"))
        index = find(text.replace(",", ".")) if is_value and name not in trained_classes else None
        return name if index is None else like.class_names[index]

    classes = list(map(as_trained, data.class_names))
    if classes == data.class_names:
        return data
    if isinstance(like.class_names[0], str):
        classes = list(map(as_text, classes))
    elif any(isinstance(name, str) for name in classes):
        return data  # labels cannot mix text and numbers; a later notice names the unknown classes
    return data.relabelled(np.array([*classes, None], object)[data.class_ids], data.domain)


def _check_same_names(data: DomainData, like: DataOrModel) -> None:
    """Its predictions would count as wrong, and stand beside labels under another name."""
    retired = data.added.retired if data.added is not None else ()
    if names := [name for name in map(as_text, like.class_names) if name in retired]:
        raise DomiError(
            f"the model was trained before the campaign's classes were renamed, and still has "
            f"{listed(names, 3)}; train it again on the campaign"
        )


def _renamed_like(data: DomainData, like: DataOrModel) -> DomainData:
    """A file beside a campaign, such as its test set, still has the classes' earlier names."""
    earlier = list(like.renames)
    positions = list(map(name_finder(earlier, like.encoding.exact_names), data.class_names))
    if data.added is not None or all(position is None for position in positions):
        return data
    classes = [
        as_text(name) if position is None else like.renames[earlier[position]]
        for name, position in zip(data.class_names, positions, strict=True)
    ]
    return data.relabelled(np.array([*classes, None], object)[data.class_ids], data.domain)


def _check_same_encoder(given: Encoding, trained: Encoding, role: str) -> None:
    if (new := given.embedding) is None or (stored := trained.embedding) is None:
        return
    if new.own and stored.own and new != stored:
        # This raises unless the user's function still gives the vectors of both records.
        stored_encoder(stored, stored_encoder(new))
    elif new.checksum != stored.checksum:
        raise DomiError(
            f"{role} was embedded by {new.encoder}, otherwise than the training data by "
            f"{stored.encoder}; give its file, or load it with like="
        )
    if list(map(column_key, new.texts)) != list(map(column_key, stored.texts)):
        raise DomiError(
            f"{role} has vectors of the columns {listed(new.texts)}, and training had "
            f"{listed(stored.texts)}; give its file, or load it with like="
        )


def _in_encoding(data: DomainData, trained: Encoding, role: str, resize_files: bool) -> DomainData:
    if trained.reader and data.x.ndim == 4:
        data, trained = trained.reader.conform(data, trained, role)
    given = data.encoding
    if isinstance(data.x, ImageRows):
        check_grey_range(given, trained, role)
        files = data.x.encoded_as(trained, resize_files)
        return data.with_inputs(_on_training_scale(files, files.encoding(), trained, role), trained)
    if given.kind == trained.kind == "images":
        x = _on_training_scale(data.x, given, trained, role)
        return data if x is data.x else data.with_inputs(x, replace(trained, shape=given.shape))
    # Beside an embedding or a fingerprint, a model may have done without all columns.
    drops_columns = not trained.columns and (trained.embedding or trained.kind == "fingerprints")
    has_like_columns = drops_columns or bool(given.columns) == bool(trained.columns)
    same_kind = given.kind == trained.kind and has_like_columns
    if same_kind and given.fingerprint_radius != trained.fingerprint_radius:
        raise DomiError(f"{role} has other fingerprints than the training data; give its SMILES")
    if given.columns and drops_columns and same_kind and (given.embedding or not trained.embedding):
        return data.with_columns(data.column_values[:, :0], trained)
    if not given.columns or not trained.columns:
        return _matched_by_position(data, trained, role)
    if given.same_columns(trained):
        return data.with_columns(trained.filled(data.column_values), trained)
    return _matched_by_name(data, trained, role)


def _matched_by_position(data: DomainData, trained: Encoding, role: str) -> DomainData:
    """For when the new rows or the training data have no column names."""
    given = data.encoding
    data = data.with_offsets(trained.offsets)
    if given.shape != trained.shape:
        return data
    if given.columns:
        notices.warning(
            f"Training stored no column names, so {role} is taken in its own order: "
            f"{listed(given.feature_names, 4)}"
        )
    elif trained.columns:
        notices.warning(
            f"There are no column names in {role}, so it is taken in the order of training: "
            f"{listed(trained.feature_names, 4)}. A file, a data frame or loaded data is matched "
            "by name."
        )
        if isinstance(data.x, np.ndarray) and data.x.dtype == np.float32:
            return data.with_inputs(data.x, trained)  # with names, it can be encoded again
    return data


def _matched_by_name(data: DomainData, trained: Encoding, role: str) -> DomainData:
    """Decode the columns of `data`, and encode them again as those of training were."""
    # What looked like ticked boxes, such as "1,3", may have been a number in training.
    decimal = "comma" if any(column.ticked for column in data.encoding.columns) else "point"
    options = LoadOptions(decimal=decimal).with_settings_of(trained)
    table = decode(data, role).with_declared_missing(options.missing_values)
    try:
        parsed = parsing.parse_like(table, trained, options)
    except DomiError as error:
        raise DomiError(
            f"{error}. If its source has them, give that, or load it with like="
        ) from error
    x, _, exact = matrix.encode(table, parsed, all_rows(table), trained)
    recoded, raw = data.with_columns(x, trained), data.raw
    frame_rows = raw.frame_rows if raw.frame is None else raw.frame_rows[raw.rows]
    recoded.raw = RawTable(np.arange(len(x)), exact, raw.frame, frame_rows)
    return recoded


def _on_training_scale(
    x: np.ndarray | LazyRows, given: Encoding, trained: Encoding, role: str
) -> np.ndarray | LazyRows:
    """Pixels from 0 to 1, or from 0 to 255, as in training. Any other misfit is refused."""
    if given.pixel_range is None or trained.pixel_range is None:
        return x
    (low, high), (least, most) = given.pixel_range, trained.pixel_range
    were_bytes = x.dtype == np.uint8
    if were_bytes and most > _UNIT_SCALE_MAX and least >= 0:
        # A network divides uint8 by 255, which it did not do to the training images.
        x = np.asarray(x).astype(np.float32)
        low, high = float(x.min()), float(x.max())
    factor = 1.0
    if low >= 0 and least > 1 - _UNIT_SCALE_MAX and x.dtype != np.uint8:
        whole_numbers = not (np.asarray(x[:_IMAGES_SAMPLED]) % 1).any()
        if most <= _UNIT_SCALE_MAX < high <= 255 and (whole_numbers or high > BYTE_SCALE_MIN):
            factor = 1 / 255
        elif high <= _UNIT_SCALE_MAX and BYTE_SCALE_MIN < most <= 255 and not whole_numbers:
            factor = 255
    comparison = (
        f"{role} has pixels from {low:g} to {high:g}, and training had {least:g} to {most:g}"
    )
    if factor != 1:
        notices.warning(
            "%s, so they are %s by 255.", comparison, "divided" if factor < 1 else "multiplied"
        )
        return np.asarray(x) / np.float32(255) if factor < 1 else np.asarray(x) * np.float32(255)
    span = most - least
    lowest, highest = least - span / 2, most + 2 * span
    far_outside = (high > highest or low < lowest) and _many_outside(x, lowest, highest)
    not_centred = least < -span / 10 and low >= 0 and high <= _UNIT_SCALE_MAX
    faint = most > BYTE_SCALE_MIN and 0 < high <= most / 64 and not (were_bytes and most <= 255)
    if far_outside or not_centred or faint:
        raise DomiError(f"{comparison}; scale them as the training images were")
    return x


def _many_outside(x: np.ndarray | LazyRows, lowest: float, highest: float) -> bool:
    sample = np.asarray(x[:: len(x) // _IMAGES_SAMPLED + 1])
    sample = sample / 255 if sample.dtype == np.uint8 else sample
    return bool(np.mean((sample < lowest) | (sample > highest)) > _MAX_OUTLIER_SHARE)
