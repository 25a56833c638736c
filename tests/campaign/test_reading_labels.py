"""Wherever people put their labels and however they type them, each is read rightly or refused."""

import datetime
import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.campaign.classes import rename_class
from domi_jax.campaign.files import read_campaign_files, stored_labels
from domi_jax.campaign.labels import journal
from domi_jax.campaign.labels.typed import TypedLabel, label_text, read_typed, search_classes
from domi_jax.campaign.record import Campaign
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


SPELLINGS = [
    ["red fox", "red_fox", "RedFox", "owl", "owl.", "deer"],
    ["1.1", "1.10", "2.1", "V5", "007", "7"],
    ["Set 1", "Gen 3", "03-Jul", "AaBb", "aabb", "x"],
    ["fox", "NA", "#N/A", "NaN", "unknown", "owl"],
    ["NA", "EU", "AS", "1", "1.0", "AF"],
    ["NA", "EU", "AS", "AF", "EU", "NA"],
    ["['fox']", '["owl"]', "[]", "bat"],
]


@pytest.mark.parametrize("how", [{}, {"exact_names": True}, {"missing_values": ["off", "owl"]}])
def test_a_sheet_is_read_as_a_table_is(unlabelled_table, ask, fill, how):
    ask(domains=1)
    prices = [f"{100_000 + 7919 * n}" for n in range(9)]
    for cells in [
        *SPELLINGS,
        [*np.linspace(4, 10, 8).round(3).astype(str), "-999", "none"],
        prices,
    ]:
        task = {} if cells in SPELLINGS else {"task": "regression"}
        fill(cells)
        unlabelled_table[: len(cells)].assign(label=cells).to_csv("own.csv", index=False)
        assert sorted(labels(**how, **task)) == pytest.approx(
            sorted(labels("own.csv", **how, **task))
        )
    fill([*prices, "450.000"])
    unlabelled_table[:10].assign(label=[*prices, "450.000"]).to_csv("own.csv", index=False)
    for source in ("campaign", "own.csv"):
        assert_refused("450.000", source, task="regression")


def test_a_row_marked_na_stays_open(blank_sheet, fill):
    fill(["fox", "NA", "?"])
    assert domi.load("campaign").added.answered.sum() == 2


def test_zeros_that_a_spreadsheet_dropped_come_back(unlabelled_table, ask, fill):
    ask(classes=["007", "1.10", "2.5"])
    fill(["7", "1.1", "2,5"])
    assert labels() == ["007", "1.10", "2.5"]


def test_a_later_round_may_bring_a_class_with_fewer_zeros(blank_sheet, ask, fill):
    fill(["1.10", "V5", "E8", "W9", "1.10"])
    ask()
    fill(["1.1"], 2)
    assert {"1.1", "1.10"} < set(labels()) == set(typed_so_far().classes)


def test_labels_of_an_earlier_release_keep_their_classes(blank_sheet, ask, fill):
    fill(["1.1", "1.10", "red fox", "red_fox", "NA", "7", "007"])
    record = Campaign.load(Path("campaign"))
    replace(record, asked=[replace(part, earlier_names=True) for part in record.asked]).save()
    earlier = ["1.10", "1.10", "red fox", "red_fox", "NA", "007", "007"]
    assert labels() == earlier
    ask()
    fill(["1.1", "red_fox"], 2)
    assert sorted(labels()) == sorted([*earlier, "1.1", "red_fox"])


def test_a_renaming_covers_the_data_the_sheets_and_the_page(start_with_labels, fill, sheet):
    start_with_labels(["fox", "owl"] * 3, classes=["fox", "owl", "bat"])
    fill(["FOX", "bat"])
    label_on_the_page("Anna", sheet().key[2], "owl")
    for old, new in [("fox", "Fox"), ("owl", "bird"), ("bat", "bird")]:
        rename_class(Path("campaign"), old, new, typed_so_far().classes)
    fill(["FOX", "bat", "", "Bird"])
    assert Counter(labels()) == {"Fox": 4, "bird": 6}
    assert read_typed("Owl", typed_so_far()).label == "bird"


def label_on_the_page(person, key, label):
    journal.append(Path("campaign"), person, [{"key": key, "label": label}])


def typed_so_far():
    return stored_labels(read_campaign_files([Path("campaign")]))


def test_what_the_page_takes_as_a_class_is_read_as_that(blank_sheet, fill):
    fill(["1.10", "Cooper’s hawk", "Weißkopf", "rødrev", "bobcat", "not relevant"])
    known = typed_so_far()
    for text in ("#N/A", "NA", "#NAME?", "x" * 300):
        assert read_typed(text, known).refusal
    assert read_typed(" Not_relevant", known) == TypedLabel("not relevant")
    for text, meant in [("cooper's", "Cooper’s hawk"), ("weiss", "Weißkopf"), ("rod", "rødrev")]:
        assert search_classes(text, known.classes) == [meant]
    assert search_classes("cat", ["bobcat", "catbird", "Cat"]) == ["Cat", "catbird", "bobcat"]
    assert read_typed("bobcta", known).choices == ("bobcat",)
    assert read_typed("1.1", known)[:2] == ("1.1", True)
    for key, text in zip(blank_sheet.key[6:], ["1.1", "cat", "#N/A"], strict=False):
        label_on_the_page("Anna", key, text)
    assert {"1.1", "1.10", "cat", "bobcat", "#N/A"} < set(labels())


def test_what_the_page_takes_as_a_number_is_clear(unlabelled_table, ask, fill):
    ask(task="regression")
    fill([f"{380_000 + 7000 * n} €" for n in range(8)])
    known = typed_so_far()
    assert read_typed("450.000", known).choices == ("450000 €", "450 €")
    assert read_typed("7,125", known).choices == ("7125 €", "7.1250 €")
    for text in ("1e99", "-999", "5 kg", "many", "<5", "true"):
        assert read_typed(text, known).refusal, text
    for text, value in [("12,5", 12.5), ("1.250.000", 1_250_000), ("−3 €", -3), ("7.1250", 7.125)]:
        assert read_typed(text, known) == TypedLabel(label_text(value, known))
        assert read_typed(label_text(value, known), known).label == label_text(value, known)
    assert label_text(3.918e5, known) == "391800 €"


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
        "rows = Session(pathlib.Path('campaign')).files.recorded;"
        "print(domi.load('campaign').labelled.sum(), len(rows), 'jax' in sys.modules)"
    )
    assert python("-c", code).communicate()[0].split() == ["30", "30", "False"]
