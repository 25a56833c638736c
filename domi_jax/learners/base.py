"""What the learners share that are no networks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.data import Name
from domi_jax.core.metrics import Guesses
from domi_jax.core.rows import standardising

Arrays = Mapping[str, np.ndarray]
ROWS_AT_ONCE = 2048


class Examples(NamedTuple):
    """Labelled rows.

    Attributes:
        x: float32 `[n, d]`.
        y: positions in `classes`, all of which occur; or numbers, if there are no classes.
        weights: per row, or None.
        frame: gives the same rows as a data frame, or None.
        vector_of: as in the `Encoding`.
        sequences: as in the `DomainData`.
    """

    x: np.ndarray
    y: np.ndarray
    classes: list[Name]
    domains: np.ndarray
    weights: np.ndarray | None
    frame: Callable[[], Any]
    vector_of: np.ndarray | None = None
    sequences: np.ndarray | None = None


class Fitted:
    """A trained model. `about` is what it settled for itself, such as a penalty."""

    about: Mapping[str, float] = {}
    estimator: Any = None

    def guess(self, x: np.ndarray, frame: Callable[[], Any]) -> Guesses:
        raise NotImplementedError

    def arrays(self) -> Arrays:
        """All that a file needs."""
        raise NotImplementedError


class Estimator:
    """`code` tells one user's estimator from another."""

    name: str
    code: str | None = None
    lists: ClassVar[int] = 1
    settings: ClassVar[dict[str, float]] = {}

    def check(self, needs: str | None, weighted: bool) -> None:
        """Refuses a metric that `needs` "odds" or "ranks", or weights, if it cannot serve."""

    def fit(self, examples: Examples, seed: int, tune: bool) -> Fitted:
        """`tune` lets it try settings on held-out domains of the `examples`."""
        raise NotImplementedError

    def tuned(self, examples: Examples, seed: int) -> "Estimator":
        """With the settings that `tune` would find."""
        return self


class BuiltIn(Estimator):
    """Its model is plain arrays, which give a score for each class, or the number.

    Attributes:
        fewest: rows that must differ in a column for it to be of use.
    """

    fewest: ClassVar[int] = 1

    def learn(self, examples: Examples, seed: int, tune: bool) -> dict[str, np.ndarray]:
        """From standardised columns, and at least two classes."""
        raise NotImplementedError

    def scores(self, arrays: Arrays, x: np.ndarray) -> np.ndarray:
        """`[n, outputs]`. For two classes, one output: the log-odds of the second."""
        raise NotImplementedError

    def fit(self, examples: Examples, seed: int, tune: bool) -> Fitted:
        x = examples.x
        varying = np.count_nonzero(x != np.median(x, axis=0), axis=0) >= self.fewest
        varying[0] |= not varying.any()
        vector_of = None if examples.vector_of is None else examples.vector_of[varying]
        shift, scale = standardising(x[:, varying], vector_of)
        learnt = self.learn(examples._replace(x=(x[:, varying] - shift) * scale), seed, tune)
        inputs = {"columns": np.flatnonzero(varying), "shift": shift, "scale": scale}
        return Stored(self, inputs | learnt, bool(examples.classes))


@dataclass(frozen=True, eq=False)
class Stored(Fitted):
    learner: BuiltIn
    own: Arrays
    classifies: bool

    @property
    def about(self) -> Mapping[str, float]:  # type: ignore[override]
        return {"penalty": float(self.own["penalty"][0])} if "penalty" in self.own else {}

    def guess(self, x: np.ndarray, frame: Callable[[], Any]) -> Guesses:
        own, parts = self.own, np.array_split(x, -(-len(x) // ROWS_AT_ONCE))
        standard = ((part[:, own["columns"]] - own["shift"]) * own["scale"] for part in parts)
        scores = np.vstack([self.learner.scores(own, part) for part in standard])
        if not self.classifies:
            return Guesses(scores[:, 0])
        return Guesses.of(softmax(np.pad(scores, ((0, 0), (int(scores.shape[1] == 1), 0))), axis=1))

    def arrays(self) -> Arrays:
        return self.own
