"""How IRM's default penalty was chosen: on the rotations' development angles and seeds.

python -m experiments.development.irm_penalty DATA_DIR OUT_DIR
"""

import sys
from statistics import fmean

from domi_jax.report.tables import Table, table_text
from domi_jax.study.paper.running import run_study

# A weight of 0 is ERM, and DomainBed's default is the last.
WEIGHTS_AND_WARM_UPS = [(0, 0.1), (1, 0.1), (3, 0.1), (10, 0.1), (10, 0.5), (100, 0.1)]


def main(folder, out):
    rows = []
    for weight, warm_up in WEIGHTS_AND_WARM_UPS:
        records = run_study(
            "backbones",
            source=folder,
            out=f"{out}/{weight}-{warm_up}",
            datasets=("mnist",),
            backbones=("irm",),
            levels=("level0",),
            development=True,
            seed=1000,
            seeds=4,
            hyperparameters={"penalty_weight": float(weight), "warm_up": warm_up},
        ).records
        last = fmean(record.history[-1]["test_accuracy"] for record in records)
        kept = fmean(record.test for record in records)
        rows.append([str(weight), str(warm_up), f"{100 * kept:.1f}", f"{100 * last:.1f}"])
    header = ["penalty_weight", "warm_up", "At the kept epoch", "At the last epoch"]
    print(table_text(Table("IRM's accuracy (%) on the development angles", header, rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
