"""`Selection.iterate`, `domain_features`, and docs/own-loop.md."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.learners.network import loop


def numbered(labels, sizes=(40, 23, 7, 35, 18, 50)):
    """The first input is the row's number, plus one."""
    rows = np.arange(sum(sizes))
    x = np.c_[rows + 1, np.sin(rows)]
    return domi.DomainData(x, labels(rows), np.repeat(list("abcdef"), sizes))


def steps_of_train(monkeypatch, *arguments, **options):
    """What reaches the compiled training program."""
    seen, program = [], loop.TrainingProgram.__call__

    def note(count, batches):
        seen.extend(
            jax.tree.map(lambda part, i=i: np.array(part[i]), batches) for i in range(count)
        )

    class Watched(loop.TrainingProgram):
        def __call__(self, count, state, scaling, seed, first_step, batches):
            jax.debug.callback(note, count, batches)
            return program(self, count, state, scaling, seed, first_step, batches)

    monkeypatch.setattr(loop, "TrainingProgram", Watched)
    domi.train(*arguments, "erm", validation="none", score=False, **options)
    return seen


@pytest.mark.parametrize(
    ("selecting", "training"),
    [
        ({"batches": 0.5, "batch_sampler": "random"}, {}),
        ({"lists": 3}, {"steps_per_epoch": 5, "domains_per_step": 2}),
        ({"schedule": 4}, {}),
    ],
)
def test_it_yields_the_steps_that_train_takes(selecting, training, monkeypatch):
    data = numbered(lambda rows: np.where(rows % 7, np.array(["no", "yes"])[rows % 2], ""))
    selection = domi.select(data, 4, features="raw", **selecting)
    options = {"seed": 3, "epochs": 2, **training}
    taken = steps_of_train(monkeypatch, data, selection, **options)
    steps = list(selection.iterate(data, **options))
    assert len(steps) > 2
    for step, batch in zip(steps, taken, strict=True):
        np.testing.assert_array_equal(step.mask, batch.mask)
        np.testing.assert_array_equal(step.domain, batch.domain)
        np.testing.assert_array_equal(step.x[step.mask], batch.x[batch.mask])
        np.testing.assert_array_equal(step.y[step.mask], batch.y[batch.mask])
        np.testing.assert_array_equal(step.x[..., 0], step.rows + 1)


def test_numbers_stay_as_they_are_and_a_domain_without_labels_keeps_its_number():
    data = numbered(lambda rows: np.where(rows < 40, np.nan, rows + 0.5))
    selection = domi.select(data, 6, sampler="random")
    for step in selection.iterate(data):
        np.testing.assert_array_equal(step.y, np.where(step.mask, step.rows + 0.5, 0))
        assert [selection.domains[i] for i in step.domain] == list(data.domain[step.rows[:, 0]])
        assert 0 not in step.domain


def test_other_data_is_refused_at_once():
    selection = domi.select(numbered(lambda rows: rows % 2), 2, sampler="random")
    with pytest.raises(domi.DomiError, match="different data"):
        selection.iterate(numbered(lambda rows: rows % 3))
    with pytest.raises(domi.DomiError, match=r"see domi\.load"):
        selection.iterate("visits.csv")


def test_unlabelled_rows_come_without_jax(tmp_path):
    data = domi.DomainData(np.eye(6), None, [0, 0, 1, 1, 2, 2])
    domi.select(data, 3, sampler="random").save(tmp_path / "selection.json")
    program = """
import sys, numpy as np, domi_jax as domi
data = domi.DomainData(np.eye(6), None, [0, 0, 1, 1, 2, 2])
(step,) = domi.Selection.load("selection.json").iterate(data)
print(step.y, step.mask.sum(), "jax" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == ["None", "6", "False"]


def test_select_draws_among_the_domains_features():
    data = numbered(lambda rows: rows % 2)
    features = domi.domain_features(data, seed=1, featurizer_epochs=1)
    usual = domi.select(data, 4, seed=1, featurizer_epochs=1)
    given = domi.select(data, 4, seed=1, features=features[data.domain_ids])
    assert given.order == usual.order
    np.testing.assert_allclose(given.gains, usual.gains, atol=1e-4)
    with pytest.raises(domi.DomiError, match="needs labels"):
        domi.domain_features(numbered(lambda rows: None))


@pytest.mark.slow
def test_the_manuals_loop_learns():
    page, names = (Path(__file__).parents[2] / "docs/own-loop.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert np.mean(names["predicted"] == names["bench"].test.class_ids) > 0.3  # guessing gets 0.1
