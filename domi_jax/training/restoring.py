"""The parts of a `Result`, rebuilt from its file."""

from typing import TYPE_CHECKING, Any

import numpy as np

from domi_jax.core.array_trees import nested, tensors_under
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.types import EncoderLike
from domi_jax.encoders.lookup import stored_encoder
from domi_jax.learners import ESTIMATORS
from domi_jax.learners.adapting.blend import Blend
from domi_jax.learners.adapting.centring import Centring
from domi_jax.learners.adapting.model import AdaptedModel, CentredModel
from domi_jax.learners.base import Model
from domi_jax.learners.config import TrainConfig, check_model
from domi_jax.learners.estimator import ArrayModel
from domi_jax.legacy.models import encoding_with_reader

if TYPE_CHECKING:
    import flax.linen as nn

    from domi_jax.backbones import Backbone


def restored_encoding(
    document: dict[str, Any], encoder: EncoderLike | None, path: PathLike
) -> Encoding:
    encoding = encoding_with_reader(document)
    if encoder is None:
        return encoding
    if encoding.embedding is None:
        raise DomiError(f"{path} was trained without an encoder; give none")
    return encoding.with_encoder(stored_encoder(encoding.embedding, encoder))


def restored_model(
    tensors: dict[str, np.ndarray],
    description: dict[str, Any],
    config: TrainConfig,
    backbone: "Backbone | None",
    path: PathLike,
) -> Model:
    """The reverse of `Model.stored`."""
    tree = nested(tensors)
    if adapted := description["adapted"]:
        plain = description | {"adapted": None}
        centred_tensors = tensors_under("centred/", tensors)
        centred = restored_model(
            centred_tensors, plain | adapted["centred"], config, backbone, path
        )
        centring = Centring(adapted["form"], table_width=adapted["table_width"], **tree["centring"])
        return AdaptedModel(
            restored_model(tensors, plain, config, backbone, path),
            CentredModel(centred, centring),
            Blend(**adapted["blend"]),
        )
    if arrays := tree.get("arrays"):
        return ArrayModel(ESTIMATORS[description["backbone"]], arrays, description["class_names"])
    from domi_jax.learners.network.trained import TrainedNetwork  # JAX is slow to import

    return TrainedNetwork.restored(tensors, description, config, backbone, path)


def restored_config(
    stored: dict[str, Any], module: "nn.Module | None", path: PathLike
) -> TrainConfig:
    """A user's own object is stored as "name#fingerprint", so a module must be given again."""
    check_model(module)
    name, needs_module, _ = (stored["model"] or "").partition("#")
    has_module = not isinstance(module, str | None)
    if needs_module and not has_module:
        raise DomiError(
            f"{path} holds the weights of your module {name}; load it with "
            f"Result.load(path, model={name}(...))"
        )
    if has_module and not needs_module:
        raise DomiError(f"{path} holds the weights of a {name}; give no model")
    # Predictions need neither a function to augment with nor a mapping of class weights.
    options = {key: value for key, value in stored.items() if "#" not in str(value)}
    options["model"] = module if needs_module else name or None
    options["spurious"] = tuple(stored.get("spurious", ())) or None
    return TrainConfig(**options)
