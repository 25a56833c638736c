"""From run specs to outcomes: both levels of selection, the cuts to equal rows, and training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from domi_jax.core.batches import keep_rows, labelled_part
from domi_jax.core.errors import DivergedError
from domi_jax.core.progress import Progress, silent
from domi_jax.core.selection import Selection, select_all_domains
from domi_jax.data.benchmarks.rotated import planted_marks
from domi_jax.data.spurious import with_spurious
from domi_jax.learners.adapting.choosing import adapt_if_it_helps, check_can_adapt
from domi_jax.learners.base import Learner, Outcome, TrainRequest
from domi_jax.learners.cross_validation import Fit
from domi_jax.selection.api import SelectedLevels, SelectionTask, select_all
from domi_jax.study.sweep.equal_rows import (
    TrainingSet,
    cut_to_equal_rows,
    cut_to_rows,
    in_even_groups,
    spread_over_all_domains,
)
from domi_jax.study.sweep.seed_context import SeedContext
from domi_jax.study.sweep.specs import RunSpec

AS_CHOSEN = "own"
"""The side of a trial that is its arm with all the chosen rows. Records store this name."""


@dataclass
class Trial:
    """One arm's work for one seed. It trains a model for each of up to three sides.

    The first is `AS_CHOSEN`. The sides "arm" and "baseline" are the arm and its rival at equal
    rows. Each of these exists only if the cut took rows from it.

    Attributes:
        selection: what the record says that the arm chose.
        training_sets, outcomes: by side.
        equal_rows: how many rows the arm and its rival were cut to.
        seconds: from the end of the trial before it to its own.
    """

    spec: RunSpec
    context: SeedContext
    selection: Selection | None = None
    training_sets: dict[str, TrainingSet] = field(default_factory=dict)
    equal_rows: int | None = None
    outcomes: dict[str, Outcome | DivergedError] = field(default_factory=dict)
    seconds: float = 0.0


def run_trials(trials: Sequence[Trial], at_once: int | None, progress: Progress) -> Iterator[Trial]:
    """Yields each of one learner's trials as it ends. Runs that share a shape train as one."""
    learner = trials[0].spec.learner
    requests: list[TrainRequest] = []
    trials_and_sides: list[tuple[Trial, str]] = []
    for trial, levels in zip(trials, _select(trials, at_once, progress), strict=True):
        if isinstance(levels, DivergedError):
            trial.outcomes[AS_CHOSEN] = levels
            yield trial
            continue
        _plan_training_sets(trial, levels)
        for side, training_set in trial.training_sets.items():
            requests.append(_train_request(trial, levels, training_set))
            trials_and_sides.append((trial, side))
    for index, outcome in learner.fit_all(requests, at_once, progress):
        trial, side = trials_and_sides[index]
        trial.outcomes[side] = _adapted_if_asked(learner, requests[index], outcome)
        if len(trial.outcomes) == len(trial.training_sets):
            yield trial
            trial.outcomes.clear()  # or every run's weights would stay in memory


def _select(
    trials: Sequence[Trial], at_once: int | None = None, progress: Progress = silent
) -> list[SelectedLevels | DivergedError]:
    """Each trial's selection. Trials that differ only in how they train share one."""
    specs = {(trial.context, trial.spec.selection_key): trial.spec for trial in trials}
    tasks = {
        (context, key): context.selection_task(spec)
        for (context, key), spec in specs.items()
        if key not in context.selections
    }
    outcomes = select_all(list(tasks.values()), at_once, progress)
    for (context, key), outcome in zip(tasks, outcomes, strict=True):
        context.selections[key] = outcome
    return [trial.context.selections[trial.spec.selection_key] for trial in trials]


def _plan_training_sets(trial: Trial, levels: SelectedLevels) -> None:
    spec, arm, task, data = trial.spec, trial.spec.arm, levels.task, levels.task.data
    chosen = labelled_part(levels.kept, data)
    if arm.keeps == "rows":
        rows = max(1, round(arm.share(spec.protocol.select) * len(chosen.indices)))
        chosen = cut_to_rows(data, chosen, rows, task.seed)
    trial.selection, trial.training_sets[AS_CHOSEN] = chosen, TrainingSet(data, chosen)
    if arm.replay is not None:
        labelled = trial.context.replayed_rows(arm.replay, len(chosen.domains))
        _train_on_made_up_domains(trial, in_even_groups(data, labelled, chosen, task.seed))
    if arm.rival is None:
        return
    (rival_levels,) = _select([Trial(replace(spec, arm=arm.rival), trial.context)])
    assert isinstance(rival_levels, SelectedLevels)  # a random draw cannot diverge
    rival = labelled_part(rival_levels.kept, data)
    if arm.fixed == "spread":
        _, excluded = task.config.included_and_excluded(data)
        _train_on_made_up_domains(trial, spread_over_all_domains(data, rival, excluded, task.seed))
        trial.equal_rows = len(rival.indices)
        return
    by_domain = spec.learner.weighs_domains and not task.config.has_level2
    chosen_cut, rival_cut = cut_to_equal_rows(data, (chosen, rival), by_domain, task.seed)
    trial.equal_rows = len(chosen_cut.indices)
    if chosen_cut is not chosen:
        trial.training_sets["arm"] = TrainingSet(data, chosen_cut)
    if rival_cut is not rival:
        trial.training_sets["baseline"] = TrainingSet(data, rival_cut)


def _train_on_made_up_domains(trial: Trial, training_set: TrainingSet) -> None:
    """Their names mean nothing, so the record lists none."""
    trial.training_sets[AS_CHOSEN] = training_set
    trial.selection = replace(training_set.selection, lists=[])


def _train_request(trial: Trial, levels: SelectedLevels, training_set: TrainingSet) -> TrainRequest:
    spec, context, config = trial.spec, trial.context, trial.spec.train
    if config.adapt:
        training_set = _in_true_domains(levels.task, training_set)
    if spec.arm.equal_steps:
        config = spec.learner.with_steps_of(config, levels.task.all_batches())
    data, validation = training_set.data, context.validation
    if spec.arm.spurious:
        data = with_spurious(data, planted_marks(data))
        validation = validation and with_spurious(
            validation, planted_marks(context.splits.validation)
        )
        config = replace(config, spurious=("mark",))
    return TrainRequest(
        data=data,
        selection=training_set.selection,
        config=config,
        seed=spec.run_seed,
        validation=validation,
        test=context.test,
        hyperparameters=spec.hyperparameters,
        pretrained=context.pretrained,
        minimal_scoring=spec.study.kind == "search",
        padded_sizes=spec.padded_sizes,
    )


def _in_true_domains(task: SelectionTask, training_set: TrainingSet) -> TrainingSet:
    """Puts rows that were dealt into made-up domains back into their own, as adapting needs."""
    data, selection = task.data, training_set.selection
    if training_set.data is data:
        return training_set
    everything = select_all_domains(data, selection.batch_rows.shape[1], task.seed)
    return TrainingSet(
        data, keep_rows(everything, np.isin(np.arange(len(data)), selection.indices))
    )


def _adapted_if_asked(
    learner: Learner, request: TrainRequest, outcome: Outcome | DivergedError
) -> Outcome | DivergedError:
    """Only the labels of the arm's own rows choose the form of adapting."""
    if not request.config.adapt or isinstance(outcome, DivergedError):
        return outcome
    check_can_adapt(request.data)
    trained_rows = np.isin(np.arange(len(request.data)), request.selection.indices)
    try:
        return adapt_if_it_helps(Fit.of(learner, request, outcome, trained_rows)).outcome
    except DivergedError as error:
        return error
