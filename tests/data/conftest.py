import runpy
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from domi_jax.data.benchmarks.base_images import FILES, idx_bytes


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, tmp_path):
    """No test here may look up another host, use a proxy or touch the user's tfds folder."""
    resolve, others = socket.getaddrinfo, []

    def guarded(host, *arguments, **keywords):
        if host != "127.0.0.1":
            others.append(host)
            raise OSError(f"tests may not contact {host}")
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    yield
    assert not others


@pytest.fixture
def table(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def experiment():
    """The names that a script in experiments/ defines."""
    return lambda name: runpy.run_path(str(Path(__file__).parents[2] / "experiments" / name))


@pytest.fixture
def idx_folder(tmp_path):
    """A folder of 600 + 100 random images, and its four arrays."""
    rng, arrays = np.random.default_rng(0), []
    for count in (600, 100):
        arrays.append(rng.integers(256, size=(count, 28, 28), dtype=np.uint8))
        arrays.append(rng.integers(10, size=count, dtype=np.uint8))
    folder = tmp_path / "idx"
    folder.mkdir()
    for name, array in zip(FILES, arrays, strict=True):
        (folder / name).write_bytes(idx_bytes(array))
    return folder, arrays


@pytest.fixture
def save_image():
    """Save pixels, or seeded 8×8 colour noise, and return them."""

    def save(path, pixels=0, **keywords):
        if isinstance(pixels, int):
            pixels = np.random.default_rng(pixels).integers(256, size=(8, 8, 3), dtype=np.uint8)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **keywords)
        return pixels

    return save
