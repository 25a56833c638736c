"""docs/explain.md, block by block, and the command that ends an explanation."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.core.records import load_records

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/explain.md").read_text()


def write_chest_scans():
    examples = runpy.run_path(str(ROOT / "experiments/tools/example_data.py"))
    examples["write_chest_scans"](Path(), np.random.default_rng(0))


@pytest.mark.slow
def test_from_a_table_with_a_shortcut_to_a_model_without_it(domi_says, quick_auto):
    write_chest_scans()
    said, lines, names = [], [], {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            lines += code.splitlines()
            said += [domi_says(line.removeprefix("domi ")) for line in code.splitlines()]
    _, before, _, after = said
    assert before.split("\n")[-2].strip() == lines[2]
    assert "No shortcut is clear" in after and "domi train" not in after
    assert "clinic10" in Path("first/explanation.html").read_text()
    found = names["found"]
    assert {name: set(clinics) for name, clinics in found.misleads_in.items()} == {
        "scanner": {"clinic10", "clinic11"}
    }
    assert found.stand_ins == [("ear_temperature", "oral_temperature")]

    odd = pd.read_csv("chest.csv").query("clinic >= 'clinic10'")
    models = map(domi.Result.load, ("first", "model"))
    first, model = (np.mean(each.predict(odd) == odd.diagnosis) for each in models)
    assert first < 0.6 and model > 0.7


def test_the_last_command_runs_for_a_model_that_python_saved(domi_says):
    write_chest_scans()
    table = pd.read_csv("chest.csv").rename(columns={"scanner": "<b>the scanner"})
    table.to_csv("chest.csv", index=False)
    columns = {"domain_column": "clinic", "label_column": "diagnosis"}
    inputs = ["age", "oxygen", "<b>the scanner"]
    domi.train(table, None, "linear", feature_columns=inputs, **columns).save("saved.safetensors")
    said = domi_says("explain saved.safetensors chest.csv --out page.html")
    domi_says(said.split("\n")[-2].strip().removeprefix("domi "))
    again = domi.Result.load("model")
    assert again.backbone == "linear" and again.encoding.feature_names == ["age", "oxygen"]
    assert "<b>the" not in (page := Path("page.html").read_text()) and "--spurious" in page


def test_the_last_command_repeats_the_models_own_training(domi_says):
    write_chest_scans()
    table = pd.read_csv("chest.csv").rename(columns={"scanner": "-scanner"})
    table.to_csv("chest.csv", index=False)
    data = "chest.csv --domain-column clinic --label-column diagnosis"
    domi_says(f"select {data} --domains 11 --sampler random --out chosen")
    options = "--backbone linear --selection chosen/selection.json --set penalty=2 --seed 3"
    domi_says(f"train {data} {options} --class-weights balanced --no-score --out first")
    said = domi_says("explain first chest.csv")
    domi_says(said.split("\n")[-2].strip().removeprefix("domi ") + " --no-score")
    first, again = (load_records(Path(name))[0] for name in ("first", "model"))
    assert again.settings["train"]["spurious"] == ["-scanner"]
    for name in ("select", "hyperparameters", "seed"):
        assert again.settings[name] == first.settings[name]


def test_a_column_that_leaks_the_label_is_pointed_out():
    write_chest_scans()
    table = pd.read_csv("chest.csv").rename(columns={"clinic": "domain", "diagnosis": "label"})
    for rows, is_said in ((table, False), (table.assign(drug=table.label == "pneumonia"), True)):
        found = domi.explain(domi.train(rows, None, "linear", score=False), rows)
        assert ("tells nearly all of the label" in repr(found)) == is_said
