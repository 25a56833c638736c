"""Photos and texts a second, from files to vectors: `domi.embed` beside transformers.

    python experiments/benchmarks/encoders.py DATA_DIR [photos] [texts] [growth]

DATA_DIR holds natural/. Contenders take turns, and a figure is the median over the turns after the
first, which compiles. Our cache is off, and no input is repeated. transformers gets its best batch
size, and its texts sorted by length, as sentence-transformers gives them. The photos are square,
and both sides resize the whole of them to 224×224.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from training import Race

import domi_jax as domi

DINOV2, MINILM = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
TURNS = 5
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


def race(work, name, inputs, theirs, batches):
    trial, race = Race(), Race()
    for batch in batches * 3:
        trial.take(batch, lambda _, batch=batch: len(theirs(inputs[: len(inputs) // 2], batch)))
    best = max(batches, key=lambda batch: trial.outcome(batch)[0])
    found = {}

    def turn(who, embed, _):
        found[who] = embed(inputs)
        return len(inputs)

    for _ in range(TURNS + 1):
        race.take("ours", partial(turn, "ours", lambda own: domi.embed(own, name, cache=False)))
        race.take("theirs", partial(turn, "theirs", lambda own: theirs(own, best)))
    a, b = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in found.values())
    ours, peer = (race.outcome(who)[0] for who in found)
    cosine = (a * b).sum(1).min()
    print(f"| {work} | {ours:.1f} | {peer:.1f} | {best} | {ours / peer:.2f}× | {cosine:.6f} |")


def photos(folder):
    model = transformers.AutoModel.from_pretrained(DINOV2)
    prepare = transformers.AutoImageProcessor.from_pretrained(DINOV2, size={"shortest_edge": 224})

    @torch.inference_mode()
    def theirs(paths, batch):
        parts = (paths[at : at + batch] for at in range(0, len(paths), batch))
        pixels = (prepare(list(map(Image.open, own)), return_tensors="pt") for own in parts)
        return torch.cat([model(**own).pooler_output for own in pixels]).numpy()

    with tempfile.TemporaryDirectory() as scratch:
        zipfile.ZipFile(folder / "signs_student.zip").extractall(scratch)
        paths = sorted(Path(scratch).glob("*/*/*/*.jpg"))[:64]
        race("DINOv2-small, JPEG files", DINOV2, paths, theirs, (1, 2, 4, 8, 16, 32))


def texts(folder):
    model = transformers.AutoModel.from_pretrained(MINILM)
    tokenize = transformers.AutoTokenizer.from_pretrained(MINILM)

    @torch.inference_mode()
    def theirs(given, batch):
        order, vectors = np.argsort(list(map(len, given))), np.empty((len(given), 384), np.float32)
        for rows in (order[at : at + batch] for at in range(0, len(order), batch)):
            how = {"padding": True, "truncation": True, "max_length": 256, "return_tensors": "pt"}
            tokens = tokenize([given[row] for row in rows], **how)
            total = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
            vectors[rows] = torch.nn.functional.normalize(total).numpy()
        return vectors

    tweets = pd.read_csv(folder / "crisis_event.csv.gz").text.drop_duplicates()
    some = tweets.sample(1024, random_state=0).tolist()
    race("MiniLM, tweets", MINILM, some, theirs, (8, 16, 32, 64, 128))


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
    print("| work | ours | transformers | its batch | ratio | least cosine |", flush=True)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1], "natural"))
        sys.stdout.flush()
