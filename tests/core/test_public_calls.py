"""The four public calls: their signatures, their examples, and their use from threads."""

import doctest
import inspect
import typing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from importlib.resources import files

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.data import LoadOptions
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.request import ComparisonOptions
from domi_jax.study.compare.samplers import CompareOptions
from domi_jax.study.sweep.runner import SweepOptions

OPTIONS = {
    "load": [LoadOptions],
    "select": [SelectConfig, LoadOptions],
    "train": [TrainConfig, Tuning, LoadOptions],
    "compare": [
        CompareOptions,
        ComparisonOptions,
        SweepOptions,
        SelectConfig,
        TrainConfig,
        Tuning,
        LoadOptions,
    ],
}


@pytest.mark.parametrize("name", OPTIONS)
def test_an_editor_sees_every_option(name):
    parameters = inspect.signature(getattr(domi, name)).parameters
    rest = next(p for p in parameters.values() if p.kind == p.VAR_KEYWORD)
    (rare,) = typing.get_args(rest.annotation)
    wanted = {field.name for config in OPTIONS[name] for field in fields(config)}
    if name == "compare":
        wanted -= {"sampler", "spurious"}  # it takes several samplers, and refuses the other
    assert wanted <= {*parameters, *rare.__annotations__}
    assert set(rare.__annotations__) <= wanted
    assert files("domi_jax").joinpath("py.typed").is_file()


@pytest.mark.parametrize("name", [*OPTIONS, "suggest", "embed", "evaluate"])
def test_the_example_in_the_docstring_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = getattr(domi, name).__doc__
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, "", 0))
    assert result.attempted > 1 and not result.failed


def test_library_errors_name_keywords(blobs):
    with pytest.raises(domi.DomiError, match="domains must be") as caught:
        domi.select(blobs(), 99)
    assert "--" not in str(caught.value)


def test_threads_get_what_one_thread_gets(blobs):
    wide, small = blobs(30, 200), blobs()

    def compared():
        found = domi.compare(small, 3, samplers=["auto"], learner="linear", seeds=2)
        assert "data:image/png" in found._repr_html_()
        return found.gains

    calls = [
        lambda: domi.select(wide, 4, sampler="proxy"),
        lambda: domi.select(wide, 4, sampler="auto", labels=False),
        lambda: domi.select(small, 3, batches=0.5),
        lambda: domi.choose(np.asarray(wide.x), 20, rank=64).tolist(),
        lambda: domi.train(small, epochs=1).history[0]["loss"],
        compared,
    ]
    threads = ThreadPoolExecutor(4)
    pending = [threads.submit(call) for call in calls for _ in range(2)]
    found = [each.result(timeout=300) for each in pending]
    assert found[::2] == found[1::2] == [call() for call in calls]
