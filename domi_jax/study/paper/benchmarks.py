"""The datasets of a study, by name."""

from dataclasses import replace
from functools import cache

from domi_jax.core.data import Splits
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.data.benchmarks.mnist_variants import writers
from domi_jax.data.benchmarks.rotated import rotated
from domi_jax.loading.api import load_splits
from domi_jax.scoring.splits import splits_fingerprint
from domi_jax.study.paper.natural import ALL_SETS, KINDS, NaturalBenchmark
from domi_jax.study.sweep.runner import Benchmarks
from domi_jax.study.sweep.specs import Study

_BUNDLED = ("mnist", "fashion_mnist", "shortcut_mnist", "shortcut_fashion_mnist")
_NATURAL = {f"{kind}{name}": (name, kind) for kind in KINDS for name in ALL_SETS}
DATASETS = (*_BUNDLED, "writers", "iwildcam", *_NATURAL)
SHORTCUT_SHARE = 0.95  # of the training images, in which the planted shortcut gives the class


def benchmarks_of(study: Study) -> Benchmarks:
    """Checks the names of the study's datasets now, and reads each when it is first needed."""
    for dataset in study.datasets:
        check_choice("dataset", dataset, DATASETS)
        if dataset not in _BUNDLED and study.source in ("tfds", "sample"):
            raise DomiError(
                f"the {dataset} benchmark is read from your own files; give {keyword('source')}"
            )
    protocol, iwildcam, natural = study.protocol, cache(_iwildcam), cache(NaturalBenchmark)

    def splits(dataset: str, seed: int) -> Splits:
        if dataset in _NATURAL:
            name, kind = _NATURAL[dataset]
            return natural(name, study.source).splits(seed, kind)
        if dataset == "iwildcam":
            return iwildcam(study.source, protocol.image_size)
        if dataset == "writers":
            return writers(study.source, seed, development=protocol.development)
        return rotated(
            dataset.removeprefix("shortcut_"),
            study.source,
            seed,
            angles=range(25, 66) if protocol.development else range(15, 76),
            test_angles=(15, 75) if protocol.development else (0, 90),
            train_per_domain=protocol.sizes[0],
            validation_per_domain=protocol.sizes[1],
            test_per_domain=protocol.sizes[2],
            development=protocol.development,
            shortcut=SHORTCUT_SHARE if dataset.startswith("shortcut_") else 0.0,
        )

    return splits


def _iwildcam(folder: str, image_size: int | None) -> Splits:
    splits = load_splits(folder, image_size=image_size)
    if splits.validation is None or splits.test is None:
        raise DomiError(f"{folder} is not an iWildCam v2.0 folder with metadata.csv and its splits")
    return replace(splits, source=f"{splits.source}, fingerprint {splits_fingerprint(splits)}")
