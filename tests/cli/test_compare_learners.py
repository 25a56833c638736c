import re
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.backbones import BACKBONES
from domi_jax.core.records import load_records

GUIDE = (Path(__file__).parents[2] / "docs/learners.md").read_text("utf-8")
SITE = "visits.csv --domain-column site --label-column outcome"


@pytest.mark.slow
def test_the_guide_and_a_search_that_is_killed(domi_says, photos, tiny_dinov2, python):
    commands = re.findall(r"^domi (.*)", GUIDE.replace("vision", str(tiny_dinov2)), re.MULTILINE)
    dry, line = (f"{command} --epochs 2" for command in commands)
    assert "45 of 45 runs are left" in domi_says(dry) and not Path("ranking").exists()
    printed = domi_says(line)
    table = Path("ranking/table.tex").read_text()
    assert r"Learner & Mean & Worst & Gain & Verdict \\" in table and "oracle" not in table.lower()
    figures = pd.read_csv("ranking/table.csv").query("backbone == 'linear'")
    cameras = figures[figures.quantity == "domain"].value
    assert f"\nlinear & {cameras.mean():.1f} & {cameras.min():.1f} & " in table
    assert len(cameras) == 10 and cameras.mean() > 50 + 4 * 50 / 240**0.5  # above chance
    assert "What to do" in Path("ranking/report.html").read_text()

    again = line.replace("ranking", "killed")
    job = python("-m", "domi_jax", *again.split())
    while job.poll() is None and len(list(Path("killed/runs").glob("*.json"))) < 4:
        time.sleep(0.01)
    job.kill()
    job.communicate()
    before = {path: path.stat().st_mtime_ns for path in Path("killed/runs").glob("*.json")}
    assert 4 <= len(before) < 45 and "no verdict yet" in domi_says("report killed")
    domi_says(again)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    for name in ("table.tex", "table.md", "table.csv"):
        assert Path("killed", name).read_text() == Path("ranking", name).read_text()

    hints = re.findall(r"^    domi (train .*)", printed, re.MULTILINE)
    assert len(hints) == 3
    domi_says(hint := next(each for each in hints if "vrex" in each))
    (record,) = load_records("model-vrex")
    asked = {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", hint)}
    assert record.settings["hyperparameters"] == BACKBONES["vrex"].settings | asked
    assert len(record.history) == 2


@pytest.mark.usefixtures("visits")
def test_shards_join_to_the_same_table_and_the_hints_run(domi_says):
    line = f"compare-learners {SITE} --learners linear trees --search 2 --seeds 2 --domains 3"
    line += " --spaces linear.penalty=3,3 trees.leaves=2:4"
    line += " --samplers auto --test-domains 'site 0' 'site 1' --out"
    printed = domi_says(f"{line} whole")
    assert "domi report first" in domi_says(f"{line} first --shard 1/2")
    domi_says(f"{line} second --shard 2/2")
    shutil.move("second", "first")
    domi_says("report first")
    assert Path("first/table.md").read_text() == Path("whole/table.md").read_text()
    figures = pd.read_csv("whole/table.csv")
    assert set(figures[figures.quantity == "domain"].column) == {"site 0", "site 1"}
    tried = [run.settings["hyperparameters"] for run in load_records("whole")]
    assert {each.get("penalty") for each in tried} == {None, 3}
    assert {None} < {each.get("leaves") for each in tried} <= {None, 2, 3, 4}
    for hint in re.findall(r"^    domi (.*)", printed, re.MULTILINE):
        domi_says(hint)
    assert domi.Result.load("model-trees").backbone == "trees"
