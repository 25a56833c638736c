"""Photos and texts a second, from files to vectors: ours, transformers' and ONNX Runtime's.

    python experiments/benchmarks/encoders.py DATA_DIR [photos] [texts] [growth]

DATA_DIR holds natural/. Contenders take turns, and a figure is the median over the turns after the
first, which compiles. Our cache is off, and no input is repeated. Each peer gets its best batch
size, and its texts sorted by length, as sentence-transformers gives them. transformers computes in
float32 and ONNX Runtime in 8 bits. The photos are square, and all resize them whole to 224×224.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from PIL import Image
from torch.export import Dim
from training import Race

import domi_jax as domi

DINOV2, MINILM = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
TURNS, LARGE = 5, 1728
GROWING = """
import resource, sys, time, domi_jax as domi, pandas as pd
texts = pd.read_csv(sys.argv[1]).text.drop_duplicates().sample(frac=1, random_state=0).tolist()
domi.embed(texts[-1024:], "minilm", cache=False)
start = time.perf_counter()
vectors = domi.embed(texts[: int(sys.argv[2])], "minilm")
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{len(vectors):,} texts: {seconds:.1f} s, peak {peak / 1024:.0f} MB,", end=" ")
print(f"of which vectors {vectors.nbytes / 2**20:.0f} MB")
"""


class LastStates(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name)

    def forward(self, first, attention_mask=None):
        mask = {} if attention_mask is None else {"attention_mask": attention_mask}
        return self.model(first, **mask).last_hidden_state


def in_onnx_runtime(model, example):
    """With its dense layers in 8 bits, scaled for each call and each output."""
    sizes = [dict.fromkeys(range(2 if each.ndim == 2 else 1), Dim.DYNAMIC) for each in example]
    with tempfile.TemporaryDirectory() as scratch:
        plain, small = Path(scratch, "plain.onnx"), Path(scratch, "int8.onnx")
        exported = torch.onnx.export(model, example, dynamic_shapes=sizes, verbose=False)
        proto = exported.model_proto
        del proto.graph.value_info[:]  # the quantiser transposes weights, and trips over these
        onnx.save(proto, plain)
        quantize_dynamic(plain, small, op_types_to_quantize=["MatMul"], per_channel=True)
        session = onnxruntime.InferenceSession(small)
    names = [each.name for each in session.get_inputs()]

    def run(*inputs):
        given = {name: each.numpy() for name, each in zip(names, inputs, strict=True)}
        return torch.from_numpy(session.run(None, given)[0])

    return run


def peers_of(name, *example):
    model = LastStates(name).eval()
    return {"transformers": model, "ONNX Runtime": in_onnx_runtime(model, example)}


def with_best_batch(embed, inputs, batches):
    trial = Race()
    for batch in batches * 3:
        trial.take(batch, lambda _, batch=batch: len(embed(inputs[: len(inputs) // 4], batch)))
    return partial(embed, batch=max(batches, key=lambda batch: trial.outcome(batch)[0]))


def race(work, name, inputs, peers):
    ours = partial(domi.embed, encoder=name, cache=False)
    contenders = {each: partial(ours, precision=each) for each in ("float32", "int8")} | peers
    found, race = {}, Race()

    def turn(who, _):
        vectors = contenders[who](inputs)
        found[who] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return len(inputs)

    for _, who in product(range(TURNS + 1), contenders):
        race.take(who, partial(turn, who))
    for who in contenders:
        speed, peer = race.outcome(who)[0], race.outcome("transformers")[0]
        cosine = (found[who] * found["transformers"]).sum(1).min()
        batch = contenders[who].keywords.get("batch", "")
        print(f"| {work} | {who} | {speed:.1f} | {batch} | {speed / peer:.2f}× | {cosine:.5f} |")


def photos(folder):
    prepare = transformers.AutoImageProcessor.from_pretrained(DINOV2, size={"shortest_edge": 224})

    @torch.inference_mode()
    def theirs(model, paths, batch):
        parts = (paths[at : at + batch] for at in range(0, len(paths), batch))
        pixels = (prepare(list(map(Image.open, own)), return_tensors="pt") for own in parts)
        return torch.cat([model(own.pixel_values)[:, 0] for own in pixels]).numpy()

    with tempfile.TemporaryDirectory() as scratch:
        zipfile.ZipFile(folder / "signs_student.zip").extractall(scratch)
        paths = sorted(Path(scratch).glob("*/*/*/*.jpg"))[:64]
        peers = {
            who: with_best_batch(partial(theirs, model), paths, (1, 2, 4, 8, 16))
            for who, model in peers_of(DINOV2, torch.zeros(2, 3, 224, 224)).items()
        }
        race("DINOv2-small, JPEG files", DINOV2, paths, peers)
        race("… of 3 megapixels", DINOV2, list(map(enlarged, paths[:32])), peers)


def enlarged(path):
    """With grain, so that it compresses as a photo does."""
    pixels = np.asarray(Image.open(path).resize((LARGE, LARGE), Image.Resampling.BICUBIC))
    pixels = pixels + np.random.default_rng(0).integers(-8, 9, (LARGE, LARGE, 1))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return path


def texts(folder):
    how = {"padding": True, "truncation": True, "max_length": 256, "return_tensors": "pt"}
    tokenize = partial(transformers.AutoTokenizer.from_pretrained(MINILM), **how)

    @torch.inference_mode()
    def theirs(model, given, batch):
        order, vectors = np.argsort(list(map(len, given))), np.empty((len(given), 384), np.float32)
        for rows in (order[at : at + batch] for at in range(0, len(order), batch)):
            tokens = tokenize([given[row] for row in rows])
            states = model(tokens.input_ids, tokens.attention_mask)
            total = (states * tokens.attention_mask[..., None]).sum(1)
            vectors[rows] = torch.nn.functional.normalize(total).numpy()
        return vectors

    tweets = pd.read_csv(folder / "crisis_event.csv.gz").text.drop_duplicates()
    some = tweets.sample(1024, random_state=0).tolist()
    example = tokenize(some[:2])
    peers = {
        who: with_best_batch(partial(theirs, model), some, (8, 16, 32, 64, 128))
        for who, model in peers_of(MINILM, example.input_ids, example.attention_mask).items()
    }
    race("MiniLM, tweets", MINILM, some, peers)


def growth(folder):
    """With an empty cache, which it fills."""
    for count in (1800, 18_000):
        with tempfile.TemporaryDirectory() as cache:
            home = os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")
            command = [sys.executable, "-c", GROWING, folder / "crisis_event.csv.gz", str(count)]
            own = {"XDG_CACHE_HOME": cache, "HF_HOME": home}
            subprocess.run(command, check=True, env=os.environ | own)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (photos, texts, growth)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    print("| work | by | a second | batch | / transformers | least cosine to it |", flush=True)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1], "natural"))
        sys.stdout.flush()
