"""The variants of `auto` that were tried, on the development sets and angles alone.

python experiments/development/develop_auto.py DATA_DIR [natural|few|angles]
"""

import sys
from dataclasses import replace

from domi_jax.method.domains import DiverseOptions
from domi_jax.strategies.auto import Auto
from domi_jax.study.paper.presets import CPU, NATURAL
from domi_jax.study.paper.running import study_sweep
from domi_jax.study.sweep.arms import comparison_arms
from domi_jax.study.sweep.runner import SweepOptions

SETS = ("vowels", "phone", "weather", "chembl_ca2")
FIRST_SEED = 1000


class AlwaysEnds(Auto):
    def least_share(self, picks):
        return 0


VARIANTS = {
    "always-ends": {"sampler": AlwaysEnds("auto", DiverseOptions())},
    "auto": {"sampler": "auto"},
}


def natural(seeds, k):
    arms = comparison_arms({"proxy": {"sampler": "proxy"}} | VARIANTS, controls=False)
    return [
        replace(
            NATURAL,
            experiment=f"{kind}k{k}",
            datasets=tuple(kind + name for name in SETS),
            backbones=("erm",),
            arms=tuple(arms),
            seeds=seeds,
            by_dataset={kind + name: {"domains": k} for name in SETS},
        )
        for kind in ("", "beyond_")
    ]


def angles():
    protocol = replace(CPU.protocol, development=True)
    return [
        replace(CPU, protocol=protocol, backbones=("coral",), arms=("0", "greedy", "auto"), seeds=6)
    ]


STUDIES = {
    "natural": lambda: natural(20, 5),
    "few": lambda: natural(12, 2)[:1],
    "angles": angles,
}

if __name__ == "__main__":
    folder, *names = sys.argv[1:] or sys.exit(__doc__)
    for study in (study for name in names or STUDIES for study in STUDIES[name]()):
        study = replace(study, source=folder, first_seed=FIRST_SEED)
        print(study_sweep(study, SweepOptions(), "results/development").run_and_report())
