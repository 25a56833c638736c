"""`encoder=` from reading to predicting."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import domi_jax as domi
from domi_jax.core.files import cache_folder
from domi_jax.core.rows import shift_and_scale


def lengths(texts):
    return [[text.count("fire"), text.count("flood")] for text in texts]


def test_text_becomes_vectors_beside_the_other_features(tweets, tiny_bert):
    tweets["tweet_id"], tweets["mood"] = tweets.text + "x", np.resize(["calm", "very sad"], 240)
    data = domi.load(tweets, encoder=tiny_bert)
    assert data.feature_names[:4] == ["hour", "mood=calm", "mood=very sad", "text[0]"]
    np.testing.assert_array_equal(data.x[:, 3:], domi.embed(tweets.text, tiny_bert))
    named = domi.load(tweets, encoder=tiny_bert, text_columns=["mood", "text"])
    assert named.x.shape == (240, 1 + 2 * 16)


def test_neither_drowns_the_other(tweets):
    def noise(texts):
        return [np.random.default_rng(list(text.encode())).normal(size=300) * 50 for text in texts]

    tweets["label"] = tweets.hour > 11
    data = domi.load(tweets, encoder=noise)
    shift, scale = shift_and_scale(data.x, data.encoding.embedding_numbers)
    variances = ((data.x - shift) * scale).var(0)
    assert variances[0] == pytest.approx(variances[1:].sum(), rel=1e-3)
    seen, unseen = data.subset(slice(90)), data.subset(slice(90, None))
    plain = [domi.DomainData(own.x, own.y, own.domain) for own in (seen, unseen)]
    drowned = domi.train(plain[0], None, "linear", test=plain[1]).test_accuracy
    assert drowned < 0.9 < domi.train(seen, None, "linear", test=unseen).test_accuracy


@pytest.mark.parametrize("learner", ["linear", "erm"])
def test_a_saved_model_takes_raw_rows(tweets, tiny_bert, tmp_path, learner):
    data = domi.load(tweets[:180], encoder=tiny_bert, feature_columns=["text"])
    chosen = domi.select(data, 3, sampler="auto", target=tweets[180:][["text"]])
    domi.train(data, chosen, learner, validation=tweets[180:]).save(tmp_path / "model")
    model, later = domi.Result.load(tmp_path / "model"), tweets[180:]
    for form in (later, later.text.tolist(), later.text, domi.load(later, like=model)):
        assert model.predict(form).tolist() == later.label.tolist()
    assert len(model.predict([None, "", "🔥\n🔥"])) == 3
    with pytest.raises(domi.DomiError, match="give a single text in a list"):
        model.predict("fire fire")


def test_changed_weights_are_refused_and_moved_ones_found(tweets, tiny, tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "first")
    domi.train(domi.load(tweets, encoder=folder), None, "linear").save(tmp_path / "model")
    tiny.make_bert(folder, seed=1)
    with pytest.raises(domi.DomiError, match="are not those of training"):
        domi.Result.load(tmp_path / "model").predict(tweets)
    with pytest.raises(domi.DomiError, match="otherwise than the training data"):
        domi.Result.load(tmp_path / "model").predict(domi.load(tweets, encoder=folder))
    shutil.rmtree(folder)
    with pytest.raises(domi.DomiError, match="which is gone"):
        domi.Result.load(tmp_path / "model").predict(tweets)
    found = domi.Result.load(tmp_path / "model", encoder=tiny_bert).predict(tweets)
    assert found.tolist() == tweets.label.tolist()


def test_a_function_is_given_again(tweets, tmp_path):
    result = domi.train(domi.load(tweets, encoder=lengths), None, "trees")
    assert result.predict(tweets).tolist() == tweets.label.tolist()
    result.save(tmp_path / "model")
    with pytest.raises(domi.DomiError, match=r"Result.load\(path, encoder=lengths\)"):
        domi.Result.load(tmp_path / "model").predict(tweets)
    again = domi.Result.load(tmp_path / "model", encoder=lengths)
    assert again.predict(tweets).tolist() == tweets.label.tolist()
    rewritten = domi.Result.load(tmp_path / "model", encoder=lambda texts: np.array(lengths(texts)))
    assert rewritten.predict(tweets).tolist() == tweets.label.tolist()
    with pytest.raises(domi.DomiError, match="gives other vectors than lengths did"):
        domi.Result.load(tmp_path / "model", encoder=lambda texts: np.fliplr(lengths(texts)))


def test_a_function_that_has_learnt_anew_is_refused(tweets, tmp_path):
    words = TfidfVectorizer().fit(tweets.text)
    model = domi.train(domi.load(tweets, encoder=words.transform), None, "linear")
    model.save(tmp_path / "model")
    assert not any(text.encode() in (tmp_path / "model").read_bytes() for text in tweets.text)
    copy = TfidfVectorizer().fit(tweets.text).transform
    later = domi.load(tweets[:60], encoder=copy)
    assert domi.Result.load(tmp_path / "model").predict(later).tolist() == later.y.tolist()
    words.fit(tweets.text.str.replace("water", "aid"))  # as many words, in other places
    for wrong in (
        lambda: domi.Result.load(tmp_path / "model", encoder=words.transform),
        lambda: model.predict(tweets),
        lambda: model.predict(domi.load(tweets, encoder=words.transform)),
    ):
        with pytest.raises(domi.DomiError, match="gives other vectors"):
            wrong()


def test_a_function_of_photos_that_reads_a_changed_file_is_refused(tmp_path):
    x = np.random.default_rng(0).integers(256, size=(12, 4, 4, 3), dtype=np.uint8)
    np.savez(tmp_path / "x.npz", x=x, y=np.arange(12) % 2, domain=np.arange(12) // 4)
    np.save(weights := tmp_path / "weights.npy", np.eye(3))

    def colours(photos):
        return photos.mean((1, 2)) @ np.load(weights)

    model = domi.train(tmp_path / "x.npz", None, "linear", encoder=colours, score=False)
    assert len(model.predict(x)) == 12
    np.save(weights, np.eye(3)[::-1])
    with pytest.raises(domi.DomiError, match="gives other vectors"):
        model.predict(x)


def test_a_function_that_knows_only_its_own_texts_goes_by_its_code(tweets, tmp_path):
    def lookup(table):
        return lambda texts: [table[text] for text in texts]

    table = dict(zip(tweets.text, lengths(tweets.text), strict=True))
    domi.train(tweets, None, "linear", encoder=lookup(table), score=False).save(tmp_path / "model")
    again = domi.Result.load(tmp_path / "model", encoder=lookup(dict(table)))
    assert again.predict(tweets).tolist() == tweets.label.tolist()
    swapped = {text: vector[::-1] for text, vector in table.items()}
    with pytest.raises(domi.DomiError, match="is not as <lambda> was in training"):
        domi.Result.load(tmp_path / "model", encoder=lookup(swapped))


def test_features_keep_nothing_on_disk_without_the_cache(tiny_dinov2, tmp_path):
    x = np.random.default_rng(0).integers(256, size=(12, 4, 4, 3), dtype=np.uint8)
    np.savez(tmp_path / "x.npz", x=x, domain=np.arange(12) // 4)
    for cache in (False, True):
        domi.select(tmp_path / "x.npz", 2, sampler="greedy", features=tiny_dinov2, cache=cache)
        assert (cache_folder() / "embeddings").exists() == cache


def test_a_selection_does_not_depend_on_how_vectors_round(tweets, tiny_bert):
    data = domi.load(tweets, encoder=tiny_bert)
    chosen = domi.select(data, 3, sampler="random")
    rounded = data.with_inputs(np.hstack([data.x[:, :1], data.x[:, 1:] + 1e-7]), data.encoding)
    chosen.check(rounded)
    tweets.loc[5, "text"] += " now"
    with pytest.raises(domi.DomiError, match="different data"):
        chosen.check(domi.load(tweets, encoder=tiny_bert))


def test_odd_texts_in_a_file(tweets, tiny_bert, tmp_path, caplog):
    tweets.loc[:3, "text"] = ["", '=1+1, "so"\r\n🔥', "fire " * 40_000, "NA"]
    tweets.to_csv(tmp_path / "odd.csv", index=False)
    data = domi.load(tmp_path / "odd.csv", encoder=tiny_bert)
    assert "column 'text': cut 1 of 240 texts" in caplog.text
    np.testing.assert_array_equal(data.x[:, 1:], domi.embed(tweets.text, tiny_bert))


def test_the_advice_about_free_text_leads_somewhere(tweets, tiny_bert, tiny_dinov2, caplog):
    domi.load(tweets)
    assert (
        "free text: encoder='minilm' reads text" in caplog.text and "overrides" not in caplog.text
    )
    for frame, options, message in [
        (tweets.drop(columns="hour"), {}, "encoder='minilm'"),
        (tweets.drop(columns="text"), {"encoder": tiny_bert}, "no column of free text"),
        (tweets, {"encoder": tiny_dinov2}, "reads photos"),
        (tweets, {"text_columns": "text"}, "needs encoder"),
        (tweets, {"encoder": tiny_bert, "text_columns": "label"}, "names the domain or the label"),
        (tweets, {"encoder": tiny_bert, "like": domi.load(tweets)}, "training had no encoder"),
    ]:
        with pytest.raises(domi.DomiError, match=message):
            domi.load(frame, **options)
    with pytest.raises(domi.DomiError, match="for text, give them as encoder"):
        domi.select(tweets, 2, features=tiny_bert)


def test_pixels_in_memory_and_in_an_archive(tiny_dinov2, tmp_path):
    x = np.random.default_rng(0).integers(60, size=(40, 12, 12, 3), dtype=np.uint8)
    x[::2, ..., 0] += 150
    np.savez(tmp_path / "x.npz", x=x, y=np.arange(40) % 2, domain=np.arange(40) // 10)
    model = domi.train(domi.load(tmp_path / "x.npz", encoder=tiny_dinov2), None, "linear")
    for form in (x, list(x), domi.load(tmp_path / "x.npz"), domi.embed(x, tiny_dinov2)):
        assert model.predict(form).tolist() == [0, 1] * 20
    pixels = domi.load(tmp_path / "x.npz")
    for encoder in (tiny_dinov2, lambda photos: photos.mean((1, 2))):
        by_encoder, by_vectors = (
            domi.select(pixels, 2, sampler="greedy", features=own)
            for own in (encoder, domi.embed(x, encoder))
        )
        assert by_encoder.order == by_vectors.order


def test_compare_encodes_the_other_columns_anew_for_each_seed(tweets, tiny_bert):
    tweets["hour"], tweets["day"] = (
        tweets.hour.where(tweets.hour > 3),
        pd.date_range("2024", periods=240),
    )
    found = domi.compare(tweets, 2, samplers="auto", learner="linear", seeds=2, encoder=tiny_bert)
    assert min(record.test for record in found.records) > 0.9
