"""The upright MNIST and Fashion-MNIST images, and the IDX files that hold them."""

import gzip
import hashlib
import math
import os
import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from domi_jax.core.errors import DomiError, check_choice
from domi_jax.core.files import PathLike, user_path
from domi_jax.data.benchmarks.download import download

SIDE = 28
CLASSES = 10
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
SAMPLE_FOLDER = Path(__file__).parents[1] / "sample"

_TITLES = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST"}
_SUBFOLDERS = {
    "mnist": ("mnist", "MNIST", "MNIST/raw"),
    "fashion_mnist": ("fashion_mnist", "fashion-mnist", "FashionMNIST", "FashionMNIST/raw"),
}
# The start of each unzipped file's SHA-256, in the order of FILES.
_PUBLISHED = {
    "mnist": ("ba891046e6505d7a", "65a50cbbf4e906d7", "0fa7898d509279e4", "ff7bcfd416de3373"),
    "fashion_mnist": (
        "c59f468a2f672dc8",
        "bad3541b69d91243",
        "5b4141f0afbad91e",
        "0402a96d92fd2663",
    ),
}
MAX_IDX_BYTES = 2**30
_IDX_TYPES: dict[int, np.dtype] = {0x08: np.dtype("u1"), 0x0C: np.dtype(">i4")}


@dataclass(frozen=True, eq=False)
class BaseImages:
    """The training split followed by the test split; a base id is a position in both arrays.

    Attributes:
        digest: of the four files.
        source: where they came from, in words. Runs are identified by these words.
    """

    images: np.ndarray
    labels: np.ndarray
    train_size: int
    digest: str
    source: str


def base_images(name: str, source: PathLike) -> BaseImages:
    """The images of `name` from "tfds", "sample" or a folder, read once per process."""
    check_choice("dataset", name, _TITLES)
    if source == "tfds":
        return _downloaded(name)
    route = "sample" if source == "sample" else "folder"
    paths = _idx_paths(name, SAMPLE_FOLDER if route == "sample" else source)
    return _read(name, route, paths, tuple(path.stat().st_mtime_ns for path in paths))


def search_folders(name: str, source: PathLike) -> list[Path]:
    """Where a folder source may keep the files of `name`, most specific first."""
    if not isinstance(source, str | os.PathLike) or not user_path(source).is_dir():
        raise DomiError(f"source {str(source)!r} is not 'tfds', 'sample' or an existing folder")
    root = user_path(source).absolute()
    return [*(root / subfolder for subfolder in _SUBFOLDERS[name]), root]


def _idx_paths(name: str, source: PathLike) -> tuple[Path, ...]:
    by_folder = [
        [find_idx(folder, file) for file in FILES] for folder in search_folders(name, source)
    ]
    best = min(by_folder, key=lambda paths: paths.count(None))
    if missing := [file for file, path in zip(FILES, best, strict=True) if path is None]:
        raise DomiError(
            f"{source} lacks {', '.join(missing)} (gzipped or not); put the four IDX files of "
            f"{_TITLES[name]} there or in a subfolder named {name}"
        )
    return tuple(filter(None, best))


@lru_cache(maxsize=2)
def _downloaded(name: str) -> BaseImages:
    paths = download(name)
    return _read(name, "tfds", tuple(paths[f"{file}.gz"] for file in FILES), ())


@lru_cache(maxsize=4)
def _read(
    name: str, route: str, paths: tuple[Path, ...], modified_times: tuple[int, ...]
) -> BaseImages:
    """`modified_times` only keys the cache, so that a changed file is read again."""
    arrays = [read_idx(path) for path in paths]
    checksums = tuple(hashlib.sha256(idx_bytes(array)).hexdigest()[:16] for array in arrays)
    for other in _PUBLISHED.keys() - {name}:
        for path, checksum in zip(paths, checksums, strict=True):
            if checksum in _PUBLISHED[other]:
                raise DomiError(
                    f"{path} belongs to {_TITLES[other]}, but the dataset asked for is {name}; "
                    f"ask for {other}, or give a folder that holds {_TITLES[name]}"
                )
    for start in (0, 2):
        _check_pair(arrays[start], arrays[start + 1], paths[start], paths[start + 1])
    images, labels = np.concatenate(arrays[::2]), np.concatenate(arrays[1::2]).astype(np.int32)
    images.flags.writeable = labels.flags.writeable = False
    sizes = f"{len(arrays[0]):,} + {len(arrays[2]):,} images"
    caveat = "" if checksums == _PUBLISHED[name] else f", not the published {_TITLES[name]}"
    source = {
        "tfds": "tensorflow-datasets",
        "sample": f"bundled sample ({len(images):,} of 70,000 images)",
        "folder": f"IDX files{caveat} ({sizes})",
    }[route]
    return BaseImages(images, labels, len(arrays[0]), "".join(checksums), source)


def _check_pair(images: np.ndarray, labels: np.ndarray, image_path: Path, label_path: Path) -> None:
    if images.shape[1:] != (SIDE, SIDE) or images.dtype != np.uint8:
        raise DomiError(f"{image_path} must hold {SIDE}×{SIDE} byte images, not {images.shape}")
    if labels.shape != images.shape[:1] or labels.min() < 0 or labels.max() >= CLASSES:
        raise DomiError(
            f"{label_path} must hold one label from 0 to {CLASSES - 1} for each of the "
            f"{len(images):,} images in {image_path.name}"
        )


def find_idx(folder: Path, name: str) -> Path | None:
    """The file `name` in `folder`: plain, gzipped, or with the dot that some unzippers leave."""
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    return next(filter(Path.is_file, (folder / spelling for spelling in spellings)), None)


def read_idx(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            # Browsers unzip a download and keep its name, so the suffix proves nothing.
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            return _parse_idx(gzip.GzipFile(fileobj=file) if zipped else file, path)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise DomiError(f"cannot read {path} as an IDX file: {error}") from error


def idx_bytes(array: np.ndarray) -> bytes:
    """A uint8 or big-endian int32 array as an IDX file."""
    code = next(code for code, dtype in _IDX_TYPES.items() if dtype == array.dtype)
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def _parse_idx(file: BinaryIO | gzip.GzipFile, path: Path) -> np.ndarray:
    """The format is a type code, big-endian dimensions, and then the values."""
    zero, code, rank = struct.unpack(">HBB", file.read(4))
    if zero or code not in _IDX_TYPES or not 1 <= rank <= 3:
        raise DomiError(f"{path} is not an IDX file of bytes or 32-bit integers")
    shape = struct.unpack(f">{rank}I", file.read(4 * rank))
    size = math.prod(shape) * _IDX_TYPES[code].itemsize
    if not 0 < size <= MAX_IDX_BYTES:
        raise DomiError(f"{path} declares {size:,} bytes; from 1 to {MAX_IDX_BYTES:,} are allowed")
    content = file.read(size + 1)
    if len(content) != size:
        raise DomiError(f"{path} does not hold the {size:,} bytes that it declares; fetch it again")
    return np.frombuffer(content, _IDX_TYPES[code]).reshape(shape)
