"""Write MNIST's training images as WRITER/DIGIT/IMAGE.png, to try the commands on real domains.

python experiments/export_writers.py MNIST_FOLDER OUT
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from domi_jax.core.errors import DomiError, check_count
from domi_jax.data.benchmarks.mnist_variants import images_with_writers


def export(source: Path, out: Path, writers: int | None = None) -> int:
    """Write the first `writers` training writers (all by default); return the image count."""
    if writers is not None:
        check_count("--writers", writers)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise DomiError(f"{out} is not an empty folder; name a new one")
    base, writer = images_with_writers(source)
    writer = writer[: base.train_size]
    rows = np.flatnonzero(np.isin(writer, np.unique(writer)[:writers]))
    for row in rows:
        folder = out / f"{writer[row]:04d}" / str(base.labels[row])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(base.images[row]).save(folder / f"{row:05d}.png")
    return len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="MNIST's IDX files and QMNIST's label files")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--writers", type=int, help="export only this many writers")
    arguments = parser.parse_args()
    try:
        count = export(arguments.source, arguments.out, arguments.writers)
    except (DomiError, OSError) as error:
        parser.error(str(error))
    print(f"wrote {count:,} images to {arguments.out}")


if __name__ == "__main__":
    main()
