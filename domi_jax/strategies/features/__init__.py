"""Rows in, vectors out. Each way of making features is a `Features`."""

import os
from pathlib import Path
from typing import Any

from domi_jax.core.data import DomainData
from domi_jax.core.errors import check_choice
from domi_jax.core.progress import notices
from domi_jax.encoders.hub import SHORT_NAMES
from domi_jax.strategies.features.base import Features, Featurizer, Setting
from domi_jax.strategies.features.invdann import InvDann
from domi_jax.strategies.features.plain import Embeddings, Raw, Standardised, plain_for
from domi_jax.strategies.features.pretrained import Pretrained

FEATURES = {"invdann": InvDann(), "raw": Raw(), "standardised": Standardised()}


class Usual(InvDann):
    """invDANN's, or without labels the rows themselves."""

    def make(self, setting: Setting) -> Featurizer:
        if setting.data.y is not None:
            return super().make(setting)
        notices.warning(
            "The data has no labels, which invDANN needs, so domains are described by their "
            "mean %s. Pretrained features or your own embeddings may do better.",
            "pixels" if setting.data.x.ndim == 4 else "standardised vectors",
        )
        return plain_for(setting.data).make(setting)

    def default_options(self, data: DomainData) -> dict[str, Any]:
        return Raw().default_options(data) if data.y is None else {}


def find_features(choice: Any) -> Features:
    """From a name, a path, an array, a function, or None."""
    if choice is None:
        return Usual()
    if callable(choice):
        return Pretrained(choice)
    if not isinstance(choice, str | os.PathLike) or os.fspath(choice).endswith(".npy"):
        return Embeddings(choice)
    if isinstance(choice, str):
        if choice in FEATURES:
            return FEATURES[choice]
        if not ("/" in choice or choice.endswith(".safetensors") or Path(choice).exists()):
            check_choice("features", choice, [*FEATURES, *SHORT_NAMES, "a hub name or a folder"])
    return Pretrained(os.fspath(choice))
