"""Files as survey tools, detectors and WILDS write them."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.core.selection import Selection
from domi_jax.data import load, load_splits
from domi_jax.legacy.readers.versions import read_again
from domi_jax.sklearn import DomiRegressor

ROWS = [f"d{i % 4},{20 + i * 7 % 50},{['well', 'tap'][i % 2]},{i % 3 == 0}" for i in range(24)]
HEADER = "domain,age,water,label"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in range(4))
TICKS = ["1", "2", "3", "4", "1,2", "1,3", "2,4", "3,4", ""]


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    "tags", [["#adm1+name,,#indicator +water,#status"], ["Where?,Age?,Water?,Ill?", IMPORT_IDS]]
)
def test_tags_under_the_header_are_no_data(table, tags, as_frame):
    clean = load(table("\n".join([HEADER, *ROWS]), "clean.csv"))
    path = table("\n".join([HEADER, *tags, *ROWS]))
    data = load(pd.read_csv(path) if as_frame else path)
    np.testing.assert_array_equal(data.x, clean.x)
    assert (data.domain_names, data.class_names) == (clean.domain_names, clean.class_names)


def test_channels_and_hashtags_are_data(table):
    rows = [f"#room{i % 3},#tag{i % 2}" + ",#abc" for i in range(12)]
    assert len(load(table("\n".join(["domain,label,colour", *rows])))) == 12


def survey(cells, delimiter=","):
    rows = [(f"site{i % 4}", f'"{cell}"', str("3" in cell)) for i, cell in enumerate(cells * 4)]
    return "\n".join(delimiter.join(row) for row in [("domain", "symptoms", "label"), *rows])


@pytest.mark.parametrize(("mark", "delimiter"), [(",", ","), (",", ";"), (";", ","), (" ", ",")])
def test_each_ticked_box_is_a_column(table, mark, delimiter):
    data = load(table(survey([cell.replace(",", mark) for cell in TICKS], delimiter)))
    assert data.feature_names == [f"symptoms={box}" for box in "1234"]
    assert data.x[:9].tolist() == [[box in cell for box in "1234"] for cell in TICKS]


def test_a_model_reads_new_combinations_of_boxes(table, tmp_path):
    domi.train(table(survey(TICKS)), backbone="linear", score=False).save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    new = table(survey(["2,3", "1,4", "1,2,3", "2"]), "new.csv")
    for rows in (new, load(new), pd.read_csv(new)):
        assert model.predict(rows)[:4].tolist() == ["True", "False", "True", "False"]


@pytest.mark.parametrize(
    "cells", [["1", "1,5", "2", "2,5"], ["1,0", "1,3", "1,7", "2"], ["3,1", "2,2", "4", "1,9"]]
)
def test_decimal_commas_stay_numbers(table, cells):
    expected = [float(cell.replace(",", ".")) for cell in cells]
    np.testing.assert_allclose(load(table(survey(cells))).x[:4, 0], expected, rtol=1e-6)


def test_boxes_that_could_be_numbers_are_asked_about(table, refusal):
    path = table(survey(["1", "3", "3,1", "1,3"]))
    assert "a number or two ticked boxes" in refusal(load, path)
    assert load(path, decimal="comma").feature_names == ["symptoms"]
    assert load(path, decimal="point").x[:4].tolist() == [[1, 0], [0, 1], [1, 1], [1, 1]]


def test_a_selection_from_when_boxes_were_numbers_keeps_its_rows(table, tmp_path):
    data = load(table(survey(TICKS)))
    earlier = read_again(data, 4).data
    assert earlier.feature_names[0] == "symptoms"
    chosen = domi.select(earlier, 2, sampler="random")
    chosen.save(path := tmp_path / "selection.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    (stored := Selection.load(path)).check(data)
    np.testing.assert_array_equal(stored.indices, chosen.indices)


def save_image(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4), (shade, 0, 0)).save(path)


def test_a_photo_with_several_boxes_is_one_example(table, tmp_path):
    for shade, name in enumerate("abcd"):
        save_image(tmp_path / f"{name}.png", shade)
    boxes = ["a,fox", "b,owl", "a,fox", "c,", "b,deer", "c,owl", "d,fox"]
    rows = [f"cam,{box.replace(',', '.png,')}" for box in boxes]
    data = load(table("\n".join(["domain,path,label", *rows])))
    assert data.origins.tolist() == ["a.png", "b.png", "c.png", "d.png"]
    assert data.y.tolist() == ["fox", "", "owl", "fox"]
    assert data.x[np.arange(4)][:, 0, 0, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("given", ["", "camelyon17_v1.0", "camelyon17_v1.0/metadata.csv"])
def test_camelyon_has_its_official_splits(tmp_path, given):
    root, lines = (
        tmp_path / "camelyon17_v1.0",
        [",patient,node,x_coord,y_coord,tumor,slide,center,split"],
    )
    for i in range(20):
        lines.append(f"{i},{i:03},1,{i},7,{i % 2},{i},{i % 5},{int(i >= 15)}")
        slide = f"patient_{i:03}_node_1"
        save_image(root / "patches" / slide / f"patch_{slide}_x_{i}_y_7.png", i)
    (root / "metadata.csv").write_text("\n".join(lines))
    splits = load_splits(tmp_path / given)
    assert splits.train.domain_names == [0, 3, 4] and len(splits.train) == 9
    assert (splits.validation.domain_names, splits.test.domain_names) == ([1], [2])
    assert splits.test.y.tolist() == [0, 1, 0, 1]
    assert splits.test.x[np.arange(4)][:, 0, 0, 0].tolist() == [2, 7, 12, 17]


def test_the_folders_of_another_wilds_set_are_no_classes(tmp_path, refusal):
    save_image(tmp_path / "images" / "HEPG2-01" / "Plate1" / "B02_s1.png", 0)
    (tmp_path / "metadata.csv").write_text("experiment,plate,well,site,sirna_id\n")
    (tmp_path / "RELEASE_v1.0.txt").touch()
    assert "WILDS" in refusal(load, tmp_path)


def test_a_domain_may_be_named_all(table):
    data = load(table("\n".join([HEADER, *ROWS]).replace("d0", "all")))
    assert data.named_domains.all()


@pytest.mark.parametrize("backbone", ["linear", "trees", "erm"])
def test_clock_readings_as_a_target(backbone):
    x = np.random.default_rng(0).normal(size=(300, 3))
    small, clock = 20 * x[:, 0], 1.7e9 + 20 * x[:, 0]
    scores = [DomiRegressor(backbone=backbone).fit(x, y).score(x, y) for y in (small, clock)]
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


@pytest.mark.parametrize("units", ["-,-,-,-", "-,-,-,", ",years,,-", "[-],[a],(kind),[-]"])
def test_units_under_the_header_are_no_data(table, units):
    clean = load(table("\n".join([HEADER, *ROWS]), "clean.csv"))
    data = load(table("\n".join([HEADER, units, *ROWS])))
    np.testing.assert_array_equal(data.x, clean.x)
    assert (data.domain_names, data.class_names) == (clean.domain_names, clean.class_names)


@pytest.mark.parametrize("first", ["d0,-,-,True", "d0,NA,NA,"])
def test_a_first_row_with_gaps_is_data(table, first):
    assert len(load(table("\n".join([HEADER, first, *ROWS])))) == len(ROWS) + 1


def test_a_campaign_labels_the_right_rows_below_tags(in_an_empty_folder, table, ask, fill):
    rows = [f"d{i % 4},{i * 7 % 53},{i * i}" for i in range(40)]
    data = table("\n".join(["domain,age,size", "#adm1,#age,#size", *rows]))
    ask(data, rows=10)
    fill(lambda sheet: "aged " + sheet.age)
    data = load("campaign")
    ages = data.x[data.labelled, data.feature_names.index("age")]
    assert data.y[data.labelled].tolist() == [f"aged {age:.0f}" for age in ages] and len(ages) == 10


def test_predictions_keep_the_index_of_a_frame_with_tags(table):
    model = domi.train(table("\n".join([HEADER, *ROWS])), None, "linear", score=False)
    frame = pd.read_csv(table("\n".join([HEADER, "#adm1,#age,#water,#ill", *ROWS]), "new.csv"))
    assert model.predictions(frame).index.tolist() == list(range(1, 25))


@pytest.mark.parametrize("form", ["8:{:02}", "1:05:{:02}", "2024-03-{:02}", "{}/03/2024 10:00"])
def test_many_times_or_dates_are_no_labels(table, form):
    def with_labels(count):
        rows = (f"d{i % 4},{i * 7 % 53},{form.format(1 + i % count)}" for i in range(60))
        return table("\n".join(["domain,age,label", *rows]))

    for task in (None, "regression"):
        with pytest.raises(domi.DomiError, match="'label' holds dates or times"):
            load(with_labels(30), task=task)
    assert len(load(with_labels(30), task="classification").class_names) == 30
    assert len(load(with_labels(3)).class_names) == 3


def test_typed_dates_are_no_labels():
    frame = pd.DataFrame({"domain": np.arange(60) % 4, "age": np.arange(60) * 7 % 53})
    with pytest.raises(domi.DomiError, match="'label' holds dates or times"):
        load(frame.assign(label=pd.date_range("2024-01-01", periods=60)))
