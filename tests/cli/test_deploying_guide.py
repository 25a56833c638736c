"""docs/deploying.md, block by block, and its file in a Python that cannot import JAX."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

import domi_jax as domi

GUIDE = (Path(__file__).parents[2] / "docs/deploying.md").read_text()
WITHOUT_JAX = """
import csv, json, sys
sys.modules.update(dict.fromkeys(["jax", "domi_jax", "onnx", "pandas", "sklearn", "scipy"]))
from stays_model import predict
rows = list(csv.DictReader(open("audit.csv")))
outputs = predict({name: [row[name] for row in rows] for name in rows[0]})
print(json.dumps({name: values.tolist() for name, values in outputs.items()}))
"""


def test_from_a_table_to_predictions_without_jax(domi_says, visits, python):
    for name in ("visits.csv", "audit.csv"):
        frame = pd.read_csv(name)
        frame.assign(age=np.random.default_rng(0).integers(20, 90, len(frame))).to_csv(
            name, index=False
        )
    said, names = [], {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            said += [domi_says(line.removeprefix("domi ")) for line in code.splitlines()]
    _, exported, linear = said
    assert names["prediction"][0] == "stayed" and names["exported"].code in exported
    assert re.search(r"dose +per mg +\+\d", linear) and "per mg" in domi_says("report formula")
    assert "--overwrite" in domi_says("export stays --out stays.onnx", 2)
    assert "cannot read" in domi_says("export visits.csv --out other.onnx", 2)

    out, errors = python("-c", WITHOUT_JAX).communicate()
    outputs, model = json.loads(out or errors), domi.Result.load("stays")
    assert model.backbone == "auto"
    assert outputs["prediction"] == model.predict("audit.csv").tolist()
    np.testing.assert_allclose(
        outputs["probabilities"], model.probabilities("audit.csv"), atol=1e-5
    )
