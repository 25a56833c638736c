"""`domi suggest` as people use it, with the sheets as spreadsheet programs leave them."""

import errno
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi

GUIDE = (Path(__file__).parents[2] / "docs/labelling.md").read_text()
SUGGEST = "suggest data.csv --domains 3 --out campaign"


def sheet(number=1, folder="campaign"):
    return pd.read_csv(f"{folder}/round-{number}.csv", dtype=str, keep_default_na=False)


def save(frame, number=1):
    frame.to_csv(f"campaign/round-{number}.csv", index=False)


def stored():
    return {path.name: path.read_bytes() for path in Path("campaign").glob("round-*")}


def loaded(path="data.csv", **options):
    return domi.load(path, label_sheets="campaign", **options)


@pytest.fixture
def table(domi_says):
    """data.csv, which lacks the labels: the sign of `a` gives them."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"domain": np.repeat(list("ABCDEFGHIJKL"), 10)})
    frame["a"], frame["b"] = random.normal(size=(2, 120)).round(3)
    frame["day"] = pd.date_range("2024-01-13", periods=120)
    frame.to_csv("data.csv", index=False)
    return frame


def truth(frame):
    return np.where(frame.a.astype(float) > 0, "Füchsin", "owl")


@pytest.fixture
def filled(domi_says, table):
    domi_says(SUGGEST)
    frame = sheet().assign(label=truth)
    save(frame)
    return frame


def assert_labels(data, count):
    assert data.labelled.sum() == count
    right = np.where(data.x[:, data.feature_names.index("a")] > 0, "Füchsin", "owl")
    assert (data.y == right)[data.labelled].all()


def follow_guide(domi_says, data, label):
    printed = []
    for line in re.findall(r"^domi (.*)", GUIDE, re.MULTILINE):
        if line.split()[1] in data and not line.startswith("label"):  # see test_app.py
            printed.append(domi_says(line))
            assert printed[-1].splitlines()[-1].startswith("    domi ")
            if line.startswith("suggest"):
                path = Path(re.search(r"\S+/round-\d+\.csv", printed[-1])[0])
                pd.read_csv(path).assign(label=label).to_csv(path, index=False)
    return [" ".join(text.split()) for text in printed]


def test_the_guide_takes_photos_to_predictions(domi_says, photos, tiny_dinov2):
    shutil.copytree(tiny_dinov2, "vision")
    shutil.move(photos / "cam09", "new-photos")
    for path in photos.glob("*/*/*.png"):
        Path("unlabelled", path.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("unlabelled", path.parts[-3]))

    def label(frame):
        return [("fox", "owl")[int(Path(path).stem) % 2] for path in frame.path]

    printed = follow_guide(domi_says, ("unlabelled", "campaign", "campaign/model"), label)
    assert "no score yet" in printed[0] and "72 rows of 3 domains" in printed[1]
    assert "Labelled so far: 144 of 216 rows" in printed[2]
    predicted = pd.read_csv("predictions.csv")
    # The encoder's weights are random, so the yardstick is a model of the same rows' true labels.
    data = domi.load("unlabelled", encoder="vision")
    asked = np.isin(data.origins, pd.concat(map(sheet, (1, 2, 3))).path)
    labels = np.where(asked, label(pd.DataFrame({"path": data.origins})), "")
    direct = domi.train(data.relabelled(labels, data.domain))
    odds = predicted[["probability_fox", "probability_owl"]]
    np.testing.assert_allclose(odds, direct.probabilities("new-photos"), atol=1e-6)
    page = Path("campaign/campaign.html").read_text()
    assert page.count("data:image/jpeg") == 20 and all(path in page for path in sheet(3).path)


def test_the_guide_takes_a_table_to_predictions(domi_says, visits):
    whole = pd.read_csv("visits.csv")
    whole.drop(columns="outcome").to_csv("patients.csv", index=False)
    outcomes = whole.outcome.to_numpy()
    follow_guide(
        domi_says, ("patients.csv", "study", "study/model"), lambda frame: outcomes[frame.row - 2]
    )
    first, second, third = (sheet(number, "study") for number in (1, 2, 3))
    assert (len(first), first.domain.nunique(), len(third)) == (60, 3, 40)
    assert len(second) + 10 * len(set(second.domain) - set(first.domain)) == 100
    assert np.mean(pd.read_csv("outcomes.csv").prediction == visits) > 0.8
    names = {}
    exec(re.search("```python\n(.*?)```", GUIDE, re.DOTALL)[1], names)
    assert names["suggestion"].sheet == Path("study/round-4.csv")


def as_workbook(frame, path):
    frame.assign(a=frame.a.astype(float)).to_excel(path.with_suffix(".xlsx"), index=False)
    frame.assign(label="").to_csv(path, index=False)
    path.with_name("~$round-1.xlsx").write_bytes(b"\x05owner")


def as_workbook_named_csv(frame, path):
    frame.to_excel(path.with_suffix(".xlsx"), index=False)
    path.with_suffix(".xlsx").replace(path)


def in_two_copies(frame, path):
    frame[:20].to_csv(path, index=False)
    frame[15:].to_csv(path.with_name("second half.csv"), index=False)


MANGLED = {
    "sorted": lambda f, p: f.sort_values("b").to_csv(p, index=False),
    "more columns": lambda f, p: f.assign(note="a, b").iloc[:, ::-1].to_csv(p),
    "notes without a name": lambda f, p: f.assign(**{"": "sure"}).to_csv(p, index=False),
    "fewer columns": lambda f, p: f[["key", "label"]].to_csv(p, index=False),
    "semicolons": lambda f, p: f.to_csv(p, sep=";", encoding="cp1252", index=False),
    "unicode text": lambda f, p: f.to_csv(p, sep="\t", encoding="utf-16", index=False),
    "capitals": lambda f, p: f.assign(key=f.key.str.upper()).rename(columns=str.title).to_csv(p),
    "spaces": lambda f, p: f.assign(label=" " + f.label + " ").to_csv(p, index=False),
    "workbook": as_workbook,
    "workbook named csv": as_workbook_named_csv,
    "two copies": in_two_copies,
}


def test_a_mangled_sheet_gives_the_same_labels(filled):
    for mangle in MANGLED.values():
        for path in Path("campaign").glob("*.[cx]*"):
            path.unlink()
        mangle(filled, Path("campaign/round-1.csv"))
        assert_labels(loaded(), 30)


def test_no_row_is_asked_twice_and_no_sheet_is_touched(domi_says, table):
    assert "Round 1: label 30 rows from 3 domains" in domi_says(SUGGEST)
    before, data = stored(), Path("data.csv").read_bytes()
    assert "Round 1 is still open" in domi_says(f"{SUGGEST} --seed 5")
    assert stored() == before
    first = sheet().assign(label=truth)
    first.loc[::2, "label"], first.loc[0, "label"] = "", "?"
    save(first)
    before = stored()
    said = " ".join(domi_says("suggest data.csv --rows 500 --out campaign").split())
    assert "impossible to label: 1." in said and "filled in later: 14." in said
    assert len(sheet(2)) == 90 and not set(sheet(2).key) & set(first.key)
    domi_says("train data.csv --label-sheets campaign --backbone linear --out campaign")
    overwriting = "predict campaign data.csv --out campaign/round-1.csv --overwrite"
    assert "label sheet" in domi_says(overwriting, 2)
    assert before.items() < stored().items() and Path("data.csv").read_bytes() == data
    save(sheet(2).assign(label=truth), 2)
    assert "Nothing is left" in domi_says(SUGGEST) and len(stored()) == 2


def test_labels_follow_their_rows_when_the_data_changes(filled, table, caplog):
    joined = pd.concat([table, table[:10].assign(domain="new", b=0.5)]).sample(
        frac=1, random_state=0
    )
    joined["remark"] = "checked"
    joined.to_csv("data.csv", sep=";", decimal=",", date_format="%d.%m.%y", float_format="%.5f")
    assert_labels(loaded(), 30)
    assert_labels(loaded(joined), 30)
    assert "Not used" not in caplog.text

    table.loc[int(filled.row[4]) - 2, "b"] += 1
    with pytest.raises(domi.DomiError, match=r"round-1.csv, row 6"):
        loaded(table)
    assert_labels(loaded(table, skip_bad=True), 29)
    save(filled.assign(label=filled.label[:4]))
    assert_labels(loaded(table), 4)
    assert "No need to fill in 1 row" in caplog.text
    with pytest.raises(domi.DomiError, match=r"4 labels cannot be found.*round-1.csv"):
        loaded(table.assign(b=7.5))
    assert_labels(loaded(table.drop(columns="b")), 4)


def test_a_later_releases_campaign_is_refused(domi_says, filled):
    record = Path("campaign/campaign.json")
    record.write_text(record.read_text().replace('"version":3', '"version":4', 1))
    assert "campaign format version 4" in domi_says(SUGGEST, 2)


def test_doubtful_sheets_are_named(domi_says, filled, table):
    save(filled.assign(label=["Fox", "fox ", *filled.label[2:]]))
    filled[1:2].assign(label="cat").to_csv("campaign/round-1 copy.csv", index=False)
    said = domi_says(SUGGEST, 2)
    assert "round-1.csv, row 3" in said and "round-1 copy.csv, row 2" in said
    Path("campaign/round-1 copy.csv").rename("campaign/round-1.ods")
    assert "cannot read campaign/round-1.ods" in domi_says(SUGGEST, 2)
    Path("campaign/round-1.ods").unlink()
    with pytest.raises(domi.DomiError, match=r"'bat' in the data frame, index .* and 'Fox' in"):
        loaded(table.assign(label="bat"))
    save(filled.assign(key=["1E+15", *filled.key[1:]]))
    assert "row 2 has the label" in domi_says(SUGGEST, 2)
    save(filled.rename(columns={"label": "species"}))
    assert "needs the columns 'key' and 'label'" in domi_says(SUGGEST, 2)
    Path("campaign/round-1.csv").write_text(f"key,label\n{filled.key[0]},3,5\n")
    assert "row 2 has more cells than the header" in domi_says(SUGGEST, 2)


def test_measured_labels_keep_each_sheets_decimal_mark(domi_says, table):
    for number, how in enumerate([{}, {"sep": ";", "decimal": ","}], 1):
        said = " ".join(domi_says(SUGGEST).split())
        assert ("read as measured numbers" in said) == (number == 2)
        frame = sheet(number).assign(label=lambda own: 2 * own.a.astype(float))
        frame.to_csv(f"campaign/round-{number}.csv", index=False, **how)
    data = loaded()
    assert data.task == "regression" and data.labelled.sum() == 60
    np.testing.assert_allclose(data.values[data.labelled], 2 * table.a[data.labelled], rtol=1e-6)
    assert "expect the RMSE of the linear" in domi_says(f"{SUGGEST} --metric rmse")
    save(sheet(3).assign(label=["tall"] + [""] * 29), 3)
    assert "round-3.csv, row 2: 'tall' is not a number" in domi_says(SUGGEST, 2)


def test_prices_are_not_taken_for_classes(domi_says, filled):
    save(filled.assign(label=1000 + 50 * np.arange(30)))
    assert "pass --task regression or --task classification" in domi_says(SUGGEST, 2)
    domi_says("suggest campaign --task regression --no-score")
    assert domi.load("campaign").task == "regression"


def test_sheets_join_labels_that_are_no_text(domi_says, table):
    frame = table.assign(label=pd.array([*(table.a > 0)[:20], *[None] * 100], "boolean"))
    found = domi.suggest(frame, domains=1, out="campaign")
    save(sheet().assign(label=lambda own: np.where(own.a.astype(float) > 0, "TRUE", "FALSE")))
    data = loaded(frame)
    assert data.class_names == [False, True]
    assert data.y[found.indices].tolist() == (table.a > 0)[found.indices].tolist()


def test_a_code_keeps_the_zeros_that_a_spreadsheet_drops(domi_says, table):
    frame = table.assign(label=["007", "010"] * 5 + [""] * 110)
    domi.suggest(frame, domains=1, out="campaign")
    save(sheet().assign(label=[7, 10] * 5))
    assert loaded(frame).class_names == ["007", "010"]


def test_arrays_have_campaigns_too(domi_says, blobs):
    whole = blobs()
    data = whole.relabelled(None, whole.domain)
    for number in (1, 2):
        found = domi.suggest(data, domains=3, out="campaign", score=False)
        save(sheet(number).assign(label=whole.y[found.indices]), number)
        data = found.data
    data = domi.suggest(data, rows=1, out="campaign", score=False).data
    assert data.labelled.sum() == 6 * 48 and (data.y == whole.y)[data.labelled].all()


def test_a_selection_outlasts_new_labels(domi_says, filled, table):
    include = " ".join(filled.domain.unique())
    domi_says(f"select data.csv --domains 4 --include {include} --sampler auto --out chosen")
    page = Path("chosen/report.html").read_text()
    assert page.count("Included by request") == 3 and "Pick 1" in page and "Pick 2" not in page
    assert "data.csv" in page and "so this is not an accuracy" in page
    options = "--selection chosen/selection.json --backbone linear"
    domi_says(f"train data.csv --label-sheets campaign {options} --out model")
    domi.Selection.load("chosen/selection.json").check(domi.load(table.assign(label=truth)))


def test_compare_uses_the_labelled_part_or_says_what_is_lacking(domi_says, filled):
    compare = "compare data.csv --label-sheets campaign --samplers auto --learner linear --seeds 2"
    include = " ".join(filled.domain.unique())
    for more in ("--domains 3", f"--domains 5 --include {include}"):
        assert "only 3 of the 12 domains have labels" in domi_says(f"{compare} {more}", 2)
    domi_says(SUGGEST)
    save(sheet(2).assign(label=truth), 2)
    assert "1 of 6 domains held out" in " ".join(domi_says(f"{compare} --domains 2").split())


def test_a_few_class_folders_are_labels(domi_says, photos):
    for path in photos.glob("cam0[3-9]/*/*.png"):
        path.rename(path.parents[1] / path.name)
    found = domi.suggest(photos, domains=2)
    assert found.data.labelled.sum() == 72 and min(found.domains) >= "cam03"


def test_molecules_are_drawn_and_learnt(domi_says, molecules):
    pd.read_csv("molecules.csv").drop(columns="active").to_csv("data.csv", index=False)
    line = "suggest data.csv --domain-column assay --domains 3 --exclude 0 --out campaign"
    domi_says(line)
    assert Path("campaign/campaign.html").read_text().count("data:image/jpeg") == 48
    save(sheet().assign(label=lambda own: own.smiles.str.endswith("Cl")))
    found = domi.suggest("data.csv", rows=4, domain_column="assay", label_sheets="campaign")
    assert "0" not in set(sheet().domain) and found.score.mean > found.score.guessing


def test_texts_stay_text_in_the_sheet_and_the_page(domi_says, tweets, tiny_bert):
    tweets["text"] = "=1+1 <script>\n🔥 " + tweets.text
    tweets.drop(columns="label").to_csv("data.csv", index=False)
    domi_says(f"suggest data.csv --encoder {tiny_bert} --rows 5 --out campaign")
    assert sheet().text.str.startswith("'=1+1 <script> 🔥").all()
    page = Path("campaign/campaign.html").read_text()
    assert page.count("&lt;script&gt; 🔥") == 5 and "<script" not in page


# The next write is of the kept sheet, the change, the record, the new sheet, and the page.
@pytest.mark.parametrize("writes", [0, 2, 3, 5, 6])
def test_a_full_disk_loses_no_label(domi_says, filled, monkeypatch, writes):
    before, room = stored(), iter(range(writes))

    def fsync(handle):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        assert "No space left" in domi_says(SUGGEST, 2)
    assert len(stored()) == 1 + (writes == 6) and before.items() <= stored().items()
    domi_says(SUGGEST)
    assert len(stored()) == 2 and len(sheet(2)) == 30
    assert_labels(loaded(), 30)


KILLED = """
import os, sys
from domi_jax.cli.main import main
os.link = lambda *paths: os.kill(os.getpid(), 9)
main(sys.argv[1:])
"""


def test_a_kill_while_the_sheet_is_written_loses_no_label(domi_says, filled, python):
    before, process = stored(), python("-c", KILLED, *SUGGEST.split())
    process.communicate()
    assert process.returncode == -9 and stored() == before
    assert "Round 2: label 30 rows" in domi_says(SUGGEST)
    assert_labels(loaded(), 30)
