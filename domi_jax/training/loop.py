"""The one training loop. It trains a single run over many devices, or many runs as one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import jax
import numpy as np

from domi_jax.backbones import Batch, Phase, State
from domi_jax.core.errors import DivergedError
from domi_jax.core.progress import Progress, silent
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import PADDING
from domi_jax.training.config import Run
from domi_jax.training.devices import Layout
from domi_jax.training.feed import Feed, Scaling, block_length, pad_to
from domi_jax.training.matching import match
from domi_jax.training.metrics import score
from domi_jax.training.programs import Predictor, Steps
from domi_jax.training.result import Result, peak
from domi_jax.training.resume import ResumeFile, Trail

# Each call maps its scratch memory afresh, which only a long block makes cheap.
LONGEST_BLOCK = 128


def fit(
    runs: Sequence[Run],
    layout: Layout,
    progress: Progress = silent,
    resume: ResumeFile | None = None,
) -> list[Result | DivergedError]:
    """Trains runs of one `shape`. One that diverges gives its error, and the rest go on."""
    return _Group(runs, layout, progress, resume).fit()


def fit_one(
    run: Run, layout: Layout, progress: Progress = silent, resume: ResumeFile | None = None
) -> Result:
    (outcome,) = fit([run], layout, progress, resume)
    if isinstance(outcome, DivergedError):
        raise outcome
    return outcome


class _Group:
    def __init__(
        self, runs: Sequence[Run], layout: Layout, progress: Progress, resume: ResumeFile | None
    ) -> None:
        self.runs, self.layout, self.progress, self.resume = runs, layout, progress, resume
        self.lead = lead = runs[0]
        self.network = lead.config.network(lead.input_shape, layout)
        self.phases = [
            phase(self.network, len(lead.data.class_names), lead.domains)
            for phase in lead.backbone.phases
        ]
        self.epochs = lead.backbone.schedule(lead.config.epochs)
        self.trails = [
            Trail(run.pretrained or self.network.init(derive(run.seed, "encoder"))) for run in runs
        ]
        self.scalings = [Scaling.of(run.data.x, run.pretrained is not None) for run in runs]
        self.scaling = layout.place(self.scalings)

        inputs, kept = [run.data.x for run in runs], [run.selection.indices for run in runs]
        self.feed = Feed(layout, inputs, kept)
        self.predictors = {"train": Predictor(layout, inputs, kept, self.feed)}
        for role in lead.held_out:
            inputs = [run.held_out[role].x for run in runs]
            rows = [np.arange(len(x)) for x in inputs]
            self.predictors[role] = Predictor(layout, inputs, rows, Feed(layout, inputs, rows))

    def fit(self) -> list[Result | DivergedError]:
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
        last = self._fetch((state.params, state.stats))
        return [self._outcome(seat, weights) for seat, weights in enumerate(last)]

    def _fetch(self, tree: object) -> list:
        return self.layout.fetch(tree, len(self.runs))

    def _init(self, seat: int, number: int, previous: State | None) -> State:
        run, encoder = self.runs[seat], self.trails[seat].encoder
        return self.phases[number].init(derive(run.seed, "heads"), encoder, run.settings, previous)

    def _start(self, number: int, previous: State | None) -> State:
        before = [None] * len(self.runs) if previous is None else self._fetch(previous)
        return self.layout.place([self._init(seat, number, own) for seat, own in enumerate(before)])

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
        layout, steps = self.layout, self.lead.plan.steps
        program = layout.map(Steps(self.phases[number]), donate=True)
        rows, labels = zip(
            *(self._batches(seat, number, epoch) for seat in range(len(self.runs))), strict=True
        )
        length = block_length(self.lead.data.x, rows[0][0].size, LONGEST_BLOCK)
        seeds = layout.stack([np.int32(derive(run.seed, "steps")) for run in self.runs])
        done = len(self.trails[0].history) * steps
        losses = np.zeros(len(self.runs))
        for span, x in self.feed.blocks(rows, length):
            padded = [jax.tree.map(lambda a, s=span: pad_to(a[s], length), own) for own in labels]
            first_step = layout.stack([np.int32(done + span.start)])
            batches = layout.stack(padded)._replace(x=x)
            state, loss = program(
                state, self.scaling, seeds, first_step, batches, shared=span.stop - span.start
            )
            losses += self._fetch(loss)
            self.progress(self.lead.backbone.name, done + span.stop, sum(self.epochs) * steps)
            if not np.isfinite(losses).any():
                break
        for trail, loss in zip(self.trails, losses, strict=True):
            row = {"phase": number + 1, "epoch": epoch + 1, "step": done + steps}
            trail.history.append(row | {"loss": float(loss / steps)})
            self._watch(trail, loss, "loss")
        return state

    def _batches(self, seat: int, number: int, epoch: int) -> tuple[np.ndarray, Batch]:
        """An epoch's rows `[steps, domains, examples]`, and its batches but for `x`."""
        run = self.runs[seat]
        batches = run.plan.epoch(number, epoch)
        rows = run.selection.batch_rows[batches]
        if self.phases[number].matched:
            random = generator(run.seed, "matches", number, epoch)
            representation = self.trails[seat].representation
            rows = match(rows, run.data, run.selection.indices, representation, random)
        progress = (epoch + np.arange(len(rows), dtype=np.float32) / len(rows)) / self.epochs[
            number
        ]
        y, domain = run.data.class_ids[rows], run.selection.batch_domains[batches]
        return rows, Batch(None, y, rows != PADDING, domain, progress)  # type: ignore[arg-type]

    def _close_epoch(self, number: int, epoch: int, state: State) -> None:
        phase = replace(self.phases[number], network=self.network.on_one_device())

        @cache
        def outputs(role: str, output: str) -> list[np.ndarray]:
            return self.predictors[role](output, phase, state.params, state.stats, self.scaling)

        weights = cache(lambda: self._fetch((state.params, state.stats)))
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
            if number < len(self.phases) - 1:
                continue
            row, column = trail.history[-1], f"validation_{run.config.metric}"
            record = peak(trail.history, column)
            for role, data in run.held_out.items():
                logits = outputs(role, "logits")[seat]
                self._watch(trail, logits, f"output on the {role} data")
                scores = score(logits.argmax(1), run.data.class_names, data)
                row |= {f"{role}_{name}": value for name, value in scores.items()}
            # A perfect score cannot rank epochs, and the first such epoch may have barely trained.
            if column in row and (record is None or row[column] > record or row[column] == 1):
                trail.best_epoch, trail.best = epoch, weights()[seat]

    def _watch(self, trail: Trail, values: np.ndarray | float, what: str) -> None:
        if trail.failure is None and not np.isfinite(values).all():
            row = trail.history[-1]
            phase = f" of phase {row['phase']}" if len(self.phases) > 1 else ""
            trail.failure = (
                f"{self.lead.backbone.name} diverged: its {what} became NaN or infinite in epoch "
                f"{row['epoch']}{phase}; try a lower learning_rate, or rescale the inputs"
            )

    def _outcome(self, seat: int, last: tuple[dict, dict]) -> Result | DivergedError:
        run, trail = self.runs[seat], self.trails[seat]
        for leaf in jax.tree.leaves(last):
            self._watch(trail, leaf, "weights")
        if trail.failure:
            if self.resume is not None:  # it leads only here, and would block other settings
                Path(self.resume.path).unlink(missing_ok=True)
            return DivergedError(trail.failure)
        params, stats = trail.best or last
        encoder = self.network.unpack(params["encoder"], trail.encoder["params"])
        return Result(
            backbone=run.backbone.name,
            config=run.config,
            input_shape=run.input_shape,
            class_names=run.data.class_names,
            best_epoch=trail.best_epoch,
            history=trail.history,
            params=params | {"encoder": encoder},
            stats=stats,
            scaling=self.scalings[seat],
        )
