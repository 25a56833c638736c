"""docs/answers.md, command by command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi

GUIDE = (Path(__file__).parents[2] / "docs/answers.md").read_text()
REVIEW, MOLECULES, ADAPTING = (
    re.findall(r"^domi (.*)", section, re.MULTILINE)
    for section in GUIDE.split("\n## ")
    if "```sh" in section
)


def hints(said):
    return re.findall(r"^    domi (.*)", said, re.MULTILINE)


def test_from_unlabelled_photos_to_a_list_to_review(domi_says, traps):
    truth, answer = traps
    asked = answer(domi_says(REVIEW[0])) | answer(domi_says(REVIEW[1]))
    domi_says(REVIEW[2])
    assert REVIEW[6] in hints(domi_says(REVIEW[3]))
    table = pd.read_csv("reviewed.csv")
    by_people = table[table.labelled_by == "person"]
    assert set(by_people.path) == asked and not by_people.review.any()
    assert (by_people.prediction == by_people.path.map(truth)).all()
    assert (table.domain == table.path.str[:5]).all() and table.columns[0] == "prediction"
    names = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], names)
    assert names["sets"].shape == (300, 2) and names["table"].review.equals(table.review)
    checked = answer(domi_says(REVIEW[4]))
    domi_says(REVIEW[5])
    table = pd.read_csv("checked.csv")
    assert checked and set(table.path[table.labelled_by == "person"]) == asked | checked
    assert answer(domi_says(REVIEW[6])) == set(table.path[table.review])


def test_intervals_for_molecules(domi_says, molecules):
    frame = pd.DataFrame(molecules, columns=["smiles", "assay", "pchembl"])
    frame["pchembl"] = 5 + 2 * frame.pchembl + np.random.default_rng(0).normal(0, 0.3, len(frame))
    frame[16:].to_csv("potency.csv", index=False)
    frame[:16].smiles.to_csv("candidates.csv", index=False)
    for line in MOLECULES:
        domi_says(line)
    found = pd.read_csv("ranges.csv")
    assert list(found) == ["prediction", "low", "high"] and (found.high - found.low < 2).all()
    assert frame.pchembl[:16].between(found.low, found.high).mean() > 0.6
    assert "for classes" in domi_says("predict potency candidates.csv --error 0.1 --out e.csv", 2)


def test_adapting_and_a_round_of_new_rows_to_review(domi_says, voices):
    names = {"domain": "speaker", "label": "vowel"}
    voices(12).rename(columns=names).to_csv("voices.csv", index=False)
    (new := voices(10, seed=1)).rename(columns=names).drop(columns="vowel").to_csv(
        "new-voices.csv", index=False
    )
    assert "The model adapts" in domi_says(ADAPTING[0])
    domi_says(ADAPTING[1])
    assert np.mean(pd.read_csv("heard.csv").prediction == new.label) > 0.8
    said = domi_says("predict vowels new-voices.csv --error 0.1 --misses a=0.3 --out r.csv")
    check, review = hints(said)[:2]
    assert "No row is accepted" in said and "--review" in review
    domi_says(check)
    sheet = pd.read_csv("campaign/round-1.csv")
    sheet.assign(label=new.label[sheet.row - 2].to_numpy()).to_csv(
        "campaign/round-1.csv", index=False
    )
    said = domi_says("predict vowels campaign --error 0.1 --out checked.csv")
    sure = pd.read_csv("checked.csv").query("labelled_by == 'model' and not review")
    assert len(sure) > 200 and np.mean(sure.prediction != new.label[sure.index]) < 0.1
    assert f"{len(sheet)} random labels" in " ".join(said.split())
    domi_says("suggest campaign --review vowels --error 0.01")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--random --domains 2", "--random does not go with --domains"),
        ("--rows 5 --error 0.1", "--error and --misses need --review"),
        ("--random", "say how much to label"),
    ],
)
def test_a_round_that_makes_no_sense_is_refused(domi_says, voices, flags, message):
    voices(4).drop(columns="label").to_csv("a.csv", index=False)
    assert message in domi_says(f"suggest a.csv {flags} --out campaign", 2)


def test_folders_of_classes_are_no_domains(photos):
    model = domi.train(photos, None, "linear")
    assert "domain" not in model.predictions(photos / "cam03")
    assert set(model.predictions(photos)["domain"]) == {f"cam{n:02}" for n in range(10)}
