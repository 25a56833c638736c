"""Two benchmarks of upright MNIST: by writer, with QMNIST's labels, and DomainBed's colours."""

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.files import PathLike
from domi_jax.core.seeds import generator
from domi_jax.data.benchmarks.base_images import (
    BaseImages,
    base_images,
    find_idx,
    read_idx,
    search_folders,
)

_LABEL_FILES = ("qmnist-train-labels-idx2-int", "qmnist-test-labels-idx2-int")
_DIGIT_COLUMN, _WRITER_COLUMN, _COLUMNS = 0, 2, 8
_WHERE_FROM = (
    f"the writers are in QMNIST's {_LABEL_FILES[0]}.gz and {_LABEL_FILES[1]}.gz, from "
    "https://github.com/facebookresearch/qmnist; put both beside MNIST's four IDX files and pass "
    "that folder"
)
WRONG_LABELS = 0.25
WRONG_COLOURS = {"+90%": 0.1, "+80%": 0.2, "-90%": 0.9}
"""By domain, which is named for how well the colour agrees with the label."""


def writers(source: PathLike, seed: int = 0, *, development: bool = False) -> Splits:
    """MNIST with one domain per writer, tested on writers that training never sees.

    Args:
        source: a folder with MNIST's IDX files and QMNIST's two label files.
        seed: decides which tenth of each training writer's rows is the validation set.
        development: test on a held-out fifth of the training writers, for tuning.
    """
    check_count("seed", seed, low=0)
    base, writer = images_with_writers(source)
    in_training = np.arange(len(writer)) < base.train_size
    training_writers = np.unique(writer[in_training])
    if development:
        held_out = generator(seed, "writers", "held out").permutation(training_writers)[::5]
        in_test = in_training & np.isin(writer, held_out)
    else:
        in_test = ~np.isin(writer, training_writers)
    rows = generator(seed, "writers", "rows").permutation(np.flatnonzero(in_training & ~in_test))
    # Every tenth row in writer order takes a tenth of each writer, to within one row.
    tenth = rows[np.argsort(writer[rows], kind="stable")][9::10]
    parts = np.setdiff1d(rows, tenth), np.sort(tenth), np.flatnonzero(in_test)
    if not all(map(len, parts)):
        raise DomiError(f"{source} has too few writers for training, validation and test")
    train, validation, test = (DomainData(base.images[p], base.labels[p], writer[p]) for p in parts)
    return Splits(train, validation, test, f"{base.source} with QMNIST's writers")


def images_with_writers(source: PathLike) -> tuple[BaseImages, np.ndarray]:
    """MNIST's images, and the writer of each."""
    if source in ("tfds", "sample"):
        raise DomiError(f"source {source!r} has no writers: {_WHERE_FROM}")
    base = base_images("mnist", source)
    columns = []
    for name, digits in zip(_LABEL_FILES, np.split(base.labels, [base.train_size]), strict=True):
        paths = (find_idx(folder, name) for folder in search_folders("mnist", source))
        path = next(filter(None, paths), None)
        if path is None:
            raise DomiError(f"{source} lacks {name}.gz: {_WHERE_FROM}")
        # QMNIST's test set starts with MNIST's and goes on for 50,000 more.
        table = read_idx(path)[: len(digits)]
        if table.shape != (len(digits), _COLUMNS) or (table[:, _DIGIT_COLUMN] != digits).any():
            raise DomiError(f"{path} does not line up with the MNIST labels in {source}")
        columns.append(table[:, _WRITER_COLUMN])
    return base, np.concatenate(columns).astype(np.int32)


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
