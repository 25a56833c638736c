"""Encoders that compute in 8 bits."""

import flax.linen as nn
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.encoders import precision, streaming
from domi_jax.encoders.int8 import PEAKS, Int8Dense, in_8_bits

PHOTOS = np.random.default_rng(0).integers(256, size=(6, 16, 16, 3), dtype=np.uint8)
TEXTS = ["fire road closed", "need water", "send help the flood is", "help"]


def cosines(a, b):
    return np.sum(a * b, 1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


class OneLayer(nn.Module):
    @nn.compact
    def __call__(self, x):
        self.put_variable(PEAKS, "layer", abs(x).max(0))
        return nn.Dense(32, name="layer")(x)


def test_a_layer_errs_by_no_more_than_its_rounding():
    random = np.random.default_rng(0)
    x, kernel = (random.normal(size=(rows, 32)).astype(np.float32) for rows in (9, 32))
    x[:, 3] *= 1000  # without smoothing, this channel would round all the others to 0
    kernel[3] /= 1000
    layer = {"kernel": kernel, "bias": np.zeros(32, np.float32)}
    layer = in_8_bits(OneLayer(), {"layer": layer}, x)["layer"]
    found = Int8Dense().apply({"params": layer}, x)
    # Each factor of a product is off by at most half of its step.
    smoothed, weights = x * layer["smoothing"], kernel / layer["smoothing"][:, None]
    half, weights_half = np.abs(smoothed).max(1, keepdims=True) / 254, layer["steps"] / 2
    bound = half * (np.abs(weights) + weights_half).sum(0)
    bound += np.abs(smoothed).sum(1, keepdims=True) * weights_half
    assert np.all(np.abs(found - x @ kernel) <= bound)
    assert bound.mean() < np.abs(x @ kernel).mean() / 2


@pytest.mark.parametrize("kind", ["plain", "gated", "text"])
def test_vectors_are_near_and_the_cache_keeps_them_apart(tiny, tiny_bert, tmp_path, kind):
    encoder = tiny_bert if kind == "text" else tiny.make_dinov2(tmp_path / "m", 0, kind == "gated")
    inputs = TEXTS if kind == "text" else PHOTOS
    exact, rounded = (domi.embed(inputs, encoder, precision=each) for each in (None, "int8"))
    assert cosines(exact, rounded).min() > 0.999
    assert np.abs(exact - rounded).max() > 1e-4
    np.testing.assert_array_equal(domi.embed(inputs, encoder, precision="float32"), exact)
    np.testing.assert_array_equal(domi.embed(inputs, encoder, False), exact)
    np.testing.assert_array_equal(domi.embed(inputs, encoder, False, precision="int8"), rounded)


def test_a_model_keeps_its_precision(tweets, tiny_bert, tmp_path):
    tweets.to_csv(file := tmp_path / "tweets.csv", index=False)
    words = f"train {file} --encoder {tiny_bert} --encoder-precision int8 --backbone linear --out"
    assert not main([*words.split(), str(tmp_path / "model")])
    model = domi.Result.load(tmp_path / "model")
    rounded = domi.embed(tweets.text, tiny_bert, precision="int8")
    np.testing.assert_array_equal(domi.load(file, like=model).x[:, -16:], rounded)
    in_floats = domi.load(file, encoder=tiny_bert)
    np.testing.assert_array_equal(model.probabilities(in_floats), model.probabilities(file))
    with pytest.raises(domi.DomiError, match="training had encoder_precision='int8'"):
        domi.load(file, like=model, encoder_precision="float32")


def test_refusals(tweets, tiny_bert):
    with pytest.raises(domi.DomiError, match="unknown precision 'int4'"):
        domi.embed(TEXTS, tiny_bert, precision="int4")
    with pytest.raises(domi.DomiError, match="is for DINOv2 and the encoders of text"):
        domi.embed(TEXTS, lambda texts: np.eye(4), precision="int8")
    with pytest.raises(domi.DomiError, match="encoder_precision needs encoder"):
        domi.load(tweets, encoder_precision="int8")


@pytest.mark.parametrize("is_fast", [True, False])
def test_it_is_mentioned_only_where_it_pays(tweets, tiny_bert, monkeypatch, caplog, is_fast):
    monkeypatch.setattr(precision, "_has_fast_integers", lambda: is_fast)
    monkeypatch.setitem(streaming._SLOW_COUNTS, "texts", 5)
    domi.embed(TEXTS, tiny_bert)
    domi.load(tweets, encoder=tiny_bert, encoder_precision="float32", cache=False)
    assert "int8" not in caplog.text
    domi.load(tweets, encoder=tiny_bert)
    assert ("encoder_precision='int8' is up to twice as fast" in caplog.text) == is_fast
    domi.embed(TEXTS, tiny_bert, precision="int8")
    assert ("saves time only from JAX 0.12" in caplog.text) != is_fast
