"""The features that may stand in for invDANN's, and what selections from the same data share."""

import math
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from domi_jax.core.arrays import as_inputs
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.files import user_path
from domi_jax.core.progress import Progress, notices
from domi_jax.core.rows import Inputs, LazyRows, infer_encoding, shift_and_scale, take_rows
from domi_jax.core.types import EncoderLike, FeaturesLike
from domi_jax.data.embedding import embed_photos, embedding_record
from domi_jax.encoders.hub import COMBINATIONS, SHORT_NAMES
from domi_jax.encoders.lookup import find_encoder
from domi_jax.loading.new_rows import NewRows, read_like
from domi_jax.method.invdann import DomainFeatures, Featurizer
from domi_jax.strategies.ridge.model import RidgeModel

FEATURE_NAMES = ("invdann", "raw", "standardised")
RAW_IMAGE_SIDE = 32  # larger images are subsampled to at most this many pixels a side
IMAGE_BYTES_AT_ONCE = 2**26
CACHED_BYTES = 2**28
SCALING_PHOTOS = 128  # on which the spread of each encoder's vectors is measured

Given = TypeVar("Given")


@dataclass(eq=False, repr=False)
class SharedFeatures(DomainFeatures):
    """All that selections from the same data and seed compute only once.

    Attributes:
        lender: of other rows of the same domains. Its invDANN is used in place of a new one.
        ridge_models: the proxy's, by whether they use labels and for how many domains they are.
    """

    lender: "SharedFeatures | None" = None
    ridge_models: dict[tuple[bool, int], RidgeModel] = field(default_factory=dict)
    _last_target: tuple[NewRows, Inputs] | None = None

    def _new_featurizer(self) -> Featurizer:
        """The one that the option `features` asks for."""
        features, data = self.options.features, self.data
        if asks_for_invdann(features):
            if self.lender is not None:
                return replace(self.lender.train_featurizer(), x=data.x)
            if features is not None or data.y is not None:
                return super()._new_featurizer()
            notices.warning(
                "The data has no labels, which invDANN needs, so domains are described by their "
                "mean %s. Pretrained features or your own embeddings may do better.",
                "pixels" if data.x.ndim == 4 else "standardised vectors",
            )
            return _plain_featurizer(data)
        if (embeddings := given_embeddings(features, data)) is not None:
            return Featurizer("embeddings", embeddings, _flat_rows)
        if features == "raw":
            return _raw_featurizer(data)
        if features == "standardised":
            return _standardised_featurizer(data)
        return _pretrained_featurizer(data, cast(EncoderLike, features), self.progress)

    @cached_property
    def row_featurizer(self) -> Featurizer:
        """For strategies that learn from single rows, and so need features that keep the class."""
        if not asks_for_invdann(self.options.features):
            return self.train_featurizer()
        plain = _plain_featurizer(self.data)
        return _cached(plain) if isinstance(plain.x, LazyRows) else plain

    def means(self, distance: str = "mean", with_class: bool = False) -> np.ndarray:
        """`[domains, d]`: the means of level 1's features, or else of `row_featurizer`'s."""
        featurizer = self.row_featurizer if with_class else self.train_featurizer()
        return self.domain_means(featurizer, distance)

    def target_inputs(self, target: NewRows | None) -> Inputs | None:
        """The target's rows as `row_featurizer` takes them. The same target is read only once."""
        if target is None:
            return None
        if self._last_target is None or self._last_target[0] is not target:
            self._last_target = target, read_target(target, self.data, self.options.features).x
        return self._last_target[1]


def asks_for_invdann(features: FeaturesLike | None) -> bool:
    """invDANN's are the default, and the only features that are trained on the labels."""
    return features is None or (isinstance(features, str) and features == "invdann")


def are_raw_fingerprints(features: FeaturesLike | None, data: DomainData) -> bool:
    """Fingerprints are compared as they are if that is asked for, or if invDANN lacks labels."""
    asks_for_raw = isinstance(features, str) and features == "raw"
    return data.kind == "fingerprints" and (asks_for_raw or (features is None and data.y is None))


def check_features(features: FeaturesLike | None) -> None:
    """Refuse a word that names neither built-in features, nor a file, nor an encoder."""
    if not isinstance(features, str) or features in FEATURE_NAMES or _are_embeddings(features):
        return
    if not ("/" in features or features.endswith(".safetensors") or user_path(features).exists()):
        names = [*FEATURE_NAMES, *COMBINATIONS, *SHORT_NAMES, "a hub name or a folder"]
        check_choice("features", features, names)


def check_keeps_class(features: FeaturesLike | None, sampler: str) -> None:
    """For a sampler that learns the labels from single rows. With None it gets plain features."""
    check_features(features)
    if features is not None and asks_for_invdann(features):
        raise DomiError(
            f"{sampler} cannot use {features}'s features, which are trained to forget the class; "
            f"leave {keyword('features')} out, or give embeddings or pretrained weights"
        )


def given_embeddings(features: FeaturesLike | None, data: DomainData) -> Inputs | None:
    """The checked `[rows, d]` that stand in for the rows of `data`, if `features` are such."""
    if not _are_embeddings(features):
        return None
    array, option = _load_if_npy("features", features), keyword("features")
    try:
        embeddings = as_inputs(array)
    except DomiError as error:
        raise DomiError(f"{option}: {error}") from error
    if embeddings.ndim != 2 or len(embeddings) != len(data):
        raise DomiError(f"{option} must have shape [{len(data)}, d], not {embeddings.shape}")
    return embeddings


def read_target(target: NewRows, data: DomainData, features: FeaturesLike | None) -> DomainData:
    """The target's rows, encoded like those of `data`, or like `features` that are embeddings."""
    target = _load_if_npy("target", target)
    if (embeddings := given_embeddings(features, data)) is None:
        return read_like(target, data, role="the target")
    shape = tuple(getattr(target.x if isinstance(target, DomainData) else target, "shape", ()))
    if shape[1:] != embeddings.shape[1:] or not shape[0]:
        raise DomiError(
            f"features are embeddings, so the target must be embeddings too: an array or a "
            f".npy file of shape [rows, {embeddings.shape[1]}]"
        )
    return read_like(target, infer_encoding(embeddings), role="the target")


def _are_embeddings(features: FeaturesLike | None) -> bool:
    """As opposed to the name of some features, or encoders."""
    if isinstance(features, list | tuple) and features:
        return not (isinstance(features[0], str | os.PathLike) or callable(features[0]))
    if isinstance(features, str | os.PathLike):
        return os.fspath(features).endswith(".npy")
    return features is not None and not callable(features)


def _load_if_npy(option: str, given: Given) -> Given | np.ndarray:
    """The array in `given` if that names a .npy file, and otherwise `given` itself."""
    path = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not (isinstance(path, str) and path.endswith(".npy")):
        return given
    try:
        return np.load(user_path(path), mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise DomiError(
            f"cannot read {keyword(option)} {given} as an array of numbers: {error}"
        ) from error


def _raw_featurizer(data: DomainData) -> Featurizer:
    return Featurizer("raw", data.x, _flat_rows, keeps_columns=True, common_unit=True)


def _standardised_featurizer(data: DomainData) -> Featurizer:
    """The rows, with each column of vectors scaled to unit variance."""
    x, embedding_numbers = data.x, data.encoding.embedding_numbers
    scale = shift_and_scale(x, embedding_numbers)[1] if x.ndim == 2 else 1

    def embed(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return _flat_rows(inputs, rows) * scale

    return Featurizer(
        "standardised", x, embed, keeps_columns=True, embedding_numbers=embedding_numbers
    )


def _plain_featurizer(data: DomainData) -> Featurizer:
    return _raw_featurizer(data) if data.x.ndim == 4 else _standardised_featurizer(data)


def _pretrained_featurizer(data: DomainData, given: EncoderLike, progress: Progress) -> Featurizer:
    """The embeddings that a pretrained encoder makes of photos, while the data keeps its pixels."""
    if data.x.ndim != 4:
        raise DomiError(
            f"as {keyword('features')}, pretrained weights need grey or RGB images, not rows "
            f"of shape {data.x.shape[1:]}; for text, give them as {keyword('encoder')}"
        )
    encoder, scale = find_encoder(given), np.ones(1, np.float32)
    if len(encoder.parts) > 1 or encoder.usage.middle_layer:  # the blocks are to weigh alike
        sample = take_rows(data.x, np.arange(0, len(data), -(-len(data) // SCALING_PHOTOS)))
        vectors, _, widths = embed_photos(sample, encoder, data.cache, progress)
        widths = embedding_record(encoder, widths, None, None, data.x.shape[1:]).block_widths
        _, scale = shift_and_scale(vectors, np.repeat(np.arange(len(widths)) + 1, widths))

    def embed(photos: Inputs, rows: np.ndarray) -> np.ndarray:
        return embed_photos(take_rows(photos, rows), encoder, data.cache, progress).vectors * scale

    return _cached(Featurizer(f"pretrained {encoder.name}", data.x, embed, common_unit=True))


def _flat_rows(x: Inputs, rows: np.ndarray) -> np.ndarray:
    """`float32[rows, d]`. Images are read a part at a time, and subsampled."""
    if x.ndim == 2:
        return x[rows].astype(np.float32)
    down, across = (-(-side // RAW_IMAGE_SIDE) for side in x.shape[1:3])
    total_bytes = len(rows) * math.prod(x.shape[1:]) * x.dtype.itemsize
    parts = np.array_split(rows, -(-total_bytes // IMAGE_BYTES_AT_ONCE))
    pixels = np.concatenate([x[part][:, ::down, ::across].astype(np.float32) for part in parts])
    return pixels.reshape(len(rows), -1)


def _cached(featurizer: Featurizer) -> Featurizer:
    """For costly features: those of the data's own rows are kept, up to `CACHED_BYTES`."""
    cache: dict[int, np.ndarray] = {}

    def embed(x: Inputs, rows: np.ndarray) -> np.ndarray:
        if x is not featurizer.x:
            return featurizer.embed(x, rows)
        missing = [row for row in rows.tolist() if row not in cache]
        computed = featurizer.of_rows(np.array(missing)) if missing else ()
        fresh = dict(zip(missing, computed, strict=True))
        features = np.stack([fresh[row] if row in fresh else cache[row] for row in rows.tolist()])
        if (len(cache) + len(fresh)) * features[0].nbytes <= CACHED_BYTES:
            cache.update(fresh)
        return features

    return replace(featurizer, embed=embed)
