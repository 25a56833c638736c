"""How much of what the planted mark costs is won back by each arm of the `shortcut` preset.

    python experiments/evaluations/planted_mark.py DATA_DIR RESULTS_DIR OUT_DIR

RESULTS_DIR holds the runs of the presets `shortcut` and `noise`. The second has level 1 on the same
images without a mark. Two rivals that know the mark are trained here, on level 1's rows and for as
many steps. Their finished cases are kept in OUT_DIR.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from cases import kept

import domi_jax as domi
from domi_jax.core.records import load_records
from domi_jax.scoring.paired import mean_estimate
from domi_jax.study.paper.benchmarks import benchmarks_of
from domi_jax.study.paper.presets import PRESETS

PRESET = PRESETS["shortcut"]
RIVALS = {"balanced groups, ERM": "erm", "GroupDRO over the groups": "group_dro"}
UNMARKED = "level1, without the mark"


def rival_accuracy(backbone, level1, folder):
    """A group has the rows whose mark lies so many classes beyond their own.

    The groups take the place of the domains, so each weighs the same, and the mark then says
    nothing of the class. The validation rows whose mark misleads pick the epoch.
    """
    bench = benchmarks_of(replace(PRESET, source=folder))(level1.dataset, level1.seed)
    data = bench.train.subset(bench.train.in_domains(level1.selection["lists"][0]))
    groups = (data.x.marks - data.y) % len(data.class_names)
    last = level1.history[-1]
    model = domi.train(
        data.relabelled(data.y, groups),
        None,
        backbone,
        validation=bench.validation.subset(bench.validation.x.marks != bench.validation.y),
        model=level1.model,
        epochs=last["epoch"],
        steps_per_epoch=last["step"] // last["epoch"],
        domains_per_step=len(data.domain_names),
        seed=level1.seed,
        score=False,
    )
    yield float(np.mean(model.predict(bench.test) == bench.test.y))


def accuracies(dataset, records, folder, out):
    """By arm, the test accuracy of each seed."""

    def runs(experiment, dataset, arm):
        wanted = (experiment, dataset, arm)
        by_seed = {r.seed: r for r in records if (r.experiment, r.dataset, r.arm) == wanted}
        return [by_seed[seed] for seed in range(PRESET.seeds)]

    by_arm = {arm: [run.test for run in runs("shortcut", dataset, arm)] for arm in PRESET.arms}
    for name, backbone in RIVALS.items():
        by_arm[name] = [
            kept(
                out, f"{dataset}-{backbone}-{r.seed}", partial(rival_accuracy, backbone, r, folder)
            )[0]
            for r in runs("shortcut", dataset, "level1")
        ]
    by_arm[UNMARKED] = [r.test for r in runs("noise", dataset.removeprefix("shortcut_"), "level1")]
    return {arm: 100 * np.array(values) for arm, values in by_arm.items()}


def share_won_back(gains, costs):
    """The ratio of the means over seeds, with its interval by the delta method."""
    share = gains.mean() / costs.mean()
    margin = mean_estimate((gains - share * costs) / costs.mean()).margin
    return f"{100 * share:z.0f} ± {100 * margin:.0f}"


def main(folder, results, out):
    records = load_records(results)
    for dataset in PRESET.datasets:
        by_arm = accuracies(dataset, records, folder, out)
        print(f"| {dataset}, seeds 0 to {PRESET.seeds - 1} | accuracy (%) | cost won back (%) |")
        for arm, values in by_arm.items():
            gains, costs = values - by_arm["level1"], by_arm[UNMARKED] - by_arm["level1"]
            share = "" if arm in ("level1", UNMARKED) else share_won_back(gains, costs)
            print(f"| {arm} | {values.mean():.1f} ± {mean_estimate(values).margin:.1f} | {share} |")
        print()


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
