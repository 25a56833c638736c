"""A tensorflow-datasets data set as domains, read without TensorFlow."""

import io
import os
import struct
import threading
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import naming, read_only_builder, registered

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import user_path
from domi_jax.core.formatting import listed
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.benchmarks.download import quiet_downloads_with_timeout, tfds_folder
from domi_jax.data.columns.cells import Cells, Column, as_text, vector_columns
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.images.rows import check_images
from domi_jax.data.npz import with_array
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.roles import NAME_OPTIONS, TableReader, read_table

Feature: TypeAlias = tfds.features.FeatureConnector
_FRAME = struct.Struct("<QI")  # a TFRecord's length and the length's checksum
_CHECKSUM_BYTES = 4


class SerialisedExamples:
    """One split's serialised examples by position, for any number of threads."""

    def __init__(self, builder: tfds.core.DatasetBuilder, split: str) -> None:
        self._lock = threading.Lock()
        self._source = None
        if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
            # tfds reads its default format only through TensorFlow, and only in order.
            paths = map(Path, builder.info.splits[split].filepaths)
            self._spans = [(path, *span) for path in paths for span in _spans(path)]
        else:
            raw = tfds.decode.DeserializeMethod.RAW_BYTES
            self._source = builder.as_data_source(split, deserialize_method=raw)

    def __len__(self) -> int:
        return len(self._spans if self._source is None else self._source)

    def __getitem__(self, index: int) -> bytes:
        if self._source is not None:
            with self._lock:
                return bytes(self._source[index])
        path, start, length = self._spans[index]
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)


def open_tfds(name: str) -> OpenedSource:
    builder = prepared_builder(name)
    readers = {split: partial(_read, builder, split) for split in map(str, builder.info.splits)}
    return OpenedSource(f"tensorflow-datasets {builder.info.full_name}", readers)


def _read(
    builder: tfds.core.DatasetBuilder, split: str, request: ReadRequest
) -> DomainData | Cells:
    place, options = f"tfds:{builder.info.name} (split {split!r})", request.options
    features = dict(_usable_features(builder.info.features, ""))
    # A table without rows, only to find features by name as columns are found.
    keys = Cells(
        dict.fromkeys(features, TextColumn([])), BadRows(place, "index", np.arange(0)), Path()
    )
    domain = keys.require(options.domain_column or "domain", "domain_column")
    label = keys.find("label")
    if options.label_column:
        label = keys.require(options.label_column, "label_column")
    names = [domain] if label is None else [domain, label]
    if not_scalar := [key for key in names if features[key].shape != ()]:
        raise DomiError(f"{place}: {listed(not_scalar)} must be one value per example")
    candidates = keys.matching(options.feature_columns or ["*"], "feature_columns")
    inputs = _input_keys(place, {key: features[key] for key in candidates if key not in names})
    image_files = [key for key in inputs if isinstance(features[key], tfds.features.Image)]

    records = _records(place, builder, split)
    values = _values(
        place, records, {k: features[k] for k in names + inputs if k not in image_files}
    )
    picture = inputs[0] if len(features[inputs[0]].shape) > 1 else None
    columns: dict[str, Column] = {}
    for key in values:
        if key != picture:
            columns.update(_columns(key, features[key], values[key]))
    # tfds marks a withheld label with -1.
    labels_withheld = label is not None and all(value == -1 for value in values[label])
    if label and labels_withheld:
        del columns[label]
        request = request.with_options(label_column=None)
    table = Cells(columns, BadRows(place, "index", np.arange(len(records))), Path())
    if picture is None:
        return read_table(table, request) if labels_withheld else table
    image_options = ("image_size",) if image_files else ()
    options.allow_only((*NAME_OPTIONS, "feature_columns", *image_options), place)
    reader = TableReader(table, request)
    if not image_files:
        return with_array(reader, np.stack(values[picture]))
    opener = partial(_open_image, records, tfds.features.FeaturesDict({picture: features[picture]}))
    positions = [str(index) for index in range(len(records))]
    return reader.with_inputs(check_images(opener, positions, table.bad, request))


def _usable_features(feature: Feature, key: str) -> Iterator[tuple[str, Feature]]:
    """The features of fixed shape and the images, with nested keys as "outer/inner"."""
    if isinstance(feature, tfds.features.FeaturesDict):
        for name, inner in feature.items():
            yield from _usable_features(inner, f"{key}/{name}" if key else name)
    elif isinstance(feature, tfds.features.Image) or (
        isinstance(feature, tfds.features.Tensor) and None not in feature.shape
    ):
        yield key, feature


def _input_keys(place: str, candidates: dict[str, Feature]) -> list[str]:
    """The one feature that is an image, or if there is none all of them."""
    pictures = [key for key, feature in candidates.items() if len(feature.shape) > 1]
    if len(pictures) > 1:
        raise DomiError(
            f"{place}: the inputs could be any of {listed(pictures)}; name one with "
            + keyword("feature_columns")
        )
    if not candidates:
        raise DomiError(f"{place} has no image and no feature of fixed shape to use as input")
    return pictures or sorted(candidates)


def _records(place: str, builder: tfds.core.DatasetBuilder, split: str) -> SerialisedExamples:
    try:
        records = SerialisedExamples(builder, split)
        if len(records):
            return records
    except (RuntimeError, NotImplementedError, ImportError) as error:
        raise DomiError(f"cannot read {place}: {short_message(error)}") from error
    raise DomiError(f"{place} has no examples")


def _values(
    place: str, records: SerialisedExamples, features: dict[str, Feature]
) -> dict[str, list[Any]]:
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


def _columns(key: str, feature: Feature, values: list[Any]) -> list[tuple[str, Column]]:
    if isinstance(feature, tfds.features.ClassLabel) and feature.num_classes:
        names = feature.names
        return [(key, TextColumn(names[value] if value >= 0 else "" for value in values))]
    if np.asarray(values[0]).dtype.kind not in "biuf":
        return [(key, TextColumn(map(as_text, values)))]
    numbers = np.ma.array(values)
    return vector_columns(key, numbers) if feature.shape else [(key, numbers)]


def _open_image(
    records: SerialisedExamples, parser: tfds.features.FeaturesDict, position: str
) -> BinaryIO:
    (key,) = parser.keys()
    decoders = {key: tfds.decode.SkipDecoding()}
    return io.BytesIO(parser.deserialize_example_np(records[int(position)], decoders=decoders)[key])


def prepared_builder(name: str) -> tfds.core.DatasetBuilder:
    """The data set `name`, or in the folder `name`; downloaded and prepared if need be."""
    try:
        if (user_path(name) / "dataset_info.json").is_file():
            return tfds.builder_from_directory(user_path(name))
        try:
            return read_only_builder.builder_from_files(name, data_dir=str(tfds_folder()))
        except registered.DatasetNotFoundError:
            return _prepare(name)
    except registered.DatasetNotFoundError as error:
        raise DomiError(f"tfds:{name} is neither registered nor in {tfds_folder()}") from error
    except Exception as error:  # a builder is foreign code, and may raise anything
        cause = short_message(error)
        if isinstance(error, ImportError):
            cause = f"it needs {error.name or 'TensorFlow'} installed"
        raise DomiError(
            f"cannot prepare tfds:{name} ({cause}); you can also prepare it elsewhere and pass "
            "tfds:FOLDER"
        ) from error


def _prepare(name: str) -> tfds.core.DatasetBuilder:
    # tfds.builder would ask a server for its list of community data sets on a misspelt name.
    parsed, arguments = naming.parse_builder_name_kwargs(name)
    builder = registered.imported_builder_cls(parsed.name)(
        data_dir=tfds_folder(),
        file_format="array_record" if find_spec("array_record") else "parquet",
        **arguments,
    )
    with quiet_downloads_with_timeout():
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    return builder


def _spans(path: Path) -> list[tuple[int, int]]:
    """The start and length of each record in a TFRecord file."""
    spans, start = [], 0
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        while start + _FRAME.size <= end:
            file.seek(start)
            length, _ = _FRAME.unpack(file.read(_FRAME.size))
            spans.append((start + _FRAME.size, length))
            start += _FRAME.size + length + _CHECKSUM_BYTES
    if start != end:
        raise DomiError(f"{path} is corrupt or cut short; prepare the data set again")
    return spans
