import json
import shutil
from pathlib import Path

import pandas as pd

import domi_jax as domi
from domi_jax.encoders.frozen_network import FrozenNetwork


def test_photos_go_from_files_to_predictions(domi_says, photos, tiny_dinov2, monkeypatch):
    data = f"photos --encoder {tiny_dinov2}"
    domi_says(f"select {data} --domains 3 --sampler auto --no-curve --out chosen")
    assert len(json.loads((photos.parent / "chosen/diagnosis.json").read_text())["thumbnails"]) == 3
    monkeypatch.delattr(FrozenNetwork, "run")  # so the later commands embed nothing
    domi_says(f"train {data} --selection chosen/selection.json --backbone linear --out model")
    domi_says(f"compare {data} --domains 3 --samplers auto --learner linear --seeds 2")
    domi_says("predict model photos/cam04 --out found.csv")
    found = pd.read_csv("found.csv")
    assert found.prediction.tolist() == [path[:3] for path in found.path]
    refusal = domi_says(f"select {data} --image-size 32 --domains 3 --out other", 2)
    assert "--image-size does not apply" in refusal


def test_texts_stay_text_on_the_page(domi_says, tweets, tiny_bert, tmp_path):
    tweets["text"] += " <script>alert(1)</script>"
    tweets.to_csv("tweets.csv", index=False)
    data = f"tweets.csv --encoder {tiny_bert}"
    domi_says(f"select {data} --domains 3 --sampler auto --no-curve --out chosen")
    page = (tmp_path / "chosen/report.html").read_text()
    assert page.count("&lt;script&gt;") == 9 and "<script" not in page
    domi_says(f"train {data} --backbone linear --out model")
    domi_says("predict model tweets.csv --out found.csv")
    assert pd.read_csv("found.csv").prediction.equals(tweets.label)


def test_several_encoders_in_a_campaign_and_as_features(domi_says, photos, tiny, tiny_dinov2):
    shutil.copytree(tiny_dinov2, "first")
    tiny.make_dinov2(Path("second"), seed=1)
    domi_says("suggest photos --encoder first second --rows 5 --out campaign")
    assert "--encoder first second" in domi_says(
        "select photos --encoder first --encoder second --domains 3 --sampler auto --no-curve "
        "--out chosen"
    )
    domi_says("train campaign --backbone linear --no-score")
    assert domi.Result.load("campaign/model").encoding.shape == (32,)
    domi_says("predict campaign/model photos/cam04 --out found.csv")
    found = pd.read_csv("found.csv")
    assert found.prediction.tolist() == [path[:3] for path in found.path]
    for _ in range(2):  # the second round reads them from the campaign's record
        domi_says("suggest photos --features first second --rows 5 --withdraw --out by-features")
    domi_says("select --encoder first photos --domains 3 --sampler auto --no-curve --out before")
    assert "required: DATA" in domi_says("select --encoder first --domains 3 --out none", 2)
