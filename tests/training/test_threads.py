import subprocess
import sys

# A process of its own, since it matters which libraries were loaded when the limit was first set.
LINEAR_FIT = """
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from domi_jax.core.threads import one_blas_thread

with one_blas_thread:
    pass

from sklearn.linear_model import LogisticRegression

import domi_jax as domi


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


seen, fit = set(), LogisticRegression.fit


def watched_fit(*args, **kwargs):
    seen.update(blas_threads())
    return fit(*args, **kwargs)


LogisticRegression.fit = watched_fit
x = np.random.default_rng(0).normal(size=(40, 3))
with threadpool_limits(2, "blas"):
    domi.train(domi.DomainData(x, x[:, 0] > 0, np.arange(40) % 2), backbone="linear", score=False)
    print(seen, blas_threads())
"""


def test_linear_is_fitted_on_one_blas_thread_and_leaves_the_others_as_they_were():
    done = subprocess.run([sys.executable, "-c", LINEAR_FIT], capture_output=True, text=True)
    assert done.stdout.strip() == "{1} {2}", done.stderr
