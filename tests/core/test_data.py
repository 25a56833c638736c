import numpy as np
import pytest

from domi_jax import DomainData, DomiError
from domi_jax.core.rows import LazyRows

X = np.arange(8, dtype=np.float32).reshape(4, 2)
Y = np.array([1, 0, 1, 1])
DOMAIN = np.array([30, 10, 30, 20])


def convert(library, array):
    if library == "lists":
        return array.tolist()
    module = pytest.importorskip(library)
    if library == "pandas":
        kind = module.DataFrame if array.ndim == 2 else module.Series
        return kind(array, index=[9, 3, 7, 1])
    if library == "torch":
        tensor = module.tensor(array)
        return tensor.bfloat16().requires_grad_() if array.ndim == 2 else tensor
    return module.asarray(array)


@pytest.mark.parametrize("library", ["numpy", "lists", "pandas", "torch", "jax.numpy"])
def test_every_array_library_gives_the_same_data(library):
    data = DomainData(*(convert(library, array) for array in (X, Y, DOMAIN)))
    assert data.x.dtype == np.float32
    np.testing.assert_array_equal(data.x, X)
    assert data.domain_names == [10, 20, 30]
    assert data.domain_ids.tolist() == [2, 0, 2, 1]
    assert data.domain_sizes.tolist() == [1, 1, 2]
    assert (data.class_names, data.class_ids.tolist()) == ([0, 1], [1, 0, 1, 1])
    assert data.fingerprint(np.arange(4)) == DomainData(X, Y, DOMAIN).fingerprint(np.arange(4))


@pytest.mark.parametrize("dtype", ["object", "string", "category"])
def test_pandas_names_stay_as_typed_and_gaps_are_refused(dtype):
    pandas = pytest.importorskip("pandas")
    names = pandas.Series(["007", "7", "NA", "7"], dtype=dtype)
    assert DomainData(X, None, names).domain_names == ["007", "7", "NA"]
    with pytest.raises(DomiError, match="domain is missing or NaN in row 2"):
        DomainData(X, None, pandas.Series(["a", "b", None, "a"], dtype=dtype))


def test_grey_images_gain_a_channel_and_stay_uint8():
    data = DomainData(np.zeros((4, 5, 5), np.uint8), None, DOMAIN)
    assert (data.x.shape, data.x.dtype, data.class_names) == ((4, 5, 5, 1), np.uint8, [])


@pytest.mark.parametrize(
    ("x", "y", "domain", "message"),
    [
        (np.where(X == 5, np.nan, X), Y, DOMAIN, "NaN or infinite values in row 2"),
        (X.astype(float) * 1e300, Y, DOMAIN, "finite in float32"),
        ([[1, 2], [3]], None, [0, 1], "rectangular"),
        ([["a"], ["b"]], None, [0, 1], "numbers"),
        (X[:, 0], Y, DOMAIN, r"not shape \(4,\)"),
        (X[:0], None, [], "not shape"),
        (np.zeros((4, 3, 8, 8)), Y, DOMAIN, "channels-first"),
        (X, Y[:3], DOMAIN, "y must have one value per row"),
        (X, Y, None, "domain must have one value per row"),
        (X, Y, [1, 2, 3, None], "domain is missing or NaN in row 3"),
    ],
)
def test_bad_input_is_refused_in_one_line(x, y, domain, message):
    with pytest.raises(DomiError, match=message) as caught:
        DomainData(x, y, domain)
    assert "\n" not in str(caught.value)


def test_a_subset_takes_indices_or_a_mask():
    data = DomainData(X, Y, DOMAIN)
    for rows in ([0, 2], DOMAIN == 30):
        part = data.subset(rows)
        np.testing.assert_array_equal(part.x, X[[0, 2]])
        assert (part.domain_names, part.class_names) == ([30], [1])


def test_the_fingerprint_follows_values_labels_names_and_order():
    variants = [
        (X, Y, DOMAIN),
        (X + 1e-3, Y, DOMAIN),
        (X, 1 - Y, DOMAIN),
        (X, None, DOMAIN),
        (X, Y, DOMAIN + 1),
        (X[::-1], Y[::-1], DOMAIN[::-1]),
    ]
    assert len({DomainData(*parts).fingerprint(np.arange(4)) for parts in variants}) == 6


def test_lazy_rows_index_like_an_array_and_read_only_what_is_asked():
    reads = []

    class Rows(LazyRows):
        shape, dtype = X.shape, X.dtype
        subset = fingerprint = None

        def read(self, rows):
            reads.append(rows.tolist())
            return X[rows]

    data = DomainData(Rows(), Y, DOMAIN)
    for key in (2, slice(1, 3), np.array([[3, 0], [0, 0]]), (slice(0, 2), 1)):
        np.testing.assert_array_equal(data.x[key], X[key])
    assert reads == [[2], [1, 2], [3, 0, 0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("y", "names"), [(["b", np.nan, "a", ""], ["a", "b"]), ([7, None, 3, np.nan], [3, 7])]
)
def test_a_gap_among_labels_is_a_row_without_one(y, names):
    data = DomainData(X, y, DOMAIN)
    assert repr(data.class_names) == repr(names)
    assert data.class_ids.tolist() == [1, -1, 0, -1]
    assert data.labelled.tolist() == [True, False, True, False]
    assert data.subset([1, 3]).y is None


def test_measured_labels_are_numbers_and_class_numbers_stay_classes(caplog):
    x, domain, rows = np.zeros((60, 1)), np.arange(60) % 3, np.arange(60)
    measured = DomainData(x, rows / 7, domain)
    assert (measured.task, measured.class_names) == ("regression", [])
    assert measured.subset([0, 7]).values.tolist() == [0, 1]
    assert np.bincount(measured.strata).tolist() == [6] * 10
    as_classes = DomainData(x, rows / 7, domain, task="classification")
    assert as_classes.fingerprint(rows) == measured.fingerprint(rows)
    assert DomainData(x, rows % 3 / 2, domain).class_names == [0, 0.5, 1]
    assert DomainData(x, rows, domain).task == "classification"
    assert not caplog.text
    with pytest.raises(DomiError, match="task='regression' or task='classification'"):
        DomainData(x, 1000 * rows, domain)
    assert len(DomainData(x, 1000 * rows, domain, "classification").class_names) == 60
    with pytest.raises(DomiError, match=r"regression needs labels that are numbers.*tall"):
        DomainData(X, ["1", "2", "tall", "4"], DOMAIN, task="regression")
