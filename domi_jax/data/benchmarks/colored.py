"""DomainBed's Colored MNIST, whose colour predicts the label well, but not in every domain."""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import check_count
from domi_jax.core.files import PathLike
from domi_jax.core.seeds import generator
from domi_jax.data.benchmarks.base_images import base_images

WRONG_LABELS = 0.25
WRONG_COLOURS = {"+90%": 0.1, "+80%": 0.2, "-90%": 0.9}
"""By domain, which is named for how well the colour agrees with the label."""


def colored_mnist(source: PathLike = "tfds", seed: int = 0) -> DomainData:
    """All of MNIST in three domains, as uint8 `[n, 28, 28, 2]` with the digit in one channel.

    The label is whether the digit is below 5, flipped in a quarter of the rows. So the shape gives
    at most 75%, and the colour 90%, 80% and 10%.

    Args:
        source: "tfds", "sample", or a folder with MNIST's IDX files.
        seed: decides the domains and the flips.
    """
    check_count("seed", seed, low=0)
    base, random = base_images("mnist", source), generator(seed, "colored mnist")
    count = len(base.labels)
    domain = random.permutation(count) % len(WRONG_COLOURS)
    y = (base.labels < 5) ^ (random.random(count) < WRONG_LABELS)
    colour = y ^ (random.random(count) < np.array(list(WRONG_COLOURS.values()))[domain])
    x = base.images[..., None] * np.eye(2, dtype=np.uint8)[colour.astype(int), None, None]
    return DomainData(x, y.astype(int), np.array(list(WRONG_COLOURS))[domain])
