import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub.constants
import jax
import numpy as np
import pandas as pd
import pytest

import domi_jax as domi


def pytest_configure(config):
    """Workers that each spread threads over all cores take twice as long, so each keeps to one."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the workers, which start after this
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        number = int(config.workerinput["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, {cores[number % len(cores)]})


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory, worker_id):
    """Shared by all tests and their subprocesses, and not with the user's own runs."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base if worker_id == "master" else base.parent) / "xla")
    settings = {
        "jax_compilation_cache_dir": folder,
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="session", autouse=True)
def private_temporary_folder(tmp_path_factory):
    """Long lists of bad rows are written there."""
    tempfile.tempdir = os.environ["TMPDIR"] = str(tmp_path_factory.mktemp("temporary"))


@pytest.fixture(autouse=True)
def private_embeddings(tmp_path_factory, monkeypatch):
    """Each test has a cache of its own. Downloaded weights stay where the user keeps them."""
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def quick_auto(monkeypatch):
    """`auto` with only the two kinds that have no long loop, for tests not about the others."""
    from domi_jax.learners.auto.kinds import KINDS

    for name in ("extra_trees", "boosted_trees", "mlp"):
        monkeypatch.setitem(KINDS, name, KINDS[name]._replace(most_rows=lambda size: 0))


@pytest.fixture
def refusal():
    """The one-line message with which a call is refused."""

    def message(function, *arguments, **keywords):
        with pytest.raises(domi.DomiError) as caught:
            function(*arguments, **keywords)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message


@pytest.fixture(scope="session")
def blobs():
    """Makes vectors whose class shows in columns 0-2 and whose domain shows in column 3."""

    def make(domains=8, per_domain=48, seed=0):
        random = np.random.default_rng(seed)
        domain = np.repeat(np.arange(domains), per_domain)
        y = random.integers(3, size=len(domain))
        x = random.normal(size=(len(domain), 6))
        x[np.arange(len(y)), y] += 4
        x[:, 3] += domain
        labels = np.array(["ant", "bee", "cat"])[y]
        return domi.DomainData(x, labels, [f"site{number:02}" for number in domain])

    return make


@pytest.fixture(scope="session")
def voices():
    """Makes a frame of four vowels, in which each speaker shifts all three bands by `offset`."""

    def make(speakers, rows=40, seed=0, offset=2.0, noise=0.6):
        random, speaker = np.random.default_rng(seed), np.repeat(np.arange(speakers), rows)
        kind, centres = np.arange(len(speaker)) % 4, 2 * np.eye(4, 3)
        x = centres[kind] + random.normal(0, noise, (len(kind), 3))
        x += random.normal(0, offset, (speakers, 3))[speaker]
        names = [f"speaker {seed}-{number}" for number in speaker]
        bands = dict(zip(("low_band", "mid_band", "top_band"), x.T.round(3), strict=True))
        return pd.DataFrame({"domain": names, "label": np.array(list("aeou"))[kind]} | bands)

    return make


@pytest.fixture(scope="session")
def python():
    """Starts Python with `arguments` on the CPU, with extra environment variables."""

    def start(*arguments, **variables):
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {"JAX_PLATFORMS": "cpu"} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture(scope="session")
def tiny():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "encoders" / "tiny.py")))


@pytest.fixture(scope="session")
def tiny_dinov2(tiny, tmp_path_factory):
    return tiny.make_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="session")
def tiny_bert(tiny, tmp_path_factory):
    return tiny.make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def tweets(tiny):
    """8 events × 30 texts. A text's first words give its kind away, and `hour` says nothing."""
    random = np.random.default_rng(0)
    kinds = np.resize(["fire", "flood"], 240)
    texts = [" ".join([kind] * 3 + list(random.choice(tiny.WORDS[2:], 4))) for kind in kinds]
    events = [f"event{number}" for number in np.arange(240) // 30]
    hours = random.integers(24, size=240)
    return pd.DataFrame({"domain": events, "label": kinds, "text": texts, "hour": hours})


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def sheet():
    """Reads a sheet of a campaign. This and the next fixtures work in the current folder."""

    def read(number=1, folder="campaign"):
        return pd.read_csv(f"{folder}/round-{number}.csv", dtype=str, keep_default_na=False)

    return read


@pytest.fixture
def unlabelled_table(in_an_empty_folder):
    """data.csv: 12 domains of 10 rows without labels."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"domain": np.repeat(list("ABCDEFGHIJKL"), 10)})
    frame["a"], frame["b"] = random.normal(size=(2, 120)).round(3)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture(scope="session")
def fill(sheet):
    """Types `labels` into a sheet: a list for its first rows, or a function of the sheet."""

    def type_in(labels, number=1, folder="campaign"):
        frame = sheet(number, folder)
        labels = list(labels(frame) if callable(labels) else labels)
        frame["label"] = labels + [""] * (len(frame) - len(labels))
        frame.to_csv(Path(folder, f"round-{number}.csv"), index=False)
        return frame

    return type_in


@pytest.fixture(scope="session")
def ask():
    """A round without the score, which most tests have no use for."""

    def suggest(data="data.csv", out="campaign", **how):
        how = how if {"rows", "domains", "budget"} & set(how) else how | {"domains": 3}
        return domi.suggest(data, out=out, score=False, **how)

    return suggest
