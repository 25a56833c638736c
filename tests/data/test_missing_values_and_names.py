"""Tables, arrays and folders that must be right without any option."""

import json

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.spellings import name_key
from domi_jax.data.costs import read_costs
from domi_jax.loading.new_rows import read_like
from domi_jax.sklearn import DomiClassifier

ROWS = np.arange(60)
AGES = 18.0 + ROWS * 7 % 60


def frame_of(**columns):
    return pd.DataFrame({"domain": ROWS % 4, "label": ROWS // 4 % 2, "age": AGES} | columns)


@pytest.fixture(params=["csv", "frame", "parquet"])
def load(request, tmp_path):
    """Loads a data frame in each of the forms that a table may have."""

    def read(frame, **options):
        if request.param == "frame":
            return domi.load(frame, **options)
        path = tmp_path / f"table.{request.param}"
        getattr(frame, f"to_{request.param}")(path, index=False)
        return domi.load(path, **options)

    return read


@pytest.mark.parametrize("code", [999, -99, -9999, 999.9, 9998])
def test_a_code_is_the_same_as_a_gap(load, code):
    coded, empty = (frame_of(age=np.where(ROWS % 9, AGES, value)) for value in (code, np.nan))
    data = load(coded)
    np.testing.assert_array_equal(data.x, load(empty).x)
    np.testing.assert_array_equal(read_like(coded[:1], data).x, data.x[:1])
    np.testing.assert_array_equal(domi.DomainData(coded[["age"]], None, ROWS).x, data.x)
    for off in ("off", [], False):
        kept = load(coded, missing_values=off)
        assert kept.x[0] == read_like(coded[:1], kept).x[0] == np.float32(code)


@pytest.mark.parametrize(
    "values",
    [
        np.where(ROWS % 9, AGES + 15, 99),
        np.where(ROWS % 9, 15 * AGES, 999),
        np.where(ROWS % 9, AGES, 1234),
        np.where(ROWS, AGES, 999),
        np.resize([199, 299, 399, 999], 60),
        np.resize([0, 99], 60),
    ],
    ids=["near", "within", "no code", "once", "prices", "two values"],
)
def test_other_large_values_stay(values):
    assert domi.load(frame_of(age=values)).x.ravel().tolist() == values.tolist()


def test_a_code_that_training_never_saw_is_a_gap_in_new_rows():
    data, new = domi.load(frame_of()), frame_of(age=np.resize([-99, 9999, 99, 140], 60))[:4]
    for given in (new, domi.load(new)):
        assert read_like(given, data).x.ravel().tolist() == [np.median(AGES)] * 2 + [99, 140]


def test_declared_values_are_gaps_among_inputs_and_labels(load, tmp_path):
    words = np.where(ROWS % 9, AGES.astype(str), "UNK")
    frame = frame_of(age=words, label=np.where(ROWS % 5, ROWS % 2, -1), ward=ROWS % 3 - 1)
    frame["domain"] -= 1
    data = load(frame, missing_values=["unk", -1])
    assert data.feature_names == ["age", "age is missing", "ward", "ward is missing"]
    assert data.x[:, [1, 3]].T.tolist() == [list(ROWS % 9 == 0), list(ROWS % 3 == 0)]
    assert data.labelled.tolist() == list(ROWS % 5 > 0) and len(data.domain_names) == 4
    domi.train(data, None, "linear", score=False).save(tmp_path / "model")
    later = read_like(frame, domi.Result.load(tmp_path / "model"), labels=True)
    assert np.array_equal(later.x, data.x) and np.array_equal(later.labelled, data.labelled)


def test_a_word_among_numbers_gets_the_advice_that_helps(refusal):
    message = refusal(domi.load, frame_of(age=np.where(ROWS % 9, AGES.astype(str), "UNK")))
    assert (
        "missing_values=['UNK'] reads that as a missing value" in message
        and "categor" not in message
    )


def test_labels_that_stand_for_none(load, refusal):
    def classes(*labels, **options):
        return load(frame_of(label=np.resize(labels, 60)), **options).class_names

    assert classes("ill", "well", "NA", "?", "none") == ["ill", "none", "well"]
    assert classes("ill", "NA", missing_values="off") == ["NA", "ill"]
    assert classes("EU", "NA", "AS") == ["AS", "EU", "NA"]
    assert len(classes(-1, -1, -1, 1)) == 2 and len(classes(-1, -1, -1, 0, 1)) == 3
    mostly = [*[-1] * 8, 0, 1]
    assert "pass missing_values=-1; if it is a class" in refusal(classes, *mostly)
    assert len(classes(*mostly, missing_values=-1)) == 2
    assert len(classes(*mostly, missing_values="off")) == 3
    measured = load(frame_of(label=np.where(ROWS % 9, AGES / 7, -9999)))
    assert measured.labelled.tolist() == list(ROWS % 9 > 0) and np.nanmin(measured.values) > 0


@pytest.mark.parametrize(
    "spellings",
    [
        ["fox", "Fox", "FOX", " fox ", "fox.", "ｆｏｘ"],
        ["red fox", "Red  Fox", "red\u00a0fox", "red_fox", "RedFox"],
        ["Site 1", "site1"],
        ["No", "no", "NO"],
        ["Cam01", "cam01"],
        ["Été", "e\u0301te\u0301"],
        ["+ve", "'+ve"],
        ["1", "1.0"],
    ],
)
def test_spellings_of_one_name(spellings):
    assert len(set(map(name_key, spellings))) == 1


def test_codes_are_names_of_their_own():
    codes = [
        "i",
        "I",
        "Co",
        "CO",
        "AaBb",
        "aabb",
        "C1CCCCC1",
        "c1ccccc1",
        "007",
        "7",
        "1.1",
        "1.10",
    ]
    codes += ["plot 1 12", "plot 11 2", "+ve", "-ve", "_", "__"]
    assert len(set(map(name_key, codes))) == len(codes)


def test_a_name_gets_its_commonest_spelling(load):
    labels, domains = ["fox", "Fox", "fox", "owl"], ["North", "north ", "South", "North"]
    frame = frame_of(label=labels * 15, domain=domains * 15, coat=["red", "RED", "red"] * 20)
    data, apart = load(frame), load(frame, exact_names=True)
    assert (data.class_names, data.domain_names) == (["fox", "owl"], ["North", "South"])
    assert data.feature_names == ["age", "coat=red"]
    assert (len(apart.class_names), len(apart.domain_names), apart.x.shape[1]) == (3, 3, 3)
    assert apart.in_domains(["North"]).sum() == 30
    assert domi.select(data, 1, sampler="random", exclude=["NORTH"]).domains == ["South"]
    shouted = frame_of(label=["FOX", "OWL"] * 30, domain="NORTH", coat="Red")
    for later in (load(shouted, like=data), read_like(load(shouted), data, labels=True)):
        assert (later.class_names, later.domain_names) == (["fox", "owl"], ["North"])
    assert load(frame, like=apart).class_names == apart.class_names


def test_arrays_and_folders_have_one_name_too(tmp_path, save_image):
    names = ["fox", "Fox", "fox"]
    data = domi.DomainData(np.eye(3), names, names)
    assert data.class_names == data.domain_names == ["fox"]
    assert data.subset([1]).given_domain.tolist() == ["Fox"]
    assert len(domi.DomainData(np.eye(3), names, names, exact_names=True).class_names) == 2
    for at, name in enumerate(names):
        save_image(tmp_path / f"site{at}/{name}/0.png")
    assert domi.load(tmp_path).class_names == ["fox"]


def test_a_classifier_of_scikit_learn_keeps_its_classes_as_given():
    labels = np.resize(["NA", "fox", "Fox"], 60)
    fitted = DomiClassifier(backbone="linear").fit(x := np.eye(3)[ROWS % 3], labels)
    assert fitted.predict(x).tolist() == labels.tolist()


def test_a_class_that_a_spreadsheet_would_compute_comes_back(table):
    columns = {"domain": ["-north", "@south"], "cost": [1, 2], "label": ["+ve", "-ve"]}
    text = columns_as_csv(columns).decode()
    assert "'+ve" in text
    data = domi.load(table(text))
    assert (data.domain_names, data.class_names) == (["-north", "@south"], ["+ve", "-ve"])
    assert read_costs(table(text)) == {"-north": 1, "@south": 2}


def test_whole_numbers_that_look_measured_need_a_task(load, refusal):
    prices = frame_of(label=1000 * AGES)
    assert "task='regression' or task='classification'" in refusal(load, prices)
    data = load(prices, task="regression")
    assert data.values.tolist() == prices.label.tolist()
    assert load(prices, like=data).values.tolist() == prices.label.tolist()
    assert len(load(prices, task="classification").class_names) == 60
    assert len(load(frame_of(label=ROWS % 40 + 1)).class_names) == 40
    assert len(load(frame_of(label=[f"{37 * row:05}" for row in ROWS])).class_names) == 60


@pytest.mark.parametrize("kind", [np.float64, np.int64])
def test_an_array_keeps_its_last_digits(kind, tmp_path):
    seconds = ROWS * 7 % 41 - 20
    x, late = np.c_[1.7e9 + seconds, ROWS % 3].astype(kind), seconds > 0
    np.savez(tmp_path / "x.npz", x=x, y=late, domain=ROWS % 4)
    np.savez(tmp_path / "late.npz", x=x[late], y=late[late], domain=ROWS[late])
    data = domi.DomainData(x, late, ROWS % 4)
    assert data.x[:, 0].tolist() == list(seconds + 20)
    assert data.subset(ROWS[5:]).with_offsets({}).x.tobytes() == x[5:].astype(np.float32).tobytes()
    np.testing.assert_array_equal(domi.load(tmp_path / "x.npz").x, data.x)
    np.testing.assert_array_equal(domi.load(tmp_path / "late.npz", like=data).x, data.x[late])
    domi.train(data, None, "trees", score=False).save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    named = pd.DataFrame(x, columns=["clock", "ward"])
    for rows in (ROWS, ROWS[late], ROWS[3:4]):
        forms = x[rows], x[rows].tolist(), data.x[rows], named.iloc[rows], data.subset(rows)
        for form in (*forms, domi.DomainData(x[rows], None, rows)):
            np.testing.assert_array_equal(read_like(form, model).x, data.x[rows])
    by_name = domi.DomainData(named, late, ROWS % 4)
    np.testing.assert_array_equal(read_like(x[late], by_name).x, data.x[late])


def test_a_target_keeps_its_last_digits():
    x = np.linspace(-1, 1, 60)[ROWS * 7 % 60, None]
    data = domi.DomainData(x, 1.7e9 + 20 * x[:, 0], ROWS % 3, "regression")
    np.testing.assert_array_equal(data.values, data.y)
    model = domi.train(data, test=data, epochs=40, score=False)
    assert model.metrics["test_r2"] > 0.9 and abs(model.baseline["test_r2"]) < 1e-6


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["camera1", "camera2"], []),
        (["north_cam2", "Cam_A", "CamB", "SD card 3"], []),
        (["100EK113", "DCIM/100_BTCF", "2024-05-01"], []),
        (["north_cam", "south_cam"], []),
        (["Cam_A/fox", "Cam_B/owl", "Cam_B/100EK113/fox"], ["fox", "owl"]),
        (["100EK113", "101EK113", "fox"], ["fox"]),
        (["camera", "web cam", "camel", "camel2", "10000001"], None),
        (["camera", "phone"], None),
    ],
)
def test_folders_named_like_cameras_are_no_classes(tmp_path, save_image, folders, classes):
    for folder in folders:
        for site in ("creek", "gate"):
            save_image(tmp_path / site / folder / "0.png")
    data = domi.load(tmp_path)
    assert data.class_names == (sorted(folders) if classes is None else classes)
    assert (len(data), data.domain_names) == (2 * len(folders), ["creek", "gate"])


def test_a_labelling_tool_s_columns_are_no_inputs(table, caplog):
    hashes = {"_input_hash": ROWS**3, "_task_hash": -(ROWS**2), "_view_id": "choice"}
    prodigy = frame_of(**hashes, answer=np.where(ROWS % 6, "accept", "reject"))
    lines = "\n".join(map(json.dumps, prodigy.to_dict("records")))
    data = domi.load(table(lines, "tickets.jsonl"))
    assert data.feature_names == ["age"] and data.labelled.tolist() == list(ROWS % 6 > 0)
    assert "'_input_hash' (a labelling tool's own)" in caplog.text
    studio = frame_of(annotation_id=ROWS, annotator=ROWS % 2, lead_time=AGES / 9)
    assert domi.load(studio).feature_names == ["age"]
    assert domi.load(studio, feature_columns=["lead_time"]).feature_names == ["lead_time"]
    assert domi.load(frame_of(lead_time=AGES / 9, answer=ROWS % 2)).x.shape[1] == 3


def test_a_few_file_names_make_no_table_of_images(load, caplog):
    data = load(frame_of(photo=np.where(ROWS % 25, "", "leaf.png")))
    assert data.x.shape == (60, 1) and "'photo' (image files, in fewer than half" in caplog.text


@pytest.mark.parametrize("start", ["", "C:\\Users\\someone\\photos\\"])
def test_a_column_of_folders_joins_that_of_files(tmp_path, save_image, caplog, start):
    pixels = [save_image(tmp_path / f"S{at}/0.png", at) for at in range(2)]
    frame = pd.DataFrame({"domain": ["S0", "S1"], "label": ["a", "b"], "FileName": "0.png"})
    data = domi.load(frame.assign(Directory=start + frame.domain), image_root=tmp_path)
    np.testing.assert_array_equal(data.x[:], pixels)
    assert "share" not in caplog.text
    domi.load(frame, image_root=tmp_path / "S0")
    assert "rows of several domains share 1 image file" in caplog.text
