"""Which encoders of photos do best on new domains, alone and side by side.

    python experiments/evaluations/photo_encoders.py DATA_DIR OUT_DIR [development]

`linear` learns from some random domains, and is scored on all the others. A seed draws the same
domains for every encoder. A second table follows the README's commands on the signs, with seed 0.
Finished cases are kept in OUT_DIR, and embeddings in their cache.
"""

import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from cases import ALL_SETS, FIRST_DEVELOPMENT_SEED, kept
from scipy.stats import t

import domi_jax as domi
from domi_jax.study.paper.natural import read_set

RESNET = "timm/resnet18.a1_in1k"
ENCODERS = (["dinov2"], [RESNET], ["dinov2", RESNET], ["dinov2+middle"], ["vision"])
CASES = (("signs", 3), ("signs", 20), ("faces", 3))  # a set, and how many domains have labels
SEEDS = 10


@cache
def embedded(name, encoder, folder):
    return read_set(replace(ALL_SETS[name], columns={"encoder": encoder}), Path(folder))


def accuracies(name, domains, seed, folder):
    for encoder in ENCODERS:
        data = embedded(name, tuple(encoder), folder)
        drawn = np.random.default_rng(seed).permutation(len(data.domain_names))[:domains]
        labelled = np.isin(data.domain_ids, drawn)
        model = domi.train(data.subset(labelled), None, "linear", seed=seed, score=False)
        yield 100 * float(np.mean(model.predict(data.subset(~labelled)) == data.y[~labelled]))


def after_choosing(encoder, folder):
    """As in the README: 10 chosen students and the default learner, without and with `adapt`."""
    data = embedded("signs", (encoder,), folder)
    chosen = domi.select(data, 10, sampler="auto")
    others = data.subset(~data.in_domains(chosen.domains))
    for adapt in (False, True):
        model = domi.train(data, chosen, adapt=adapt, score=False)
        yield 100 * float(np.mean(model.predict(others) == others.y))


def with_margin(values):
    margin = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):+.1f} ± {margin:.1f}"


def main(folder, out, development=None):
    first = FIRST_DEVELOPMENT_SEED if development else 0
    scores = np.array(
        [
            [
                kept(out, f"{name}-{k}-{seed}", partial(accuracies, name, k, seed, folder))
                for name, k in CASES
            ]
            for seed in range(first, first + SEEDS)
        ]
    )
    headings = " | ".join(f"`{name}`, {k} domains" for name, k in CASES)
    print(f"| `--encoder` | {headings} | mean gain over `dinov2` |")
    for place, encoder in enumerate(ENCODERS):
        cells = [f"{score:.1f}" for score in scores[:, :, place].mean(0)]
        gain = with_margin((scores[:, :, place] - scores[:, :, 0]).mean(1)) if place else ""
        print(f"| `{' '.join(encoder)}` |", " | ".join([*cells, gain]), "|")
    print("\n| `--encoder` | `train` | `train --adapt` |")
    for number, encoder in enumerate(("dinov2", RESNET, "vision")):
        found = kept(out, f"chosen-{number}", partial(after_choosing, encoder, folder))
        print(f"| `{encoder}` |", " | ".join(f"{score:.1f}" for score in found), "|")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
