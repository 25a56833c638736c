import gzip
import hashlib
import shutil
import struct
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from domi_jax.data import load, rotated, writers
from domi_jax.data.benchmarks import base_images as module
from domi_jax.data.benchmarks import download
from domi_jax.data.benchmarks.base_images import (
    FILES,
    SAMPLE_FOLDER,
    base_images,
    idx_bytes,
    read_idx,
)


def test_idx_layout(tmp_path):
    content = b"\0\0\x0c\x02" + struct.pack(">4i", 1, 2, 7, -300)
    (tmp_path / "plain.gz").write_bytes(content)
    (tmp_path / "zipped").write_bytes(gzip.compress(content))
    assert read_idx(tmp_path / "plain.gz").tolist() == [[7, -300]]
    assert idx_bytes(read_idx(tmp_path / "zipped")) == content


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "as an IDX file"),
        (b"<html>Not found</html>", "not an IDX file"),
        (b"\0\0\x08\x01\0\0\0\x05abc", "does not hold the 5 bytes"),
        (b"\0\0\x08\x02" + b"\xff" * 8, "are allowed"),
        (gzip.compress(b"\0\0\x08\x01\0\0\0\x03abc", mtime=0)[:-12], "as an IDX file"),
    ],
)
def test_damaged_idx(tmp_path, refusal, content, words):
    (tmp_path / "file").write_bytes(content)
    assert words in refusal(read_idx, tmp_path / "file")


def test_folder_source(idx_folder, tmp_path, refusal):
    folder, arrays = idx_folder
    base = base_images("mnist", folder)
    np.testing.assert_array_equal(base.images, np.concatenate(arrays[::2]))
    assert base.source == "IDX files, not the published MNIST (600 + 100 images)"
    assert base_images("mnist", str(folder)) is base

    shutil.copytree(folder, tmp_path / "fashion-mnist")
    assert base_images("fashion_mnist", tmp_path).train_size == 600
    assert "subfolder named mnist" in refusal(base_images, "mnist", tmp_path)
    (folder / FILES[3]).unlink()
    assert f"lacks {FILES[3]} " in refusal(base_images, "mnist", folder)
    (folder / f"{FILES[3]}.gz").write_bytes(idx_bytes(arrays[3][:-1]))
    assert "each of the 100 images" in refusal(base_images, "mnist", folder)


def test_published_sets_are_told_apart(idx_folder, monkeypatch, refusal):
    folder, _ = idx_folder
    sums = tuple(hashlib.sha256((folder / name).read_bytes()).hexdigest()[:16] for name in FILES)
    monkeypatch.setitem(module._PUBLISHED, "fashion_mnist", sums)
    assert base_images("fashion_mnist", folder).source == "IDX files (600 + 100 images)"
    assert "belongs to Fashion-MNIST" in refusal(rotated, "mnist", folder)


def test_sample_is_small_balanced_and_credited(experiment, tmp_path):
    assert sum(path.stat().st_size for path in SAMPLE_FOLDER.rglob("*")) < 6_000_000
    assert "LeCun" in (SAMPLE_FOLDER / "LICENSE.md").read_text()
    for name in ("mnist", "fashion_mnist"):
        assert np.bincount(base_images(name, "sample").labels).tolist() == [800] * 10
    experiment("tools/cut_sample.py")["cut"]("mnist", SAMPLE_FOLDER, tmp_path)
    assert base_images("mnist", tmp_path).digest == base_images("mnist", "sample").digest


@pytest.fixture
def mirror(idx_folder, monkeypatch):
    """A loopback server in the place of the published addresses, and the requests it got."""
    from tensorflow_datasets.core.download import checksums

    folder, requests = idx_folder[0], []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        published = {}
        for name in FILES:
            path = folder / f"{name}.gz"
            path.write_bytes(gzip.compress((folder / name).read_bytes()))
            url = f"http://127.0.0.1:{server.server_port}/{path.name}"
            published[url] = checksums.compute_url_info(path)
        monkeypatch.setattr(download, "published_files", lambda name: published)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        module._downloaded.cache_clear()
        yield server, requests
        module._downloaded.cache_clear()
        server.shutdown()


def test_download_is_checked_and_kept(mirror, idx_folder, capsys):
    assert rotated("mnist").source == "tensorflow-datasets"
    module._downloaded.cache_clear()
    np.testing.assert_array_equal(base_images("mnist", "tfds").images[:600], idx_folder[1][0])
    assert len(mirror[1]) == 4
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("fault", ["checksum", "missing", "down", "silent"])
def test_failed_download_points_to_data_dir(mirror, idx_folder, refusal, fault, monkeypatch):
    path = idx_folder[0] / f"{FILES[1]}.gz"
    if fault == "checksum":
        path.write_bytes(gzip.compress(idx_bytes(idx_folder[1][1][::-1].copy())))
    elif fault == "missing":
        path.unlink()
    elif fault == "silent":  # it still takes connections, and answers none
        mirror[0].shutdown()
        monkeypatch.setattr(download, "SILENT_SECONDS", 0.1)
    else:
        mirror[0].shutdown()
        mirror[0].server_close()
    message = refusal(rotated, "mnist")
    assert "source='FOLDER'" in message
    assert ("wrong checksum" in message) == (fault == "checksum")


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_tfds_registers_the_four_files(name):
    registered = {info.filename for info in download.published_files(name).values()}
    assert registered == {f"{file}.gz" for file in FILES}


@pytest.fixture
def qmnist(idx_folder):
    """20 training writers of 30 digits; the test split has writer 19 again, and 9 new ones."""
    folder, arrays = idx_folder
    writer = {"train": np.arange(600) % 20, "test": 19 + np.arange(100) % 10}
    for split, digits in (("train", arrays[1]), ("test", arrays[3])):
        table = np.zeros((len(digits) + 50 * (split == "test"), 8), ">i4")
        table[: len(digits), 0], table[: len(digits), 2] = digits, writer[split]
        (folder / f"qmnist-{split}-labels-idx2-int.gz").write_bytes(gzip.compress(idx_bytes(table)))
    return folder


@pytest.mark.parametrize("development", [False, True])
def test_writers_are_tested_on_other_writers(qmnist, idx_folder, development):
    bench = writers(qmnist, development=development)
    row_of = {image.tobytes(): row for row, image in enumerate(idx_folder[1][0])}
    train, validation = (
        [row_of[x.tobytes()] for x in d.x] for d in (bench.train, bench.validation)
    )
    assert not set(train) & set(validation)
    np.testing.assert_array_equal(bench.train.domain, np.array(train) % 20)
    np.testing.assert_array_equal(bench.train.y, idx_folder[1][1][train])
    assert set(bench.train.domain_sizes) == {27} and set(bench.validation.domain_sizes) == {3}
    assert not set(bench.test.domain_names) & set(bench.train.domain_names)
    assert len(bench.test.domain_names) == (4 if development else 9)
    assert {x.tobytes() in row_of for x in bench.test.x} == {development}


def test_writers_need_matching_qmnist_labels(qmnist, refusal):
    assert "facebookresearch/qmnist" in refusal(writers, "sample")
    path = qmnist / "qmnist-test-labels-idx2-int.gz"
    path.write_bytes(idx_bytes(np.zeros((100, 8), ">i4")))
    assert "does not line up" in refusal(writers, qmnist)
    path.unlink()
    assert "facebookresearch/qmnist" in refusal(writers, qmnist)


def test_exported_writers_load_again(qmnist, idx_folder, experiment, tmp_path, refusal):
    export = experiment("export_writers.py")["export"]
    assert export(qmnist, tmp_path / "out", 2) == 60
    data = load(tmp_path / "out")
    rows = [int(path[-9:-4]) for path in data.origins]
    assert data.domain_names == ["0000", "0001"]
    np.testing.assert_array_equal(data.x[:][..., 0], idx_folder[1][0][rows])
    np.testing.assert_array_equal(data.y.astype(int), idx_folder[1][1][rows])
    assert "not an empty folder" in refusal(export, qmnist, tmp_path / "out")
