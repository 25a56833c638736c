"""The one hash of a row's content, and the shorter forms in which it is stored or compared.

Campaigns, fingerprints and the cache of embeddings hold these hashes, so none may ever change.
"""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from domi_jax.core.rows import Inputs

_HEX_DIGITS = 24
_VALUES_AT_ONCE = 2**22


def hash_row(content: bytes) -> bytes:
    """The SHA-256 of a row's numbers, its text, its pixels or its file."""
    return hashlib.sha256(content).digest()


def hex_digest(content: bytes) -> str:
    """The start of `hash_row` as text, for a JSON file."""
    return hash_row(content).hex()[:_HEX_DIGITS]


def hash_codes(contents: Iterable[bytes]) -> np.ndarray:
    """The start of each `hash_row` as a uint64, so that NumPy can sort and compare many rows."""
    return np.frombuffer(b"".join([hash_row(content)[:8] for content in contents]), "<u8")


def row_blocks(x: Inputs, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """All rows of `x`, or those `rows`, a few megabytes at a time, since `x` may be lazy."""
    step = max(1, _VALUES_AT_ONCE // int(np.prod(x.shape[1:])))
    for start in range(0, len(x if rows is None else rows), step):
        block = slice(start, start + step)
        yield x[block if rows is None else rows[block]]


def row_bytes(blocks: Iterable[np.ndarray]) -> Iterator[bytes]:
    """The `tobytes()` of each row of each block, without making an array of each row."""
    for block in blocks:
        flat = np.ascontiguousarray(block).reshape(len(block), -1)
        yield from flat.view(f"V{flat[0].nbytes}").ravel().tolist()


def combine_codes(columns: Iterable[np.ndarray], count: int) -> np.ndarray:
    """One uint64 for each of `count` rows, from a uint64 for each of their columns."""
    codes = np.zeros(count, np.uint64)
    for column in columns:
        codes = mix_bits(codes ^ column)
    return codes


def mix_bits(codes: np.ndarray) -> np.ndarray:
    """The step of SplitMix64 (Steele, Lea and Flood 2014), which is one to one."""
    codes = codes + np.uint64(0x9E3779B97F4A7C15)
    codes = (codes ^ (codes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    codes = (codes ^ (codes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return codes ^ (codes >> np.uint64(31))
