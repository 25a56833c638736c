"""Which encoder a model's files hold."""

from collections.abc import Callable

from domi_jax.core.errors import DomiError
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.photos import Dinov2, PretrainedResNet
from domi_jax.encoders.resnet_weights import RESNETS
from domi_jax.encoders.text import SentenceEncoder

ARCHITECTURES: dict[str, Callable[[ModelFiles], Encoder]] = {
    "dinov2": Dinov2,
    "dinov2_with_registers": Dinov2,
    "bert": SentenceEncoder,
    **dict.fromkeys(RESNETS, PretrainedResNet),
}


def architecture_of(files: ModelFiles) -> str:
    """Weights without a config are taken for a ResNet's, which torchvision saves so."""
    config = files.settings("config.json")
    if not isinstance(config, dict):
        files.weights()
        return RESNETS[0]
    name = str(config.get("model_type") or config.get("architecture"))
    if name not in ARCHITECTURES:
        raise DomiError(
            f"{files.name} has the architecture {name}, and the encoders here are "
            f"{', '.join(ARCHITECTURES)}; for any other, give a function as the encoder"
        )
    return name


def open_pretrained(files: ModelFiles) -> Encoder:
    kind = ARCHITECTURES[architecture_of(files)]
    try:
        return kind(files)
    except DomiError as error:
        if files.name in str(error):
            raise
        raise DomiError(f"{files.name} cannot be used as an encoder: {error}") from error
    except OSError as error:
        raise DomiError(f"cannot read {error.filename}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DomiError(f"{files.name} cannot be used as an encoder: {cause}") from error
