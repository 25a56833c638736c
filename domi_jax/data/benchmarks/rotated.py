"""Rotated MNIST and Rotated Fashion-MNIST, with an optional planted shortcut."""

import hashlib
from collections.abc import Iterable

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_count, check_share
from domi_jax.core.files import PathLike
from domi_jax.core.rows import LazyRows
from domi_jax.core.seeds import generator
from domi_jax.data.benchmarks.base_images import CLASSES, SIDE, BaseImages, base_images

_DEFAULT_SIZES = {"train": 2000, "validation": 400}
_HELD_BACK_PARTS = 6  # a sixth of the training images is for validation, and one for development
_MARK_SIDE = 4


class RotatedRows(LazyRows):
    """uint8 images `[n, 28, 28, 1]`, rotated when read.

    Attributes:
        base_ids: each row's upright image, numbered through the training and test splits.
        angles: each row's anticlockwise angle in degrees.
        marks: the class that each row's planted mark names, or None without a shortcut.
    """

    def __init__(
        self, base: BaseImages, base_ids: np.ndarray, angles: np.ndarray, marks: np.ndarray | None
    ) -> None:
        self._base, self.base_ids, self.angles, self.marks = base, base_ids, angles, marks
        self.shape = (len(base_ids), SIDE, SIDE, 1)
        self.dtype = np.dtype(np.uint8)

    def read(self, rows: np.ndarray) -> np.ndarray:
        from domi_jax.data.benchmarks.rotation import rotate  # late, since it imports JAX

        images = rotate(self._base.images[self.base_ids[rows]], self.angles[rows])
        if self.marks is not None:
            images |= _mark_stencils()[self.marks[rows]]
        return images[..., None]

    def subset(self, rows: np.ndarray) -> "RotatedRows":
        marks = None if self.marks is None else self.marks[rows]
        return RotatedRows(self._base, self.base_ids[rows], self.angles[rows], marks)

    def fingerprint(self, rows: np.ndarray) -> str:
        # These decide every pixel, and unlike the pixels they do not depend on rounding.
        digest = hashlib.sha256(self._base.digest.encode())
        for array in (self.base_ids, self.angles, self.marks):
            digest.update(b"" if array is None else array.astype("<i4").tobytes())
        return digest.hexdigest()


def rotated(
    name: str = "mnist",
    source: PathLike = "tfds",
    seed: int = 0,
    *,
    angles: Iterable[int] = range(15, 76),
    test_angles: Iterable[int] = (0, 90),
    train_per_domain: int | None = None,
    validation_per_domain: int | None = None,
    test_per_domain: int | None = None,
    development: bool = False,
    shortcut: float = 0.0,
) -> Splits:
    """A benchmark whose domains are angles. Its three splits share no upright image.

    Args:
        name: "mnist" or "fashion_mnist".
        source: "tfds" (download), "sample" (bundled) or a folder of IDX files.
        seed: decides the pools of images, each domain's draw from them, and the marks.
        angles: the training and validation domains, in whole degrees.
        test_angles: the test domains.
        train_per_domain: by default 2,000, or as many as the source allows.
        validation_per_domain: by default 400, or as many as the source allows.
        test_per_domain: by default all test images.
        development: test on a held-back part of the training split, for tuning.
        shortcut: if above 0, every image gets a mark that names a class: the true one in this
            share of each training and validation domain, and a random one at test.
    """
    check_count("seed", seed, low=0)
    if shortcut != 0:
        check_share("shortcut", shortcut)
    angles = _checked_angles("angles", angles)
    test_angles = _checked_angles("test_angles", test_angles)
    base = base_images(name, source)
    pools = _pools(base, seed, development)

    def split(role: str, domains: list[int], size: int | None) -> DomainData:
        pool = pools[role]
        if size is None:
            size = min(len(pool), _DEFAULT_SIZES.get(role, len(pool)))
        check_count(f"{role}_per_domain, with the {base.source},", size, high=len(pool))
        ids, marks = [], []
        for angle in domains:
            rng = generator(seed, "rotated", role, angle)
            ids.append(rng.choice(pool, size, replace=False))
            if shortcut:
                share = None if role == "test" else shortcut
                marks.append(_draw_marks(rng, base.labels[ids[-1]], share))
        domain = np.repeat(domains, size)
        x = RotatedRows(base, np.concatenate(ids), domain, np.concatenate(marks) if marks else None)
        return DomainData(x, base.labels[x.base_ids], domain)

    return Splits(
        split("train", angles, train_per_domain),
        split("validation", angles, validation_per_domain),
        split("test", test_angles, test_per_domain),
        base.source,
    )


def planted_marks(data: DomainData | None) -> np.ndarray:
    """The class that each row's mark names."""
    if data is None or not isinstance(data.x, RotatedRows) or data.x.marks is None:
        raise DomiError("the level spurious needs data with a planted mark, such as shortcut_mnist")
    return data.x.marks


def _checked_angles(option: str, angles: Iterable[int]) -> list[int]:
    angle_list = list(angles) if isinstance(angles, Iterable) else []
    for angle in angle_list:
        check_count(f"each of {option}", angle, low=-360, high=360)
    if not angle_list or len(set(angle_list)) < len(angle_list):
        raise DomiError(f"{option} must list one or more distinct angles, not {angles!r}")
    return [int(angle) for angle in angle_list]


def _pools(base: BaseImages, seed: int, development: bool) -> dict[str, np.ndarray]:
    """Disjoint base ids for each split to draw from."""
    part = base.train_size // _HELD_BACK_PARTS
    if part == 0:
        raise DomiError(f"the {base.source} need {_HELD_BACK_PARTS} or more training images")
    order = generator(seed, "rotated", "pools").permutation(base.train_size)
    validation, train, test = order[:part], order[part:], np.arange(len(order), len(base.labels))
    if development:
        test, train = train[:part], train[part:]
    return {"train": train, "validation": validation, "test": test}


def _draw_marks(rng: np.random.Generator, labels: np.ndarray, share: float | None) -> np.ndarray:
    """The label in `share` of the rows and another class elsewhere; any class if it is None."""
    if share is None:
        return rng.integers(CLASSES, size=len(labels))
    is_true = rng.permutation(len(labels)) < round(share * len(labels))
    return np.where(is_true, labels, (labels + rng.integers(1, CLASSES, len(labels))) % CLASSES)


def _mark_stencils() -> np.ndarray:
    """A white square per class: 0 to 4 along the top edge, 5 to 9 along the bottom."""
    stencils = np.zeros((CLASSES, SIDE, SIDE), np.uint8)
    for mark, stencil in enumerate(stencils):
        edge, place = divmod(mark, 5)
        top, left = edge * (SIDE - _MARK_SIDE), place * (SIDE - _MARK_SIDE) // 4
        stencil[top : top + _MARK_SIDE, left : left + _MARK_SIDE] = 255
    return stencils
