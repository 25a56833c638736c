"""Tiny models with random weights, saved as transformers saves them, and the same in NumPy."""

import json
import string
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, expit, softmax
from tokenizers import Tokenizer

WIDTH, HEADS, DEPTH, PATCH = 16, 2, 2, 4
WORDS = ["fire", "flood", "help", "road", "closed", "need", "water", "send", "the", "is"]


class ModelSize(NamedTuple):
    width: int = WIDTH
    heads: int = HEADS
    depth: int = DEPTH
    hidden: int = 32
    patch: int = PATCH
    grid: int = 7
    crop: int = 16

    @property
    def config(self):
        return {
            "hidden_size": self.width,
            "num_hidden_layers": self.depth,
            "num_attention_heads": self.heads,
        }


TINY = ModelSize()


class Drawn(dict):
    def __init__(self, seed, width):
        self.random, self.width = np.random.default_rng(seed), width

    def put(self, name, *shape, mean=0.0, spread=0.3):
        self[name] = self.random.normal(mean, spread, shape).astype(np.float32)

    def layer(self, name, out=None, *inputs):
        out = out or self.width
        self.put(f"{name}.weight", out, *inputs, mean=float(not inputs), spread=0.2)
        self.put(f"{name}.bias", out, spread=0.1)


def save(folder, tensors, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file(dict(tensors), folder / "model.safetensors")
    return folder


def make_dinov2(folder, seed=0, gated=False, registers=0, size=TINY):
    t, width, hidden = Drawn(seed, size.width), size.width, 24 if gated else size.hidden
    t.put("embeddings.cls_token", 1, 1, width)
    t.put("embeddings.position_embeddings", 1, 1 + size.grid**2, width)
    if registers:
        t.put("embeddings.register_tokens", 1, registers, width)
    t.layer("embeddings.patch_embeddings.projection", width, 3, size.patch, size.patch)
    t.layer("layernorm")
    for block in (f"encoder.layer.{number}." for number in range(size.depth)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            t.layer(f"{block}attention.{name}", width, width)
        t.layer(block + ("mlp.weights_in" if gated else "mlp.fc1"), hidden * (1 + gated), width)
        t.layer(block + ("mlp.weights_out" if gated else "mlp.fc2"), width, hidden)
        for place in (1, 2):
            t.layer(f"{block}norm{place}")
            t.put(f"{block}layer_scale{place}.lambda1", width, mean=1)
    config = size.config | {
        "model_type": "dinov2",
        "patch_size": size.patch,
        "mlp_ratio": size.hidden // width,
    }
    config["image_size"] = size.grid * size.patch
    config["use_swiglu_ffn"] = gated
    if registers:
        config |= {"model_type": "dinov2_with_registers", "num_register_tokens": registers}
    how = {"size": {"shortest_edge": size.crop + 4}, "resample": 3}
    how["crop_size"] = {"height": size.crop, "width": size.crop}
    how |= {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    return save(folder, t, {"config.json": config, "preprocessor_config.json": how})


def tokenizer_settings(pieces):
    """As in the real files, its cutting and padding are not the model's."""
    cleaning = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    padding = {"pad_to_multiple_of": None, "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}
    return {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 8,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {"strategy": {"Fixed": 8}, "direction": "Right", **padding},
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: at for at, piece in enumerate(pieces)},
        },
    }


def make_bert(folder, seed=0, pooling="mean_tokens", longest=160, size=TINY):
    letters = [*string.ascii_lowercase, *string.digits]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, *letters, *(f"##{c}" for c in letters)]
    t, width = Drawn(seed, size.width), size.width
    for name, rows in {"word": len(pieces), "position": 200, "token_type": 2}.items():
        t.put(
            f"embeddings.{name}_embeddings.weight", rows, width, spread=1 if name == "word" else 0.2
        )
    t.layer("embeddings.LayerNorm")
    for block in (f"encoder.layer.{number}." for number in range(size.depth)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            t.layer(f"{block}attention.{name}", width, width)
        t.layer(f"{block}intermediate.dense", size.hidden, width)
        t.layer(f"{block}output.dense", width, size.hidden)
        t.layer(f"{block}attention.output.LayerNorm")
        t.layer(f"{block}output.LayerNorm")
    config = {"model_type": "bert", "intermediate_size": size.hidden, "vocab_size": len(pieces)}
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    files = {
        "config.json": size.config | config | {"max_position_embeddings": 200},
        "modules.json": [{"type": f"models.{kind}", "path": path} for kind, path in steps.items()],
        "1_Pooling/config.json": {
            "pooling_mode_max_tokens": False,
            f"pooling_mode_{pooling}": True,
        },
        "sentence_bert_config.json": {"max_seq_length": longest},
    }
    save(folder, t, files | {"tokenizer.json": tokenizer_settings(pieces)})
    return folder


class Plain:
    """One example at a time, in float64."""

    def __init__(self, folder, epsilon):
        tensors = load_file(folder / "model.safetensors")
        self.t, self.epsilon = {name: own.astype(float) for name, own in tensors.items()}, epsilon

    def dense(self, x, name):
        return x @ self.t[f"{name}.weight"].T + self.t[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + self.epsilon)
        return x * self.t[f"{name}.weight"] + self.t[f"{name}.bias"]

    def attend(self, x, block, inner):
        names = (f"{block}attention.{inner}.{name}" for name in ("query", "key", "value"))
        heads = zip(*(np.hsplit(self.dense(x, name), HEADS) for name in names), strict=True)
        mixed = [softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads]
        return self.dense(np.hstack(mixed), f"{block}attention.output.dense")


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def cubic(line, length):
    """Keys' convolution with a = -0.75, by its four polynomials, along the first axis."""
    resized = []
    for centre in (np.arange(length) + 0.5) * len(line) / length - 0.5:
        t, first = centre % 1, int(np.floor(centre)) - 1
        weights = [
            -0.75 * t * (1 - t) ** 2,
            1 - 2.25 * t**2 + 1.25 * t**3,
            0.75 * t + 1.5 * t**2 - 1.25 * t**3,
            -0.75 * t**2 * (1 - t),
        ]
        taps = np.clip(np.arange(first, first + 4), 0, len(line) - 1)
        resized.append(np.tensordot(weights, line[taps], 1))
    return np.array(resized)


def dinov2(folder, photo, down, across, patches_after=None):
    """Of a Pillow image in so many patches, for a model without registers.

    It gives the class token, or all patches after so many blocks.
    """
    m = Plain(folder, 1e-6)
    pixels = (np.asarray(photo.resize((4 * across, 4 * down), 3)) / 255 - [0.5, 0.4, 0.3]) / [
        0.2,
        0.3,
        0.4,
    ]
    kernel, bias = (m.t[f"embeddings.patch_embeddings.projection.{k}"] for k in ("weight", "bias"))
    positions = m.t["embeddings.position_embeddings"][0]
    grid = cubic(cubic(positions[1:].reshape(7, 7, -1), down).swapaxes(0, 1), across).swapaxes(0, 1)
    x = [m.t["embeddings.cls_token"][0, 0] + positions[0]]
    for i, j in np.ndindex(down, across):
        patch = pixels[4 * i : 4 * i + 4, 4 * j : 4 * j + 4]
        x.append(np.einsum("hwc,ochw->o", patch, kernel) + bias + grid[i, j])
    x = np.array(x)
    for block in (f"encoder.layer.{number}." for number in range(patches_after or DEPTH)):
        attended = m.attend(m.norm(x, f"{block}norm1"), block, "attention")
        x = x + m.t[f"{block}layer_scale1.lambda1"] * attended
        y = m.norm(x, f"{block}norm2")
        if f"{block}mlp.fc1.weight" in m.t:
            y = m.dense(gelu(m.dense(y, f"{block}mlp.fc1")), f"{block}mlp.fc2")
        else:
            gate, y = np.hsplit(m.dense(y, f"{block}mlp.weights_in"), 2)
            y = m.dense(gate * expit(gate) * y, f"{block}mlp.weights_out")
        x = x + m.t[f"{block}layer_scale2.lambda1"] * y
    return m.norm(x, "layernorm")[slice(1, None) if patches_after else 0]


def bert(folder, text, pool=lambda x: x.mean(0)):
    m, settings = Plain(folder, 1e-12), json.loads((folder / "tokenizer.json").read_text())
    settings["padding"], settings["truncation"]["max_length"] = None, 160
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    ids = tokenizer.encode(text).ids
    words, places, kinds = (
        m.t[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    x = m.norm(words[ids] + places[: len(ids)] + kinds[0], "embeddings.LayerNorm")
    for block in (f"encoder.layer.{number}." for number in range(DEPTH)):
        x = m.norm(x + m.attend(x, block, "self"), f"{block}attention.output.LayerNorm")
        y = m.dense(gelu(m.dense(x, f"{block}intermediate.dense")), f"{block}output.dense")
        x = m.norm(x + y, f"{block}output.LayerNorm")
    return pool(x) / np.linalg.norm(pool(x))
