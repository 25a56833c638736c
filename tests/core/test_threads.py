"""The limit on BLAS's threads. Each test has a process of its own, with three threads to begin."""

import subprocess
import sys

START = """
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits

from domi_jax.core.threads import one_blas_thread


def threads(api="blas"):
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == api)


with ThreadPoolExecutor(1) as once:
    once.submit(threadpool_limits, 3, "blas")
"""


def printed_by(program):
    done = subprocess.run([sys.executable, "-c", START + program], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.splitlines()


def test_the_limit_lasts_until_the_last_thread_leaves_and_the_user_can_then_set_their_own():
    program = """
first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
for step in (one_blas_thread.__enter__, one_blas_thread.__exit__):
    for thread in (first, second):
        thread.submit(step).result()
        print(threads())
with threadpool_limits(2):
    with one_blas_thread:
        print(threads())
    print(threads())
print(threads())
"""
    assert printed_by(program) == ["1", "1", "1", "3", "1", "2", "3"]


def test_it_is_lifted_for_the_users_code_and_undone_after_an_error():
    program = """
try:
    with one_blas_thread, one_blas_thread:
        with one_blas_thread.lifted():
            print(threads())
        print(threads())
        raise KeyError
except KeyError:
    print(threads())
"""
    assert printed_by(program) == ["3", "1", "3"]


def test_calls_compute_on_one_thread_but_a_users_estimator_keeps_its_own():
    program = """
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

import domi_jax as domi
from domi_jax.learners.estimator import ArrayModel
from domi_jax.sampling import spectrum

seen = set()


def watch(owner, name, api="blas"):
    watched = getattr(owner, name)

    def watching(*given, **named):
        seen.add(threads(api))
        return watched(*given, **named)

    setattr(owner, name, watching)


watch(ArrayModel, "predict")
watch(DummyClassifier, "fit")
watch(HistGradientBoostingClassifier, "fit", "openmp")
watch(spectrum, "_eigenpairs")
threadpool_limits(3, "openmp")
x = np.random.default_rng(0).normal(size=(120, 3))
data = domi.DomainData(x, x[:, 0] > 0, np.arange(120) % 4)
new = domi.DomainData(x + 0.1, data.y, data.domain + 4)
few = domi.DomainData(x, np.where(np.arange(120) < 60, data.y, np.nan), data.domain)
model = domi.train(data, None, "linear", score=False)
for call in (
    lambda: domi.train(data, None, "trees"),
    lambda: model.predict(new),
    lambda: domi.evaluate(model, new),
    lambda: domi.estimate(few, random_labels=True),
    lambda: domi.suggest(few, rows=5, random_labels=True).score,
    lambda: domi.choose(x, 5),
    lambda: domi.train(data, None, DummyClassifier(), score=False),
):
    seen.clear()
    call()
    print(*seen, threads(), threads("openmp"))
"""
    assert printed_by(program) == [*["1 3 3"] * 6, "3 3 3"]
