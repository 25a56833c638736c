"""The IDX format of MNIST: a type code, big-endian dimensions, then the values."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from domi_jax.core.errors import DomiError

MAX_IDX_BYTES = 2**30
_TYPES: dict[int, np.dtype] = {0x08: np.dtype("u1"), 0x0C: np.dtype(">i4")}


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
            return _parse(gzip.GzipFile(fileobj=file) if zipped else file, path)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise DomiError(f"cannot read {path} as an IDX file: {error}") from error


def idx_bytes(array: np.ndarray) -> bytes:
    """A uint8 or big-endian int32 array as an IDX file."""
    code = next(code for code, dtype in _TYPES.items() if dtype == array.dtype)
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def _parse(file: BinaryIO | gzip.GzipFile, path: Path) -> np.ndarray:
    zero, code, rank = struct.unpack(">HBB", file.read(4))
    if zero or code not in _TYPES or not 1 <= rank <= 3:
        raise DomiError(f"{path} is not an IDX file of bytes or 32-bit integers")
    shape = struct.unpack(f">{rank}I", file.read(4 * rank))
    size = math.prod(shape) * _TYPES[code].itemsize
    if not 0 < size <= MAX_IDX_BYTES:
        raise DomiError(f"{path} declares {size:,} bytes; from 1 to {MAX_IDX_BYTES:,} are allowed")
    content = file.read(size + 1)
    if len(content) != size:
        raise DomiError(f"{path} does not hold the {size:,} bytes that it declares; fetch it again")
    return np.frombuffer(content, _TYPES[code]).reshape(shape)
