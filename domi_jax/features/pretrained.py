"""The features of a pretrained ResNet."""

from dataclasses import dataclass
from functools import partial

from domi_jax.features.base import Features, Featurizer, Setting, remembering
from domi_jax.models.pretrained import load_pretrained
from domi_jax.training.config import TrainConfig, check_pretrained_input
from domi_jax.training.feed import Scaling
from domi_jax.training.result import Result, outputs


@dataclass(frozen=True)
class Pretrained(Features):
    """`weights` is a hub name, a folder or a safetensors file."""

    weights: str

    def make(self, setting: Setting) -> Featurizer:
        x = setting.data.x
        check_pretrained_input(x.shape[1:])
        model, variables = load_pretrained(self.weights)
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
