"""What every way of making features shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.options import option
from domi_jax.core.progress import Progress
from domi_jax.core.rows import Inputs, shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.devices.layout import Layout

REMEMBERED_BYTES = 2**28


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureOptions:
    features: Any = option(
        None, "invdann, raw, standardised, a .npy of embeddings, or an encoder of photos"
    )
    model: Any = option(
        None, "of invDANN and of level 2's ERM", metavar="NAME", names=("--featurizer-model",)
    )
    rows_per_domain: int = option(200, "rows that describe a domain", int, "N")
    featurizer_epochs: int = option(10, "of invDANN", int, "N")

    def model_for(self, data: DomainData) -> Any:
        return self.model or ("convnet" if data.x.ndim == 4 else "mlp")


class Setting(NamedTuple):
    """All that features may be made from."""

    data: DomainData
    options: FeatureOptions
    seed: int
    layout: Layout
    progress: Progress


@dataclass(frozen=True)
class Featurizer:
    """`embed(inputs, rows)` gives the features of rows of `x`, or of other inputs like it.

    Attributes:
        own_columns: they are the columns of the data, however scaled.
        one_unit: they are to be compared as they are, and not standardised.
        vector_of: as in an `Encoding`, if they hold an encoder's vectors.
    """

    name: str
    x: Inputs
    embed: Callable[[Inputs, np.ndarray], np.ndarray]
    own_columns: bool = False
    one_unit: bool = False
    vector_of: np.ndarray | None = None

    def scale_of(self, sample: np.ndarray) -> np.ndarray | float:
        """What these features are multiplied by before distances are taken."""
        return 1.0 if self.one_unit else shift_and_scale(sample, self.embedding_numbers)[1]

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.embed(self.x, rows)


class Features:
    """One way of making them.

    Attributes:
        reads: the options beside `features` that it reads.
        learns_labels: it is trained on the labels.
        keeps_class: a model could learn the labels from them.
    """

    reads: ClassVar[tuple[str, ...]] = ()
    learns_labels: ClassVar[bool] = False
    keeps_class: ClassVar[bool] = True

    def make(self, setting: Setting) -> Featurizer:
        raise NotImplementedError

    def given(self, data: DomainData) -> np.ndarray | None:
        """The caller's own `[rows, d]`, which stand in for the rows of `data`."""
        return None

    def default_options(self, data: DomainData) -> dict[str, Any]:
        """The options of `select` that suit these features of `data`, unless others are given."""
        return {}


def sample_rows(data: DomainData, per_domain: int, seed: int) -> np.ndarray:
    """At most `per_domain` random rows of each domain, in random order."""
    rows = generator(seed, "described rows").permutation(len(data))
    return rows[ranks_within(data.domain_ids[rows]) < per_domain]


def remembering(featurizer: Featurizer) -> Featurizer:
    """For costly features: those of its own rows are kept, up to `REMEMBERED_BYTES`."""
    known: dict[int, np.ndarray] = {}

    def embed(x: Inputs, rows: np.ndarray) -> np.ndarray:
        if x is not featurizer.x:
            return featurizer.embed(x, rows)
        new = [row for row in rows.tolist() if row not in known]
        found = dict(zip(new, featurizer.of_rows(np.array(new)) if new else (), strict=True))
        features = np.stack([found[row] if row in found else known[row] for row in rows.tolist()])
        if (len(known) + len(found)) * features[0].nbytes <= REMEMBERED_BYTES:
            known.update(found)
        return features

    return replace(featurizer, embed=embed)
