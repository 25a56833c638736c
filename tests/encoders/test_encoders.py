"""The encoders against plain NumPy, and with `-m network` the real ones against transformers."""

import json
import shutil

import huggingface_hub
import jax
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import domi_jax as domi
from domi_jax.encoders import find_encoder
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
    photos = [picture(20, 20), picture(20, 33, 1), picture(90, 41, 2), picture(7, 9, 3)]
    expected = np.array([tiny.dinov2(folder, photo) for photo in photos])
    found = domi.embed(photos, folder)
    np.testing.assert_allclose(found[:2], expected[:2], atol=1e-4)  # these need no resizing
    assert least_cosine(found, expected) > 0.9999
    for at, photo in enumerate(photos):
        photo.save(tmp_path / f"{at}.png")
    np.testing.assert_allclose(domi.embed(sorted(tmp_path.glob("*.png")), folder), found, atol=1e-5)
    np.testing.assert_allclose(domi.embed(np.array(photos[:1]) / 255, folder), found[:1], atol=1e-5)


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
        (["a"], "dino", "neither dinov2 nor minilm"),
        (["a", "b"], lambda texts: [1, 2], r"shape \[2, d\]"),
        (
            ["a", "b"],
            lambda texts: [[1], [np.nan]],
            "NaN or infinite values for the input at index 1",
        ),
    ]:
        with pytest.raises(domi.DomiError, match=message):
            domi.embed(inputs, encoder)


def test_without_a_network_it_says_what_to_fetch(monkeypatch):
    def unreachable(*arguments, **keywords):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(domi.DomiError, match=r"hf download some/model --local-dir.*give its path"):
        domi.embed(["fire"], "some/model")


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
        "import sys, domi_jax as domi; from domi_jax.encoders import find_encoder\n"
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
    pixels = prepare(list(map(Image.open, paths)), return_tensors="pt").pixel_values
    with torch.inference_mode():
        expected = transformers.AutoModel.from_pretrained(name)(pixels).pooler_output.numpy()
    assert least_cosine(domi.embed(paths, name), expected) > 0.995
    same = pixels.permute(0, 2, 3, 1).numpy() * prepare.image_std + prepare.image_mean
    assert (
        least_cosine(find_encoder(name)((255 * same).round().astype(np.uint8)), expected) > 0.9999
    )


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
