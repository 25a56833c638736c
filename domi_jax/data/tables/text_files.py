"""Text files, gzipped or not: their text, and JSON and JSON Lines."""

import codecs
import gzip
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from domi_jax.core.arrow_buffers import strings_from
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.columns.arrow import typed_cells
from domi_jax.data.columns.cells import Cells

MAX_TEXT_BYTES = 2**31
MAX_GUNZIPPED_BYTES = 2**30
MAX_JSON_DEPTH = 32
MAX_JSON_KEYS = 10_000
MAX_JSON_CELLS = 2**28  # lines × keys, since a key that a line lacks is a missing value
_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "windows-1252")
_BEST_DEFLATE_RATIO = 1032
_ALL_BUT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++')


def read_text(path: Path, encoding: str | None = None) -> str:
    return read_utf8(path, encoding).decode()


def read_utf8(path: Path, encoding: str | None = None) -> bytes:
    """A file in its declared `encoding`; else in UTF-8, UTF-16 with its mark, or Windows-1252."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise DomiError(f"{path} is over the {MAX_TEXT_BYTES:,} bytes allowed for text")
    content = _gunzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    if not content:
        raise DomiError(f"{path} is empty")
    if encoding is not None or not _is_utf8_text(content):
        content = _decoded(path, content, encoding).encode(errors="replace")
    if len(content) > MAX_TEXT_BYTES:  # a column could outgrow Arrow's offsets
        raise DomiError(f"{path} is over the {MAX_TEXT_BYTES:,} bytes allowed for text, in UTF-8")
    # Joined files have a byte-order mark in the middle, and DOS ends with Ctrl-Z.
    content = content.removeprefix(codecs.BOM_UTF8)
    if codecs.BOM_UTF8[:1] in content:  # one byte is found much sooner than three
        content = content.replace(codecs.BOM_UTF8, b"")
    return content if encoding else content.removesuffix(b"\x1a")


def _is_utf8_text(content: bytes) -> bool:
    try:
        strings_from(np.array([0, len(content)]), content).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return b"\0" not in content


def _decoded(path: Path, content: bytes, encoding: str | None) -> str:
    from bs4.dammit import UnicodeDammit  # slow to import

    if encoding is not None:
        try:
            return content.decode(encoding)
        except (LookupError, ValueError) as error:
            raise DomiError(f"cannot read {path} in its declared encoding: {error}") from error
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    lossy = decoded.contains_replacement_characters
    if decoded.original_encoding not in _ENCODINGS or lossy or "\0" in text:
        raise DomiError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    if decoded.original_encoding == "windows-1252":
        _warn_if_partly_utf8(path, content)
    return text


def _warn_if_partly_utf8(path: Path, content: bytes) -> None:
    """As after files are joined. Few letters of Windows-1252 make valid UTF-8 by chance."""
    text = content.decode(errors="replace")
    invalid = text.count("\ufffd")
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    if 10 * valid > invalid:
        line = text.count("\n", 0, text.find("\ufffd")) + 1
        notices.warning(
            f"{path} is partly UTF-8, but not in line {line}, so all of it is read as Windows-1252 "
            "and letters such as é come out as Ã©; save all of it as UTF-8"
        )


def _gunzipped(path: Path) -> bytes:
    too_large = f"{path} unpacks to more than the {MAX_GUNZIPPED_BYTES:,} bytes allowed"
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            # The last four bytes state the size, which spares unpacking most files that exceed it.
            size = packed.seek(0, os.SEEK_END)
            packed.seek(max(0, size - 4))
            stated = int.from_bytes(packed.read(), "little")
            if MAX_GUNZIPPED_BYTES < stated <= size * _BEST_DEFLATE_RATIO:
                raise DomiError(f"{too_large}, or is cut short")
            packed.seek(0)
            content = file.read(MAX_GUNZIPPED_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DomiError(f"cannot unpack {path}: {short_message(error)}") from error
    if len(content) > MAX_GUNZIPPED_BYTES:
        raise DomiError(too_large)
    return content


def _check_nesting(path: Path, text: str) -> None:
    """Refuse JSON so deep that it could exhaust the stack of a parser."""
    brackets = np.frombuffer(_ALL_BUT_BRACKETS.sub("", text).encode(), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_JSON_DEPTH:
        raise DomiError(f"{path} is nested deeper than the {MAX_JSON_DEPTH} levels allowed")


def read_json(path: Path) -> Any:
    text = read_text(path)
    _check_nesting(path, text)
    return _parse_json(str(path), text)


def _parse_json(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DomiError(f"{place} is not valid JSON: {short_message(error)}") from error


def read_json_lines(path: Path) -> Cells:
    """A table with a row for each line, and a column for each key that any line has."""
    text = read_text(path)
    _check_nesting(path, text)
    columns: dict[str, list[object]] = {}
    line_numbers: list[int] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        record = _parse_json(f"{path}, line {number},", line)
        if not isinstance(record, dict):
            raise DomiError(f"{path}, line {number}, is no JSON object of names and values")
        for key, value in record.items():
            column = columns.setdefault(key, [])
            column += [None] * (len(line_numbers) - len(column))
            column.append(value)
        line_numbers.append(number)
        if len(columns) > MAX_JSON_KEYS:
            raise DomiError(f"{path} has more than the {MAX_JSON_KEYS:,} different keys allowed")
        if len(columns) * len(line_numbers) > MAX_JSON_CELLS:
            raise DomiError(f"{path} has more than the {MAX_JSON_CELLS:,} cells allowed")
    if not columns:
        raise DomiError(f"{path} has no rows")
    padded = ((key, c + [None] * (len(line_numbers) - len(c))) for key, c in columns.items())
    return typed_cells(padded, BadRows(str(path), "line", np.array(line_numbers)), path.parent)
