"""How often the interval of `suggest` holds the score on domains that are truly held out.

    python experiments/campaign_intervals.py DATA_DIR OUT_DIR [development]

Each campaign has three rounds: of three whole domains, of up to 60 rows within three domains, or
of as many rows from anywhere as three domains hold.
The truth is the score of `train` on the labels so far, with every test domain counting the same.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import domi_jax as domi
from domi_jax.core.files import write_atomically
from domi_jax.core.progress import without_notices
from domi_jax.study.paper.natural import RAW_SETS, SETS, NaturalBenchmark
from domi_jax.study.replays import with_labels_of

DEVELOPMENT = ("vowels", "phone", "weather", "chembl_ca2")
ROUNDS = 3


def campaign(splits, request, learner, seed):
    whole, shown = splits.train, np.zeros(len(splits.train), bool)
    for number in range(ROUNDS + 1):
        data = with_labels_of(whole, shown)
        found = domi.suggest(data, **request, learner=learner, seed=seed)
        if score := found.score:
            model = domi.train(data, None, learner, seed=seed, score=False)
            truth = domi.evaluate(model, splits.test, metric=score.metric).over_domains.mean
            figures = {key: getattr(score, key) for key in ("mean", "low", "high", "metric")}
            yield {"round": number, "truth": truth, **figures}
        shown[found.indices] = True


def main(folder, out, development=None):
    sets = DEVELOPMENT if development else (*SETS, *RAW_SETS)
    seeds = range(1000, 1006) if development else range(4)
    lines = []
    for name in sets:
        bench = None
        for seed in seeds:
            if not (path := Path(out, f"{name}-{seed}.json")).exists():
                bench = bench or NaturalBenchmark(name, folder)
                splits = bench.splits(seed)
                size = int(splits.train.domain_sizes[0])
                requests = {
                    "domains": {"domains": 3},
                    "both": {"domains": 3, "rows": 3 * min(20, size // 2)},
                    "rows": {"rows": 3 * size},
                }
                found = [
                    {"set": name, "asked": asked, "learner": learner, **line}
                    for asked, learner in product(requests, ["linear"] + ["trees"] * (seed % 2))
                    for line in campaign(splits, requests[asked], learner, seed)
                ]
                write_atomically(path, json.dumps(found))
            lines += json.loads(path.read_text())
    frame = pd.DataFrame(lines)
    frame["held"] = frame.truth.between(frame.low, frame.high)
    shares = frame.metric == "accuracy"
    frame["bias"] = 100 * (frame["mean"] - frame.truth)[shares]
    frame["half width"] = 50 * (frame.high - frame.low)[shares]
    how = {"truth": "size", "held": "mean", "bias": "mean", "half width": "median"}
    for by in (["asked"], ["asked", "round"], ["learner"], ["set"], lambda _: "all"):
        print(frame.groupby(by).agg(how).round(3).to_string())


if __name__ == "__main__":
    with without_notices():
        main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
