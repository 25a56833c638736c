import io
import zipfile

import numpy as np
import pytest

from domi_jax.data import load

X = np.arange(8.0).reshape(4, 2)


def test_vectors_and_images(tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, x=X, y=[3, 1, 3, 1], domain=np.array([b"007", b"7"] * 2))
    data = load(path)
    np.testing.assert_array_equal(data.x, X)
    assert (data.y.tolist(), data.domain_names, data.kind) == (
        [3, 1, 3, 1],
        ["007", "7"],
        "vectors",
    )
    np.savez(path, x=np.ones((4, 5, 5), np.uint8), site=[1, 1, 2, 2])
    images = load(path, domain_column="site")
    assert (images.x.shape, images.x.dtype, images.y) == ((4, 5, 5, 1), np.uint8, None)


def test_like_refuses_another_shape(tmp_path, refusal):
    np.savez(tmp_path / "a.npz", x=X, domain=[1] * 4)
    np.savez(tmp_path / "b.npz", x=X.T, domain=[1] * 2)
    assert "shape (4,)" in refusal(load, tmp_path / "b.npz", like=load(tmp_path / "a.npz"))


def test_bad_rows(tmp_path, refusal):
    x = np.where(X == 2, np.nan, X)
    np.savez(path := tmp_path / "a.npz", x=x, y=[0, 1, np.nan, 1], domain=["a", "a", "b", "b"])
    assert refusal(load, path).endswith("x holds NaN or an infinite value in 1 row (index 1)")
    assert load(path, skip_bad=True).origins.tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": X, "domain": np.array(["a"] * 4, object)}, "'domain' holds pickled objects"),
        ({"x": X, "domain": [1] * 4, "notes": {"a": 1}}, "'notes' holds pickled objects"),
        ({"X": X, "domain": [1] * 4}, "no array 'x'; its arrays are 'X', 'domain'"),
        ({"x": X, "domain": [1] * 3}, "one value per row"),
        ({"x": X.astype(str), "domain": [1] * 4}, "must hold numbers"),
    ],
)
def test_refusals(tmp_path, refusal, arrays, words):
    np.savez(tmp_path / "a.npz", **arrays)
    assert words in refusal(load, tmp_path / "a.npz")


@pytest.mark.parametrize(("rows", "words"), [(10**12, "bytes allowed"), (5, "cannot read")])
def test_a_header_that_promises_more_than_there_is(tmp_path, refusal, rows, words):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (rows, 2)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    assert words in refusal(load, tmp_path / "a.npz")
    (tmp_path / "a.npz").write_text("no archive")
    assert "as an .npz archive" in refusal(load, tmp_path / "a.npz")
