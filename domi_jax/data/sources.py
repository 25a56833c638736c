"""Chooses a reader by a path's suffix or a folder's content, and runs it.

The readers that need Parquet, openpyxl or tensorflow-datasets are imported late, as those are slow
to import.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.formatting import listed
from domi_jax.core.progress import silent
from domi_jax.core.types import Frame, is_frame
from domi_jax.data.bad_rows import short_message
from domi_jax.data.benchmarks.drugood import open_drugood
from domi_jax.data.benchmarks.wilds import METADATA, check_no_other_wilds_set, open_wilds
from domi_jax.data.camera_traps import camtrap_dp, coco
from domi_jax.data.columns.arrow import frame_cells
from domi_jax.data.columns.cells import PARQUET_SUFFIXES, Cells
from domi_jax.data.embedding import embedded, encoder_for
from domi_jax.data.images.decoding import SUFFIXES
from domi_jax.data.images.folders import list_files, read_folder, read_loose_images
from domi_jax.data.npz import read_npz
from domi_jax.data.reading import OpenedSource, ReadRequest, SplitReader
from domi_jax.data.tables.delimited import long_cells, read_delimited
from domi_jax.data.tables.grid import without_margins
from domi_jax.data.tables.roles import expected_names, read_table
from domi_jax.data.tables.text_files import read_json, read_json_lines

IMAGE_FOLDER = "an image folder"
_FRAME = "the data frame"
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")


def read_source(path: PathLike | Frame, request: ReadRequest, split: str = "train") -> DomainData:
    """One split of a file, a folder or a data frame, with the labels that it holds itself."""
    with file_errors(path):
        data = read_split(path, open_for(path, request), split, request)
    pa.default_memory_pool().release_unused()  # a table's cells took more than its data does
    return data


def open_for(path: PathLike | Frame, request: ReadRequest) -> OpenedSource:
    """As `open_source`, unless the rows are for an old model that brings its own reader."""
    reader = request.trained.reader
    return reader.open(path, request) if reader else open_source(path, request)


def read_split(
    path: PathLike | Frame, source: OpenedSource, split: str, request: ReadRequest
) -> DomainData:
    """Read one split, and record the call, so that the data can be read again."""
    if (name := source.split_name(split)) is None:
        splits = listed(source.splits) or "none"
        raise DomiError(f"{source_name(path)} has no split {split!r}; it has {splits}")
    data = run_reader(source_name(path), source.splits[name], request)
    data.place = source_name(path)
    if isinstance(path, str | os.PathLike) and not str(path).startswith("tfds:"):
        path = user_path(path).absolute()
        data.place = path.resolve().name
    call = (path, replace(request, progress=silent), split)
    data.provenance = data.provenance and data.provenance._replace(call=call)
    return data


def run_reader(place: str, read: SplitReader, request: ReadRequest) -> DomainData:
    """What `read` gives, as data. Photos and texts go through the encoder, if there is one."""
    trained = request.encoding
    if (encoder := encoder_for(request)) is not None:
        request = replace(request, encoder=encoder, encoding=trained and trained.photo_encoding)
    content = read(request)
    # The rows' positions count within the table that is kept with them, so cut that first.
    content = without_margins(content) if isinstance(content, Cells) else content
    data = read_table(content, request) if isinstance(content, Cells) else content
    if isinstance(content, Cells) and request.labels_follow and data.provenance:
        data.provenance = data.provenance._replace(table=content)
    if encoder is not None:
        data = embedded(data, request, trained, place)
    if trained is not None:
        check_shape(place, data.x.shape[1:], trained)
    return data


def check_shape(place: str, shape: tuple[int, ...], trained: Encoding) -> None:
    if shape != trained.shape:
        raise DomiError(
            f"{place} has rows of shape {shape}, but the training data's are {trained.shape}"
        )


def source_name(source: object) -> str:
    """What messages call it."""
    return _FRAME if is_frame(source) else str(source)


@contextmanager
def file_errors(path: object) -> Iterator[None]:
    """Turn the system's errors while reading `path` into a `DomiError`."""
    try:
        yield
    except OSError as error:
        place = error.filename or source_name(path)
        raise DomiError(f"cannot read {place}: {short_message(error)}") from error
    except MemoryError as error:
        raise DomiError(f"{source_name(path)} does not fit in this machine's memory") from error


def open_source(source: object, request: ReadRequest) -> OpenedSource:
    """Tell the format of a file, a folder, a data frame or "tfds:NAME", and find its splits."""
    is_workbook = source_name(source).lower().endswith(_WORKBOOKS)
    if request.options.sheet and not is_workbook and request.encoding is None:
        raise DomiError(f"{keyword('sheet')} applies only to a workbook")
    if is_frame(source):
        return OpenedSource.of_table("a data frame", frame_cells(source, _FRAME))
    if not isinstance(source, str | os.PathLike):
        raise DomiError(
            f"load takes a path or a data frame, not a {type(source).__name__}; for arrays use "
            "DomainData(x, y, domain)"
        )
    if not os.fspath(source):
        raise DomiError("the path to the data is empty")
    if str(source).startswith("tfds:"):
        from domi_jax.data.benchmarks.tfds_source import open_tfds

        return open_tfds(str(source).removeprefix("tfds:"))
    path = user_path(source)
    if path.is_dir():
        return _open_folder(path, request)
    if not path.is_file():
        raise DomiError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    return _open_file(path, request)


def open_table(
    path: Path, expected: Sequence[str], sheet: str | None = None, every_row: bool = False
) -> tuple[str, Cells] | None:
    """Its format in words and its cells, if it is a table. `expected` names help find a header."""
    name = path.name.lower()
    if name.removesuffix(".gz").endswith(_DELIMITED):
        return "a text table", read_delimited(path, expected, every_row)
    if name.removesuffix(".gz").endswith(_JSON_LINES):
        return "JSON Lines", read_json_lines(path)
    if name.endswith(_WORKBOOKS):
        from domi_jax.data.tables.workbook import read_workbook

        return "a workbook", read_workbook(path, expected, sheet, every_row)
    if name.endswith(PARQUET_SUFFIXES):
        from domi_jax.data.tables.parquet import read_parquet

        return "a Parquet table", read_parquet(path)
    return None


def _open_folder(path: Path, request: ReadRequest) -> OpenedSource:
    if source := open_wilds(path, request.options):
        return source
    check_no_other_wilds_set(path)
    package = path / camtrap_dp.FILE_NAME
    if package.is_file() and (source := camtrap_dp.open_package(package, read_json(package))):
        return source
    files = list_files(path)
    # Spark keeps unfinished files under _temporary.
    parts = [f for f in files if f.lower().endswith(PARQUET_SUFFIXES) and "/_" not in f"/{f}"]
    if parts and not any(file.lower().endswith(SUFFIXES) for file in files):
        from domi_jax.data.tables.parquet import read_parquet

        return OpenedSource.of_table("a folder of Parquet files", read_parquet(path, parts))
    read = read_loose_images if request.needs == "inputs" else read_folder
    return OpenedSource(IMAGE_FOLDER, {"train": partial(read, path, files)})


def _open_file(path: Path, request: ReadRequest) -> OpenedSource:
    options, to_predict = request.options, request.needs == "inputs"
    # The metadata of WILDS stands for its images, unless the user says what the inputs are.
    names_inputs = options.feature_columns or options.image_root or request.trained.columns
    if path.name == METADATA and not names_inputs and (wilds := open_wilds(path.parent, options)):
        return wilds
    has_encoder = request.options.encoder is not None or request.trained.embedding is not None
    with long_cells() if has_encoder else nullcontext():
        table = open_table(path, expected_names(request), request.options.sheet, to_predict)
    if table:
        description, cells = table
        return OpenedSource.of_table(description, cells)
    name = path.name.lower()
    if name.endswith(".npz"):
        return OpenedSource("a NumPy archive", {"train": partial(read_npz, path)})
    if name.removesuffix(".gz").endswith(".json"):
        document = read_json(path)
        source = camtrap_dp.open_package(path, document) or coco.open_coco(path, document)
        return source or open_drugood(path, document, request.options)
    if name.endswith(SUFFIXES) and to_predict:
        read = partial(read_loose_images, path.parent, [path.name])
        return OpenedSource("an image", {"train": read})
    suffixes = ", ".join(
        (*_DELIMITED, ".csv.gz", *_JSON_LINES, *_WORKBOOKS, *PARQUET_SUFFIXES, ".npz", ".json")
    )
    raise DomiError(f"{path} is in no known format; give a folder, tfds:NAME or one of {suffixes}")
