"""The one training loop. It trains a single run over many devices, or many runs as one.

Each run has a seat in the `Layout`. Its weights and its optimiser live on the devices, in the
backbone's `State`. All else lives on the host, in a `RunState`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np

from domi_jax.backbones import Batch, Phase, State
from domi_jax.core.batches import PADDING, reshuffled_batch_rows
from domi_jax.core.errors import DivergedError
from domi_jax.core.files import remove_file
from domi_jax.core.progress import Progress, silent
from domi_jax.core.seeds import derive, generator
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Outcome
from domi_jax.learners.network import stopping
from domi_jax.learners.network.averaging import Averaged, weights_of
from domi_jax.learners.network.feed import pad_to
from domi_jax.learners.network.matching import match
from domi_jax.learners.network.memory import feeds_by_role
from domi_jax.learners.network.programs import OutputName, Predictor, TrainingProgram
from domi_jax.learners.network.resume import ResumeFile, RunState
from domi_jax.learners.network.run import NetworkRun
from domi_jax.learners.network.trained import TrainedNetwork, make_phase
from domi_jax.learners.targets import decode_logits, training_targets
from domi_jax.models.network import Tree
from domi_jax.scoring.domain_mean import picking_score
from domi_jax.scoring.metrics import History, best_score, find_metric, scores_for_role
from domi_jax.scoring.predictions import ScoredPredictions

# Steps in one call of the compiled program. Each call maps its scratch memory afresh, which only
# a long block makes cheap.
LONGEST_BLOCK = 128
_FAIR_SCORE = "validation_without_shortcut"  # in a history: the metric by `for_picking`


def fit_one(
    run: NetworkRun, layout: Layout, progress: Progress = silent, resume: ResumeFile | None = None
) -> Outcome:
    """Trains one run, and raises a `DivergedError` if it diverges."""
    (outcome,) = TrainingLoop([run], layout, progress, resume).fit()
    if isinstance(outcome, DivergedError):
        raise outcome
    return outcome


class TrainingLoop:
    """Trains runs that share a `program_key`. One that diverges gives its error; the rest go on.

    What all the runs have in common is read from the `first`. A `stage` is a phase's index. A run
    that is done before the others keeps its seat, but nothing more is noted of it.
    """

    def __init__(
        self,
        runs: Sequence[NetworkRun],
        layout: Layout,
        progress: Progress,
        resume: ResumeFile | None = None,
    ) -> None:
        self.first = first = runs[0]
        row_pairs = -(-first.batch_size // 2)  # a core should get at least two rows of a batch
        layout = layout.on_cores_if_suited(first.network(layout), row_pairs)
        self.runs, self.layout, self.progress, self.resume = runs, layout, progress, resume
        self.network = first.network(layout)
        self.phases = [
            make_phase(phase, self.network, len(first.data.class_names), first.domains)
            for phase in first.backbone.phases
        ]
        self.epochs = first.schedule
        self.augment = first.config.augmentation
        self.targets = [
            training_targets(run.data, run.correction.values, run.label_scale) for run in runs
        ]
        self.run_states = [
            RunState(run.pretrained or self.network.init(derive(run.seed, "encoder")))
            for run in runs
        ]
        self.scalings = layout.place([run.scaling for run in runs])

        feeds = feeds_by_role(runs, layout)
        self.feed = feeds["train"]
        self.predictors = {
            role: Predictor(feed, [run.rows_of(role) for run in runs], first.input_shape)
            for role, feed in feeds.items()
        }

    def fit(self) -> list[Outcome | DivergedError]:
        state = self._resumed_state()
        lengths = (*self.epochs[:-1], self.first.most_epochs)
        schedule = [
            (stage, epoch) for stage, epochs in enumerate(lengths) for epoch in range(epochs)
        ]
        for stage, epoch in schedule[len(self.run_states[0].history) :]:
            if state is not None and self._is_last(stage):
                self._retire_finished_runs(epoch, state)
            if not any(run_state.is_running for run_state in self.run_states):
                break
            if state is None or epoch == 0:
                state = self._start_phase(stage, state)
            state = self._train_epoch(stage, epoch, state)
            self._finish_epoch(stage, epoch + 1, state)
            if self.resume and not self.run_states[0].failure and jax.process_index() == 0:
                (on_host,) = self.layout.fetch(state, 1)
                self.resume.save(self.phases[stage], on_host, self.run_states[0])
        assert state is not None
        at_the_end = self.layout.fetch(weights_of(state), len(self.runs))
        last_weights = [
            run_state.last_weights or weights
            for run_state, weights in zip(self.run_states, at_the_end, strict=True)
        ]
        self._predict_remaining_roles(last_weights)
        return [self._outcome(seat, weights) for seat, weights in enumerate(last_weights)]

    def _retire_finished_runs(self, epochs_done: int, state: State) -> None:
        weights = cache(lambda: self.layout.fetch(weights_of(state), len(self.runs)))
        for seat, (run, run_state) in enumerate(zip(self.runs, self.run_states, strict=True)):
            if run_state.is_running and epochs_done >= run.planned_epochs(run_state.history):
                run_state.last_weights = weights()[seat]

    def _is_last(self, stage: int) -> bool:
        return stage == len(self.phases) - 1

    def _initial_state(self, seat: int, stage: int, previous: State | None) -> State:
        run, variables = self.runs[seat], self.run_states[seat].initial_variables
        seed = derive(run.seed, "heads")
        state = self.phases[stage].init(seed, variables, run.step_settings, previous)
        return Averaged.start(state) if run.config.average and self._is_last(stage) else state

    def _start_phase(self, stage: int, previous: State | None) -> State:
        seats = len(self.runs)
        by_seat = [None] * seats if previous is None else self.layout.fetch(previous, seats)
        return self.layout.place(
            [self._initial_state(seat, stage, state) for seat, state in enumerate(by_seat)]
        )

    def _resumed_state(self) -> State | None:
        if self.resume is None or not Path(self.resume.path).exists():
            return None

        def template(stage: int) -> tuple[Phase, State]:
            previous = template(stage - 1)[1] if stage else None
            return self.phases[stage], self._initial_state(0, stage, previous)

        return self.layout.place([self.resume.load(self.run_states[0], template)])

    def _train_epoch(self, stage: int, epoch: int, state: State) -> State:
        """Also starts a new row in each run's history, with the epoch's mean loss."""
        layout, steps = self.layout, self.first.step_order.steps
        program = layout.map(TrainingProgram(self.phases[stage], self.augment), donate=True)
        by_seat = [self._epoch_batches(seat, stage, epoch) for seat in range(len(self.runs))]
        rows, batches = zip(*by_seat, strict=True)
        length = self.feed.block_length(rows[0][0].size, LONGEST_BLOCK)
        seeds = layout.stack([np.int32(derive(run.seed, "steps")) for run in self.runs])
        steps_done = (sum(self.epochs[:stage]) + epoch) * steps
        planned = max(
            run.planned_epochs(run_state.history)
            for run, run_state in zip(self.runs, self.run_states, strict=True)
        )
        all_steps = (sum(self.epochs[:-1]) + planned) * steps
        loss_sums: list[Counter[str]] = [Counter() for _ in self.runs]
        for span, x in self.feed.blocks(rows, length):
            block = layout.stack([_padded_block(batch, span, length) for batch in batches])
            state, loss_parts = program(
                state,
                self.scalings,
                seeds,
                layout.stack([np.int32(steps_done + span.start)]),
                block._replace(x=x),  # type: ignore[arg-type]
                shared=span.stop - span.start,
            )
            parts_by_seat = layout.fetch(loss_parts, len(self.runs))
            for sums, parts in zip(loss_sums, parts_by_seat, strict=True):
                sums.update({name: float(value) for name, value in parts.items()})
            self.progress(self.first.backbone.name, steps_done + span.stop, all_steps)
            if not np.isfinite([sums.total() for sums in loss_sums]).any():
                break  # all runs have diverged
        for run_state, sums in zip(self.run_states, loss_sums, strict=True):
            if not run_state.is_running:
                continue
            row: dict[str, float] = {"phase": stage + 1, "epoch": epoch + 1}
            row["step"] = steps_done + steps
            row["loss"] = sums.total() / steps
            if len(sums) > 1:
                row |= {f"loss_{name}": value / steps for name, value in sums.items()}
            run_state.history.append(row)
            self._note_divergence(run_state, sums.total(), "loss")
        return state

    def _epoch_batches(self, seat: int, stage: int, epoch: int) -> tuple[np.ndarray, Batch]:
        """An epoch's rows `[steps, domains, examples]`, and its batches without their `x`."""
        run, phase = self.runs[seat], self.phases[stage]
        batch_numbers = run.step_order.epoch(stage, epoch)
        batch_rows = run.selection.batch_rows
        if phase.reshuffled:
            random = generator(run.seed, "reshuffle", stage, epoch)
            batch_rows = reshuffled_batch_rows(run.selection, random)
        rows = batch_rows[batch_numbers]
        if phase.matched:
            random = generator(run.seed, "matches", stage, epoch)
            representation = self.run_states[seat].representation
            rows = match(rows, run.data, run.selection.indices, representation, random)
        epochs_done = epoch + np.arange(len(rows), dtype=np.float32) / len(rows)
        progress = np.minimum(epochs_done / self.epochs[stage], 1)
        y, domain = self.targets[seat][rows], run.selection.batch_domains[batch_numbers]
        # The arrays are still on the host, and the feed brings `x`.
        offsets, weights = run.correction.offsets(rows), run.correction.emphasised(rows)
        return rows, Batch(None, y, rows != PADDING, domain, progress, offsets, weights)  # type: ignore[arg-type]

    def _finish_epoch(self, stage: int, epoch: int, state: State) -> None:
        """Lets the phase refresh itself. The last phase also scores the epoch, and keeps the best.

        `epoch` counts from 1. Outputs and weights come for all seats at once, when first needed.
        """
        phase = self._phase_on_one_device(stage)
        params, stats = weights_of(state)

        @cache
        def outputs(role: str, output: OutputName) -> list[np.ndarray]:
            return self.predictors[role](output, phase, params, stats, self.scalings)

        def training_features(seat: int) -> np.ndarray:
            return outputs("train", "features")[seat]

        weights = cache(lambda: self.layout.fetch((params, stats), len(self.runs)))
        for seat, (run, run_state) in enumerate(zip(self.runs, self.run_states, strict=True)):
            if not run_state.is_running:
                continue
            representation = phase.refresh(
                epoch, self.epochs[stage], run.settings, partial(training_features, seat)
            )
            if representation is not None:
                run_state.representation = representation
            if not self._is_last(stage):
                continue
            row, metric = run_state.history[-1], str(run.config.metric)
            predictions = {}
            for role in run.scored_every_epoch:
                predictions[role] = self._predictions(seat, role, outputs(role, "logits")[seat])
                if run.minimal_scoring:
                    row[f"{role}_{metric}"] = picking_score(find_metric(metric), predictions[role])
                else:
                    row |= scores_for_role(role, predictions[role], metric)
            if run.config.spurious and run.validation is not None:
                fair = run.for_picking(predictions["validation"])
                row[_FAIR_SCORE] = picking_score(find_metric(metric), fair)
            if run.stops_itself:
                scored = run.for_picking(predictions["validation"])
                scored = scored.with_domains_alike() if run.minimal_scoring else scored
                row[stopping.LOSS] = stopping.validation_loss(scored, run.class_weights)
            if run.validation is None:
                run_state.predictions = predictions
            elif _is_best_epoch(run, run_state.history[-epoch:]):
                run_state.best_epoch, run_state.best_weights = epoch, weights()[seat]
                run_state.predictions = predictions

    def _predict_remaining_roles(self, last_weights: list[tuple[Tree, Tree]]) -> None:
        """The test rows after `minimal_scoring`, or all if a checkpoint had the kept epoch."""
        kept_weights = [
            run_state.best_weights or weights
            for run_state, weights in zip(self.run_states, last_weights, strict=True)
        ]
        alive = [run_state for run_state in self.run_states if not run_state.failure]
        remaining = [
            role
            for role in self.first.held_out
            if any(role not in run_state.predictions for run_state in alive)
        ]
        for role in remaining:
            self._predict(role, kept_weights, store_as=role)
        kept_earlier_epoch = any(
            run_state.best_epoch not in (None, run_state.history[-1]["epoch"])
            for run_state in alive
        )
        if self.first.minimal_scoring and "test" in remaining and kept_earlier_epoch:
            self._predict("test", last_weights, store_as="last")

    def _predict(self, role: str, weights: list[tuple[Tree, Tree]], store_as: str) -> None:
        params, stats = self.layout.place(weights)
        phase = self._phase_on_one_device(-1)
        logits = self.predictors[role]("logits", phase, params, stats, self.scalings)
        for seat, run_state in enumerate(self.run_states):
            run_state.predictions[store_as] = self._predictions(seat, role, logits[seat])

    def _predictions(self, seat: int, role: str, logits: np.ndarray) -> ScoredPredictions:
        run = self.runs[seat]
        self._note_divergence(self.run_states[seat], logits, f"output on the {role} data")
        output = decode_logits(np.nan_to_num(logits), run.label_scale)
        return ScoredPredictions.of(output, run.data.class_names, run.held_out[role])

    def _phase_on_one_device(self, stage: int) -> Phase:
        return replace(self.phases[stage], network=self.network.on_one_device())

    def _note_divergence(self, run_state: RunState, values: np.ndarray | float, what: str) -> None:
        """Marks the run as failed if some of the `values` are not finite."""
        if run_state.failure is None and not np.isfinite(values).all():
            row = run_state.history[-1]
            phase = f" of phase {row['phase']}" if len(self.phases) > 1 else ""
            run_state.failure = (
                f"{self.first.backbone.name} diverged: its {what} became NaN or infinite in epoch "
                f"{row['epoch']}{phase}; try a lower learning_rate, or rescale the inputs"
            )

    def _outcome(self, seat: int, last_weights: tuple[Tree, Tree]) -> Outcome | DivergedError:
        run, run_state = self.runs[seat], self.run_states[seat]
        for leaf in jax.tree.leaves(last_weights):
            self._note_divergence(run_state, leaf, "weights")
        if run_state.failure:
            if self.resume is not None:
                # Resuming would diverge again, and the checkpoint would block other settings.
                remove_file(Path(self.resume.path))
            return DivergedError(run_state.failure)
        params, stats = run_state.best_weights or last_weights
        body = self.network.unpack(params["encoder"], run_state.initial_variables["params"])
        model = TrainedNetwork(
            config=run.config,
            input_shape=run.input_shape,
            params=params | {"encoder": body},
            stats=stats,
            scaling=run.scaling,
            class_names=run.data.class_names,
            label_scale=run.label_scale,
            phase=run.backbone.phases[-1],
            domains=run.domains,
        )
        return Outcome(
            model, run.config, run_state.history, run_state.best_epoch, run_state.predictions
        )


def _padded_block(batches: Batch, span: slice, length: int) -> Batch:
    return jax.tree.map(lambda array: pad_to(array[span], length), batches)


def _is_best_epoch(run: NetworkRun, history: History) -> bool:
    """Whether that is the latest one in the `history` of the last phase."""
    name, (*rivals, latest) = str(run.config.metric), history
    if run.stops_itself:
        rivals = rivals[run.warm_up_epochs :]  # the warm-up trains another backbone in effect
        if name == "accuracy":  # the loss picks epochs that are more accurate on new rows
            return all(latest[stopping.LOSS] < row[stopping.LOSS] for row in rivals)
    key = f"validation_{name}"
    if run.config.spurious:
        *rivals, latest = ({key: row[_FAIR_SCORE]} for row in (*rivals, latest))
    metric, score = find_metric(name), latest[key]
    best_so_far = best_score(rivals, "validation", name)
    # A perfect score cannot rank epochs, and the first such epoch may have barely trained.
    is_perfect = score == (0 if metric.is_error else 1)
    return best_so_far is None or is_perfect or metric.sign * (score - best_so_far) > 0
