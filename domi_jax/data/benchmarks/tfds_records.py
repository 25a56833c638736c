"""The serialised examples of a tensorflow-datasets data set, reached without TensorFlow."""

import os
import struct
import threading
from importlib.util import find_spec
from pathlib import Path

import tensorflow_datasets as tfds
from tensorflow_datasets.core import naming, read_only_builder, registered

from domi_jax.core.errors import DomiError
from domi_jax.data.bad_rows import short_message
from domi_jax.data.benchmarks.download import quiet_downloads_with_timeout, tfds_folder

_FRAME = struct.Struct("<QI")  # a TFRecord's length and the length's checksum
_CHECKSUM_BYTES = 4


def prepared_builder(name: str) -> tfds.core.DatasetBuilder:
    """The data set `name`, or in the folder `name`; downloaded and prepared if need be."""
    try:
        if (Path(name).expanduser() / "dataset_info.json").is_file():
            return tfds.builder_from_directory(Path(name).expanduser())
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
