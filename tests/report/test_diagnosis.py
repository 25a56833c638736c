import base64
import csv
import io
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist, pdist

from domi_jax import DomainData, DomiError
from domi_jax.core.rows import LazyRows
from domi_jax.report import Diagnosis, diagnose, report_folder, write_selection_report


@pytest.fixture
def diagnose_choice(select):
    """Diagnose a choice among unlabelled domains of one row each, named by their row."""

    def run(features, chosen):
        data = DomainData(np.zeros((len(features), 1)), None, np.arange(len(features)))
        return diagnose(data, select(data, list(chosen)), features)

    return run


def cameras(shape, rng):
    if shape == "cloud":
        return rng.normal(size=(290, 32))
    if shape == "clusters":
        return np.repeat(rng.normal(size=(29, 32)), 10, axis=0) + 0.05 * rng.normal(size=(290, 32))
    angles = np.radians(np.linspace(15, 75, 61))[:, None]
    if shape == "steep angles":  # features that change ever faster toward one end
        return np.exp(3 * angles)
    return np.cos(angles * np.arange(1, 9)) + 0.02 * rng.normal(size=(61, 8))


@pytest.mark.parametrize("shape", ["angles", "steep angles", "cloud", "clusters"])
@pytest.mark.parametrize("broken", [0, 1, 10])
def test_alike_broken_cameras_are_flagged_and_the_ends_of_a_range_are_not(
    diagnose_choice, shape, broken
):
    rng = np.random.default_rng(broken)
    sound = cameras(shape, rng)
    radius = np.linalg.norm(sound - sound.mean(axis=0), axis=1).max()
    fault = sound.mean(axis=0) + 3 * radius / np.sqrt(sound.shape[1])
    features = np.vstack([sound, fault + 0.001 * rng.normal(size=(broken, sound.shape[1]))])
    faulty = list(range(len(sound), len(features)))
    diagnosis = diagnose_choice(features, [0, 30, len(sound) - 1, *faulty[:7]])
    assert sorted(diagnosis.far) == faulty
    assert sorted(diagnosis.outliers) == faulty[:7]
    assert len(diagnosis.warnings()) == bool(broken)
    assert all(f"{name} (1 row)" in diagnosis.warnings()[0] for name in faulty[:7])


def test_stand_ins_coverage_and_map_match_the_full_distance_matrix(diagnose_choice):
    rng = np.random.default_rng(0)
    features = 1e6 + rng.uniform(size=(40, 2)) @ rng.normal(size=(2, 50))
    chosen, distances = np.array([3, 17]), cdist(features, features)
    diagnosis = diagnose_choice(features, chosen.tolist())
    nearest = distances[:, chosen].min(axis=1)
    assert diagnosis.stand_ins == chosen[distances[:, chosen].argmin(axis=1)].tolist()
    assert diagnosis.distances == pytest.approx(nearest, rel=1e-5)
    assert diagnosis.coverage == pytest.approx([nearest.mean(), np.percentile(nearest, 95)], 1e-5)
    every_pair = np.minimum(distances[:, None], distances).mean(axis=2)[np.triu_indices(40, 1)]
    assert np.mean(diagnosis.random_coverage, axis=0)[0] == pytest.approx(every_pair.mean(), 0.05)
    beaten = diagnosis.random_choices_beaten[0] / len(diagnosis.random_coverage)
    assert beaten == pytest.approx(np.mean(every_pair > nearest.mean()), abs=0.1)
    on_map = pdist(diagnosis.places)
    assert on_map / on_map.max() == pytest.approx(pdist(features) / distances.max(), abs=1e-3)


def test_lost_classes_and_kept_rows_are_counted(select):
    data = DomainData(np.zeros((6, 1)), ["cat", "dog", "cat", "lion", "owl", "owl"], list("aabccc"))
    diagnosis = diagnose(data, select(data, ["a", "b"]), np.eye(3))
    assert (diagnosis.rows, diagnosis.kept_rows) == ([2, 1, 3], [2, 1, 0])
    assert diagnosis.warnings()[0].startswith("Classes lost (2 of 4): lion, owl.")
    assert "Kept 3 of 6 rows (50.0%); as many random domains hold 4 " in diagnosis.summary()


@pytest.mark.parametrize(
    ("features", "chosen"),
    [(np.ones((1, 1)), [0]), (np.ones((9, 3), bool), [1, 2]), (np.eye(9, dtype="f2"), range(9))],
    ids=["one domain", "all equal", "all chosen"],
)
def test_degenerate_features_still_give_a_page(tmp_path, diagnose_choice, features, chosen):
    diagnosis = diagnose_choice(features, chosen)
    write_selection_report(tmp_path, diagnosis)
    assert diagnosis.warnings() == []
    assert Diagnosis.load(tmp_path / "diagnosis.json") == diagnosis
    assert "No classes" in (tmp_path / "report.html").read_text("utf-8")


def test_features_or_a_selection_of_other_data_are_refused(select):
    data = DomainData(np.zeros((3, 1)), None, list("abc"))
    selection = select(data, ["c"])
    with pytest.raises(DomiError, match=r"shape \[3, d\]"):
        diagnose(data, selection, np.eye(2))
    with pytest.raises(DomiError, match="domain 'b' are NaN"):
        diagnose(data, selection, [[0], [np.nan], [1]])
    for rows in ([0, 1], [2, 1, 0]):
        with pytest.raises(DomiError, match="different data"):
            diagnose(data.subset(rows), selection, np.eye(len(rows)))


@pytest.mark.parametrize(("dtype", "white", "channels"), [("u1", 255, 3), ("f4", 1, 1)])
def test_thumbnails_read_a_few_chosen_rows_and_keep_their_brightness(
    select, dtype, white, channels
):
    reads = []

    class Photos(LazyRows):
        subset = fingerprint = None

        def read(self, rows):
            reads.extend(rows)
            shade = white * (rows // 100) / 10
            return (np.ones(self.shape[1:]) * shade[:, None, None, None]).astype(self.dtype)

    photos = Photos()
    photos.shape, photos.dtype = (1000, 90, 120, channels), np.dtype(dtype)
    data = DomainData(photos, None, np.arange(1000) // 100)
    diagnosis = diagnose(data, select(data, [1, 8]), np.arange(10.0)[:, None])
    assert [row // 100 for row in reads] == [1] * 5 + [8] * 5
    strips = {d: Image.open(io.BytesIO(base64.b64decode(s))) for d, s in diagnosis.thumbnails}
    assert {d: np.mean(s) for d, s in strips.items()} == pytest.approx({1: 25, 8: 204}, abs=2)


def test_50000_domains_need_little_memory_and_make_a_small_page(tmp_path, diagnose_choice):
    features = np.random.default_rng(0).normal(size=(50_000, 8)).astype(np.float32)
    features[-3:] += 30
    chosen = [*range(97), 49_997, 49_998, 49_999]
    tracemalloc.start()
    try:
        diagnosis = diagnose_choice(features, chosen)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200e6
    assert sorted(diagnosis.outliers) == chosen[-3:]
    write_selection_report(tmp_path, diagnosis)
    assert (tmp_path / "report.html").stat().st_size < 1e6
    assert len((tmp_path / "domains.csv").read_text().splitlines()) == 50_001


def test_a_folder_rebuilds_the_same_page_beside_a_training_run(tmp_path, select, record, save):
    data = DomainData(np.zeros((3, 1)), [0, 1, 2], ["=1+1", "b", "c"])
    write_selection_report(tmp_path, diagnose(data, select(data, ["=1+1"]), [[0], [3], [4]]))
    page = (tmp_path / "report.html").read_bytes()
    (tmp_path / "report.html").unlink()
    save(tmp_path, [record("selection", experiment="train")])
    assert "Warning: Classes lost (2 of 3): 1, 2." in report_folder(tmp_path)
    assert (tmp_path / "report.html").read_bytes() == page
    assert (tmp_path / "runs.html").exists()
    lines = list(csv.reader((tmp_path / "domains.csv").read_text().splitlines()))
    assert lines[2] == ["b", "0", "0", "1", "0", "'=1+1", "3.0", "", ""]


@pytest.mark.parametrize(
    "change", [{"version": 99}, {"rows": [1]}, {"chosen": [7]}, {"far": [9]}, {"names": None}]
)
def test_a_damaged_or_newer_diagnosis_is_refused(tmp_path, diagnose_choice, change):
    path = tmp_path / "diagnosis.json"
    diagnose_choice(np.eye(3), [0]).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(DomiError, match=r"diagnosis\.json (is a damaged|.*upgrade)"):
        report_folder(tmp_path)
