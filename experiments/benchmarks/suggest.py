"""200 rows to label, out of many of 384 features: `domi.suggest` beside scikit-activeml's BADGE.

    python experiments/benchmarks/suggest.py

There are 10 classes and 100 domains, and 1,000 rows have a label. Each line is the first call of a
new process, with compilation. The peak memory is that of the whole process, data included.
"""

import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

WORK = [("suggest", 10**5), ("suggest and score", 10**5), ("BADGE", 10**5), ("suggest", 10**6)]


def measure(who, rows):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((rows, 384), np.float32), random.integers(10, size=rows)
    x[np.arange(rows), y] += 3
    labels = np.where(np.arange(rows) < 1000, y, np.nan)
    if who == "BADGE":
        query = runpy.run_path(str(Path(__file__).parents[1] / "evaluations/campaign_peers.py"))[
            "query"
        ]
        start = time.perf_counter()
        picks = query(who, x, labels, 200, 0)
    else:
        from domi_jax import DomainData, suggest

        start = time.perf_counter()
        found = suggest(DomainData(x, labels, np.arange(rows) % 100), rows=200)
        picks, _ = found.indices, "score" in who and found.score
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert len(set(picks)) == 200
    print(f"| {who} | {rows:,} | {seconds:.1f} s | {peak / 2**20:.2f} GB |")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        for who, rows in WORK:
            subprocess.run([sys.executable, __file__, who, str(rows)], check=True)
