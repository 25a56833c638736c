"""Named seeds: each purpose gets its own stream, so changing one leaves the others alone.

The words of a purpose are hashed into its seed, so rewording one changes results.
"""

import hashlib

import numpy as np


def derive(seed: int, *purpose: str | int) -> int:
    """A 31-bit seed that depends on `seed` and on every part of `purpose`."""
    text = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))
