"""Hashes of rows."""

import hashlib
from collections.abc import Iterable

import numpy as np


def digest_codes(contents: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(
        b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8"
    )


def mixed(codes: np.ndarray) -> np.ndarray:
    """The step of SplitMix64 (Steele, Lea and Flood 2014), which is one to one."""
    codes = codes + np.uint64(0x9E3779B97F4A7C15)
    codes = (codes ^ (codes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    codes = (codes ^ (codes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return codes ^ (codes >> np.uint64(31))
