"""What a user names, against the same groups made with pandas."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.data.named_inputs import column_names_of, named_values, row_groups


@pytest.fixture
def visits():
    random, rows = np.random.default_rng(0), 400
    chol = np.where(random.random(rows) < 0.2, 0, random.normal(240, 40, rows).round())
    return pd.DataFrame(
        {
            "site": np.arange(rows) % 8,
            "chol": np.where(random.random(rows) < 0.05, np.nan, chol),
            "dose": random.choice([0.1, 0.7], rows),
            "sex": random.choice(["Female", "Male"], rows),
            "scanner_id": random.integers(30, size=rows),
            "day": pd.date_range("2024-01-01", periods=rows),
            "a=b": random.integers(2, size=rows),
            "label": random.choice(["ill", "well"], rows),
        }
    )


def members(groups):
    return {name: np.flatnonzero(groups.ids == at).tolist() for at, name in enumerate(groups.names)}


def rows_of(mask):
    return np.flatnonzero(mask).tolist()


@pytest.mark.parametrize("form", ["file", "frame", "no inputs", "x"])
def test_a_column_gives_the_same_groups_from_any_source_as_an_input_or_not(visits, tmp_path, form):
    visits.to_csv(tmp_path / "visits.csv", index=False)
    if form == "x":
        data = domi.DomainData(visits.drop(columns=["site", "label"]), visits.label, visits.site)
    else:
        inputs = ["a=b"] if form == "no inputs" else None
        source = visits if form == "frame" else tmp_path / "visits.csv"
        data = domi.load(source, domain_column="site", feature_columns=inputs)
    assert set(column_names_of(data)) == set(visits) - {"site", "label"}
    part = np.arange(399, 50, -2)
    data, visits = data.subset(part), visits.iloc[part]

    chol = members(row_groups(data, "chol"))
    assert chol.pop("chol = 0") == rows_of(visits.chol == 0)
    assert chol.pop("chol is empty") == rows_of(visits.chol.isna())
    assert len(chol) == 4 and np.ptp(list(map(len, chol.values()))) < 8
    for name, rows in chol.items():  # a range's name is true of just its rows
        assert rows == rows_of(visits.eval(name.replace("≤", "<=").replace("≥", ">=")))
    for name, (group, mask) in {
        "Dose": ("dose = 0.1", visits.dose == 0.1),
        "dose=0.1": ("dose = 0.1", visits.dose == 0.1),
        "sex=female": ("sex = female", visits.sex == "Female"),
        "chol=0": ("chol ≠ 0", visits.chol != 0),
        "chol=empty": ("chol is empty", visits.chol.isna()),
        "a=b": ("a=b = 1", visits["a=b"] == 1),
        "a=b=1": ("a=b ≠ 1", visits["a=b"] == 0),
    }.items():
        assert members(row_groups(data, name))[group] == rows_of(mask)
    both = members(row_groups(data, ["sex", "dose"]))
    assert both["sex = Male, dose = 0.7"] == rows_of((visits.sex == "Male") & (visits.dose > 0.5))
    first, rows = next(iter(members(row_groups(data, "day")).items()))
    assert rows == rows_of(visits.day < first.removeprefix("day < "))
    assert len(row_groups(data, "domain").names) == 4
    if form != "x":  # there it is a number, as the user made it an input
        assert len(row_groups(data, "scanner_id").names) == visits.scanner_id.nunique()


def test_columns_that_came_with_photos_and_rows_that_were_skipped(tmp_path):
    for number in (0, 1, 3, 4):
        Image.new("L", (8, 8), 50 * number).save(tmp_path / f"{number}.png")
    table = pd.DataFrame({"path": [f"{n}.png" for n in range(5)], "domain": list("aabbb")})
    table = table.assign(label=list("xyxyx"), flash=["on", "off", "off", "on", None])
    table.to_csv(tmp_path / "photos.csv", index=False)
    data = domi.load(tmp_path / "photos.csv", skip_bad=True)
    expected = {"flash = off": [1], "flash = on": [0, 2], "flash is empty": [3]}
    assert members(row_groups(data, "flash")) == expected
    assert members(row_groups(data, table.flash)) == expected
    assert list(members(row_groups(data, ["on", "off", "on", ""])).values()) == [[1], [0, 2], [3]]


def test_values_for_each_row_and_an_arrays_columns():
    x = np.c_[np.arange(60) % 3 / 10, np.arange(60)]
    data = domi.DomainData(x, np.arange(60) % 2, np.arange(60) % 5)
    assert members(row_groups(data, "x[0]"))["x[0] = 0.1"] == list(range(1, 60, 3))
    assert row_groups(data, x[:, 1]).names[:2] == ["value < 15", "15 ≤ value < 30"]
    assert [each.name for each in named_values(data, x)] == ["value[0]", "value[1]"]
    assert len(row_groups(data, np.c_[x[:, 0], x[:, 1] < 30]).names) == 6


@pytest.mark.parametrize(
    ("named", "words"),
    [
        ("cholesterol", "no column 'cholesterol'; its columns are 'chol'"),
        ("label", "names the label"),
        ("sex=other", "no row has 'other' in the column 'sex'"),
        ([0, 1, 1], "has 3 values, and the data has 400 rows"),
        ([f"person {n}" for n in range(400)], "makes no groups"),
        ([], "a value for each row"),
        (3, "a value for each row"),
    ],
)
def test_mistakes(visits, named, words):
    with pytest.raises(domi.DomiError, match=words):
        row_groups(domi.load(visits, domain_column="site"), named)


def test_a_word_in_a_text():
    texts = ["It is not here at all.", "Nothing is here but a knot.", "NO, it is over there."] * 4
    frame = pd.DataFrame({"domain": np.arange(12) % 2, "said": texts, "label": [0, 1, 1] * 4})
    data = domi.load(frame, encoder=lambda texts: np.array([[len(text)] for text in texts]))
    assert members(row_groups(data, "said:no,not"))["said lacks 'no,not'"] == [1, 4, 7, 10]
