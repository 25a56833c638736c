"""What `encoder_precision="int8"` costs in accuracy.

    python experiments/evaluations/int8_accuracy.py DATA_DIR

The score is that of `linear` on new domains, and the difference is paired by domain.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import ALL_SETS
from sklearn.preprocessing import normalize

import domi_jax as domi
from domi_jax.scoring.paired import mean_estimate
from domi_jax.study.paper.natural import read_set


def measured(wanted, precision, folder):
    data = read_set(
        replace(wanted, columns={**wanted.columns, "encoder_precision": precision}), folder
    )
    by_domain = domi.train(data, None, "linear").score.by_domain
    scores = 100 * np.array([by_domain[name].mean for name in sorted(by_domain)])
    return normalize(data.x[:, data.encoding.width :]), scores


def main(folder):
    print("| set | rows | float32 | gain of int8 | mean cosine | least |")
    for name in ("signs", "faces", "crisis", "meetings"):
        (exact, before), (rounded, after) = (
            measured(ALL_SETS[name], precision, Path(folder)) for precision in ("float32", "int8")
        )
        gain, cosines = mean_estimate(after - before), np.sum(exact * rounded, axis=1)
        scores = f"{before.mean():.1f} | {gain.mean:+.1f} ± {gain.margin:.1f}"
        likeness = f"{cosines.mean():.4f} | {cosines.min():.4f}"
        print(f"| {name} | {len(exact):,} | {scores} | {likeness} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
