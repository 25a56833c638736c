"""The one account of the memory that a group of runs takes, on a device and on the host.

It asks the same feeds that the training loop uses. `.ci/compile-for-gpu` checks it against the
figures of the GPU's compiler.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax

from domi_jax.devices.hardware import host_memory, memory_per_device
from domi_jax.devices.layout import Layout
from domi_jax.learners.network.feed import Feed, row_bytes
from domi_jax.learners.network.programs import chunk_rows
from domi_jax.learners.network.run import NetworkRun

DEVICE_SHARE = 0.7  # the rest is for cuDNN's workspace, and for the gaps between allocations
HOST_SHARE = 0.4  # the rest is for the data, the compiler and the user's own work
# A training step's scratch memory, with about twice what XLA's GPU compiler reports.
_BYTES_PER_PIXEL = {"resnet18": 2000, "resnet50": 4000, "convnet": 250, "mlp": 0}
_BYTES_PER_VALUE = 16  # of a row's inputs and outputs, which are copied as floats
_BYTES_PER_ROW = 10_000  # in dense layers
_BYTES_PER_PAIR = 32  # of rows, which penalties such as the MMD compare
_PREDICTION_SHARE = 0.25  # of a row's scratch memory, without a backward pass
_WEIGHT_COPIES = 8  # with two moments and an average, twice while they are placed
_HOST_WEIGHT_COPIES = 8  # the first and the best weights; with two moments, apart and stacked
_HOST_BYTES_PER_ROW = 64  # for an epoch's order and labels, beside the network's outputs


class Footprint(NamedTuple):
    """The most bytes in use at once."""

    device: int
    host: int


def feeds_by_role(runs: Sequence[NetworkRun], layout: Layout) -> dict[str, Feed]:
    """For the rows to "train" on, and for each held-out role."""
    first = runs[0]
    rows = [run.rows_of("train") for run in runs]
    feeds = {"train": Feed(layout, [run.data.x for run in runs], rows, first.padded_sizes.rows)}
    for role in first.held_out:
        inputs, rows = [run.held_out[role].x for run in runs], [run.rows_of(role) for run in runs]
        is_reused = role in first.scored_every_epoch or layout.runs_per_device > 1
        pool_rows = first.padded_sizes.validation_rows
        feeds[role] = Feed(layout, inputs, rows if is_reused else None, pool_rows)
    return feeds


def footprint(runs: Sequence[NetworkRun], layout: Layout) -> Footprint:
    """An upper estimate for `runs` that are trained as one."""
    first, feeds = runs[0], feeds_by_role(runs, layout)
    network = first.network(layout)
    weights = 4 * sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(network.shapes()))
    # A block is in use while the next is made, and it may return as many bytes as it has.
    blocks = 3 * max(feeds["train"].block_limit, _shortest_block(first, layout))
    pools = [feed.pool_bytes for feed in feeds.values()]
    on_device = _WEIGHT_COPIES * weights + _scratch_bytes(first, layout) + blocks

    is_matched = any(phase.matched for phase in first.backbone.phases)
    outputs = max(len(first.data.class_names), network.width if is_matched else 1)
    rows = max(sum(len(run.rows_of(role)) for role in feeds) for run in runs)
    on_host = _HOST_WEIGHT_COPIES * weights + rows * (_HOST_BYTES_PER_ROW + 16 * outputs) + blocks
    return Footprint(
        device=sum(pools) + max(pools) + layout.runs_per_device * on_device,
        host=2 * layout.shape[0] * max(pools) + layout.seats * on_host,
    )


def can_stack(runs: Sequence[NetworkRun], layout: Layout) -> bool:
    """Whether `runs` fit as one, with blocks within their limit and no pool lost by stacking."""
    feeds, alone = feeds_by_role(runs, layout), feeds_by_role(runs[:1], Layout.many_runs(1))
    needed = footprint(runs, layout)
    return (
        needed.device <= DEVICE_SHARE * memory_per_device()
        and needed.host <= HOST_SHARE * host_memory()
        and _shortest_block(runs[0], layout) <= feeds["train"].block_limit
        and all(feeds[role].pool_bytes for role, feed in alone.items() if feed.pool_bytes)
    )


def _scratch_bytes(run: NetworkRun, layout: Layout) -> int:
    """Of a step or of a chunk of predictions. A user's module counts as the largest network."""
    shape, step = run.input_shape, run.step_order.slots * run.batch_size
    per_pixel = _BYTES_PER_PIXEL.get(run.config.model_name, max(_BYTES_PER_PIXEL.values()))
    values = math.prod(shape) + len(run.data.class_names) + run.domains
    per_row = _BYTES_PER_ROW + per_pixel * math.prod(shape[:2]) + _BYTES_PER_VALUE * values
    rows = max(step, int(_PREDICTION_SHARE * chunk_rows(shape, layout.platform)))
    return rows * per_row + _BYTES_PER_PAIR * step**2


def _shortest_block(run: NetworkRun, layout: Layout) -> int:
    """The bytes of one step's inputs, or of one chunk's inputs or outputs."""
    chunk, row = chunk_rows(run.input_shape, layout.platform), row_bytes(run.data.x)
    outputs = 4 * max(run.network(layout).width, len(run.data.class_names))
    return max(run.step_order.slots * run.batch_size * row, chunk * max(row, outputs))
