"""Stacked runs share their rows, and stay within the memory of the device and of the host."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.backbones import BACKBONES
from domi_jax.core.selection import select_all_domains
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network import feed, groups, memory
from domi_jax.learners.network.feed import Feed
from domi_jax.learners.network.run import NetworkRun


@pytest.fixture
def gpu(monkeypatch):
    """Pretends to be a GPU with so many bytes on the device and on the host."""

    def pretend(device=12e9, host=12e9):
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        monkeypatch.setattr(Layout, "platform", "gpu")
        for module in (feed, memory):
            monkeypatch.setattr(module, "memory_per_device", lambda: int(device))
            monkeypatch.setattr(module, "host_memory", lambda: int(host))

    return pretend


def runs_on(count, rows, columns, shared=True):
    data = domi.DomainData(
        np.zeros((rows, columns), np.float32), np.arange(rows) % 2, np.arange(rows) % 8
    )
    selection = select_all_domains(data, 16, 0)
    run = NetworkRun(data, selection, TrainConfig("mlp"), 0, backbone=BACKBONES["erm"])
    if shared:
        return [run] * count
    return [
        replace(run, data=domi.DomainData(data.x[:], data.y, data.domain)) for _ in range(count)
    ]


@pytest.mark.parametrize("pooled", [True, False])
def test_each_seat_gets_its_own_rows(gpu, pooled):
    gpu(device=1e6 * pooled)
    first, second = np.random.default_rng(0).normal(size=(2, 40, 3)).astype(np.float32)
    inputs = [first, second, first]
    rows = [np.arange(start, start + 20) for start in (0, 15, 10)]
    layout = Layout(tuple(jax.devices()[:1]), split=False, runs_per_device=4)
    stacked = Feed(layout, inputs, rows)
    assert stacked.pool_bytes == pooled * 64 * 12  # room for 30 rows of one and 20 of the other
    asked = [np.append(run_rows[::-1], -1).reshape(7, 3) for run_rows in rows]
    for span, block in stacked.blocks(asked, 3):
        for x, wanted, given in zip(inputs, asked, np.asarray(block)[0], strict=False):
            real = wanted[span] >= 0
            assert np.array_equal(given[: len(real)][real], x[wanted[span][real]])


def test_padding_is_never_a_row_of_another_run(gpu):
    gpu()
    x = np.array([[1e38], [1], [2]], np.float32)
    layout = Layout(tuple(jax.devices()[:1]), split=False, runs_per_device=2)
    rows = [np.array([0, 1]), np.array([1, 2])]
    ((_, block),) = Feed(layout, [x, x], rows).blocks([np.array([[1, -1]])] * 2, 1)
    assert np.asarray(block)[0, 1].max() <= 2


def test_runs_on_the_same_rows_keep_one_copy_on_the_device(gpu):
    gpu()
    runs = runs_on(100, 16384, 384)
    size = groups.group_size(runs)
    train = memory.feeds_by_role(runs[:size], Layout.many_runs(size))["train"]
    assert size >= 25 and train.pool_bytes == runs[0].data.x.nbytes


def test_a_group_is_no_larger_than_the_pool_of_its_rows_allows(gpu):
    gpu(device=12e9)
    runs = runs_on(40, 1024, 1024, shared=False)
    assert groups.group_size(runs) == 20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feed, "pool_limit", lambda layout: 8 * runs[0].data.x.nbytes)
        assert groups.group_size(runs) == 8


@pytest.mark.parametrize("columns", [6, 384, 4096])
def test_the_blocks_of_a_group_are_bounded_in_all(gpu, monkeypatch, columns):
    gpu(80e9, 1e12)
    monkeypatch.setattr(feed, "pool_limit", lambda layout: 0)
    runs = runs_on(500, 256, columns)
    size = groups.group_size(runs)
    streamed = memory.feeds_by_role(runs[:size], Layout.many_runs(size))["train"]
    for rows, output_bytes in (8 * 16, 0), (2048, 4 * 128):  # a step, and a chunk of features
        length = streamed.block_length(rows, 128, output_bytes)
        assert size > 1 and size * length * rows * max(4 * columns, output_bytes) <= 2**28


@pytest.mark.parametrize("scarce", ["device", "host"])
def test_less_memory_takes_fewer_runs(gpu, scarce):
    runs, sizes = runs_on(240, 256, 6), []
    for size in (1e6, 1.3e9, 12e9):
        gpu(**{"device": 1e12, "host": 1e12, scarce: size})
        sizes.append(groups.group_size(runs))
    assert 1 == sizes[0] < sizes[1] < sizes[2]
