"""The paper's toy example, drawn 30 times and also worked out exactly."""

from itertools import combinations

import numpy as np

from domi_jax.core.progress import Progress
from domi_jax.core.seeds import derive
from domi_jax.report import Table
from domi_jax.sampling import Chooser
from domi_jax.study.sweep.specs import Study

# Twelve points with the features X1 to X4, six of each class.
X = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1],
        [0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 1, 1],
        [0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1],
        [0, 0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 1],
    ]
).T
Y = np.repeat([0, 1], 6)
PER_CLASS = 3
DRAWS = 30

# The columns in which the draw is diverse, and the paper's accuracy of the two shortcuts.
METHODS: dict[str, tuple[list[int], tuple[float, float]]] = {
    "random": ([], (0.86, 0.68)),
    "diverse in X1–X3": ([0, 1, 2], (0.77, 0.66)),
    "diverse in X4": ([3], (0.85, 0.50)),
    "diverse in X1–X4": ([0, 1, 2, 3], (0.78, 0.49)),
}


def toy_table(study: Study, progress: Progress) -> Table:
    seed, rows = study.first_seed, []
    for method, (columns, published) in METHODS.items():
        exact, drawn = shortcut_accuracies(columns, derive(seed, method))
        cells = np.stack([published, exact, drawn], axis=1).ravel()
        rows.append([method, *(f"{cell:.2f}" for cell in cells)])
    return Table(
        title="The toy example: accuracy of the shortcuts on the drawn points (lower is better)",
        header=[
            "draw",
            *(f"{x} {kind}" for x in ("X3", "X4") for kind in ("paper", "exact", "drawn")),
        ],
        rows=rows,
        note=f"X3 is the object shortcut and X4 the domain shortcut. Each class gives "
        f"{PER_CLASS} points by a k-DPP. Drawn: the mean of {DRAWS} draws, seed {seed}.",
    )


def shortcut_accuracies(
    columns: list[int], seed: int, draws: int = DRAWS
) -> tuple[np.ndarray, np.ndarray]:
    """Of Y = X3 and Y = X4: the expectation by enumeration, and the mean over `draws`."""
    exact, drawn = [], []
    for label in (0, 1):
        points = X[label == Y]
        shortcut_is_right = points[:, 2:] == label
        distances = np.abs(points[:, None, columns] - points[:, columns]).sum(-1)
        kernel = np.exp(-distances) + 0.001 * np.eye(len(points))
        subsets = np.array(list(combinations(range(len(points)), PER_CLASS)))
        determinants = np.linalg.det(kernel[subsets[:, :, None], subsets[:, None]])
        exact.append(np.average(shortcut_is_right[subsets].mean(1), axis=0, weights=determinants))
        chooser = Chooser(kernel, PER_CLASS, kernel="precomputed")
        drawn.append(shortcut_is_right[chooser.draw(derive(seed, label), draws)].mean((0, 1)))
    return np.mean(exact, axis=0), np.mean(drawn, axis=0)
