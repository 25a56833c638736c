import json

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.core.data import Splits
from domi_jax.loading.new_rows import with_training_encoding
from domi_jax.scoring.splits import comparison_splits, training_splits

CATEGORIES = [{"id": 0, "name": "empty"}, {"id": 7, "name": "fox"}, {"id": 3, "name": "owl"}]


@pytest.fixture
def coco(tmp_path, save_image):
    """Writes a file whose images have these fields, and (image, category, of a sequence) labels."""

    def write(fields, labels=()):
        images = [
            {"id": f"i{at}", "file_name": f"a\\{at}.png"} | own for at, own in enumerate(fields)
        ]
        for at in range(len(images)):
            save_image(tmp_path / f"set/a/{at}.png", at)
        annotations = [
            {"image_id": f"i{at}", "category_id": category, "sequence_level_annotation": any(whole)}
            for at, category, *whole in labels
        ]
        document = {"images": images, "annotations": annotations, "categories": CATEGORIES}
        (tmp_path / "set/traps.json").write_text(json.dumps(document))
        return tmp_path / "set/traps.json"

    return write


def test_what_each_kind_of_frame_becomes(coco, caplog):
    fields = [{"location": 1}] * 5 + [{"location": "2", "seq_id": "s"}] * 3
    labels = [(0, 0), (1, 7), (1, 7), (2, 7), (2, 3), (4, 0), (4, 3), (5, 7, True), (7, 0), (9, 7)]
    data = domi.load(coco(fields, labels))
    assert data.y.tolist() == ["empty", "fox", "", "", "owl", "fox", "fox", "empty"]
    assert data.domain.tolist() == list("11111222") and data.origins[3] == "a/3.png"
    for said in (
        "8 photos from 2 places, in 6 sequences",
        "the class 'empty': 2.",
        "without a label: 1 ('fox + owl')",
        "out of the frame: 2.",
        "kept without one: 1.",
        "passed over 1 annotation",
    ):
        assert said in caplog.text


def test_a_file_without_locations(coco, refusal):
    path = coco([{"camera": "x"}, {"camera": "y"}], [(0, 7), (1, 3)])
    assert "gives no 'location'" in refusal(domi.load, path) and "'camera'" in refusal(
        domi.load, path
    )
    data = domi.load(path, domain_column="camera")
    assert data.domain_names == ["x", "y"]
    assert domi.train(data, None, "linear").predict(path).tolist() == ["fox", "owl"]


def test_no_path_leads_out_and_no_address_is_fetched(coco, tmp_path, save_image, refusal):
    save_image(tmp_path / "secret.png")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/link.png").symlink_to(tmp_path / "secret.png")
    (tmp_path / "set/up").symlink_to(tmp_path)
    outside = ["../secret.png", "a/../../secret.png", str(tmp_path / "secret.png"), "link.png"]
    outside += ["LINK.png", "up/secret.png", "..\\secret.png"]
    addresses = [f"https://example.org/{path}" for path in ("x/a/0.png?v=1", "../secret.png")]
    path = coco([{"location": 1, "file_name": file} for file in ["a/1.png", *outside, *addresses]])
    message = refusal(domi.load, path)
    assert (
        "leads out" in message and "in 7 rows" in message and "none is fetched in 2 rows" in message
    )
    assert domi.load(path, skip_bad=True).origins.tolist() == ["a/1.png"]
    rooted = domi.load(path, skip_bad=True, image_root=path.parent)
    assert rooted.origins.tolist() == ["a/1.png", "a/0.png"]


def test_one_file_cannot_stand_for_two_addresses(coco, refusal):
    path = coco([{"location": 1, "file_name": f"s3://cam{at}/0.png"} for at in range(2)])
    assert "several addresses" in refusal(domi.load, path, image_root=path.parent / "a")


@pytest.mark.parametrize(
    ("fields", "labels", "message"),
    [
        ([{"id": "same"}, {"id": "same"}], [], "records 1 and 2 of 'images' have the same id"),
        ([{}, {"corrupt": True}], [], "marked as corrupt in 1 row (record 2)"),
        ([{}, {"location": None}], [], "'location' is empty in 1 row (record 2)"),
        ([{}, {}], [(1, 99)], "names no known category in 1 row (record 2: '99')"),
    ],
)
def test_faults_are_placed(coco, refusal, fields, labels, message):
    assert message in refusal(domi.load, coco([{"location": 1} | own for own in fields], labels))


def test_a_sequence_never_straddles_training_and_validation(coco):
    fields = [{"location": at // 60, "seq_id": at % 20} for at in range(240)]
    data = domi.load(coco(fields, [(at, (3, 7)[at % 2]) for at in range(240)]))
    given = Splits(data, None, None, "")
    thinned = domi.select(data, 4, sampler="random", examples=0.5, batch_sampler="proxy")
    for seed in range(3):
        for selection in (None, thinned, domi.select(data, 4, sampler="random", batch_size=8)):
            splits, kept = training_splits(given, selection, seed, "rows")
            trained = splits.train.sequences[slice(None) if kept is None else kept.indices]
            assert not set(trained) & set(splits.validation.sequences)
        splits = with_training_encoding(comparison_splits(given, 0.25)(seed))
        assert len(splits.validation) == 18
        assert not set(splits.train.sequences) & set(splits.validation.sequences)


@pytest.fixture
def package(tmp_path, save_image):
    """Seven photos a minute apart and a film, at three deployments in two places."""
    media = pd.DataFrame({"mediaID": list("abcdefgv"), "deploymentID": list("11112333")})
    media["timestamp"] = [f"2024-01-31T10:0{minute}:00+01:00" for minute in range(8)]
    media["filePath"] = [f"media/{name}.png" for name in media.mediaID]
    media["fileMediatype"] = ["image/png"] * 7 + ["video/mp4"]
    columns = "deploymentID mediaID eventStart eventEnd observationType scientificName"
    seen = [
        ("1", "NA", "2024-01-31T09:00:00Z", "2024-01-31T09:02:00Z", "animal", "Vulpes", "human"),
        ("1", "b", "", "", "blank", "", "human"),
        ("1", "c", "", "", "animal", "Meles", "machine"),
        ("1", "d", "", "", "unknown", "", ""),
        ("2", "e", "", "", "human", "Homo sapiens", "machine"),
        *(("3", "f", "", "", "animal", name, "") for name in ("Vulpes", "Meles")),
    ]
    tables = {
        "deployments": pd.DataFrame({"deploymentID": list("123"), "locationID": ["x", "x", "NA"]}),
        "media": media,
        "observations": pd.DataFrame(seen, columns=[*columns.split(), "classificationMethod"]),
    }

    def write(**paths):
        for at, path in enumerate(media.filePath[:7]):
            save_image(tmp_path / path, at)
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv.gz", index=False)
        resources = [{"name": name, "path": paths.get(name, f"{name}.csv.gz")} for name in tables]
        (tmp_path / "datapackage.json").write_text(json.dumps({"resources": resources}))
        return tmp_path

    return write, tables


def test_camtrap_dp_joins_events_by_time(package, caplog):
    folder = package[0]()
    for data in map(domi.load, (folder, folder / "datapackage.json")):
        assert data.y.tolist() == ["Vulpes", "blank", "Vulpes", "", "human", "", ""]
        assert data.domain.tolist() == list("xxxxx33")
        assert np.unique(data.sequences, return_counts=True)[1].tolist() == [3, 1, 1, 1, 1]
    assert "left out 1 file of video" in caplog.text and "machine labelled 1 photo" in caplog.text
    assert domi.load(folder, domain_column="deploymentID").domain_names == list("123")


def test_camtrap_dp_before_version_1_and_without_observations(package):
    write, tables = package
    tables["media"]["sequenceID"] = list("ppqqrstu")
    tables["observations"] = pd.DataFrame(
        {
            "deploymentID": ["1"],
            "sequenceID": "q",
            "observationType": "animal",
            "scientificName": "Meles",
        }
    )
    assert domi.load(write()).y.tolist() == ["", "", "Meles", "Meles", "", "", ""]
    tables["observations"] = tables["observations"][:0]
    assert domi.load(write()).y is None


def test_camtrap_dp_refusals(package, refusal):
    write, tables = package
    assert "none is fetched" in refusal(domi.load, write(media="https://example.org/media.csv"))
    assert "leads out" in refusal(domi.load, write(media="../media.csv"))
    tables["observations"].loc[0, "eventStart"] = "2024-01-31 09:00"
    assert "eventStart is not written like" in refusal(domi.load, write())


def observed(tables, *rows):
    """Observations of (photo, type, species, method), in place of the package's own."""
    columns = ["mediaID", "observationType", "scientificName", "classificationMethod"]
    tables["observations"] = pd.DataFrame(rows, columns=columns).assign(deploymentID="1")


def test_no_machine_overrules_a_person(package):
    write, tables = package
    people = [("a", "animal"), ("b", "unknown"), ("c", "animal"), ("d", "unclassified")]
    observed(
        tables,
        *((photo, kind, "", "human") for photo, kind in people),
        *((photo, "blank", "", "machine") for photo in "ad"),
        *((photo, "animal", "Meles", "machine") for photo in "bc"),
        *(("e", kind, "", "human") for kind in ("animal", "blank")),
        *(("f", "animal", name, "human") for name in ("", "Vulpes")),
    )
    assert domi.load(write()).y.tolist() == ["", "", "", "blank", "", "Vulpes", ""]


def test_a_time_lapse_frame_keeps_to_its_own_event(package):
    write, tables = package
    tables["media"]["captureMethod"] = ["activityDetection", "timeLapse", *[""] * 6]
    burst = tables["observations"][:1]
    instant = dict.fromkeys(["eventStart", "eventEnd"], "2024-01-31T09:01:00Z")
    lapse = burst.assign(observationType="unclassified", scientificName="", **instant)
    tables["observations"] = pd.concat([burst, lapse])
    data = domi.load(write())
    assert data.y[:3].tolist() == ["Vulpes", "", "Vulpes"]
    assert data.sequences[0] == data.sequences[2] != data.sequences[1]


def test_an_event_without_an_end_can_be_left_out(package, refusal):
    write, tables = package
    tables["observations"].loc[0, "eventEnd"] = ""
    assert "skip_bad=True leaves them out" in refusal(domi.load, write())
    assert domi.load(write(), skip_bad=True).y[:2].tolist() == ["", "blank"]


def test_times_need_no_offset_if_none_has_one(package, refusal):
    write, tables = package
    tables["media"]["timestamp"] = [f"2024-01-31 09:0{minute}:00" for minute in range(8)]
    assert "as the photos' times are" in refusal(domi.load, write())
    for name in ("eventStart", "eventEnd"):
        tables["observations"][name] = tables["observations"][name].str.rstrip("Z")
    assert domi.load(write()).y[:3].tolist() == ["Vulpes", "blank", "Vulpes"]


def test_resources_in_parquet_or_a_declared_encoding(package, refusal):
    write, tables = package
    tables["deployments"]["locationID"] = ["Łódź", "Łódź", "Żary"]
    expected = domi.load(folder := write())
    tables["deployments"].to_csv(folder / "places.csv", index=False, encoding="iso-8859-2")
    media = tables["media"]
    media.assign(timestamp=pd.to_datetime(media.timestamp)).to_parquet(folder / "media.parquet")
    tables["observations"].to_parquet(folder / "seen", index=False)
    resources = [
        {"name": "deployments", "path": "places.csv", "encoding": "iso-8859-2"},
        {"name": "media", "path": "media.parquet"},
        {"name": "observations", "path": "seen", "format": "parquet"},
    ]
    (folder / "datapackage.json").write_text(text := json.dumps({"resources": resources}))
    data = domi.load(folder)
    assert data.domain_names == ["Łódź", "Żary"] and data.y.tolist() == expected.y.tolist()
    (folder / "datapackage.json").write_text(text.replace("iso-8859-2", "runes"))
    assert "in its declared encoding" in refusal(domi.load, folder)


def test_category_0_is_empty_whatever_its_name(coco):
    path = coco([{"location": 1}] * 2, [(0, 0), (1, 0), (1, 7)])
    path.write_text(path.read_text().replace('"empty"', '"vide"'))
    assert domi.load(path).y.tolist() == ["vide", "fox"]


def test_one_cameras_penalty_is_tuned_on_other_sequences():
    """Labels are noise, so only a frame's twin in another fold could reward a weak penalty."""
    random, burst = np.random.default_rng(0), np.arange(200) // 5
    x, y = random.normal(size=(40, 60))[burst], random.integers(2, size=40)[burst]
    data = domi.DomainData(x + 0.01 * random.normal(size=x.shape), y, np.zeros(200))
    leaky = domi.train(data, None, "linear").metrics["penalty"]
    data.sequences = burst
    assert leaky < 1 < domi.train(data, None, "linear").metrics["penalty"]
