"""Level 2, step 2: the ERM model whose features describe the batches."""

from collections.abc import Generator, Iterator, Mapping

from domi_jax.backbones.erm import ERM
from domi_jax.core.batches import MOST_DOMAINS_PER_STEP, StepOrder
from domi_jax.core.errors import DivergedError
from domi_jax.core.progress import Progress
from domi_jax.core.seeds import derive
from domi_jax.core.selection import Selection
from domi_jax.learners.base import Model
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network.groups import fit_all
from domi_jax.learners.network.run import NetworkRun
from domi_jax.method.batches import BatchOptions, FixedBatches
from domi_jax.method.invdann import FEWEST_STEPS_PER_EPOCH

PendingSelection = Generator[NetworkRun, Model, Selection]
"""A call of `domi.level2`: it yields its ERM's run, is sent the model, and returns its choice."""


def erm_run(B: FixedBatches, options: BatchOptions, seed: int) -> NetworkRun:
    """The training of a plain ERM model on the batches."""
    batches = B.selection
    batches_per_step = StepOrder.of(batches, MOST_DOMAINS_PER_STEP, None, seed).slots
    # An epoch is one pass over as many domains as one list holds. Otherwise FISH's 30 lists
    # would make this training up to 30 times as long.
    list_share = len(batches.lists[0]) / len(batches.domains)
    steps = round(list_share * len(batches.batch_rows) / batches_per_step)
    config = TrainConfig(
        model=options.model,
        epochs=options.erm_epochs,
        steps_per_epoch=max(steps, FEWEST_STEPS_PER_EPOCH),
    )
    return NetworkRun(B.data, batches, config, derive(seed, "erm featurizer"), backbone=ERM)


def train_and_resume(
    pending: Mapping[int, PendingSelection], at_once: int | None, progress: Progress
) -> Iterator[tuple[int, Selection | DivergedError]]:
    """Train the ERM that each call of `domi.level2` asks for, and run that call to its end.

    ERMs of one shape train as one, `at_once` at most. Each call's number and outcome are
    yielded as soon as its ERM is trained.
    """
    numbers, runs = list(pending), [next(call) for call in pending.values()]
    for position, trained in fit_all(runs, at_once, progress):
        number = numbers[position]
        if isinstance(trained, DivergedError):
            yield number, trained
            continue
        try:
            pending[number].send(trained.model)
        except StopIteration as finished:
            yield number, finished.value
