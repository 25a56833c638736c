"""The choice of a reader, by a path's suffix or a folder's content."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.types import is_frame
from domi_jax.data.benchmarks.drugood import open_drugood
from domi_jax.data.benchmarks.iwildcam import find_iwildcam, open_iwildcam
from domi_jax.data.camera_traps.camtrap_dp import FILE_NAME, is_camtrap_dp, open_camtrap_dp
from domi_jax.data.camera_traps.coco import is_coco, open_coco
from domi_jax.data.images.decoding import SUFFIXES
from domi_jax.data.images.folders import list_files, read_folder, read_loose_images
from domi_jax.data.npz import read_npz
from domi_jax.data.reading import Reading, Source
from domi_jax.data.tables.columns import PARQUET_SUFFIXES, Cells
from domi_jax.data.tables.delimited import long_cells, read_delimited
from domi_jax.data.tables.roles import expected_names
from domi_jax.data.tables.text_files import read_json

_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
IMAGE_FOLDER = "an image folder"
_FRAME = "the data frame"


def name_of(source: Any) -> str:
    return _FRAME if is_frame(source) else str(source)


def open_source(source: Any, reading: Reading) -> Source:
    """The readers that need pyarrow, openpyxl or tfds are imported late, as those are slow."""
    is_workbook = name_of(source).lower().endswith(_WORKBOOKS)
    if reading.options.sheet and not is_workbook and reading.encoding is None:
        raise DomiError(f"{keyword('sheet')} applies only to a workbook")
    if is_frame(source):
        from domi_jax.data.tables.typed import frame_cells

        return _table("a data frame", frame_cells(source, _FRAME))
    if not isinstance(source, str | os.PathLike):
        raise DomiError(
            f"load takes a path or a data frame, not a {type(source).__name__}; for arrays use "
            "DomainData(x, y, domain)"
        )
    if not os.fspath(source):
        raise DomiError("the path to the data is empty")
    if str(source).startswith("tfds:"):
        from domi_jax.data.benchmarks.tfds_examples import open_tfds

        return open_tfds(str(source).removeprefix("tfds:"))
    path = Path(source).expanduser()
    if path.is_dir():
        return _open_folder(path, reading)
    if not path.is_file():
        raise DomiError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    return _open_file(path, reading)


def _open_folder(path: Path, reading: Reading) -> Source:
    if root := find_iwildcam(path):
        return open_iwildcam(root, reading.options)
    if (package := path / FILE_NAME).is_file() and is_camtrap_dp(document := read_json(package)):
        return open_camtrap_dp(package, document, reading.options)
    files = list_files(path)
    # Spark keeps unfinished files under _temporary.
    parts = [f for f in files if f.lower().endswith(PARQUET_SUFFIXES) and "/_" not in f"/{f}"]
    if parts and not any(file.lower().endswith(SUFFIXES) for file in files):
        from domi_jax.data.tables.parquet import read_parquet

        return _table("a folder of Parquet files", read_parquet(path, parts))
    read = read_loose_images if reading.needs == "inputs" else read_folder
    return Source(IMAGE_FOLDER, {"train": partial(read, path, files)})


def open_table(
    path: Path, expected: Sequence[str], sheet: str | None = None, every_row: bool = False
) -> tuple[str, Cells] | None:
    """Its format in words and its cells, if it is a table. `expected` names help find a header."""
    name = path.name.lower()
    if name.removesuffix(".gz").endswith(_DELIMITED):
        return "a text table", read_delimited(path, expected, every_row)
    if name.removesuffix(".gz").endswith(_JSON_LINES):
        from domi_jax.data.tables.typed import read_json_lines

        return "JSON Lines", read_json_lines(path)
    if name.endswith(_WORKBOOKS):
        from domi_jax.data.tables.workbook import read_workbook

        return "a workbook", read_workbook(path, expected, sheet, every_row)
    if name.endswith(PARQUET_SUFFIXES):
        from domi_jax.data.tables.parquet import read_parquet

        return "a Parquet table", read_parquet(path)
    return None


def _open_file(path: Path, reading: Reading) -> Source:
    every_row = reading.needs == "inputs"
    texts = reading.options.encoder is not None or reading.known.embedding is not None
    with long_cells() if texts else nullcontext():
        table = open_table(path, expected_names(reading), reading.options.sheet, every_row)
    if table:
        return _table(*table)
    name = path.name.lower()
    if name.endswith(".npz"):
        return Source("a NumPy archive", {"train": partial(read_npz, path)})
    if name.removesuffix(".gz").endswith(".json"):
        if is_camtrap_dp(document := read_json(path)):
            return open_camtrap_dp(path, document, reading.options)
        return (open_coco if is_coco(document) else open_drugood)(path, document, reading.options)
    if name.endswith(SUFFIXES) and reading.needs == "inputs":
        return Source("an image", {"train": partial(read_loose_images, path.parent, [path.name])})
    suffixes = ", ".join(
        (*_DELIMITED, ".csv.gz", *_JSON_LINES, *_WORKBOOKS, *PARQUET_SUFFIXES, ".npz", ".json")
    )
    raise DomiError(f"{path} is in no known format; give a folder, tfds:NAME or one of {suffixes}")


def _table(description: str, table: Cells) -> Source:
    return Source(description, {"train": lambda reading: table})
