"""The vectors that an encoder makes of photos, while the data keeps its pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.rows import Inputs, take_rows
from domi_jax.data.embedding import embed_photos
from domi_jax.encoders.lookup import find_encoder
from domi_jax.strategies.features.base import Features, Featurizer, Setting, remembering


@dataclass(frozen=True)
class Pretrained(Features):
    """`encoder` is a short name, a hub name, a folder, a safetensors file or a function."""

    encoder: Any

    def make(self, setting: Setting) -> Featurizer:
        x = setting.data.x
        if x.ndim != 4:
            raise DomiError(
                f"as {keyword('features')}, pretrained weights need grey or RGB images, not rows "
                f"of shape {x.shape[1:]}; for text, give them as {keyword('encoder')}"
            )
        encoder = find_encoder(self.encoder)

        def embed(photos: Inputs, rows: np.ndarray) -> np.ndarray:
            some = take_rows(photos, rows)
            return embed_photos(some, encoder, setting.data.cache, setting.progress)[0]

        return remembering(Featurizer(f"pretrained {encoder.name}", x, embed, one_unit=True))
