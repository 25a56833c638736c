"""The vectors that an encoder makes of photos, while the data keeps its pixels."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.model_files import ModelFiles
from domi_jax.core.rows import rows_of
from domi_jax.data.embedded import embed_photos
from domi_jax.embedding import find_encoder
from domi_jax.embedding.pretrained import architecture_of
from domi_jax.features.base import Features, Featurizer, Setting, remembering
from domi_jax.models.pretrained import RESNETS, load_pretrained
from domi_jax.training.config import TrainConfig, check_pretrained_input, tell_of_own_size
from domi_jax.training.feed import Inputs, Scaling
from domi_jax.training.result import Result, outputs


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
        encoder = Result(
            backbone="none",
            config=TrainConfig(model, precision="float32"),
            input_shape=(*x.shape[1:3], 3),
            class_names=[],
            best_epoch=None,
            history=[],
            params={"encoder": variables["params"], "classes": {}},
            stats=variables["stats"],
            scaling=Scaling.of(x, pretrained=True),
        )
        embed = partial(outputs, encoder, "features")
        return remembering(Featurizer(f"pretrained {model}", x, embed))
