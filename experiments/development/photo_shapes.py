"""How a wide photo should reach an encoder: in its shape, stretched to a square, or its centre.

    python experiments/development/photo_shapes.py DATA_DIR

DATA_DIR holds natural/ and ena24/. Each hand sign is pasted into one of ena24's frames, at a random
place and two thirds as high as the frame. The score is that of `linear` on new students, of whom
there are 20, and a difference is paired by student. Of ena24 itself, a photo is right if its
nearest other photo shows the same species.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import stats

import domi_jax as domi
from domi_jax.core.encoding import EncoderUsage
from domi_jax.encoders.lookup import find_encoder
from domi_jax.study.paper.natural import RAW_SETS, read_set

SEED, STUDENTS = 1000, 20
FRAMES = {"16:9": (448, 252), "4:3": (336, 252)}
ENCODERS = ("dinov2", "timm/resnet18.a1_in1k")
WAYS = ("in its shape", "stretched", "centre")


def vectors(photos, name, way):
    if way == "stretched":  # a photo of this size goes in as it is
        photos = [photo.resize((224, 224), Image.Resampling.BICUBIC) for photo in photos]
    return domi.embed(photos, find_encoder(name).used_as(EncoderUsage(whole_photo=way != "centre")))


def pasted(signs, backgrounds, size):
    random, side = np.random.default_rng(SEED), 2 * size[1] // 3
    backgrounds, frames = [photo.resize(size) for photo in backgrounds], []
    for sign in signs:
        frames.append(backgrounds[random.integers(len(backgrounds))].copy())
        place = tuple(int(random.integers(length - side + 1)) for length in size)
        frames[-1].paste(Image.fromarray(sign).resize((side, side)), place)
    return frames


def by_student(x, signs):
    score = domi.train(domi.DomainData(x, signs.y, signs.domain), None, "linear", seed=SEED).score
    return 100 * np.array([score.by_domain[name].mean for name in signs.domain_names])


def difference(scores, others):
    margin = stats.sem(scores - others) * stats.t.ppf(0.975, len(scores) - 1)
    return f"{scores.mean():.1f} ({np.mean(scores - others):+.1f} ± {margin:.1f})"


def neighbours_right(x, labels):
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    nearest = (x @ x.T - 3 * np.eye(len(x))).argmax(1)
    return f"{np.sum(labels[nearest] == labels)} of {len(x)}"


def main(folder):
    signs = read_set(replace(RAW_SETS["signs"], columns={}), Path(folder))
    signs = signs.subset(np.flatnonzero(signs.domain_ids < STUDENTS))
    table = pd.read_csv(Path(folder, "ena24/labels.csv"))
    traps = [Image.open(Path(folder, "ena24", name)).convert("RGB") for name in table.filepath]
    print("| encoder | photos |", " | ".join(WAYS), "|")
    for name in ENCODERS:
        for shape, size in FRAMES.items():
            frames = pasted(signs.x, traps, size)
            first, *others = (by_student(vectors(frames, name, way), signs) for way in WAYS)
            cells = [f"{first.mean():.1f}", *(difference(other, first) for other in others)]
            print(f"| {name} | signs in {shape} |", " | ".join(cells), "|", flush=True)
        found = (vectors(traps, name, way) for way in WAYS)
        cells = [neighbours_right(x, table.label.to_numpy()) for x in found]
        print(f"| {name} | ena24 |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
