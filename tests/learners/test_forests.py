import numpy as np
import pytest

from domi_jax.learners.forests import leaf_sums

COLUMNS = 5
# Most of these lie between two numbers of float32, and the rows lie right beside them.
THRESHOLDS = np.arange(-10, 11) / 10


def random_forest(random, leaf_counts):
    """Each tree grows by splitting a random leaf."""
    children, roots = [], []
    for count in leaf_counts:
        roots.append(len(children))
        leaves = [len(children)]
        children.append([len(children)] * 2)
        for _ in range(count - 1):
            new = [len(children), len(children) + 1]
            children[leaves.pop(random.integers(len(leaves)))] = new
            children += [[node, node] for node in new]
            leaves += new
    left, right = np.array(children, np.int32).T
    return {
        "roots": np.array(roots),
        "left": left,
        "right": right,
        "column": random.integers(COLUMNS, size=len(left)),
        "threshold": random.choice(THRESHOLDS, len(left)),
        "value": random.normal(size=len(left)),
    }


def leaves_by_the_definition(arrays, x):
    nodes = np.tile(arrays["roots"].ravel(), (len(x), 1))
    while (arrays["left"][nodes] != nodes).any():
        cells = np.take_along_axis(x.astype(float), arrays["column"][nodes], 1)
        is_above = cells > arrays["threshold"][nodes]
        nodes = np.where(is_above, arrays["right"][nodes], arrays["left"][nodes])
    return nodes.reshape(len(x), *arrays["roots"].shape)


@pytest.mark.parametrize("rows", [1, 9, 2100])
@pytest.mark.parametrize(
    "leaf_counts",
    [[1, 1], [2, 15, 31, 1], [400, 3, 90, 1], [300, *[2] * 11]],
    ids=["no split", "small", "deep", "one wide among stumps"],
)
def test_rows_reach_the_leaves_that_the_definition_gives(leaf_counts, rows):
    random = np.random.default_rng(0)
    arrays = random_forest(random, leaf_counts)
    x = random.choice(THRESHOLDS, (rows, COLUMNS)).astype(np.float32)
    by_round = arrays | {"roots": arrays["roots"].reshape(-1, 2)}
    with_vectors = arrays | {"value": random.normal(size=(len(arrays["left"]), 3))}
    for forest in by_round, with_vectors:
        expected = forest["value"][leaves_by_the_definition(forest, x)].sum(1)
        np.testing.assert_allclose(leaf_sums(forest, x), expected, rtol=0, atol=1e-12)
