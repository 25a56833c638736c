"""The vectors that an encoder makes of photos, while the data keeps its pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.rows import Inputs, rows_of
from domi_jax.data.embedded import embed_photos
from domi_jax.encoders import find_encoder
from domi_jax.encoders.architectures import architecture_of
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.resnet_weights import RESNETS, load_pretrained
from domi_jax.learners.config import TrainConfig, check_pretrained_input, tell_of_own_size
from domi_jax.learners.network.feed import Scaling
from domi_jax.learners.network.trained import FrozenBody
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
        if not callable(self.encoder):
            files = ModelFiles.of(self.encoder)
            if architecture_of(files) in RESNETS:
                return self._at_own_size(x, files)
        encoder = find_encoder(self.encoder)

        def embed(photos: Inputs, rows: np.ndarray) -> np.ndarray:
            return embed_photos(rows_of(photos, rows), encoder, True, setting.progress)[0]

        return remembering(Featurizer(f"pretrained {encoder.name}", x, embed, one_unit=True))

    def _at_own_size(self, x: Inputs, files: ModelFiles) -> Featurizer:
        """Seeded selections depend on these features, so they stay as they have been."""
        tell_of_own_size("features", x.shape[1:])
        check_pretrained_input(x.shape[1:])
        model, variables = load_pretrained(files)
        config, shape = TrainConfig(model, precision="float32"), (*x.shape[1:3], 3)
        params, scaling = {"encoder": variables["params"]}, Scaling.of(x, pretrained=True)
        body = FrozenBody(config, shape, params, variables["stats"], scaling)
        return remembering(Featurizer(f"pretrained {model}", x, body.embed))
