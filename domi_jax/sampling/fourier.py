"""Random Fourier features (Rahimi and Recht 2007), which turn MMD into a distance of means."""

from functools import lru_cache
from typing import Any

import numpy as np

from domi_jax.core.errors import check_count, check_positive
from domi_jax.core.seeds import generator
from domi_jax.sampling.options import read_features


def mmd_features(rows: Any, bandwidth: float, dimension: int = 512, seed: int = 0) -> np.ndarray:
    """Map `[n, d]` rows to `float32[n, dimension]`, so that z(a)·z(b) ≈ exp(−‖a−b‖²/2σ²).

    The distance between two domains' mean features then estimates their MMD. The map depends
    only on `seed`, `d`, `dimension` and `bandwidth` (σ), so rows can arrive in pieces.
    """
    check_positive("bandwidth", bandwidth)
    check_count("dimension", dimension)
    points = read_features(rows)
    frequencies, phases = _waves(points.shape[1], dimension, seed)
    turns = points @ (frequencies / bandwidth) + phases
    # Whole turns go in float64, so that the far quicker float32 cosine loses nothing.
    turns -= np.rint(turns)
    return np.cos(turns.astype(np.float32) * np.float32(2 * np.pi)) * (2 / dimension) ** 0.5


@lru_cache(maxsize=2)
def _waves(d: int, dimension: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and phases, in turns. Each wave comes as a sine and cosine pair: less noise."""
    rng = generator(seed, "fourier features")
    pair, second = np.divmod(np.arange(dimension), 2)
    frequencies = rng.standard_normal((d, pair[-1] + 1)) / (2 * np.pi)
    return frequencies[:, pair], rng.random(pair[-1] + 1)[pair] + second / 4
