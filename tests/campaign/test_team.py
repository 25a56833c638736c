"""Several people, and copies of a campaign's folder."""

import itertools
import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.campaign.classes import save_class_keys, set_task
from domi_jax.campaign.files import read_campaign_files
from domi_jax.campaign.labels import journal
from domi_jax.campaign.record import Campaign
from domi_jax.labelling.app.label_studio import write_tasks
from domi_jax.loading.api import load_splits

RELEASES = Path(__file__).parents[1] / "cli" / "releases"


@pytest.fixture
def keys(unlabelled_table, ask, sheet):
    """Those of the first round of the campaign in `main`."""
    ask(out="main", rows=12, random=True)
    return sheet(folder="main").key.tolist()


def give(folder, person, keys, label, *, settles=False, **how):
    known = read_campaign_files([Path(folder)]).annotations_by_key if settles else {}
    entries = [
        {"key": key, "label": label, "overrules": [other.id for other in known.get(key, ())]}
        for key in keys
    ]
    return journal.append(Path(folder), person, entries, **how)


def labels(folder="main", **options):
    data = domi.load(folder, **options)
    return [] if data.y is None else sorted(data.y[data.labelled].tolist())


def disputes(folder="main"):
    return [sorted(text for _, text in row.labels) for row in domi.merge(folder).disagreements]


def type_in(path, texts):
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    frame.assign(label=texts + [""] * (len(frame) - len(texts))).to_csv(path, index=False)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def copy(source, place, how=shutil.copy):
    shutil.copytree(source, place, dirs_exist_ok=True, copy_function=how)


def test_one_person_corrects_only_their_own_label(keys):
    give("main", "Anna", keys[:2], "fox")
    give("main", "anna", keys[:1], "owl")
    give("main", "Anna", keys[1:2], "")
    give("main", "Ben", keys[:1], "?")
    assert labels() == ["owl"]
    mistake = give("main", "Ben", keys[:1], "bat")
    with pytest.raises(domi.DomiError, match=r"'owl' in .*by-anna.*'bat' in .*domi label"):
        labels()
    journal.undo(Path("main"), "Ben", mistake)
    assert labels() == ["owl"]


def test_a_settlement_overrules_only_what_its_maker_saw(keys):
    give("main", "Anna", keys[:1], "fox")
    type_in("main/round-1.csv", ["owl"])
    copy("main", "other")
    settlement = give("main", "Cy", keys[:1], "fox", settles=True)
    assert labels() == ["fox"]
    late = give("main", "Dee", keys[:1], "owl")
    assert disputes() == [["fox", "owl"]]
    journal.undo(Path("main"), "Dee", late)
    give("other", "Eve", keys[:1], "bat", settles=True)
    assert domi.merge("main", "other").disagreements[0].labels == [("Cy", "fox"), ("Eve", "bat")]
    journal.undo(Path("main"), "Cy", settlement)
    assert labels() == ["bat"]


def test_a_label_that_is_saved_late_or_twice_keeps_its_place(keys):
    earlier = datetime.now(UTC) - timedelta(minutes=5)
    give("main", "Anna", keys[:1], "newer")
    for _ in range(2):
        give("main", "Anna", keys[:2], "older", action="a", time=earlier)
    assert labels() == ["newer", "older"]


def test_clocks_of_two_computers_are_not_compared(keys, monkeypatch):
    copy("main", "laptop")
    with monkeypatch.context() as laptop:
        laptop.setattr(journal.platform, "node", lambda: "laptop")
        laptop.setattr(journal, "_time_text", lambda time: "2999-01-01T00:00:00.000000+00:00")
        give("laptop", "Anna", keys[:2], "fox")
    give("main", "Anna", keys[:1], "owl")
    assert len(domi.merge("main", "laptop").disagreements) == 1
    give("main", "Anna", keys[:2], "bat")
    assert labels() == ["bat", "bat"]


def test_many_saves_make_few_files_and_a_stale_copy_changes_nothing(keys, monkeypatch):
    monkeypatch.setattr(journal, "_MAX_SMALL_FILES", 4)
    give("main", "Anna", keys, "wrong")
    copy("main", "stale")
    for key in keys:
        give("main", "Anna", [key], "right")
    assert len(list(Path("main/labels").glob("by-*"))) <= 4
    copy("stale", "main")
    assert labels() == ["right"] * 12


def test_an_old_journal_survives_a_cut_line_and_a_stale_copy(keys):
    stamp = {"person": "Anna", "time": "2025-01-01T00:00:00.000000+00:00"}
    entries = [
        {"format": "domi-label", "version": 1, "key": key, "label": label} | stamp
        for key, label in zip(keys, ["fox", 'ü"}', "owl"], strict=False)
    ]
    first, second, third = (json.dumps(e, separators=(",", ":")) + "\n" for e in entries)
    path = Path("main/labels/by-anna.jsonl")
    for length in range(len(second) - 1):
        path.write_text(f"{first}{second[:length]}\n{third}")
        assert [label.text for label, _ in journal.read_journal(path).entries] == ["fox", "owl"]
    assert labels() == ["fox", "owl"]
    path.write_text(first)
    assert labels() == ["fox", "owl"]
    give("main", "Anna", keys[2:3], "bat")  # that label is only in the version that came back
    assert labels() == ["bat", "fox"]
    path.write_text(first.replace('"fox"', "fox") + third)
    with pytest.raises(domi.DomiError, match=r"by-anna.jsonl, line 1 is not valid JSON"):
        labels()


@pytest.mark.parametrize("part", ["labels", "."])
def test_copied_files_bring_rounds_and_the_task_and_lose_nothing(keys, ask, part):
    give("main", "Anna", keys[:4], "1")
    for name, own in (("anna", keys[4:8]), ("ben", keys[8:])):
        copy("main", name)
        set_task(Path(name), "regression")
        give(name, name, own, "2")
        new_keys = pd.read_csv(ask(name, None, rows=3, seed=len(name)).sheet).key
        give(name, name, new_keys, "3")
    expected = {Path(path).name for path in ("anna", "ben") for path in Path(path).glob("round*")}
    assert len(expected) == 3
    for name in ("anna", "ben", "anna"):
        copy(Path(name, part), Path("main", part))
    assert domi.load("main").task == "regression"
    assert len(read_campaign_files([Path("main")]).app_annotations) == 18
    assert labels()[:12] == [1] * 4 + [2] * 8 and set(labels()[12:]) == {3}
    assert ask("main", None, rows=3).sheet == Path("main/round-3.csv")


def test_a_journal_without_its_round_says_what_is_lacking(keys, ask):
    give("main", "Anna", keys, "fox")
    copy("main", "ben")
    give("ben", "Ben", pd.read_csv(ask("ben", None, rows=3).sheet).key, "owl")
    shutil.copy(next(Path("ben/labels").glob("by-ben*")), "main/labels")
    with pytest.raises(domi.DomiError, match=r"3 labels.*domi merge main COPY"):
        labels()
    assert len(labels(skip_bad=True)) == 12
    domi.merge("main", "ben")
    assert len(labels()) == 15


@pytest.mark.parametrize("how", [shutil.copy, shutil.copy2])
def test_a_sheet_that_a_copy_replaces_comes_back_and_one_that_is_edited_does_not(keys, how):
    copy("main", "ben")
    type_in("ben/round-1.csv", ["", "", "bat"])
    for texts in (["fox", "lynx", "lynx"], ["fox"], ["fox", "lynx", "lynx"], ["fox", "owl"]):
        type_in("main/round-1.csv", texts)
        assert labels() == texts
    copy("ben", "main", how)
    assert labels() == labels() == ["bat", "fox", "owl"]
    shutil.rmtree("main/merged")
    assert labels() == ["bat"]


def test_a_single_stale_sheet_loses_nothing(keys):
    shutil.copy("main/round-1.csv", "blank.csv")
    type_in("main/round-1.csv", ["fox"] * 3)
    assert len(labels()) == 3
    shutil.copy("blank.csv", "main/round-1.csv")
    assert len(labels()) == 3
    type_in("main/round-1.csv", ["", "", "", "owl"])
    assert len(labels()) == 4
    os.utime("blank.csv", (0, 0))
    shutil.copy2("blank.csv", "main/round-1.csv")
    assert len(labels()) == 4


def test_merging_gives_one_result_in_any_order_and_changes_no_copy(keys, ask):
    for name in ("anna", "ben", "cy"):
        copy("main", name)
    type_in("anna/round-1.csv", ["fox", "fox", "cat"])
    type_in("ben/round-1.csv", ["", "owl", "", "owl"])
    give("cy", "Cy", keys[4:], "cat")
    type_in(ask("cy", None, rows=2).sheet, ["bat", "bat"])
    domi.classes("anna", rename={"cat": "lynx"})
    before = [contents(name) for name in ("anna", "ben", "cy")]
    for order in itertools.permutations(["anna", "ben", "cy"]):
        copy("main", folder := "-".join(order))
        domi.merge(folder, order[0])
        merged = domi.merge(folder, *order)
        files = contents(folder)
        assert [len(row.labels) for row in merged.disagreements] == [2] and merged.rounds == 2
        assert labels(folder, skip_bad=True) == ["bat"] * 2 + ["fox"] + ["lynx"] * 9 + ["owl"]
        domi.merge(folder, *order[::-1], folder)
        assert contents(folder).keys() - files.keys() <= set(Path(folder).glob(".kept/*"))
    assert [contents(name) for name in ("anna", "ben", "cy")] == before


def test_a_sheet_is_merged_as_it_was_last_corrected(keys):
    type_in("main/round-1.csv", ["fxo"])
    labels()
    copy("main", "stale")
    type_in("main/round-1.csv", ["fox"])
    copy("main", "ben")
    for text in ("wol", "owl"):
        type_in("ben/round-1.csv", ["fox", text])
        domi.merge("main", "ben", "stale")
        assert labels() == ["fox", text]
    # Someone else's copy, unpacked in the same place, corrects nothing.
    shutil.rmtree("ben")
    copy("stale", "ben")
    type_in("ben/round-1.csv", ["", "", "bat"])
    domi.merge("main", "ben")
    assert labels() == ["bat", "fox", "owl"]


def test_merging_refuses_another_campaign_and_names_other_decisions(keys, ask):
    ask(out="other", rows=12, random=True)
    give("main", "Anna", keys, "cat")
    for name, new_name in (("anna", "lynx"), ("ben", "bobcat")):
        copy("main", name)
        domi.classes(name, rename={"cat": new_name})
    with pytest.raises(domi.DomiError, match="other is another campaign"):
        domi.merge("main", "anna", "other")
    assert set(labels()) == {"cat"}
    (remark,) = domi.merge("main", "ben", "anna").remarks
    assert "'bobcat'" in remark and set(labels()) == {"lynx"}


def test_each_copy_keeps_its_own_data(keys, ask):
    give("main", "Anna", keys, "fox")
    copy("main", "far/away/main")
    shutil.copy("data.csv", "far/mine.csv")
    ask("far/mine.csv", "far/away/main", rows=2)
    copy("far/away/main", "main")
    shutil.rmtree("far")
    copy("main", "new")
    assert len(labels()) == len(labels("new")) == 12


@pytest.mark.parametrize("folder", ["fd9b31f/campaign", "e3cfad5/campaign"])
def test_copies_of_earlier_campaigns_are_merged(in_an_empty_folder, ask, folder):
    release, name = folder.split("/")
    shutil.copy(RELEASES / release / "unlabelled.csv", ".")
    for place in ("main", "ben"):
        copy(RELEASES / release / name, place)
    before = labels("unlabelled.csv", label_sheets="main")
    type_in(ask("unlabelled.csv", "ben", rows=4).sheet, before[:1] * 2)
    domi.merge("main", "ben")
    copy(RELEASES / release / name, "main")
    assert labels() == labels("ben") and len(labels()) == len(before) + 2


def test_renaming_covers_all_labels_changes_no_file_and_is_undone(unlabelled_table, ask, sheet):
    unlabelled_table.assign(label=["cat", "owl"] + [""] * 118).to_csv("data.csv", index=False)
    ask(out="main", rows=4)
    type_in("main/round-1.csv", ["Cat", "lynx"])
    give("main", "Anna", sheet(folder="main").key[2:3], "cat")
    save_class_keys(Path("main"), {"cat": "1", "owl": "2", "lynx": "3"})
    before = contents(".")
    del before[Path("main/campaign.json")]

    assert domi.classes("main", rename={"cat": "lynx"}).counts == {"lynx": 4, "owl": 1}
    assert domi.classes("main", rename={"owl": "Owl"}).counts == {"lynx": 4, "Owl": 1}
    assert labels() == ["Owl"] + ["lynx"] * 4
    assert Campaign.load(Path("main")).class_keys == {"lynx": "3", "Owl": "2"}
    for rename, cause in [
        ({"cat": "x"}, "none of the classes"),
        ({"Owl": "cat"}, "mean 'lynx'"),
        ({"Owl": "?"}, "cannot name a class"),
        ({"Owl": "lynx", "lynx": "Owl"}, "both an old and a new name"),
    ]:
        with pytest.raises(domi.DomiError, match=cause):
            domi.classes("main", rename=rename)
    domi.classes("main", undo=True)
    assert domi.classes("main", undo=True).counts == {"cat": 3, "owl": 1, "lynx": 1}
    assert Campaign.load(Path("main")).class_keys == {"cat": "1", "owl": "2", "lynx": "3"}
    assert all(path.read_bytes() == old for path, old in before.items() if ".kept" not in str(path))


def test_the_task_can_be_changed_while_the_labels_fit(keys):
    give("main", "Anna", keys[:2], "3")
    for task in ("regression", "classification", "regression", "classification"):
        set_task(Path("main"), task)
        assert domi.load("main").task == task
    give("main", "Anna", keys[:1], "fox")
    with pytest.raises(domi.DomiError, match="'fox' is not a number"):
        set_task(Path("main"), "regression")


def test_a_campaign_of_a_data_frame_asks_where_its_data_is(unlabelled_table, ask):
    ask(unlabelled_table, "main")
    with pytest.raises(domi.DomiError, match="does not know where its data is"):
        labels()


def test_sheets_in_a_linked_folder_are_read(keys):
    Path("drive").mkdir()
    type_in(shutil.copy("main/round-1.csv", "drive/anna.csv"), ["fox"])
    Path("main/returned").symlink_to("../drive")
    Path("drive/up").symlink_to("..")
    assert labels() == ["fox"]


def exported(data, label, created, updated=None):
    result = [{"from_name": "label", "value": {"choices": [label]}}]
    made, changed = (f"2026-05-0{day}T10:00:00.000000Z" for day in (created, updated or created))
    annotation = {"id": 1, "completed_by": 1, "created_at": made, "updated_at": changed}
    return json.dumps([{"data": data, "annotations": [annotation | {"result": result}]}])


def test_two_installs_of_label_studio_are_two_people(keys):
    Path("main/monday.json").write_text(exported({"key": keys[0]}, "fox", 1))
    line = {"key": keys[0], "label": "owl", "annotator": "a@example.org", "annotation_id": 1}
    line |= {"created_at": "2026-05-01 10:00:00+00:00", "updated_at": "2026-05-02 10:00:00+00:00"}
    pd.DataFrame([line]).to_csv("main/tuesday.csv", index=False)
    assert labels() == ["owl"]
    Path("main/other.json").write_text(exported({"key": keys[0]}, "bat", 3))
    assert disputes() == [["bat", "owl"]]


def test_label_studio_gets_photos_choices_and_rounds_that_it_can_use(in_an_empty_folder, ask):
    for number, pixels in enumerate(np.random.default_rng(0).integers(255, size=(12, 8, 8, 3))):
        Path(f"photos/c{number % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/c{number % 3}/{number}.tif")
    type_in(ask("photos", "main", rows=3, classes=["under $5", "more"]).sheet, ["more"])
    ask("main", None, rows=4)
    written = write_tasks(Path("main"))
    first, second, *_ = tasks = json.loads(written.latest_round.read_text())
    assert (written.tasks, len(tasks)) == (6, 4)
    shown = Image.open(written.photo_root.parent / first["data"]["item"].partition("?d=")[2])
    assert shown.format == "PNG"
    assert np.array_equal(shown, Image.open(Path("photos", first["data"]["name"])))
    choice = next(ElementTree.parse(written.folder / "config.xml").iter("Choice")).get("value")
    assert "$" not in choice
    Path("main/a.json").write_text(exported(first["data"], choice, 1))
    Path("main/synced.json").write_text(
        exported({"$undefined$": second["data"]["item"]}, "more", 2)
    )
    assert labels() == ["more", "more", "under $5"]


@pytest.fixture
def coded(in_an_empty_folder, ask):
    """A campaign on data whose classes are 0, 1 and 2, with test.csv beside it."""
    classes = np.arange(150) % 3
    x = 10 * classes + np.random.default_rng(0).normal(size=150).round(3)
    frame = pd.DataFrame({"domain": np.arange(150) // 15, "x": x, "label": classes.astype(str)})
    frame[:120].assign(label=frame.label.where(frame.index < 90)).to_csv("data.csv", index=False)
    frame[120:].to_csv("test.csv", index=False)
    ask(rows=5)


@pytest.mark.usefixtures("coded")
@pytest.mark.parametrize("new", ["large", "1"])
def test_a_test_set_may_keep_the_names_from_before_a_renaming(new):
    domi.classes("campaign", rename={"2": new})
    model = domi.train("campaign", None, "linear", test="test.csv", out="model")
    assert {str(row["class"]): row["recall"] for row in model.class_scores["test"]}[new] == 1
    assert model.score.mean == domi.evaluate("model", "test.csv").mean == 1


@pytest.mark.usefixtures("coded")
def test_a_model_with_other_names_is_refused_on_its_campaign():
    before = domi.train("campaign", None, "linear", score=False)
    domi.classes("campaign", rename={"2": "large"})
    after = domi.train("campaign", None, "linear", score=False)
    assert set(after.predictions("campaign")["prediction"]) == {"0", "1", "large"}
    with pytest.raises(domi.DomiError, match="still has '2'; train it again"):
        before.predictions("campaign")
    domi.classes("campaign", undo=True)
    assert set(map(str, before.predictions("campaign")["prediction"])) == {"0", "1", "2"}
    with pytest.raises(domi.DomiError, match="still has 'large'; train it again"):
        after.predictions("campaign")


def test_the_official_test_split_is_renamed_too(in_an_empty_folder, ask):
    rows = [{"smiles": "C" * n, "domain_id": n % 3, "cls_label": n % 2} for n in range(1, 19)]
    document = {"split": {"train": rows[:12], "ood_test": rows[12:]}}
    Path("assays.json").write_text(json.dumps(document))
    ask("assays.json", rows=1)
    domi.classes("campaign", rename={"1": "active"})
    splits = load_splits("campaign")
    assert splits.train.class_names == splits.test.class_names == ["0", "active"]
