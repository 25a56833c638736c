"""Several encoders side by side."""

import shutil

import numpy as np
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.core.progress import silent
from domi_jax.core.rows import shift_and_scale
from domi_jax.encoders import hub
from domi_jax.encoders.frozen_network import FrozenNetwork
from domi_jax.selection.api import selection_task
from domi_jax.selection.config import SelectConfig


@pytest.fixture(scope="module")
def pair(tiny, tiny_dinov2, tmp_path_factory):
    return [str(tiny_dinov2), str(tiny.make_dinov2(tmp_path_factory.mktemp("other"), seed=1))]


@pytest.fixture
def archive(tmp_path):
    x = np.random.default_rng(0).integers(60, size=(40, 12, 12, 3), dtype=np.uint8)
    x[::2, ..., 0] += 150
    np.savez(tmp_path / "x.npz", x=x, y=np.arange(40) % 2, domain=np.arange(40) // 10)
    return tmp_path / "x.npz"


def loud(photos):
    return 1000.0 * photos[:, 0, :5, 1]


def test_each_block_is_that_of_its_encoder_alone_from_the_same_cache(pair, archive, monkeypatch):
    alone = np.hstack([domi.load(archive, encoder=name).x for name in pair])
    monkeypatch.delattr(FrozenNetwork, "run")
    monkeypatch.setitem(hub.COMBINATIONS, "vision", tuple(pair))
    for encoder in (pair, "vision", ["vision"]):
        np.testing.assert_array_equal(domi.load(archive, encoder=encoder).x, alone)
    np.testing.assert_array_equal(domi.embed(np.load(archive)["x"], pair), alone)
    one, listed = (domi.load(archive, encoder=form) for form in (pair[0], pair[:1]))
    assert one.encoding == listed.encoding


def test_the_blocks_weigh_alike_in_training_and_as_features(pair, archive):
    data = domi.load(archive, encoder=[pair[0], loud])
    trained_on = data.x * shift_and_scale(data.x, data.encoding.embedding_numbers)[1]
    task = selection_task(
        domi.load(archive), SelectConfig(domains=1, features=[pair[0], loud]), 0, silent
    )
    for x in (trained_on, task.features.train_featurizer().of_rows(np.arange(40))):
        assert x[:, :16].var(0).sum() == pytest.approx(x[:, 16:].var(0).sum(), rel=1e-3)


def test_the_middle_layer_is_pooled_over_quarters_and_is_a_block(tiny, tiny_dinov2, tmp_path):
    name = f"{tiny_dinov2}+middle"
    x = np.random.default_rng(0).integers(256, size=(8, 32, 18, 3), dtype=np.uint8)
    data = domi.DomainData(x, np.arange(8) % 2, np.arange(8) // 2)
    np.savez(tmp_path / "x.npz", x=x, y=data.y, domain=data.domain)
    data = domi.load(tmp_path / "x.npz", encoder=name)
    patches = tiny.dinov2(tiny_dinov2, Image.fromarray(x[0]), 5, 3, patches_after=1)
    doubled = patches.reshape(5, 3, 16).repeat(2, 0).repeat(2, 1)
    quarters = doubled.reshape(2, 5, 2, 3, 16).mean((1, 3))
    np.testing.assert_allclose(data.x[0, 16:], quarters.ravel(), atol=1e-4)
    np.testing.assert_allclose(data.x[:, :16], domi.embed(x, tiny_dinov2), atol=1e-5)
    assert np.bincount(data.encoding.embedding_numbers).tolist() == [0, 16, 64]
    assert data.encoding.embedding.encoder_names == [name]
    domi.train(data, None, "linear", score=False).save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    for other in (x, domi.load(tmp_path / "x.npz", encoder=tiny_dinov2)):
        np.testing.assert_allclose(model.probabilities(other), model.probabilities(data), atol=1e-5)


def test_each_text_column_has_a_block_of_each_encoder(tweets, tiny_bert):
    def length(texts):
        return [[len(text)] for text in texts]

    tweets["again"] = tweets.text + " fire"
    data = domi.load(tweets, encoder=[tiny_bert, length], text_columns=["text", "again"])
    assert np.bincount(data.encoding.embedding_numbers).tolist() == [1, 16, 1, 16, 1]
    assert data.x[:, 17].tolist() == tweets.text.str.len().tolist()
    model = domi.train(data, None, "linear", adapt=True, score=False)
    assert model.predict(tweets).tolist() == tweets.label.tolist()


def test_a_saved_model_checks_each_encoder(pair, tiny, archive, tmp_path, refusal):
    second = shutil.copytree(pair[1], tmp_path / "second")
    model, x = tmp_path / "model", np.load(archive)["x"]
    domi.train(archive, None, "linear", encoder=[pair[0], second], score=False).save(model)
    for form in (archive, x, list(x), domi.embed(x, pair), domi.load(archive, encoder=pair)):
        assert domi.Result.load(model).predict(form).tolist() == [0, 1] * 20
    swapped = domi.load(archive, encoder=pair[::-1])
    assert "otherwise than the training" in refusal(domi.Result.load(model).predict, swapped)
    tiny.make_dinov2(second, seed=2)
    assert "not those of training" in refusal(domi.Result.load(model).predict, x)
    assert "those 2, in that order" in refusal(domi.Result.load, model, encoder=pair[0])
    assert domi.Result.load(model, encoder=pair).predict(x).tolist() == [0, 1] * 20


def test_a_function_among_them_is_given_again(pair, archive, tmp_path, refusal):
    model, encoders = tmp_path / "model", [pair[0], loud]
    trained = domi.train(archive, None, "linear", encoder=encoders, score=False)
    trained.save(model)
    assert "your function loud" in refusal(domi.Result.load(model).predict, archive)
    changed = [pair[0], lambda photos: loud(photos) + 9000]
    assert "gives other vectors" in refusal(domi.Result.load, model, encoder=changed)
    again = domi.Result.load(model, encoder=encoders)
    np.testing.assert_allclose(again.probabilities(archive), trained.probabilities(archive))


def test_8_bits_apply_to_those_that_have_them(pair, archive):
    data = domi.load(archive, encoder=[f"{pair[0]}+middle", loud], encoder_precision="int8")
    alone = domi.load(archive, encoder=pair[0], encoder_precision="int8")
    np.testing.assert_allclose(data.x[:, :16], alone.x, atol=1e-5)
    np.testing.assert_array_equal(domi.load(archive, like=data).x, data.x)


def test_lists_that_cannot_work_are_refused(pair, tiny_bert, archive, refusal):
    for encoder, message in [
        ([], "at least one"),
        ([*pair, pair[0]], "there twice"),
        ([pair[0], tiny_bert], "some read photos and some read text"),
        (f"{tiny_bert}+middle", "is for DINOv2"),
        ([pair[0], 3], "must be a name"),
    ]:
        assert message in refusal(domi.load, archive, encoder=encoder)
