"""The one training loop. It trains a single run over many devices, or many runs as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import jax
import numpy as np

from domi_jax.backbones import Batch, Phase, State
from domi_jax.core.batches import reshuffled_batch_rows
from domi_jax.core.errors import DivergedError
from domi_jax.core.progress import Progress, silent
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import PADDING
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Outcome
from domi_jax.learners.network.averaging import Averaged, weights_of
from domi_jax.learners.network.feed import Feed, block_length, pad_to
from domi_jax.learners.network.matching import match
from domi_jax.learners.network.programs import Predictor, TrainingProgram
from domi_jax.learners.network.resume import ResumeFile, RunState
from domi_jax.learners.network.run import NetworkRun
from domi_jax.learners.network.trained import TrainedNetwork, make_phase
from domi_jax.learners.targets import readable, targets
from domi_jax.models.network import Tree
from domi_jax.scoring.metrics import all_scores, best_score, find_metric
from domi_jax.scoring.predictions import ScoredPredictions

# Each call maps its scratch memory afresh, which only a long block makes cheap.
LONGEST_BLOCK = 128


def fit(
    runs: Sequence[NetworkRun],
    layout: Layout,
    progress: Progress = silent,
    resume: ResumeFile | None = None,
) -> list[Outcome | DivergedError]:
    """Trains runs of one `shape`. One that diverges gives its error, and the rest go on."""
    return _Group(runs, layout, progress, resume).fit()


def fit_one(
    run: NetworkRun, layout: Layout, progress: Progress = silent, resume: ResumeFile | None = None
) -> Outcome:
    (outcome,) = fit([run], layout, progress, resume)
    if isinstance(outcome, DivergedError):
        raise outcome
    return outcome


class _Group:
    def __init__(
        self,
        runs: Sequence[NetworkRun],
        layout: Layout,
        progress: Progress,
        resume: ResumeFile | None,
    ) -> None:
        self.lead = lead = runs[0]
        pairs = -(-lead.selection.batch_rows.shape[1] // 2)
        layout = layout.on_cores_if_suited(lead.config.network(lead.input_shape, layout), pairs)
        self.runs, self.layout, self.progress, self.resume = runs, layout, progress, resume
        self.network = lead.config.network(lead.input_shape, layout)
        self.phases = [
            make_phase(phase, self.network, len(lead.data.class_names), lead.domains)
            for phase in lead.backbone.phases
        ]
        self.augment = lead.config.augmentation
        self.targets = [targets(run.data, run.label_scale) for run in runs]
        self.epochs = lead.backbone.schedule(lead.config.epochs)
        self.trails = [
            RunState(run.pretrained or self.network.init(derive(run.seed, "encoder")))
            for run in runs
        ]
        self.scalings = [run.scaling for run in runs]
        self.scaling = layout.place(self.scalings)

        inputs, kept = [run.data.x for run in runs], [run.selection.indices for run in runs]
        self.feed = Feed(layout, inputs, kept, lead.padded_sizes.rows)
        self.predictors = {"train": Predictor(layout, inputs, kept, self.feed, lead.input_shape)}
        self.watched = [
            role for role in lead.held_out if role == "validation" or not lead.minimal_scoring
        ]
        for role in lead.held_out:
            inputs = [run.held_out[role].x for run in runs]
            rows = [np.arange(len(x)) for x in inputs]
            again = rows if role in self.watched else None
            feed = Feed(layout, inputs, again, lead.padded_sizes.validation_rows)
            self.predictors[role] = Predictor(layout, inputs, rows, feed, lead.input_shape)

    def fit(self) -> list[Outcome | DivergedError]:
        state = self._resumed()
        epochs = [(n, epoch) for n, length in enumerate(self.epochs) for epoch in range(length)]
        for number, epoch in epochs[len(self.trails[0].history) :]:
            if state is None or epoch == 0:
                state = self._start(number, state)
            state = self._train(number, epoch, state)
            self._close_epoch(number, epoch + 1, state)
            if all(trail.failure for trail in self.trails):
                break
            if self.resume is not None and jax.process_index() == 0:
                self.resume.save(self.phases[number], self._fetch(state)[0], self.trails[0])
        assert state is not None
        last = self._fetch(weights_of(state))
        self._answer_what_is_left(last)
        return [self._outcome(seat, weights) for seat, weights in enumerate(last)]

    def _is_last(self, number: int) -> bool:
        return number == len(self.phases) - 1

    def _fetch(self, tree: object) -> list:
        return self.layout.fetch(tree, len(self.runs))

    def _init(self, seat: int, number: int, previous: State | None) -> State:
        run, encoder = self.runs[seat], self.trails[seat].encoder
        state = self.phases[number].init(derive(run.seed, "heads"), encoder, run.arrays, previous)
        return Averaged.begun(state) if run.config.average and self._is_last(number) else state

    def _start(self, number: int, previous: State | None) -> State:
        before = [None] * len(self.runs) if previous is None else self._fetch(previous)
        return self.layout.place(
            [self._init(seat, number, state) for seat, state in enumerate(before)]
        )

    def _resumed(self) -> State | None:
        if self.resume is None or not Path(self.resume.path).exists():
            return None

        def fresh(number: int) -> tuple[Phase, State]:
            return self.phases[number], self._init(
                0, number, fresh(number - 1)[1] if number else None
            )

        return self.layout.place([self.resume.load(self.trails[0], fresh)])

    def _train(self, number: int, epoch: int, state: State) -> State:
        """One epoch. Its mean loss opens a new row of each history."""
        layout, steps = self.layout, self.lead.order.steps
        program = layout.map(TrainingProgram(self.phases[number], self.augment), donate=True)
        rows, labels = zip(
            *(self._batches(seat, number, epoch) for seat in range(len(self.runs))), strict=True
        )
        length = block_length(self.lead.data.x, rows[0][0].size, LONGEST_BLOCK)
        seeds = layout.stack([np.int32(derive(run.seed, "steps")) for run in self.runs])
        done = len(self.trails[0].history) * steps
        sums: list[Counter[str]] = [Counter() for _ in self.runs]
        for span, x in self.feed.blocks(rows, length):
            padded = [jax.tree.map(lambda a, s=span: pad_to(a[s], length), each) for each in labels]
            first_step = layout.stack([np.int32(done + span.start)])
            batches = layout.stack(padded)._replace(x=x)
            state, parts = program(
                state, self.scaling, seeds, first_step, batches, shared=span.stop - span.start
            )
            for summed, block in zip(sums, self._fetch(parts), strict=True):
                summed.update({name: float(value) for name, value in block.items()})
            self.progress(self.lead.backbone.name, done + span.stop, sum(self.epochs) * steps)
            if not np.isfinite([summed.total() for summed in sums]).any():
                break
        for trail, summed in zip(self.trails, sums, strict=True):
            row = {"phase": number + 1, "epoch": epoch + 1, "step": done + steps}
            terms = {
                f"loss_{name}": value / steps for name, value in summed.items() if len(summed) > 1
            }
            trail.history.append(row | {"loss": summed.total() / steps} | terms)
            self._watch(trail, summed.total(), "loss")
        return state

    def _batches(self, seat: int, number: int, epoch: int) -> tuple[np.ndarray, Batch]:
        """An epoch's rows `[steps, domains, examples]`, and its batches but for `x`."""
        run = self.runs[seat]
        batches = run.order.epoch(number, epoch)
        rows = run.selection.batch_rows
        if self.phases[number].reshuffled:
            rows = reshuffled_batch_rows(
                run.selection, generator(run.seed, "reshuffle", number, epoch)
            )
        rows = rows[batches]
        if self.phases[number].matched:
            random = generator(run.seed, "matches", number, epoch)
            representation = self.trails[seat].representation
            rows = match(rows, run.data, run.selection.indices, representation, random)
        epochs = epoch + np.arange(len(rows), dtype=np.float32) / len(rows)
        progress = epochs / self.epochs[number] * (run.progress if self._is_last(number) else 1)
        y, domain = self.targets[seat][rows], run.selection.batch_domains[batches]
        return rows, Batch(None, y, rows != PADDING, domain, progress)  # type: ignore[arg-type]

    def _close_epoch(self, number: int, epoch: int, state: State) -> None:
        phase = self._on_one_device(number)

        @cache
        def outputs(role: str, output: str) -> list[np.ndarray]:
            return self.predictors[role](output, phase, *weights_of(state), self.scaling)

        weights = cache(lambda: self._fetch(weights_of(state)))
        for seat, (run, trail) in enumerate(zip(self.runs, self.trails, strict=True)):
            if trail.failure:
                continue
            learnt = phase.refresh(
                epoch,
                self.epochs[number],
                run.settings,
                lambda seat=seat: outputs("train", "features")[seat],  # type: ignore[misc]
            )
            trail.representation = trail.representation if learnt is None else learnt
            if not self._is_last(number):
                continue
            answers = {}
            row, metric = trail.history[-1], str(run.config.metric)
            record = best_score(trail.history, "validation", metric)
            for role in self.watched:
                answers[role] = self._answers(seat, role, outputs(role, "logits")[seat])
                if run.minimal_scoring:
                    scores = {metric: find_metric(metric).of(answers[role])}
                else:
                    scores = all_scores(answers[role], metric)
                row |= {f"{role}_{name}": score for name, score in scores.items()}
            if run.validation is None:
                trail.answers = answers
            elif _improves(row[f"validation_{metric}"], record, metric):
                trail.best_epoch, trail.best, trail.answers = epoch, weights()[seat], answers

    def _answer_what_is_left(self, last: list[Tree]) -> None:
        """The test rows of a brief run, and all of one whose kept epoch came from a resume file."""
        kept = [trail.best or weights for trail, weights in zip(self.trails, last, strict=True)]
        alive = [trail for trail in self.trails if not trail.failure]
        left = [role for role in self.lead.held_out if any(role not in t.answers for t in alive)]
        asked = {role: (role, kept) for role in left}
        ended_worse = any(t.best_epoch not in (None, self.epochs[-1]) for t in alive)
        if self.lead.minimal_scoring and "test" in left and ended_worse:
            asked["last"] = "test", last
        for name, (role, weights) in asked.items():
            params, stats = self.layout.place(weights)
            outputs = self.predictors[role](
                "logits", self._on_one_device(-1), params, stats, self.scaling
            )
            for seat, (trail, logits) in enumerate(zip(self.trails, outputs, strict=True)):
                trail.answers[name] = self._answers(seat, role, logits)

    def _answers(self, seat: int, role: str, logits: np.ndarray) -> ScoredPredictions:
        run = self.runs[seat]
        self._watch(self.trails[seat], logits, f"output on the {role} data")
        output = readable(np.nan_to_num(logits), run.label_scale)
        return ScoredPredictions.of(output, run.data.class_names, run.held_out[role])

    def _on_one_device(self, number: int) -> Phase:
        return replace(self.phases[number], network=self.network.on_one_device())

    def _watch(self, trail: RunState, values: np.ndarray | float, what: str) -> None:
        if trail.failure is None and not np.isfinite(values).all():
            row = trail.history[-1]
            phase = f" of phase {row['phase']}" if len(self.phases) > 1 else ""
            trail.failure = (
                f"{self.lead.backbone.name} diverged: its {what} became NaN or infinite in epoch "
                f"{row['epoch']}{phase}; try a lower learning_rate, or rescale the inputs"
            )

    def _outcome(self, seat: int, last: tuple[dict, dict]) -> Outcome | DivergedError:
        run, trail = self.runs[seat], self.trails[seat]
        for leaf in jax.tree.leaves(last):
            self._watch(trail, leaf, "weights")
        if trail.failure:
            if self.resume is not None:  # it leads only here, and would block other settings
                Path(self.resume.path).unlink(missing_ok=True)
            return DivergedError(trail.failure)
        params, stats = trail.best or last
        encoder = self.network.unpack(params["encoder"], trail.encoder["params"])
        body = (
            run.config,
            run.input_shape,
            params | {"encoder": encoder},
            stats,
            self.scalings[seat],
        )
        heads = run.data.class_names, run.label_scale, run.backbone.phases[-1], run.domains
        model = TrainedNetwork(*body, *heads)
        return Outcome(model, run.config, trail.history, trail.best_epoch, trail.answers)


def _improves(score: float, record: float | None, metric: str) -> bool:
    # A perfect score cannot rank epochs, and the first such epoch may have barely trained.
    perfect = score == (0 if find_metric(metric).is_error else 1)
    return record is None or perfect or find_metric(metric).sign * (score - record) > 0
