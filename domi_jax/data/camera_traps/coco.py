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
from domi_jax.data.columns.cells import as_text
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
    places = [_text(image, key) for image in images]
    if request.needs == "domains" and not any(places):
        fields = listed(dict.fromkeys(name for image in images[:1000] for name in image))
        raise DomiError(
            f"{path} gives no {quoted(key)} for its images, so there are no domains to choose "
            f"among. Add a location to each image, or name the field that tells the cameras apart "
            f"with {keyword('domain_column')}; its images have {fields}"
        )
    places = places if any(places) else [ONE_DOMAIN] * len(places)
    bad = BadRows(str(path), "record", np.arange(1, len(images) + 1))
    numbers: dict[object, int] = {}
    sequences = np.empty(len(images), int)
    for row, image in enumerate(images):
        name = _text(image, "seq_id")
        burst = (_text(image, "location"), name) if name else row
        sequences[row] = numbers.setdefault(burst, len(numbers))
        if _text(image, "corrupt").lower() in _TRUE:
            bad.add(row, "the image is marked as corrupt")
    categories = _records(path, document, "categories")
    positions = _positions_by_id(path, categories, "categories")
    classes = {category: _text(categories[at], "name") for category, at in positions.items()}
    # The format keeps category 0 for empty frames, unless the file plainly has another for them.
    named = (name for name in classes.values() if column_key(name) == "empty")
    empty = next(named, classes.get("0") or "empty")
    files = [_text(image, "file_name") for image in images]
    photos = PhotoRecords(bad, path.parent, files, places, sequences, empty)
    if request.needs != "inputs":
        rows = _positions_by_id(path, images, "images")
        classes["0"] = classes.get("0") or empty
        _annotate(photos, _records(path, document, "annotations"), rows, classes)
    return read_photos(photos, request)


def _annotate(
    photos: PhotoRecords, annotations: list[Record], rows: dict[str, int], classes: dict[str, str]
) -> None:
    """Note what was seen in each photo. `rows` are by image id, and `classes` by category id."""
    of_sequences: dict[int, set[str]] = {}
    unlisted_images = []
    for annotation in annotations:
        image, category = _text(annotation, "image_id"), _text(annotation, "category_id")
        if (row := rows.get(image)) is None:
            unlisted_images.append(image)
        elif not classes.get(category):
            photos.bad.add(row, "an annotation names no known category", quoted(category))
        elif _text(annotation, "sequence_level_annotation").lower() in _TRUE:
            of_sequences.setdefault(int(photos.sequences[row]), set()).add(classes[category])
        else:
            photos.seen.setdefault(row, set()).add(classes[category])
    for row in np.flatnonzero(np.isin(photos.sequences, list(of_sequences))).tolist():
        photos.seen_in_sequence[row] = of_sequences[photos.sequences[row]]
    if unlisted_images:
        notices.warning(
            f"{photos.bad.place}: passed over {counted(len(unlisted_images), 'annotation')} of "
            f"images that it does not list: {listed(unlisted_images, 3)}"
        )


def _records(path: Path, document: Record, key: str) -> list[Record]:
    records = document.get(key) or []
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise DomiError(f"{path}: {key!r} must be a list of objects, as in COCO Camera Traps")
    return records


def _positions_by_id(path: Path, records: list[Record], key: str) -> dict[str, int]:
    positions: dict[str, int] = {}
    for at, record in enumerate(records):
        if not (record_id := _text(record, "id")):
            raise DomiError(f"{path}: record {at + 1} of {key!r} has no id")
        if positions.setdefault(record_id, at) != at:
            raise DomiError(
                f"{path}: records {positions[record_id] + 1} and {at + 1} of {key!r} have the "
                f"same id, {quoted(record_id)}, so annotations could mean either"
            )
    return positions


def _text(record: Record, key: str) -> str:
    value = record.get(key)
    return value.strip() if isinstance(value, str) else as_text(value)
