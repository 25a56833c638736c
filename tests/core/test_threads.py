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
