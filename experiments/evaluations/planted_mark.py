"""How much of what the planted mark costs is won back by each arm of the `shortcut` preset.

    python experiments/evaluations/planted_mark.py DATA_DIR RESULTS_DIR OUT_DIR

RESULTS_DIR holds the runs of the presets `shortcut` and `noise`. The second has level 1 on the same
images without a mark. On MNIST, two rivals that know the mark are trained here, on level 1's rows
and for as many steps. `spurious` raises the learning rate, so they get that rate too, and so do two
controls. Their finished cases are kept in OUT_DIR.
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
RAISED_RATE = 0.003
UNMARKED = "level1, without the mark"
FAST, FAST_UNMARKED = "level1, raised rate", "level1, raised rate, without the mark"
RIVALS = {
    "balanced groups with ERM, raised rate": "erm",
    "GroupDRO over the groups, raised rate": "group_dro",
    FAST: "coral",
    FAST_UNMARKED: "coral",
}


def rival_accuracy(name, level1, folder):
    """A group has the rows whose mark lies so many classes beyond their own.

    The groups take the place of the domains, so each weighs the same, and the mark then says
    nothing of the class. The validation rows whose mark misleads then pick the epoch.
    """
    dataset = level1.dataset.removeprefix("shortcut_") if name == FAST_UNMARKED else level1.dataset
    bench = benchmarks_of(replace(PRESET, source=folder))(dataset, level1.seed)
    angles, validation = level1.selection["lists"][0], bench.validation
    data = bench.train.subset(bench.train.in_domains(angles))
    if name not in (FAST, FAST_UNMARKED):
        data = data.relabelled(data.y, (data.x.marks - data.y) % len(data.class_names))
        validation = validation.subset(validation.x.marks != validation.y)
    last = level1.history[-1]
    model = domi.train(
        data,
        None,
        RIVALS[name],
        validation=validation,
        model=level1.model,
        epochs=last["epoch"],
        steps_per_epoch=last["step"] // last["epoch"],
        domains_per_step=len(angles),
        hyperparameters={"learning_rate": RAISED_RATE},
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
    by_arm[UNMARKED] = [r.test for r in runs("noise", dataset.removeprefix("shortcut_"), "level1")]
    for number, name in enumerate(RIVALS if dataset == "shortcut_mnist" else ()):
        by_arm[name] = [
            kept(out, f"{number}-{run.seed}", partial(rival_accuracy, name, run, folder))[0]
            for run in runs("shortcut", dataset, "level1")
        ]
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
            is_end = arm in ("level1", UNMARKED, FAST_UNMARKED)
            share = "" if is_end else share_won_back(gains, costs)
            print(f"| {arm} | {values.mean():.1f} ± {mean_estimate(values).margin:.1f} | {share} |")
        if FAST in by_arm:
            gains, costs = (by_arm[arm] - by_arm[FAST] for arm in ("spurious", FAST_UNMARKED))
            share = share_won_back(gains, costs)
            print(f"Between the two controls at the raised rate, spurious wins back {share}%.")
        print()


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
