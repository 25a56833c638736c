"""Generate a folder in the WILDS iWildCam v2.0 format. Its photos are synthetic.

python experiments/make_iwildcam_like.py OUT [--scale 0.05]

Cameras differ in size as the real ones do, each has its own background and its own few species,
and species are skewed, with class 0 an empty scene. An animal is a small pattern of colours.
"""

import argparse
import uuid
from pathlib import Path
from statistics import NormalDist

import numpy as np
from PIL import Image

from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.errors import DomiError, check_count, check_share
from domi_jax.core.files import write_atomically
from domi_jax.core.seeds import generator

HEADER = ("split", "location_remapped", "sequence_remapped", "y", "datetime", "filename")
SPECIES_PER_CAMERA = 12
MIN_PHOTOS = 2
IN_DISTRIBUTION_SHARE = 0.05


def camera_sizes(cameras: int, scale: float) -> np.ndarray:
    """Log-normal quantiles: at full scale, 323 cameras hold from about 10 to 10,000 photos."""
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / cameras) for rank in range(cameras)])
    return np.maximum(np.rint(scale * np.exp(5.8 + 1.15 * quantiles)), MIN_PHOTOS).astype(int)


def make(
    out: Path,
    scale: float = 0.05,
    cameras: int = 323,
    classes: int = 182,
    size: int = 32,
    seed: int = 0,
) -> int:
    """Write the folder, and return the number of photos."""
    check_share("--scale", scale)
    check_count("--cameras", cameras, low=7)
    check_count("--classes", classes, low=2)
    check_count("--size", size, low=8, high=448)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise DomiError(f"{out} is not an empty folder; name a new one")
    (out / "train").mkdir(parents=True)

    rng = generator(seed, "iwildcam")
    animals = [_pattern(rng, size // 2, Image.Resampling.NEAREST) for _ in range(classes)]
    abundance = 1 / np.arange(1, classes + 1) ** 1.3
    abundance /= abundance.sum()
    held_out = ["val"] * round(0.1 * cameras) + ["test"] * round(0.15 * cameras)
    roles = rng.permutation(held_out + ["train"] * (cameras - len(held_out))).tolist()
    rows: list[tuple] = []
    for camera, photos in enumerate(rng.permutation(camera_sizes(cameras, scale))):
        background = 64 + _pattern(rng, size, Image.Resampling.BICUBIC) / 2
        species = rng.choice(classes, min(classes, SPECIES_PER_CAMERA), replace=False, p=abundance)
        mix = abundance[species] * rng.gamma(2, size=len(species))
        for index, label in enumerate(rng.choice(species, photos, p=mix / mix.sum()).tolist()):
            name = f"{uuid.UUID(bytes=rng.bytes(16))}.jpg"
            photo = _photo(rng, background, animals[label] if label else None)
            photo.save(out / "train" / name, quality=90)
            split = _split(rng, roles[camera]) if index else roles[camera]
            rows.append((split, camera, len(rows), label, "2013-01-01 12:00:00.000", name))
    write_atomically(out / "RELEASE_v2.0.txt", "Synthetic data in the iWildCam v2.0 format.\n")
    columns = dict(zip(HEADER, zip(*rows, strict=True), strict=True))
    write_atomically(out / "metadata.csv", columns_as_csv(columns))
    return len(rows)


def _split(rng: np.random.Generator, role: str) -> str:
    draw = int(rng.random() / IN_DISTRIBUTION_SHARE)
    return ("id_val", "id_test")[draw] if role == "train" and draw < 2 else role


def _pattern(rng: np.random.Generator, size: int, resampling: Image.Resampling) -> np.ndarray:
    cells = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8))
    return np.asarray(cells.resize((size, size), resampling), np.float32)


def _photo(
    rng: np.random.Generator, background: np.ndarray, animal: np.ndarray | None
) -> Image.Image:
    scene = background.copy()
    if animal is not None:
        top, left = rng.integers(len(scene) - len(animal) + 1, size=2)
        scene[top : top + len(animal), left : left + len(animal)] = animal
    scene = scene * rng.uniform(0.7, 1.1) + rng.normal(0, 8, scene.shape)
    return Image.fromarray(scene.clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--scale", type=float, default=0.05, help="1 gives about 200,000 photos")
    parser.add_argument("--cameras", type=int, default=323, help="the number of domains")
    parser.add_argument("--classes", type=int, default=182, help="rare ones may never appear")
    parser.add_argument("--size", type=int, default=32, help="pixels a side")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same folder")
    arguments = parser.parse_args()
    try:
        count = make(**vars(arguments))
    except (DomiError, OSError) as error:
        parser.error(str(error))
    print(f"wrote {count:,} photos from {arguments.cameras} cameras to {arguments.out}")


if __name__ == "__main__":
    main()
