import json

import pandas as pd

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
