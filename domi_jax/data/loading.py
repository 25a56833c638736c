"""`load` and `load_splits`: the choice of a reader, and what all readers share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_choice
from domi_jax.core.files import PathLike
from domi_jax.core.progress import Progress, silent
from domi_jax.data.bad_rows import listed, one_line
from domi_jax.data.benchmarks.drugood import open_drugood
from domi_jax.data.benchmarks.iwildcam import find_iwildcam, open_iwildcam
from domi_jax.data.images.folders import read_folder
from domi_jax.data.loaded import LoadedData, Reading, Source
from domi_jax.data.npz import read_npz
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.roles import read_table

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_PARQUET_SUFFIXES = (".parquet", ".pq")
# What the formats call their official validation and test sets, which hold unseen domains.
_OTHER_NAMES = {"validation": ("val", "ood_val", "valid", "dev"), "test": ("ood_test",)}


def load(
    path: PathLike,
    options: LoadOptions | None = None,
    *,
    split: str = "train",
    like: DomainData | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> LoadedData:
    """Read an image folder, a table, an .npz file, iWildCam, DrugOOD or "tfds:NAME".

    Args:
        path: the file or folder.
        options: how to read it. Its fields also work as keywords: `domain_column="site"`.
        split: "train", "validation", "test" or the format's own name, if it has splits.
        like: data read before, such as the training set. The result gets the same feature
            columns, categories and image shape, so that one model fits both.
        progress: told how far the checking of images or molecules has come.
    """
    reading = Reading(_merged(options, settings), like, progress)
    with _file_errors(path):
        source = _open(path, reading.options)
        return _read(path, source, split, reading)


def load_splits(
    path: PathLike,
    options: LoadOptions | None = None,
    *,
    like: DomainData | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Splits:
    """As `load`, with the official validation and test sets, or None where there are none."""
    reading = Reading(_merged(options, settings), like, progress)
    with _file_errors(path):
        source = _open(path, reading.options)
        train = _read(path, source, "train", reading)
        validation, test = (
            _read(path, source, split, replace(reading, like=train))
            if _own_name(source, split)
            else None
            for split in ("validation", "test")
        )
    # Some data sets withhold the labels of their test set, which then cannot score anything.
    validation, test = (
        None if part is not None and part.y is None and train.y is not None else part
        for part in (validation, test)
    )
    return Splits(train, validation, test, source.description)


def _merged(options: LoadOptions | None, settings: dict[str, Any]) -> LoadOptions:
    if not isinstance(options, LoadOptions | None):
        raise DomiError(f"options must be a LoadOptions, not {options!r}")
    for name in settings:
        check_choice("option", name, (field.name for field in fields(LoadOptions)))
    return replace(options or LoadOptions(), **settings)


@contextmanager
def _file_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DomiError(f"cannot read {error.filename or path}: {one_line(error)}") from error
    except MemoryError as error:
        raise DomiError(f"{path} does not fit in this machine's memory") from error


def _open(name: PathLike, options: LoadOptions) -> Source:
    if not isinstance(name, str | os.PathLike):
        raise DomiError(
            f"load takes a path, not a {type(name).__name__}; for arrays and data frames use "
            "DomainData(x, y, domain)"
        )
    if not os.fspath(name):
        raise DomiError("the path to the data is empty")
    if str(name).startswith("tfds:"):
        from domi_jax.data.benchmarks.tfds_examples import open_tfds  # slow to import

        return open_tfds(str(name).removeprefix("tfds:"))
    path = Path(name).expanduser()
    if path.is_dir():
        if root := find_iwildcam(path):
            return open_iwildcam(root, options)
        return Source("an image folder", {"train": partial(read_folder, path)})
    if not path.is_file():
        raise DomiError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")

    suffix = path.suffix.lower()
    if suffix in _TEXT_SUFFIXES:
        table = read_delimited(path, options.domain_column or "domain")
        return Source("a text table", {"train": partial(read_table, table)})
    if suffix in _PARQUET_SUFFIXES:
        from domi_jax.data.tables.parquet import read_parquet  # slow to import

        return Source("a Parquet table", {"train": partial(read_table, read_parquet(path))})
    if suffix == ".npz":
        return Source("a NumPy archive", {"train": partial(read_npz, path)})
    if suffix == ".json":
        return open_drugood(path, options)
    suffixes = ", ".join((*_TEXT_SUFFIXES, *_PARQUET_SUFFIXES, ".npz", ".json"))
    raise DomiError(f"{path} is in no known format; give a folder, tfds:NAME or one of {suffixes}")


def _own_name(source: Source, split: str) -> str | None:
    names = (split, *_OTHER_NAMES.get(split, ()))
    return next((name for name in names if name in source.splits), None)


def _read(path: PathLike, source: Source, split: str, reading: Reading) -> LoadedData:
    name = _own_name(source, split)
    if name is None:
        raise DomiError(f"{path} has no split {split!r}; it has {listed(source.splits) or 'none'}")
    data, like = source.splits[name](reading), reading.like
    if like is not None and data.x.shape[1:] != like.x.shape[1:]:
        raise DomiError(
            f"{path} has rows of shape {data.x.shape[1:]}, but the training data's are "
            f"{like.x.shape[1:]}"
        )
    return data
