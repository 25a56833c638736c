"""COCO Camera Traps: one JSON object with `images`, `annotations` and `categories`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.camera_traps.photos import OPTIONS, PhotoRecords, read_photos
from domi_jax.data.camera_traps.sightings import Sightings, links, numbered_groups, positions_among
from domi_jax.data.columns.cells import as_text
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.reading import OpenedSource, ReadRequest

Record = dict[str, Any]
DESCRIPTION = "COCO Camera Traps JSON"
_TRUE = ("true", "1")


def open_coco(path: Path, document: object) -> OpenedSource | None:
    """None if the JSON `document` is in another format."""
    if not isinstance(document, dict) or "images" not in document or "split" in document:
        return None
    return OpenedSource(DESCRIPTION, {"train": partial(read_coco, path, document)})


def read_coco(path: Path, document: Record, request: ReadRequest) -> DomainData:
    request.options.allow_only(OPTIONS, DESCRIPTION)
    if "detection_categories" in document:
        raise DomiError(
            f"{path} is MegaDetector's output, which has no locations and no true labels; give "
            "the photos as a folder for each camera"
        )
    if not (images := _records(path, document, "images")):
        raise DomiError(f"{path} lists no images")
    key = request.options.domain_column or "location"
    places = _column(images, key)
    if request.needs == "domains" and not places.sizes.any():
        fields = listed(dict.fromkeys(name for image in images[:1000] for name in image))
        raise DomiError(
            f"{path} gives no {quoted(key)} for its images, so there are no domains to choose "
            f"among. Add a location to each image, or name the field that tells the cameras apart "
            f"with {keyword('domain_column')}; its images have {fields}"
        )
    bad = BadRows(str(path), "record", np.arange(1, len(images) + 1))
    locations = places if key == "location" else _column(images, "location")
    sequences = numbered_groups(locations, _column(images, "seq_id"))
    for row in np.flatnonzero(_is_true(images, "corrupt")):
        bad.add(row, "the image is marked as corrupt")
    categories = _records(path, document, "categories")
    names = _column(categories, "name")
    classes = dict(zip(_ids(path, categories, "categories"), names, strict=True))
    # The format keeps category 0 for empty frames, unless the file plainly has another for them.
    named = (name for name in names if column_key(name) == "empty")
    empty = next(named, classes.get("0") or "empty")
    places = places if places.sizes.any() else places.mapped(lambda _: ONE_DOMAIN)
    sightings = Sightings.none(len(images), empty)
    photos = PhotoRecords(
        bad, path.parent, _column(images, "file_name"), places, sequences, sightings
    )
    if request.needs != "inputs":
        ids = _ids(path, images, "images")
        classes["0"] = classes.get("0") or empty
        photos.sightings = _sightings(photos, _records(path, document, "annotations"), ids, classes)
    return read_photos(photos, request)


def _sightings(
    photos: PhotoRecords, annotations: list[Record], ids: TextColumn, classes: dict[str, str]
) -> Sightings:
    """What was seen in each photo. `ids` are the photos', and `classes` are by category id."""
    images, categories = _column(annotations, "image_id"), _column(annotations, "category_id")
    rows, labels = positions_among(images, ids), categories.mapped(lambda c: classes.get(c, ""))
    is_listed, is_named = rows >= 0, labels.sizes > 0
    unknown = is_listed & ~is_named
    for row, category in zip(rows[unknown], categories.take(unknown), strict=True):
        photos.bad.add(row, "an annotation names no known category", quoted(category))
    if unlisted := images.take(~is_listed).tolist():
        notices.warning(
            f"{photos.bad.place}: passed over {counted(len(unlisted), 'annotation')} of "
            f"images that it does not list: {listed(unlisted, 3)}"
        )
    of_sequence = _is_true(annotations, "sequence_level_annotation")
    own, shared = is_listed & is_named & ~of_sequence, is_listed & is_named & of_sequence
    shape = len(ids), labels.distinct_count
    by_sequence = links(photos.sequences[rows[shared]], labels.codes[shared], shape)
    in_photo = links(rows[own], labels.codes[own], shape)
    return Sightings(
        labels.distinct, photos.sightings.empty, in_photo, by_sequence[photos.sequences]
    )


def _records(path: Path, document: Record, key: str) -> list[Record]:
    records = document.get(key) or []
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise DomiError(f"{path}: {key!r} must be a list of objects, as in COCO Camera Traps")
    return records


def _ids(path: Path, records: list[Record], key: str) -> TextColumn:
    """Those of the `records`, which must all differ."""
    ids = _column(records, "id")
    # Codes count up from 0, so before the first repeat each is its record's position.
    if len(faulty := np.flatnonzero((ids.sizes == 0) | (ids.codes != np.arange(len(ids))))):
        at = int(faulty[0])
        if not ids[at]:
            raise DomiError(f"{path}: record {at + 1} of {key!r} has no id")
        raise DomiError(
            f"{path}: records {ids.codes[at] + 1} and {at + 1} of {key!r} have the "
            f"same id, {quoted(ids[at])}, so annotations could mean either"
        )
    return ids


def _is_true(records: list[Record], key: str) -> np.ndarray:
    return _column(records, key).where(lambda cell: cell.lower() in _TRUE)


def _column(records: list[Record], key: str) -> TextColumn:
    values = (record.get(key, "") for record in records)
    # For the types of nearly all values, `as_text` comes to the same but takes longer.
    return TextColumn(str(v).strip() if type(v) in (str, int, bool) else as_text(v) for v in values)
