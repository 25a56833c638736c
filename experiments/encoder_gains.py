"""What an encoder gains on real photos and text, and what choosing the sources adds to it.

    python experiments/encoder_gains.py DATA_DIR [OUT_DIR]

Each line is `compare` with the linear learner on three domains. A seed holds out the same domains
and draws the same random ones for every kind of input, so the gains are paired.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import domi_jax as domi
from domi_jax.report.study.findings import paired_gain
from domi_jax.scoring.metrics import METRICS
from domi_jax.study.paper.natural import RAW_SETS, read_set

SEEDS = 20


def inputs(folder):
    """By set, the options of each kind of input. The first is the one without an encoder."""
    texts = pd.read_csv(folder / "natural" / RAW_SETS["crisis"].file).text
    words = TfidfVectorizer(max_features=2000, sublinear_tf=True).fit(texts)
    return {
        "signs": {
            "pixels": {"encoder": None, "image_size": 32},
            "ResNet-18": {"encoder": "timm/resnet18.a1_in1k"},
            "DINOv2-small": {},
        },
        "crisis": {"TF-IDF": {"encoder": words.transform}, "MiniLM": {}},
    }


def runs(comparison, arm):
    return [run for run in comparison.records if run.arm == arm]


def main(folder, out=None):
    print("| set | inputs | 3 random | gain of the encoder | of `auto` | of rows from all | all |")
    for name, kinds in inputs(Path(folder)).items():
        wanted, plain = RAW_SETS[name], None
        for kind, options in kinds.items():
            data = read_set(replace(wanted, columns={**wanted.columns, **options}), Path(folder))
            kept = out and Path(out, f"{name}-{kind}")
            found = domi.compare(
                data, wanted.k, samplers="auto", learner="linear", seeds=SEEDS, out=kept
            )
            random, cells = runs(found, "random"), [""]
            plain = plain or random
            if random is not plain:
                gain = paired_gain(random, plain, METRICS["accuracy"])
                cells[0] = f"{gain.mean:+.1f} ± {gain.margin:.1f}"
            for gain in (found.gains["auto"], found.controls["spread"]):
                cells.append(f"{gain.mean:+.1f} ± {gain.high - gain.mean:.1f}")
            few, every = (
                f"{100 * sum(run.test for run in runs(found, arm)) / SEEDS:.1f}"
                for arm in ("random", "all")
            )
            print("|", " | ".join([name, kind, few, *cells, every]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
