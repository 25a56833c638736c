"""Wherever people put their labels and however they type them, each is read rightly or refused."""

import datetime
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.labelling.app.label_studio import write_tasks

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def labels(source="campaign", **how):
    data = domi.load(source, **how)
    return data.y[data.labelled].tolist()


def assert_refused(cause, source="campaign", **how):
    with pytest.raises(domi.DomiError, match=cause):
        domi.load(source, **how)


@pytest.fixture
def blank_sheet(unlabelled_table, ask, sheet):
    ask()
    return sheet()


@pytest.fixture
def start_with_labels(unlabelled_table, ask):
    """Starts the campaign on data whose first rows have these labels."""

    def start(own, **how):
        unlabelled_table.assign(label=[*own, *[""] * (120 - len(own))]).to_csv(
            "data.csv", index=False
        )
        return ask(**how)

    return start


TYPED = ["fox", "owl", "red deer"] * 10


def in_a_subfolder(frame):
    Path("campaign/from anna/march").mkdir(parents=True)
    frame.to_csv("campaign/from anna/march/done.csv", index=False)


def in_a_copy_of_the_folder(frame):
    shutil.copytree("campaign", "anna")
    frame.to_csv("anna/round-1.csv", index=False)
    Path("anna").rename("campaign/anna")


def in_two_tabs(frame, name="labels.xlsx"):
    with pd.ExcelWriter(Path("campaign", name)) as book:
        pd.DataFrame({"read me": ["one tab each"]}).to_excel(book, sheet_name="Notes", index=False)
        frame[:12].to_excel(book, sheet_name="Anna", index=False)
        frame[12:].to_excel(book, sheet_name="Ben", index=False)


def beside_whole_lines(frame, header="", workbook=False):
    lines = Path("campaign/round-1.csv").read_text("utf-8-sig").splitlines()
    cells = pd.DataFrame({"A": lines, "B": [header, *frame.label]})
    if workbook:
        cells.to_excel("campaign/round-1.xlsx", index=False, header=False)
    else:
        cells.to_csv("campaign/round-1.csv", sep=";", index=False, header=False)


PLACES = {
    "subfolder": in_a_subfolder,
    "copied folder": in_a_copy_of_the_folder,
    "two tabs": in_two_tabs,
    "ods": lambda frame: in_two_tabs(frame, "labels.ods"),
    "Label": lambda f: f.assign(Label=f.label, label="").to_csv("campaign/x.csv", index=False),
    "column B": beside_whole_lines,
    "column B, named": lambda frame: beside_whole_lines(frame, "label"),
    "column B of a workbook": lambda frame: beside_whole_lines(frame, workbook=True),
}


@pytest.mark.parametrize("place", PLACES)
def test_labels_are_found_wherever_they_were_put(blank_sheet, place):
    PLACES[place](blank_sheet.assign(label=TYPED))
    assert labels() == TYPED


def test_what_cannot_be_read_is_named(blank_sheet):
    blank_sheet.assign(species=TYPED).to_csv("campaign/round-1.csv", index=False)
    assert_refused("round-1.csv: the column 'species' is filled in, and 'label' is empty")
    blank_sheet.assign(label=TYPED, key=blank_sheet.key[::-1].values).to_csv("campaign/round-1.csv")
    assert_refused("round-1.csv, row 2 shows .* only some columns were sorted")
    blank_sheet.assign(label=TYPED, key=["r" + "0" * 16, *blank_sheet.key[1:]]).to_csv(
        "campaign/round-1.csv"
    )
    assert_refused("row 2: no campaign here has asked for the key r0000")
    blank_sheet.assign(label=TYPED).to_csv("campaign/round-1.csv")
    for keyless in (blank_sheet.drop(columns="key"), blank_sheet.assign(key="")):
        keyless.assign(label=TYPED).to_csv("campaign/anna.csv", index=False)
        assert_refused("anna.csv.*key")
    Path("campaign/anna.csv").unlink()
    Path("campaign/anna.numbers").write_bytes(b"PK")
    assert_refused("anna.numbers cannot be read")


def test_data_in_the_campaigns_folder_is_no_sheet(unlabelled_table, ask, fill):
    unlabelled_table.insert(1, "row", range(120))  # with it, the header is like a sheet's
    unlabelled_table.assign(label="").to_csv("background2.csv", index=False)
    ask("background2.csv", out="inner")
    fill(["bat"], folder="inner")
    ask("background2.csv", out=".")
    fill(TYPED, folder=".")
    assert ask(".", out=None).sheet == Path("round-2.csv") and labels(".") == TYPED


def test_an_earlier_campaigns_labels_come_along(unlabelled_table, ask, fill):
    ask(out="old")
    fill(TYPED, folder="old")
    ask(out="new", label_sheets="old")
    fill(["bat"] * 30, 2, "new")
    for found in (labels("new"), labels("data.csv", label_sheets=["new", "old"])):
        assert sorted(found) == sorted(TYPED + ["bat"] * 30)
    assert ask("new", out=None).data.labelled.sum() == 60
    assert labels("data.csv", label_sheets="old/round-1.csv") == TYPED


def test_a_round_that_was_withdrawn_may_still_come_back(blank_sheet, ask, sheet):
    Path("campaign/round-1.csv").unlink()
    assert ask(rows=7).sheet.name == "round-1.csv" and len(sheet()) == 7
    assert domi.load("campaign").added.rounds.sum() == 7
    blank_sheet.assign(label=TYPED).to_csv("campaign/late.csv", index=False)
    assert labels() == TYPED


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (
            ["Fox", "fox", "fox", "RED  deer", "red deer", "red deer"],
            ["fox"] * 3 + ["red deer"] * 3,
        ),
        (["TRUE", "True", "True", "False"], ["True"] * 3 + ["False"]),
        (["007", "7", "7", "12"], ["007", "7", "7", "12"]),
        (["i", "I", "e"], ["i", "I", "e"]),
        (["'+ve", "+ve", "-ve"], ["+ve", "+ve", "-ve"]),
        (["1-2", "02-Jan", "Jan-02", "02.01.2025", "2025-01-02", "3+"], ["1-2"] * 5 + ["3+"]),
        (["5-50", "May-50", "1:2", "01:02:00"], ["5-50", "5-50", "1:2", "1:2"]),
    ],
)
def test_one_class_stays_one(blank_sheet, fill, typed, read):
    fill(typed)
    assert labels() == read


def test_a_date_becomes_the_class_that_it_was_made_of_or_is_refused(start_with_labels, fill, sheet):
    own = ["1", "2-4", "5-12"] * 3
    start_with_labels(own)
    dates = [datetime.datetime(2025, 2, 4), datetime.datetime(2025, 5, 12), 1]
    sheet()[:3].assign(label=dates).to_excel("campaign/round-1.xlsx", index=False)
    fill(["04-Feb", "12-May"])
    assert labels() == [*own, "2-4", "5-12", "1"]
    fill(["", "", "", "03-Jul"])
    assert_refused("row 5: '03-Jul' looks like a date")
    fill(["", "", "", "4-2"])
    assert_refused("could be any of the classes '2-4', '4-2'")
    fill(["#NAME?"])
    assert_refused("row 2: '#NAME.' is a spreadsheet's error")


def test_given_classes_are_kept_to_and_new_ones_are_announced(unlabelled_table, ask, fill):
    assert "lynx" in repr(ask(classes=["Fox", "owl", "lynx"]))
    fill(["fox", "foxx"])
    assert_refused("row 3: 'foxx' is none of the classes .* mean 'Fox'")
    fill(["fox", "OWL", "fox"])
    assert labels() == ["Fox", "owl", "Fox"]
    ask(out="grown")
    fill(["fox", "fox", "owl"], folder="grown")
    assert "New classes: fox, owl." in " ".join(repr(ask("grown", None)).split())
    fill(["Fox", "bat"], 2, "grown")
    said = " ".join(repr(ask("grown", None)).split())
    assert "New class: bat." in said and "fox 3 owl 1 bat 1" in said


@pytest.mark.parametrize(
    ("unit", "wrong", "right", "value"),
    [("%", "12.5", "12.5%", 0.125), (" kg", "12500 g", "12.5 kg", 12.5), ("", "2 kg", "2", 2)],
)
def test_numbers_have_the_unit_of_the_data(start_with_labels, fill, unit, wrong, right, value):
    start_with_labels([f"{20 + n / 7:.1f}{unit}" for n in range(30)])
    fill([wrong])
    assert_refused(f"row 2: '{wrong}' is .*, but the data's own labels are")
    fill([right])
    assert labels()[-1] == pytest.approx(value)


def test_codes_stay_classes_however_many_they_become(unlabelled_table, ask, fill):
    codes = [f"{250 + 13 * n}.{11 + 7 * n * n % 80}" for n in range(30)]
    ask()
    fill(codes[:10] * 3)
    ask()
    fill(codes, 2)
    for data in (domi.load("campaign"), domi.load("data.csv", label_sheets="campaign")):
        assert data.class_names == sorted(codes)
    ask(out="at once", domains=6)
    fill(codes * 2, folder="at once")
    assert_refused("30 different numbers.*round-1.csv, row 2.*pass task=", "at once")
    ask("at once", None, task="regression")
    assert domi.load("at once").task == "regression"


def test_a_few_measurements_do_not_make_a_campaign_one_of_classes(unlabelled_table, ask, fill):
    ask()
    fill(["36.6", "38.1", "36.6"])
    ask()
    fill(np.random.default_rng(0).normal(37, 1, 30).round(1).astype(str), 2)
    assert domi.load("campaign").task == "regression"


def annotation(number, person, value, day=1, **more):
    kind = "choices" if isinstance(value, str) else "number"
    value = {kind: [value] if kind == "choices" else value}
    result = [{"from_name": "label", "to_name": "item", "type": kind, "value": value}]
    when = f"2025-03-0{day}T10:00:00.000000Z"
    return {"id": number, "completed_by": person, "result": result, "updated_at": when} | more


def test_label_studio_gets_tasks_and_gives_labels(unlabelled_table, ask, fill):
    ask(classes=["<up>", "down"])
    fill(lambda sheet: np.where(sheet.a.astype(float) > 0, "<up>", "down"))
    found = domi.suggest("campaign", rows=12)
    assert write_tasks(Path("campaign")).tasks == 12
    tasks = json.loads(Path("campaign/label-studio/tasks.json").read_text())
    assert ["predictions" not in task for task in tasks] == (found.chances > 0).tolist()
    assert not any("label" in task["data"] for task in tasks)
    config = ElementTree.parse("campaign/label-studio/config.xml")
    assert [choice.get("value") for choice in config.iter("Choice")] == ["<up>", "down", "?"]
    assert len(labels()) == 30

    tasks[0]["annotations"] = [annotation(1, 1, "down", 2), annotation(2, 1, "<up>", 1)]
    tasks[1]["annotations"] = [
        annotation(3, 1, "down", was_cancelled=True),
        annotation(4, 2, "<up>"),
    ]
    tasks[2]["annotations"] = [{"id": 5, "completed_by": 1, "result": []}]
    Path("campaign/project-1.json").write_text(json.dumps(tasks))
    lines = [(0, 1, 1, "down"), (3, 6, 2, '{"choices": ["<up>"]}'), (4, 7, 2, "?")]
    pd.DataFrame(
        {"annotation_id": n, "annotator": who, "id": at, "label": label, **tasks[at]["data"]}
        | {"lead_time": 2.5, "updated_at": "2025-03-02T10:00:00.000000Z"}
        for at, n, who, label in lines
    ).to_csv("campaign/project-1.csv", index=False)
    data = domi.load("campaign")
    assert data.y[found.indices[:5]].tolist() == ["down", "<up>", "", "<up>", ""]
    given = found.indices[[0, 1, 3]]
    assert (data.added.prompted[given] == (data.added.chances[given] == 0)).all()


def test_label_studio_gives_numbers(unlabelled_table, ask):
    ask(task="regression")
    write_tasks(Path("campaign"))
    first, second, *_ = json.loads(Path("campaign/label-studio/tasks.json").read_text())
    Path("campaign/a.json").write_text(
        json.dumps([first | {"annotations": [annotation(1, 1, 1.125)]}])
    )
    line = {"annotator": 1, "annotation_id": 2, "label": '[{"number": 7}]', **second["data"]}
    pd.DataFrame([line]).to_csv("campaign/b.csv", index=False)
    assert labels() == [1.125, 7]


def test_reading_a_campaign_and_opening_its_page_import_no_jax(blank_sheet, fill, python):
    fill(TYPED)
    code = (
        "import sys, pathlib, domi_jax as domi;"
        "from domi_jax.labelling.app.server import Session;"
        "rows = Session(pathlib.Path('campaign')).campaign()['rows'];"
        "print(domi.load('campaign').labelled.sum(), len(rows), 'jax' in sys.modules)"
    )
    assert python("-c", code).communicate()[0].split() == ["30", "30", "False"]
