"""Cut the bundled sample from the full MNIST and Fashion-MNIST: the first images of each class.

python experiments/tools/cut_sample.py MNIST_FOLDER FASHION_MNIST_FOLDER
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.files import write_atomically
from domi_jax.data.benchmarks.base_images import (
    CLASSES,
    FILES,
    SAMPLE_FOLDER,
    base_images,
    idx_bytes,
)

TRAIN_PER_CLASS, TEST_PER_CLASS = 600, 200


def cut(name: str, source: Path, out: Path) -> None:
    base = base_images(name, source)
    splits = np.split(np.arange(len(base.labels)), [base.train_size])
    arrays = []
    for ids, count in zip(splits, (TRAIN_PER_CLASS, TEST_PER_CLASS), strict=True):
        kept = np.concatenate([ids[base.labels[ids] == label][:count] for label in range(CLASSES)])
        kept.sort()
        arrays += [base.images[kept], base.labels[kept].astype(np.uint8)]
    for file, array in zip(FILES, arrays, strict=True):
        write_atomically(out / name / f"{file}.gz", gzip.compress(idx_bytes(array), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mnist", type=Path, help="folder of MNIST's IDX files")
    parser.add_argument("fashion_mnist", type=Path, help="folder of Fashion-MNIST's IDX files")
    parser.add_argument("--out", type=Path, default=SAMPLE_FOLDER)
    arguments = parser.parse_args()
    try:
        cut("mnist", arguments.mnist, arguments.out)
        cut("fashion_mnist", arguments.fashion_mnist, arguments.out)
    except DomiError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
