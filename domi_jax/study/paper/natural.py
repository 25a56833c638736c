"""The benchmark of natural domains: real data sets, read from a folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError
from domi_jax.core.files import user_path
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.seeds import generator
from domi_jax.data.benchmarks.mnist_variants import images_with_writers
from domi_jax.learners.network.feed import Scaling
from domi_jax.loading.api import load
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.holdout import HELD_OUT_ROWS, MOST_TEST_UNITS
from domi_jax.scoring.splits import splits_fingerprint

TOWARD = "toward_"  # tests on one held-out domain, and shows some of its other rows as a target
BEYOND = "beyond_"  # tests on the outermost domains
KINDS = ("", TOWARD, BEYOND)
TEST_SHARE = 0.3
MOST_ROWS_PER_DOMAIN = 60
MOST_TARGET_ROWS = 30


@dataclass(frozen=True)
class NaturalSet:
    """`k` domains are chosen from `file`. `columns` has the options of `load` for it."""

    file: str
    k: int
    columns: Mapping[str, Any] = field(default_factory=dict)
    logarithm: bool = False  # of the label is learnt


def _columns(domain: str, label: str, **more: object) -> dict[str, object]:
    return {"domain_column": domain, "label_column": label, **more}


_FORMANTS = ("dur", "f0", "f1", "f2", "f3")
SETS = {
    "speech": NaturalSet("speech_speaker.npz", 10),
    "vowels": NaturalSet(
        "vowels_speaker.csv.gz", 5, _columns("speaker", "vowel", feature_columns=_FORMANTS)
    ),
    "phone": NaturalSet("wisdm_phone_user.csv.gz", 5, _columns("user", "class")),
    "watch": NaturalSet("wisdm_watch_subject.npz", 10),
    "weather": NaturalSet("weather_station.csv.gz", 5, _columns("Location", "RainTomorrow")),
    "houses": NaturalSet(
        "houses_zip.csv.gz", 5, _columns("zipcode", "price", task="regression"), logarithm=True
    ),
    "chembl_ca2": NaturalSet(
        "chembl_ca2_assay.csv.gz", 5, _columns("assay_chembl_id", "pchembl_value")
    ),
    "chembl_all": NaturalSet("chembl_all_assay.csv.gz", 10, _columns("assay_chembl_id", "active")),
    "handwriting": NaturalSet("mnist", 10),
}
HOSPITALS = {"stroke": NaturalSet("stroke_hospital.csv.gz", 10, _columns("HOSPNUM", "outcome"))}
"""Judged by ROC-AUC, as clinical models are."""

RAW_SETS = {
    "crisis": NaturalSet("crisis_event.csv.gz", 3, _columns("event", "kind", encoder="minilm")),
    "signs": NaturalSet("signs_student.zip", 3, {"encoder": "dinov2"}),
}
"""Text and photos, which an encoder reads."""

ALL_SETS = SETS | RAW_SETS | HOSPITALS


class NaturalBenchmark:
    """One set's splits, by seed. Its domains are cut to one size, and smaller ones left out."""

    def __init__(self, name: str, folder: str) -> None:
        data = read_set(ALL_SETS[name], user_path(folder))
        data = data if data.labelled.all() else data.subset(data.labelled)
        self._file = ALL_SETS[name].file
        self._fingerprint = splits_fingerprint(Splits(data, None, None, ""))
        self._domain_size = min(MOST_ROWS_PER_DOMAIN, int(np.quantile(data.domain_sizes, 0.25)))
        self._data = data.subset(data.domain_sizes[data.domain_ids] >= self._domain_size)
        self._test_count = max(1, round(TEST_SHARE * len(self._data.domain_names)))

    @cached_property
    def _outermost(self) -> np.ndarray:
        """The domains at both ends of the first principal direction of their standardised means."""
        data = self._data
        scale = Scaling.of(data.x).scale if data.x.ndim == 2 else 1

        def scaled_inputs(rows: np.ndarray) -> np.ndarray:
            return data.x[rows].reshape(len(rows), -1) * scale

        means = group_means(scaled_inputs, np.arange(len(data)), data.domain_ids)
        coordinates = np.linalg.svd(means - means.mean(0, np.float64), full_matrices=False)[0]
        order, per_end = np.argsort(coordinates[:, 0]), self._test_count // 2
        return np.sort([*order[:per_end], *order[-per_end:]])

    def splits(self, seed: int, kind: str = "") -> Splits:
        """`kind` is one of `KINDS`. By default the test domains are random ones."""
        data, total = self._data, len(self._data.domain_names)
        held_out = generator(seed, "test domains").permutation(total)[: self._test_count]
        held_out = self._outermost if kind == BEYOND else held_out
        shuffled = generator(seed, "natural rows").permutation(len(data))
        domains = data.domain_ids[shuffled]
        is_trained = ~np.isin(domains, held_out) & (ranks_within(domains) < self._domain_size)
        test_rows = shuffled[np.isin(domains, held_out[:1] if kind == TOWARD else held_out)]
        shown = min(MOST_TARGET_ROWS, len(test_rows) // 2) if kind == TOWARD else 0
        target_rows, test_rows = test_rows[:shown], np.sort(test_rows[shown:][:HELD_OUT_ROWS])
        train, test = data.subset(np.sort(shuffled[is_trained])), data.subset(test_rows)
        target = data.subset(target_rows) if shown else None
        # Missing values are filled from the training rows alone, so held-out rows steer nothing.
        if (filled := train.filled_from(np.arange(len(train)))) is not train:
            train, test = filled, read_like(test, filled, labels=True)
            target = target and read_like(target, filled, labels=True)
        # Run identities hash these words.
        source = (
            f"{self._file}, {total - len(held_out)} domains of {self._domain_size} rows and "
            f"{len(held_out)} held out, fingerprint {self._fingerprint}"
        )
        return Splits(
            train,
            None,
            test,
            source,
            sizes=np.delete(data.domain_sizes, held_out),
            test_units=data.domain_ids[test_rows] % MOST_TEST_UNITS,
            target=target and target.relabelled(None, target.domain),
        )


def read_set(natural: NaturalSet, folder: Path) -> DomainData:
    """Looks in `folder`, in its subfolder "natural", and in its parent."""
    paths = [
        parent / natural.file for parent in (folder, folder / "natural", folder.resolve().parent)
    ]
    path = next(filter(Path.exists, paths), None)
    if path is None:
        raise DomiError(f"{folder} lacks {natural.file}; docs/datasets.md says where it comes from")
    if path.is_dir():
        base, writer = images_with_writers(path)
        rows = slice(base.train_size)
        return DomainData(base.images[rows], base.labels[rows], writer[rows])
    if path.suffix == ".zip":
        with TemporaryDirectory() as scratch, ZipFile(path) as archive:
            archive.extractall(scratch)
            data = load(scratch, **natural.columns)
            return data if data.x.ndim == 2 else data.with_inputs(data.x[:], data.encoding)
    data = load(path, **natural.columns)
    if natural.logarithm and data.values is not None:
        return data.relabelled(np.log(data.values), data.domain)
    return data
