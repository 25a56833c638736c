"""docs/counts.md and docs/evaluate.md, command by command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

GUIDE = (Path(__file__).parents[2] / "docs/counts.md").read_text()
COUNTS = re.findall(r"^domi (.*)", GUIDE, re.MULTILINE)


def hints(said):
    return re.findall(r"^    domi (.*)", said, re.MULTILINE)


def test_from_unlabelled_photos_to_counts(domi_says, traps):
    _, answer = traps
    answer(domi_says(COUNTS[0]))
    answer(said := domi_says(COUNTS[1]))
    assert COUNTS[2] in hints(said)
    more = hints(domi_says(COUNTS[2]))
    counts = pd.read_csv("survey/estimate.csv").query("`class` == 'owl'")
    owls = np.array([135, *range(0, 30, 3)])
    assert np.mean((counts.count_low <= owls) & (owls <= counts.count_high)) > 0.8
    assert np.abs(counts["count"] - owls)[1:].mean() < 1.5
    page = Path("survey/estimate.html").read_text()
    assert "cam04" in page and "data:image/png" in page and "would halve" in page

    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], {})
    assert hints(domi_says(COUNTS[3]))[0].endswith("--random --evenly")
    assert "Round 3" in domi_says(more[0])


def test_evaluating_a_model(domi_says, visits):
    guide, names = (Path(__file__).parents[2] / "docs/evaluate.md").read_text(), {}
    said = [domi_says(line) for line in re.findall(r"^domi (.*)", guide, re.MULTILINE)]
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], names)
    assert f"{names['audit'].mean:.1%}" in said[-1]
    assert "data:image/png" in Path("evaluation/evaluation.html").read_text()
