import resource
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.core.files import cache_folder
from domi_jax.encoders.base import Encoder

TEXTS = [str(number) for number in range(500)]
TRUTH = np.arange(500.0)[:, None] + np.arange(64)


class Counting(Encoder):
    name, checksum, reads = "counting", "0" * 64, "text"

    def __init__(self):
        self.seen = []

    def __call__(self, inputs):
        self.seen += inputs
        return TRUTH[list(map(int, inputs))].astype(np.float32)


def newly_embedded(texts=TEXTS, **how):
    """The texts that had to be embedded. The vectors must be right whatever happened."""
    encoder = Counting()
    np.testing.assert_array_equal(domi.embed(texts, encoder, **how), TRUTH[list(map(int, texts))])
    return encoder.seen


def database():
    (path,) = cache_folder().glob("embeddings/*.sqlite")
    return path


def test_nothing_is_embedded_twice():
    assert newly_embedded(["7", "3", "7"]) == ["7", "3"]
    assert len(newly_embedded()) == 498
    assert newly_embedded(TEXTS[::-1]) == []
    assert len(newly_embedded(cache=False)) == 500


def test_it_goes_on_after_a_kill(python):
    script = f"""
import os, runpy
own = runpy.run_path({__file__!r})
own["newly_embedded"](progress=lambda task, done, total: done >= 128 and os.kill(os.getpid(), 9))"""
    assert python("-c", script).wait() == -signal.SIGKILL
    assert newly_embedded() == TEXTS[128:]


@pytest.mark.parametrize("damage", ["noise", "cut", "flipped", "swapped", "other"])
def test_a_damaged_cache_gives_no_wrong_vector_and_heals(damage):
    newly_embedded()
    content, random = np.fromfile(database(), np.uint8), np.random.default_rng(0)
    if damage in ("swapped", "other"):
        with sqlite3.connect(database()) as own:
            own.execute(
                "UPDATE vectors SET sealed = (SELECT sealed FROM vectors LIMIT 1)"
                if damage == "swapped"
                else "ALTER TABLE vectors RENAME sealed TO other"
            )
    else:
        content[random.integers(100, len(content), 300)] ^= 16
        noise = random.integers(256, size=9999, dtype=np.uint8)
        {"noise": noise, "cut": content[:50_000], "flipped": content}[damage].tofile(database())
    assert newly_embedded()
    newly_embedded()
    assert newly_embedded() == []


def test_a_full_disk_costs_only_the_cache(caplog):
    limit, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limit[1]))
    try:
        newly_embedded()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    assert caplog.text.count("Cannot write the cache") == 1
    assert 0 < len(newly_embedded()) < 500


def test_several_at_once_lose_nothing(caplog):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(newly_embedded, [TEXTS, TEXTS[::-1], TEXTS[::2], TEXTS[100:]]))
    assert newly_embedded() == [] and not caplog.text


def test_functions_that_look_alike_keep_their_own_vectors():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [f"w{a} w{a + 1}" for a in range(30)]
    for corpus in (texts, texts + texts[:9]):
        fitted = TfidfVectorizer().fit(corpus).transform
        np.testing.assert_allclose(domi.embed(texts, fitted), fitted(texts).toarray(), rtol=1e-6)


def test_a_function_that_reads_a_file_gets_no_old_vectors(tmp_path):
    def lookup(texts):
        return np.load(tmp_path / "table.npy")[list(map(int, texts))]

    for last in (0, 1):  # only the last text's vector changes
        np.save(tmp_path / "table.npy", table := np.vstack([TRUTH[:-1], np.full(64, last)]))
        np.testing.assert_array_equal(domi.embed(TEXTS, lookup), table)


def test_photos_are_known_by_content_and_not_by_name(tiny_dinov2, tmp_path):
    paths, tasks = [tmp_path / "a.bmp", tmp_path / "b.bmp"], []
    for path, colour in zip(paths, ("red", "blue"), strict=True):
        Image.new("RGB", (20, 20), colour).save(path)
    before = domi.embed(paths, tiny_dinov2, progress=lambda task, *_: tasks.append(task))
    assert "embedding photos" in tasks
    tasks.clear()
    paths[0].write_bytes(paths[1].read_bytes())
    after = domi.embed(paths, tiny_dinov2, progress=lambda task, *_: tasks.append(task))
    np.testing.assert_array_equal(after, before[[1, 1]])
    assert "embedding photos" not in tasks
