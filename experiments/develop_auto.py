"""The variants of `auto` that were tried, on the development sets and angles alone.

python experiments/develop_auto.py DATA_DIR [natural|few|angles]
"""

import sys
from dataclasses import replace

from domi_jax.strategies.auto import Auto
from domi_jax.strategies.diverse import DiverseOptions
from domi_jax.study.arms import Arm, comparison_arms
from domi_jax.study.presets import CPU, NATURAL
from domi_jax.study.running import finish, study_sweep
from domi_jax.study.sweep import SweepOptions

SETS = ("vowels", "phone", "weather", "chembl_ca2")
FIRST_SEED = 1000


def variant(name, least_share=0.0, reach=0.0, fewest_picks=2):
    own = {"least_share": least_share, "reach": reach, "fewest_picks": fewest_picks}
    return {"sampler": type(name, (Auto,), own)(name, DiverseOptions())}


VARIANTS = {
    "ends": variant("ends"),
    "reach10": variant("reach10", reach=0.1),
    "reach25": variant("reach25", reach=0.25),
}


def natural(samplers, seeds, k=5):
    arms = comparison_arms({"proxy": {"sampler": "proxy"}} | samplers)
    return [
        replace(
            NATURAL,
            experiment=f"{kind}k{k}",
            datasets=tuple(kind + name for name in SETS),
            backbones=("erm",),
            arms=tuple(arm for arm in arms if arm.name not in ("largest", "spread")),
            seeds=seeds,
            by_dataset={kind + name: {"domains": k} for name in SETS},
        )
        for kind in ("", "beyond_")
    ]


def angles():
    arms = [Arm(name, ("level0",), own) for name, own in VARIANTS.items()]
    protocol = replace(CPU.protocol, development=True)
    return [
        replace(CPU, protocol=protocol, backbones=("coral",), arms=("0", "greedy", *arms), seeds=6)
    ]


STUDIES = {
    "natural": lambda: natural(VARIANTS, 20),
    "few": lambda: [own for k in (2, 3) for own in natural({"ends": VARIANTS["ends"]}, 12, k)],
    "angles": angles,
}

if __name__ == "__main__":
    folder, *names = sys.argv[1:] or sys.exit(__doc__)
    for study in (study for name in names or STUDIES for study in STUDIES[name]()):
        study = replace(study, source=folder, first_seed=FIRST_SEED)
        print(finish(study_sweep(study, SweepOptions(), "results/development"), lambda *_: None))
