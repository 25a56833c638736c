"""The paper's appendix D: are the 61 angles easier to learn than the 10 classes?"""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress
from domi_jax.core.seeds import generator
from domi_jax.report import Table
from domi_jax.study.paper.benchmarks import benchmarks_of
from domi_jax.study.sweep.specs import Study
from domi_jax.training.api import train

GROUPS = 5  # arbitrary stand-ins for domains, so that both tasks get well-mixed batches
TRAINING_SAMPLE = 5000  # training images that are scored


def angles_table(study: Study, progress: Progress) -> Table:
    seed, config, benchmarks = study.first_seed, study.protocol.train, benchmarks_of(study)
    rows, sources = [], []
    for dataset in study.datasets:
        splits = benchmarks(dataset, seed)
        assert splits.validation is not None
        sources.append(splits.source)
        for target in ("angle", "class"):
            data, held_out = (_task(part, target) for part in (splits.train, splits.validation))
            seen = generator(seed, "seen rows").permutation(len(data))[:TRAINING_SAMPLE]
            result = train(
                data,
                seed=seed,
                validation="none",
                test=held_out,
                score=False,
                model=config.model,
                epochs=config.epochs,
                progress=progress,
            )
            last, learnt = result.history[-1], data.subset(seen)
            accuracies = (np.mean(result.predict(learnt) == learnt.y), last["test_accuracy"])
            rows.append([dataset, target, *(f"{100 * value:.1f}" for value in accuracies)])
    return Table(
        title="Telling angles apart, against telling classes apart: accuracy in %",
        header=["dataset", "target", "training images", "unseen images"],
        rows=rows,
        note=f"ERM, {config.model_name}, {last['epoch']} epochs of {len(data):,} images, "
        f"seed {seed}; {'; '.join(dict.fromkeys(sources))}. The paper: over 98 for angles, "
        "and at most 97 (MNIST) and 88 (Fashion) for classes.",
    )


def _task(data: DomainData, target: str) -> DomainData:
    """The images with their "angle" or their "class" as the label."""
    labels = data.domain if target == "angle" else data.y
    return DomainData(data.x, labels, np.arange(len(data)) % GROUPS, "classification")
