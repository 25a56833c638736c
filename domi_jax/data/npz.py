"""NumPy archives with the arrays x, domain and optionally y. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.columns.cells import MAX_UNPACKED_BYTES, Cells, Column, as_text
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.roles import NAME_OPTIONS, TableReader

_SIGNS_OF_DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read_npz(path: Path, request: ReadRequest) -> DomainData:
    options = request.options
    options.allow_only(NAME_OPTIONS, "an .npz file")
    arrays = _read_arrays(path)
    domain = options.domain_column or "domain"
    label = options.label_column or next((key for key in ("y", "label") if key in arrays), None)
    keys = [domain] if label is None else [domain, label]
    if request.needs != "domains":
        keys = [key for key in keys if key in arrays]
    if missing := [key for key in ("x", *keys) if key not in arrays]:
        raise DomiError(f"{path} has no array {listed(missing)}; its arrays are {listed(arrays)}")
    x = arrays["x"]
    if x.dtype.kind not in "biuf" or x.ndim not in (2, 3, 4) or x.size == 0:
        raise DomiError(
            f"{path}: x must hold numbers, as vectors [n, d] or images [n, h, w, c], not "
            f"{x.dtype} of shape {x.shape}"
        )
    columns = {key: _column(path, key, arrays[key], len(x)) for key in keys}
    table = Cells(columns, BadRows(str(path), "index", np.arange(len(x))), path.parent)
    return with_array(TableReader(table, request.with_options(label_column=label)), x)


def with_array(reader: TableReader, x: np.ndarray) -> DomainData:
    """The reader's table of domains and labels, with the inputs `x`."""
    if x.dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = x.astype(np.float32, copy=False)
        for row in np.flatnonzero(~np.isfinite(rounded).all(axis=tuple(range(1, x.ndim)))):
            reader.table.bad.add(row, "x holds NaN or an infinite value")
    data, trained = reader.with_inputs(x), reader.request.encoding
    return data if trained is None else data.with_offsets(trained.offsets)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            if sum(_declared_bytes(path, archive, name) for name in members) > MAX_UNPACKED_BYTES:
                raise DomiError(
                    f"{path} unpacks to more than the {MAX_UNPACKED_BYTES:,} bytes allowed"
                )
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in members
            }
    except DomiError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise DomiError(f"cannot read {path} as an .npz archive: {short_message(error)}") from error


def _declared_bytes(path: Path, archive: zipfile.ZipFile, name: str) -> int:
    """The size that an array's header states, known before anything is unpacked."""
    with archive.open(name) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise DomiError(
            f"{path}: {name.removesuffix('.npy')!r} holds pickled objects, which could run code; "
            "save it as numbers, or as text with .astype(str)"
        )
    return abs(math.prod(shape)) * dtype.itemsize


def _column(path: Path, key: str, values: np.ndarray, rows: int) -> Column:
    if values.shape not in ((rows,), (rows, 1)):
        raise DomiError(
            f"{path}: {key} must have one value per row of x ({rows}), not {values.shape}"
        )
    if values.dtype.kind in "biuf":
        return np.ma.array(values.ravel())
    return TextColumn(map(as_text, values.ravel().tolist()))
