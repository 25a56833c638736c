"""Arrays between NumPy and Arrow, by their buffers.

Arrow's own conversions import pandas if it is installed, which takes as long as reading a large
table does.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def as_arrow(values: np.ndarray) -> pa.Array:
    """A vector of numbers or truth values."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))  # FITS is big-endian
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def as_numpy(values: pa.Array, null: object = 0) -> np.ndarray:
    """Numbers, truth values, dates or durations, with `null` for the missing ones."""
    validity, data = values.buffers()
    span = slice(values.offset, values.offset + len(values))
    if pa.types.is_boolean(values.type):
        array = _bits(data, span)
    elif pa.types.is_date32(values.type):
        array = np.frombuffer(data or b"", np.int32, span.stop)[span].astype("M8[D]")
    else:
        array = np.frombuffer(data or b"", _dtype(values.type), span.stop)[span]
    if not values.null_count:
        return array
    return np.where(_bits(validity, span), array, np.array(null, array.dtype))


def strings_of(cells: Iterable[str]) -> pa.Array:
    """Lone surrogates, as JSON and the names of files may have, are kept."""
    encoded = [cell.encode(errors="surrogatepass") for cell in cells]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    offsets, data = np.concatenate([[0], lengths.cumsum()]), b"".join(encoded)
    return strings_from(offsets.astype(np.int32) if len(data) < 2**31 else offsets, data)


def strings_from(
    offsets: np.ndarray, data: np.ndarray | bytes, valid: np.ndarray | None = None
) -> pa.Array:
    """The cells `data[offsets[i] : offsets[i + 1]]`, which are null unless they are `valid`."""
    kind = pa.string() if offsets.dtype == np.int32 else pa.large_string()
    buffers = [None if valid is None else _bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def offsets_and_bytes(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The reverse of `strings_from`. The first offset is 0."""
    _, offsets, data = strings.buffers()
    dtype = np.int32 if pa.types.is_string(strings.type) else np.int64
    if not len(strings):
        return np.zeros(1, dtype), np.zeros(0, np.uint8)
    ends = np.frombuffer(offsets, dtype, strings.offset + len(strings) + 1)[strings.offset :]
    used = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    return ends - ends[0] if ends[0] else ends, used


def list_of(strings: pa.Array) -> list[str]:
    """The reverse of `strings_of`."""
    try:
        return strings.to_pylist()
    except UnicodeDecodeError:
        encoded = strings.cast(pa.large_binary()).to_pylist()
        return [cell.decode(errors="surrogatepass") for cell in encoded]


def _dtype(kind: pa.DataType) -> np.dtype:
    if pa.types.is_temporal(kind):
        letter = "m" if pa.types.is_duration(kind) else "M"
        return np.dtype(f"{letter}8[{getattr(kind, 'unit', 'ms')}]")
    is_signed = pa.types.is_signed_integer(kind)
    letter = "f" if pa.types.is_floating(kind) else "i" if is_signed else "u"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def _bitmap(mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _bits(bitmap: pa.Buffer | None, span: slice) -> np.ndarray:
    packed = np.frombuffer(bitmap or b"", np.uint8)
    return np.unpackbits(packed, count=span.stop, bitorder="little")[span].view(bool)
