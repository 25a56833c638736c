"""A tensorflow-datasets data set as domains, given the keys of its domain and its label."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tensorflow_datasets as tfds

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.benchmarks.tfds_records import Records, prepared_builder
from domi_jax.data.columns.cells import Cells, Column, as_text, vector_columns
from domi_jax.data.images.rows import check_images
from domi_jax.data.npz import with_array
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.roles import NAME_OPTIONS, NamedRows, read_table


def open_tfds(name: str) -> OpenedSource:
    builder = prepared_builder(name)
    readers = {split: partial(_read, builder, split) for split in map(str, builder.info.splits)}
    return OpenedSource(f"tensorflow-datasets {builder.info.full_name}", readers)


def _read(builder: Any, split: str, reading: ReadRequest) -> DomainData | Cells:
    place, options = f"tfds:{builder.info.name} (split {split!r})", reading.options
    features = dict(_leaves(builder.info.features, ""))
    keys = Cells({key: [] for key in features}, BadRows(place, "index", np.arange(0)), Path())
    domain = keys.require(options.domain_column or "domain", "domain_column")
    label = keys.find("label")
    if options.label_column:
        label = keys.require(options.label_column, "label_column")
    names = [domain] if label is None else [domain, label]
    if wide := [key for key in names if features[key].shape != ()]:
        raise DomiError(f"{place}: {listed(wide)} must be one value per example")
    offered = keys.matching(options.feature_columns or ["*"], "feature_columns")
    inputs = _inputs(place, {key: features[key] for key in offered if key not in names})
    encoded = [key for key in inputs if isinstance(features[key], tfds.features.Image)]

    records = _records(place, builder, split)
    values = _values(place, records, {k: features[k] for k in names + inputs if k not in encoded})
    picture = inputs[0] if len(features[inputs[0]].shape) > 1 else None
    columns = dict(
        pair
        for key in values
        if key != picture
        for pair in _columns(key, features[key], values[key])
    )
    withheld = label is not None and all(value == -1 for value in values[label])  # as tfds does
    if label and withheld:
        del columns[label]
        reading = replace(reading, options=replace(options, label_column=None))
    table = Cells(columns, BadRows(place, "index", np.arange(len(records))), Path())
    if picture is None:
        return read_table(table, reading) if withheld else table
    options.allow_only((*NAME_OPTIONS, "feature_columns", *["image_size"] * len(encoded)), place)
    rows = NamedRows(table, reading)
    if not encoded:
        return with_array(rows, np.stack(values[picture]))
    opener = partial(_open_image, records, tfds.features.FeaturesDict({picture: features[picture]}))
    positions = [str(index) for index in range(len(records))]
    return rows.with_rows(check_images(opener, positions, table.bad, reading))


def _leaves(feature: Any, key: str) -> Iterator[tuple[str, Any]]:
    """The features of fixed shape and the images, with nested keys as "outer/inner"."""
    if isinstance(feature, tfds.features.FeaturesDict):
        for name, inner in feature.items():
            yield from _leaves(inner, f"{key}/{name}" if key else name)
    elif isinstance(feature, tfds.features.Image) or (
        isinstance(feature, tfds.features.Tensor) and None not in feature.shape
    ):
        yield key, feature


def _inputs(place: str, offered: dict[str, Any]) -> list[str]:
    pictures = [key for key, feature in offered.items() if len(feature.shape) > 1]
    if len(pictures) > 1:
        raise DomiError(
            f"{place}: the inputs could be any of {listed(pictures)}; name one with "
            + keyword("feature_columns")
        )
    if not offered:
        raise DomiError(f"{place} has no image and no feature of fixed shape to use as input")
    return pictures or sorted(offered)


def _records(place: str, builder: Any, split: str) -> Records:
    try:
        records = Records(builder, split)
        if len(records):
            return records
    except (RuntimeError, NotImplementedError, ImportError) as error:
        raise DomiError(f"cannot read {place}: {short_message(error)}") from error
    raise DomiError(f"{place} has no examples")


def _values(place: str, records: Records, features: dict[str, Any]) -> dict[str, list[Any]]:
    parser = tfds.features.FeaturesDict(features)
    values: dict[str, list[Any]] = {key: [] for key in features}
    for index in range(len(records)):
        try:
            example = parser.deserialize_example_np(records[index])
        except Exception as error:  # protobuf, array_record and tfds share no base class
            raise DomiError(
                f"cannot read {place}, index {index}: {short_message(error)}"
            ) from error
        for key, column in values.items():
            column.append(example[key])
    return values


def _columns(key: str, feature: Any, values: list[Any]) -> list[tuple[str, Column]]:
    if isinstance(feature, tfds.features.ClassLabel) and feature.num_classes:
        names = feature.names
        return [(key, [names[value] if value >= 0 else "" for value in values])]
    if np.asarray(values[0]).dtype.kind not in "biuf":
        return [(key, [as_text(value) for value in values])]
    return (
        vector_columns(key, np.ma.array(values)) if feature.shape else [(key, np.ma.array(values))]
    )


def _open_image(records: Records, parser: Any, position: str) -> BinaryIO:
    (key,) = parser.keys()
    decoders = {key: tfds.decode.SkipDecoding()}
    return io.BytesIO(parser.deserialize_example_np(records[int(position)], decoders=decoders)[key])
