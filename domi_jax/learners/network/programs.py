"""The two compiled loops: a block of training steps, and a block of predictions.

Their trip count is an argument, so one program serves epochs of any length.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.backbones import Batch, Phase, State
from domi_jax.backbones.base import Parts, as_parts
from domi_jax.core.batches import PADDING
from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import Fingerprinted
from domi_jax.learners.network.averaging import Averaged
from domi_jax.learners.network.feed import Array, Feed, Scaling, pad_to
from domi_jax.models.network import Tree

OutputName = Literal["features", "logits"]
CHUNK_PIXELS = 128 * 28 * 28
LARGE_CHUNK_PIXELS = 32 * 224 * 224


@dataclass(frozen=True)
class TrainingProgram:
    """A block of training steps. Equal programs are compiled once."""

    phase: Phase
    augment: Fingerprinted | None = None

    def __call__(
        self,
        count: jax.Array,
        state: State,
        scaling: Scaling,
        seed: jax.Array,
        first_step: jax.Array,
        batches: Batch,
    ) -> tuple[State, Parts]:
        """The state after the first `count` of `batches`, and the sums of their losses' parts."""
        phase, key = self.phase, jax.random.key(seed)
        advance: Callable[[jax.Array, State, Batch], tuple[State, jax.Array | Parts]]
        advance = phase.step if phase.overrides("step") else phase.step_in_parts

        @jax.jit  # traced once, for the names of the parts and for the loop
        def step(i: jax.Array, state: State) -> tuple[State, Parts]:
            batch = jax.tree.map(lambda part: part[i], batches)
            step_key = jax.random.fold_in(key, first_step + i)
            augment = None if self.augment is None else partial(self._augmented, step_key)
            x = scaling.apply(batch.x, len(phase.network.input_shape) == 3, augment)
            batch = batch._replace(x=_enlarged(x, phase))
            if isinstance(average := state.optimiser, Averaged):
                state, loss = advance(step_key, state._replace(optimiser=average.moments), batch)
                return average.updated(state, batch, phase.network), as_parts(loss)
            state, loss = advance(step_key, state, batch)
            return state, as_parts(loss)

        def step_and_sum(i: jax.Array, carry: tuple[State, Parts]) -> tuple[State, Parts]:
            state, parts = step(i, carry[0])
            return state, jax.tree.map(jnp.add, carry[1], parts)

        with phase.network.precision():  # for augmentations and losses too
            sums = dict.fromkeys(step.eval_shape(count, state)[1], jnp.float32(0))
            return jax.lax.fori_loop(jnp.zeros_like(count), count, step_and_sum, (state, sums))

    def _augmented(self, key: jax.Array, x: jax.Array) -> jax.Array:
        assert self.augment is not None
        rows = x.reshape(-1, *x.shape[2:]).astype(jnp.float32)
        changed = self.augment.value(jax.random.fold_in(key, 1), rows)
        if jnp.shape(changed) != rows.shape:
            raise DomiError(
                f"augment must keep a batch's shape, {rows.shape}, not give {jnp.shape(changed)}"
            )
        return changed.reshape(x.shape)


@dataclass(frozen=True)
class PredictionProgram:
    """A block of predictions, chunk by chunk."""

    phase: Phase
    output: OutputName

    def __call__(
        self, count: jax.Array, params: Tree, stats: Tree, scaling: Scaling, x: jax.Array
    ) -> jax.Array:
        """The "features" or "logits" of the first `count` chunks of `x [chunks, rows, ...]`."""
        images = len(self.phase.network.input_shape) == 3

        @jax.jit  # traced once, for its shape and for the loop
        def predict(chunk: jax.Array) -> jax.Array:
            scaled = _enlarged(scaling.apply(chunk, images), self.phase)
            features, logits = self.phase.predict(params, stats, scaled)
            return {"features": features, "logits": logits}[self.output]

        with self.phase.network.precision():
            zeros = jnp.zeros((len(x), *jax.eval_shape(predict, x[0]).shape))
            return jax.lax.fori_loop(0, count, lambda i, out: out.at[i].set(predict(x[i])), zeros)


def _enlarged(x: jax.Array, phase: Phase) -> jax.Array:
    """Images grow on the device, so they are stored and sent at their own size."""
    shape = phase.network.input_shape
    if len(shape) == 1 or x.shape[-3:-1] == shape[:2]:
        return x
    enlarged = (*x.shape[:-3], *shape[:2], x.shape[-1])
    return jax.image.resize(x, enlarged, "bilinear", precision=None)  # that of the network


def chunk_rows(shape: tuple[int, ...], platform: str) -> int:
    """How many rows to predict at once. With fewer large images, reading weights would dominate."""
    if len(shape) == 1:
        rows = 512
    else:
        pixels = math.prod(shape[:-1])
        for_large_images = min(LARGE_CHUNK_PIXELS // pixels, 64)
        rows = int(np.clip(max(CHUNK_PIXELS // pixels, for_large_images), 4, 128))
    return rows if platform == "cpu" else 4 * rows


class Predictor:
    """Applies the seats' weights to some rows of each run. A split run's devices share the rows.

    `shape` is the shape in which the network gets a row.
    """

    def __init__(self, feed: Feed, rows: Sequence[np.ndarray], shape: tuple[int, ...]) -> None:
        self._feed, layout = feed, feed.layout
        self._chunk_size = chunk_size = chunk_rows(shape, layout.platform)
        rows_by_seat = np.array_split(rows[0], layout.seats) if layout.split else list(rows)
        self._row_counts = [len(seat_rows) for seat_rows in rows_by_seat]
        chunks = -(-max(self._row_counts) // chunk_size)
        self._rows = [
            pad_to(seat_rows, chunks * chunk_size, PADDING).reshape(-1, chunk_size)
            for seat_rows in rows_by_seat
        ]

    def __call__(
        self, output: OutputName, phase: Phase, params: Tree, stats: Tree, scaling: Scaling
    ) -> list[np.ndarray]:
        """The "features" or "logits" of each run's rows."""
        if not phase.overrides("predict"):  # then all backbones share one program
            phase = Phase(phase.network, phase.classes, 1, regression=phase.regression)
            params = {name: params[name] for name in ("encoder", "classes") if name in params}
            stats = {name: value for name, value in stats.items() if name != "own"}
        layout = self._feed.layout
        program = layout.map(PredictionProgram(phase, output))
        one_cpu = layout.platform == "cpu" and len(layout.devices) == 1
        width = phase.network.width if output == "features" else phase.classes
        length = self._feed.block_length(self._chunk_size, 8 if one_cpu else 32, 4 * width)

        def compute(x: Array, chunks: int) -> list[np.ndarray]:
            outputs = np.asarray(program(params, stats, scaling, x, shared=chunks))
            return layout.fetch(outputs, len(self._rows))

        input_blocks = self._feed.blocks(self._rows, length)
        if one_cpu and len(self._rows[0]) > length:
            # One program keeps a CPU's cores only partly busy, so two blocks run side by side.
            pending: list[Future[list[np.ndarray]]] = []
            with ThreadPoolExecutor(2) as threads:
                for span, x in input_blocks:
                    pending.append(threads.submit(compute, x, span.stop - span.start))
                    if len(pending) > 2:
                        pending[-3].result()  # bounds the blocks in memory
            blocks = [block.result() for block in pending]
        else:
            blocks = [compute(x, span.stop - span.start) for span, x in input_blocks]
        outputs = [
            np.concatenate(parts).reshape(-1, parts[0].shape[-1])[:count]
            for parts, count in zip(zip(*blocks, strict=True), self._row_counts, strict=True)
        ]
        return [np.concatenate(outputs)] if layout.split else outputs
