"""Ways to turn rows into features: invDANN, a pretrained ResNet, or the rows themselves."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from domi_jax.backbones.dann import INVDANN
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, notices
from domi_jax.core.seeds import derive, generator
from domi_jax.models.pretrained import load_pretrained
from domi_jax.selection.config import SelectConfig
from domi_jax.training.batching import ranks_within, selection_of
from domi_jax.training.config import Run, TrainConfig, check_pretrained_input
from domi_jax.training.devices import Layout
from domi_jax.training.feed import BLOCK_BYTES, Inputs, Scaling, row_bytes
from domi_jax.training.loop import fit_one
from domi_jax.training.result import Result, outputs

INVDANN_DOMAINS = 256
# A step of 16 domains × 8 rows: many small steps teach a small subset more than few large ones.
INVDANN_DOMAINS_PER_STEP = 16
INVDANN_BATCH_SIZE = 8
FEWEST_STEPS_PER_EPOCH = 20
RAW_IMAGE_SIDE = 32
REMEMBERED_BYTES = 2**28


@dataclass(frozen=True)
class Featurizer:
    """`embed(inputs, rows)` gives the features of rows of `x`, or of other inputs like it."""

    name: str
    x: Inputs
    embed: Callable[[Inputs, np.ndarray], np.ndarray]

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.embed(self.x, rows)


def sample_rows(data: DomainData, per_domain: int, seed: int) -> np.ndarray:
    """At most `per_domain` random rows of each domain, in random order."""
    rows = generator(seed, "described rows").permutation(len(data))
    return rows[ranks_within(data.domain_ids[rows]) < per_domain]


def invdann_run(data: DomainData, config: SelectConfig, seed: int) -> Run:
    """Its domain head has at most `INVDANN_DOMAINS` outputs, however many domains there are."""
    if data.task == "regression":
        # Behind the reversal a squared error has no bound, so the adversary tells tenths apart.
        strata = np.where(data.labelled, data.strata, np.nan)
        data = data.relabelled(strata, data.domain, "classification")
    shuffled = generator(seed, "invdann domains").permutation(len(data.domain_names))
    domains = shuffled[:INVDANN_DOMAINS]
    rows = sample_rows(data, config.rows_per_domain, seed)
    subset = selection_of(data, domains[None], rows, INVDANN_BATCH_SIZE)
    one_pass = -(-len(subset.batch_rows) // min(len(domains), INVDANN_DOMAINS_PER_STEP))
    training = TrainConfig(
        config.model_for(data),
        config.featurizer_epochs,
        max(one_pass, FEWEST_STEPS_PER_EPOCH),
        INVDANN_DOMAINS_PER_STEP,
    )
    return Run(data, subset, INVDANN, training, derive(seed, "invdann"))


def make_featurizer(
    data: DomainData, config: SelectConfig, seed: int, layout: Layout, progress: Progress
) -> Featurizer:
    choice = config.features
    if choice is None and data.y is None:
        choice = "raw" if data.x.ndim == 4 else "standardised"
        notices.warning(
            "The data has no labels, which invDANN needs, so domains are described by their "
            "mean %s. Pretrained features or your own embeddings may do better.",
            "pixels" if choice == "raw" else "standardised vectors",
        )
    if (embeddings := config.embeddings(data)) is not None:
        return Featurizer("embeddings", embeddings, _raw)
    if choice in ("raw", "standardised"):
        return plain_featurizer(data, choice)
    if choice not in (None, "invdann"):
        return remembering(_pretrained(data, os.fspath(choice)))
    if data.y is None:
        raise DomiError("invDANN needs labels; use features 'raw', or pretrained weights")
    result = fit_one(invdann_run(data, config, seed), layout, progress)
    return Featurizer("invdann", data.x, partial(outputs, result, "features"))


def plain_featurizer(data: DomainData, name: str | None = None) -> Featurizer:
    """By default, the pixels of images, and vectors standardised."""
    name = name or ("raw" if data.x.ndim == 4 else "standardised")
    if name == "raw" or data.x.ndim == 4:
        return Featurizer(name, data.x, _raw)
    scale = Scaling.of(data.x).scale
    return Featurizer(name, data.x, lambda x, rows: _raw(x, rows) * scale)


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

    return Featurizer(featurizer.name, featurizer.x, embed)


def _raw(x: Inputs, rows: np.ndarray) -> np.ndarray:
    if x.ndim == 2:
        return x[rows].astype(np.float32)
    down, across = (-(-side // RAW_IMAGE_SIDE) for side in x.shape[1:3])
    parts = np.array_split(rows, -(-len(rows) * row_bytes(x) // BLOCK_BYTES))
    thinned = np.concatenate([x[part][:, ::down, ::across].astype(np.float32) for part in parts])
    return thinned.reshape(len(rows), -1)


def _pretrained(data: DomainData, weights: str) -> Featurizer:
    check_pretrained_input(data.x.shape[1:])
    model, variables = load_pretrained(weights)
    encoder = Result(
        backbone="none",
        config=TrainConfig(model, precision="float32"),
        input_shape=(*data.x.shape[1:3], 3),
        class_names=[],
        best_epoch=None,
        history=[],
        params={"encoder": variables["params"], "classes": {}},
        stats=variables["stats"],
        scaling=Scaling.of(data.x, pretrained=True),
    )
    return Featurizer(f"pretrained {model}", data.x, partial(outputs, encoder, "features"))
