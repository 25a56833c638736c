"""docs/team.md, block by block."""

import re
from pathlib import Path

import pandas as pd

GUIDE = (Path(__file__).parents[2] / "docs/team.md").read_text("utf-8")


def test_the_guide_runs(domi_says, visits, capsys):
    pd.read_csv("visits.csv").drop(columns="outcome").to_csv("patients.csv", index=False)
    printed = []
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", GUIDE, re.M | re.S):
        if language == "sh":
            printed.append(" ".join(domi_says(code.removeprefix("domi ")).split()))
            continue
        exec(code, {})
        for person, first in (("anna", "home"), ("ben", "stayed")):
            sheet = pd.read_csv(path := f"{person}/round-1.csv")
            sheet.assign(label=[first] + ["stayed"] * 39).to_csv(path, index=False)
    assert "'admitted': 39" in capsys.readouterr().out
    _, merged, renamed, undone = printed
    assert re.search(r"disagree on 1 row: - row \d+: home .*anna.*; stayed .*ben.* label", merged)
    assert "admitted 39 stayed" in renamed and "stayed 39" in undone
    assert "OLD=NEW" in domi_says("classes study --rename home", 2)
    assert "a=b 39" in " ".join(domi_says("classes study --rename admitted=a=b").split())
