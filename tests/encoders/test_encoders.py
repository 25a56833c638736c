"""The encoders against plain NumPy, and with `-m network` the real ones against transformers."""

import json
import shutil

import jax
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import domi_jax as domi
from domi_jax.core.encoding import EncoderUsage
from domi_jax.encoders.lookup import find_encoder
from domi_jax.encoders.text import packed_rows

TEXTS = ["the road is closed", "", "Send help 🙏\nnow", "naïve 火", "fire " * 140, "water " * 5000]


def picture(width, height, seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def least_cosine(a, b):
    return (np.sum(a * b, 1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()


@pytest.mark.parametrize("gated", [False, True])
def test_photos_get_the_vectors_of_a_plain_dinov2(tiny, tmp_path, gated):
    folder = tiny.make_dinov2(tmp_path / "model", gated=gated)
    patches = {(16, 16): (4, 4), (7, 7): (4, 4)}
    patches |= {} if gated else {(18, 32): (5, 3), (900, 9): (2, 8)}
    photos = [picture(*size, seed) for seed, size in enumerate(patches)]
    expected = np.array([tiny.dinov2(folder, photo, *patches[photo.size]) for photo in photos])
    found = domi.embed(photos, folder)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    for at, photo in enumerate(photos):
        photo.save(tmp_path / f"{at}.png")
    np.testing.assert_allclose(domi.embed(sorted(tmp_path.glob("*.png")), folder), found, atol=1e-5)
    np.testing.assert_allclose(domi.embed(np.array(photos[:1]) / 255, folder), found[:1], atol=1e-5)


@pytest.mark.parametrize("size", [(90, 160), (16, 16)])
def test_every_corner_of_a_photo_reaches_the_encoder(tiny_dinov2, size):
    photos = np.stack([np.asarray(picture(*size))] * 5)
    for photo, (down, across) in zip(photos[1:], np.ndindex(2, 2), strict=True):
        photo[:: 1 - 2 * down, :: 1 - 2 * across][: size[1] // 16, : size[0] // 16] ^= 128
    whole = find_encoder(tiny_dinov2)
    for encoder, sees in [
        (whole.used_as(EncoderUsage()), False),
        (whole, True),
    ]:  # both in one cache
        plain, *marked = domi.embed(photos, encoder)
        if sees or size != (16, 16):
            assert [not np.array_equal(plain, other) for other in marked] == [sees] * 4


def with_files(source, folder, **files):
    """A copy of a model, with these settings added to its JSON files."""
    shutil.copytree(source, folder)
    for name, settings in files.items():
        path = folder / ("1_Pooling/config.json" if name == "pooling" else f"{name}.json")
        path.write_text(
            json.dumps(json.loads(path.read_text() if path.exists() else "{}") | settings)
        )
    return folder


def test_the_default_prompt_and_truncate_dim_are_applied(tiny, tiny_bert, tmp_path):
    how = {"prompts": {"query": "send help "}, "default_prompt_name": "query", "truncate_dim": 5}
    domi.embed(["the road"], tiny_bert)  # the cache must not answer with these
    for skipped, pooling in [(0, {}), (3, {"include_prompt": False})]:
        folder = with_files(
            tiny_bert, tmp_path / f"{skipped}", config_sentence_transformers=how, pooling=pooling
        )
        expected = tiny.bert(folder, "send help the road", lambda x, n=skipped: x[n:].mean(0))
        np.testing.assert_allclose(domi.embed(["the road"], folder), [expected[:5]], atol=1e-5)


def test_texts_that_are_lost_in_unknown_tokens(tiny_bert, caplog):
    thai = [f"RT {chr(0xE01 + number) * 12}" for number in range(6)]
    emoji = [f"the road is closed {face}" for face in "😍😡👍👎🔥🙏"]
    plain = [f"need water {number}" for number in range(60)]
    for lost in (thai, emoji, ["a" * length for length in range(101, 107)]):
        with pytest.raises(domi.DomiError, match=r"cannot read 6 of 16 .*encoder='multilingual'"):
            domi.embed(plain[:10] + lost, tiny_bert)
    assert not caplog.text
    domi.embed([f"{text} 🔥" for text in plain] + ["Fïre", "fire 🔥", "FIRE  🔥"], tiny_bert)
    assert not caplog.text
    domi.embed(plain + thai, tiny_bert)
    assert "cannot read 6 of 66 different texts" in caplog.text
    assert len(domi.embed(thai[:1], tiny_bert)) == 1


def test_sharded_weights_give_the_same_vectors(tiny_bert, tmp_path):
    tensors = load_file(tiny_bert / "model.safetensors")
    shards = {name: f"model-{at % 2}.safetensors" for at, name in enumerate(tensors)}
    index = {"model.safetensors.index": {"weight_map": shards}}
    (with_files(tiny_bert, tmp_path / "model", **index) / "model.safetensors").unlink()
    for shard in set(shards.values()):
        save_file(
            {n: t for n, t in tensors.items() if shards[n] == shard}, tmp_path / "model" / shard
        )
    expected = domi.embed(["fire"], tiny_bert)
    np.testing.assert_array_equal(domi.embed(["fire"], tmp_path / "model"), expected)
    (tmp_path / "model/model-1.safetensors").unlink()
    with pytest.raises(domi.DomiError, match=r"has no model-1\.safetensors"):
        domi.embed(["fire"], tmp_path / "model")


POOLINGS = {
    "mean_tokens": lambda x: x.mean(0),
    "cls_token": lambda x: x[0],
    "max_tokens": lambda x: x.max(0),
}


@pytest.mark.parametrize("pooling", POOLINGS)
def test_texts_get_the_vectors_of_a_plain_bert_whatever_shares_their_row(
    tiny, tmp_path, caplog, pooling
):
    folder, random = tiny.make_bert(tmp_path, pooling=pooling), np.random.default_rng(0)
    texts = [" ".join(random.choice(tiny.WORDS, size)) for size in random.integers(30, size=60)]
    texts += TEXTS if pooling == "mean_tokens" else []
    expected = [tiny.bert(folder, text, POOLINGS[pooling]) for text in texts]
    np.testing.assert_allclose(domi.embed(texts, folder), expected, atol=1e-5)
    assert ("cut 1 of 66 texts to their first 160 tokens" in caplog.text) == (len(texts) == 66)


def test_packing_keeps_every_text_once_and_wastes_little():
    lengths = np.random.default_rng(0).integers(8, 60, 1000)
    rows = list(packed_rows(lengths.tolist(), 128, 16))
    assert sorted(text for row in rows for text in row) == list(range(1000))
    assert max(lengths[row].sum() for row in rows) <= 128
    assert len(rows) <= 11 / 9 * -(-lengths.sum() // 128) + 1  # as first-fit decreasing promises


def test_weights_with_a_head_old_names_or_half_precision(tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "model")
    tensors = {
        "bert."
        + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): own.astype(
            ml_dtypes.bfloat16
        )
        for name, own in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors, folder / "model.safetensors")
    assert least_cosine(domi.embed(TEXTS[:3], folder), domi.embed(TEXTS[:3], tiny_bert)) > 0.999


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "mpnet"}, "has the architecture mpnet"),
        ("config.json", {"model_type": None, "architecture": "resnetaa50"}, "resnetaa50"),
        ("config.json", {"hidden_act": "relu"}, "its hidden_act is 'relu'"),
        ("config.json", {"num_hidden_layers": 1}, "more blocks than the 1"),
        ("config.json", {"num_hidden_layers": 3}, "it lacks 'encoder.layer.2"),
        ("config.json", {"intermediate_size": 8}, "its config.json needs"),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "mean and lasttoken"),
        ("modules.json", [{"type": "models.Dense", "path": "2_Dense"}], "the step Dense"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", None, "has no model.safetensors"),
    ],
)
def test_other_models_are_refused_by_name(tiny_bert, tmp_path, file, change, message):
    path = shutil.copytree(tiny_bert, tmp_path / "model") / file
    if change is None:
        path.unlink()
    else:
        old = json.loads(path.read_text())
        path.write_text(json.dumps(old + change if isinstance(old, list) else old | change))
    with pytest.raises(domi.DomiError, match=message):
        domi.embed(["fire"], tmp_path / "model")


def test_wrong_inputs_are_named(tiny_bert, tiny_dinov2):
    for inputs, encoder, message in [
        ("one text", tiny_bert, "takes a list"),
        ([], tiny_bert, "at least one"),
        ([picture(9, 9)], tiny_bert, "reads text, and these are photos"),
        (["a sentence"], tiny_dinov2, "reads photos, and cannot read 'a sentence'"),
        (np.full((1, 9, 9, 3), 7.5), tiny_dinov2, "in uint8, or from 0 to 1"),
        (["a"], "dino", "none of vision, dinov2, minilm, multilingual"),
        (["a", "b"], lambda texts: [1, 2], r"shape \[2, d\]"),
        (
            ["a", "b"],
            lambda texts: [[1], [np.nan]],
            "NaN or infinite values for the input at index 1",
        ),
    ]:
        with pytest.raises(domi.DomiError, match=message):
            domi.embed(inputs, encoder)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_both_lower_for_accelerators_in_full_precision(tiny_bert, tiny_dinov2, platform):
    given = {
        tiny_bert: np.zeros((3, 2, 16), np.int32),
        tiny_dinov2: np.zeros((1, 2, 16, 16, 3), np.uint8),
    }
    for folder, inputs in given.items():
        encoder = find_encoder(folder)
        traced = jax.jit(encoder.program).trace(0, encoder.weights, *inputs)
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        products = [line for line in text.splitlines() if "dot_general" in line]
        assert products and all("HIGHEST" in line for line in products)


def test_three_devices_give_the_same_vectors(tiny_bert, python):
    texts = [f"fire {number} " * (number % 9) for number in range(150)]
    script = (
        "import sys, domi_jax as domi; from domi_jax.encoders.lookup import find_encoder\n"
        "print(find_encoder(sys.argv[1]).layout.seats)\n"
        "print(domi.embed(sys.argv[2:], sys.argv[1], False).tolist())"
    )
    out, err = python("-c", script, tiny_bert, *texts, JAX_NUM_CPU_DEVICES="3").communicate()
    assert out.startswith("3\n"), err
    np.testing.assert_allclose(json.loads(out[2:]), domi.embed(texts, tiny_bert), atol=1e-5)


@pytest.mark.network
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "registers"])
def test_dinov2_agrees_with_transformers(name, tiny, tmp_path):
    transformers, torch = map(pytest.importorskip, ("transformers", "torch"))
    name = tiny.make_dinov2(tmp_path / "model", registers=3) if name == "registers" else name
    paths = [tmp_path / f"{at}.jpg" for at in range(3)]
    for at, size in enumerate([(100, 100), (480, 640), (2048, 1536)]):
        picture(*size, at).save(paths[at])
    prepare = transformers.BitImageProcessor.from_pretrained(name)
    model, encoder = transformers.AutoModel.from_pretrained(name), find_encoder(name)
    for path in paths:
        framed = encoder.framing(Image.open(path))
        pixels = prepare(framed, do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.inference_mode():
            expected = model(**pixels).pooler_output.numpy()
        assert least_cosine(encoder([framed]), expected) > 0.9999
        assert least_cosine(domi.embed([path], name), expected) > 0.995  # it is decoded smaller


@pytest.mark.network
@pytest.mark.parametrize("include_prompt", [True, False])
def test_a_prompt_agrees_with_sentence_transformers(include_prompt, tmp_path):
    peer = pytest.importorskip("sentence_transformers").SentenceTransformer
    how = {"prompts": {"query": "query: "}, "default_prompt_name": "query", "truncate_dim": 64}
    model = peer("sentence-transformers/all-MiniLM-L6-v2", **how)
    model.set_pooling_include_prompt(include_prompt)
    model.save(str(tmp_path))
    expected = peer(str(tmp_path)).encode(TEXTS)
    np.testing.assert_allclose(domi.embed(TEXTS, tmp_path), expected, atol=1e-4)


@pytest.mark.network
@pytest.mark.parametrize(
    ("name", "longest"), [("all-MiniLM-L6-v2", 256), ("paraphrase-multilingual-MiniLM-L12-v2", 128)]
)
def test_minilm_agrees_with_transformers(name, longest):
    transformers, torch = map(pytest.importorskip, ("transformers", "torch"))
    name, how = f"sentence-transformers/{name}", {"padding": True, "truncation": True}
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenize(
        [text.strip() for text in TEXTS], max_length=longest, return_tensors="pt", **how
    )
    with torch.inference_mode():
        states = transformers.AutoModel.from_pretrained(name)(**tokens).last_hidden_state
    expected = (states * tokens["attention_mask"][..., None]).sum(1).numpy()
    assert least_cosine(domi.embed(TEXTS, name), expected) > 0.9999
