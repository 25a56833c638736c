"""Finding an encoder: the one that a user names, or the one that a model was trained with."""

import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import cast

from domi_jax.core.encoding import MIDDLE_SUFFIX, Embedding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.types import EncoderLike, OneEncoderLike
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.hub import COMBINATIONS, ModelFiles, is_short_name
from domi_jax.encoders.side_by_side import SideBySide
from domi_jax.encoders.user_function import FunctionEncoder, check_function


def find_encoder(given: EncoderLike) -> Encoder:
    """From a short name, a hub name, a folder or a function, or from a list of those."""
    if not (parts := list(map(_find_one, _members(given)))):
        raise DomiError(f"{keyword('encoder')} must name at least one encoder")
    return SideBySide(parts) if len(parts) > 1 else parts[0]


def _members(given: EncoderLike) -> list[OneEncoderLike]:
    """The single encoders that `given` stands for."""
    if isinstance(given, Encoder):
        return list(given.parts)
    if isinstance(given, list | tuple):
        return [member for each in given for member in _members(each)]
    if isinstance(given, str) and is_short_name(given, COMBINATIONS):
        return list(COMBINATIONS[given])
    return [cast(OneEncoderLike, given)]


def _find_one(given: OneEncoderLike, revision: str | None = None) -> Encoder:
    if isinstance(given, Encoder):
        return given
    if callable(given):
        return FunctionEncoder(given)
    if not isinstance(given, str | os.PathLike):
        raise DomiError(
            f"{keyword('encoder')} must be a name, a folder or a function, not {given!r:.60}"
        )
    name = _model_name(given)
    encoder = _open_pretrained(name, revision, _file_states(Path(name)))
    if not os.fspath(given).endswith(MIDDLE_SUFFIX):
        return encoder
    if not encoder.has_middle_layer:
        raise DomiError(f"{MIDDLE_SUFFIX} is for DINOv2, and not for {name}")
    return encoder.used_as(replace(encoder.usage, middle_layer=True))


def _model_name(given: PathLike) -> str:
    return ModelFiles.of(os.fspath(given).removesuffix(MIDDLE_SUFFIX)).name


def stored_encoder(stored: Embedding, given: EncoderLike | None = None) -> Encoder:
    """The encoder that made the embeddings of some data or of a model, used as it was then.

    `given` says where it is now, and is refused unless it is the same encoder.
    """
    records = stored.parts or (stored,)

    def one_for_each(encoders: EncoderLike | None) -> list[OneEncoderLike] | list[None]:
        if encoders is None:
            return [None] * len(records)
        if len(members := _members(encoders)) != len(records):
            raise DomiError(
                f"training used {stored.encoder}, so {keyword('encoder')} must name "
                + (f"those {len(records)}, in that order" if stored.parts else "that one alone")
            )
        return members

    places = zip(records, one_for_each(stored.given), one_for_each(given), strict=True)
    parts = [_stored_one(replace(record, given=known), new) for record, known, new in places]
    return SideBySide(parts) if stored.parts else parts[0]


def _stored_one(stored: Embedding, given: OneEncoderLike | None) -> Encoder:
    if given is None:
        given = cast(OneEncoderLike | None, stored.given)
    if given is None and stored.own:
        raise DomiError(
            f"training embedded its rows with your function {stored.encoder}, which no file can "
            f"hold; in Python, give it again: Result.load(path, encoder={stored.encoder})"
        )
    if given is None and Path(stored.encoder).is_absolute() and not Path(stored.encoder).exists():
        raise DomiError(
            f"training used the encoder in {stored.encoder}, which is gone; say where it is now "
            f"with {keyword('encoder')}"
        )
    by_name = isinstance(given, str) and _model_name(given) == stored.encoder
    revision = stored.revision if given is None or by_name else None
    encoder = _find_one(stored.encoder if given is None else given, revision)
    if encoder.is_function and stored.own:
        check_function(stored, encoder)
    elif encoder.checksum != stored.checksum:
        raise DomiError(
            f"the weights or settings of the encoder {encoder.name} are not those of training "
            f"({stored.encoder}, checksum {stored.checksum[:12]}); give those with "
            f"{keyword('encoder')}, or train again"
        )
    return encoder.used_as(stored.usage)


def _file_states(path: Path) -> tuple[tuple[int, int, int], ...]:
    """The sizes and times of a local model's files. A model from the hub has none."""
    files = [path, *path.glob("*"), *path.glob("*/config.json")] if path.is_absolute() else []
    states = (file.stat() for file in files if file.exists())
    return tuple((state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states)


@lru_cache(3)  # few, since each keeps its weights and its compiled programs in memory
def _open_pretrained(name: str, revision: str | None, file_states: Hashable) -> Encoder:
    """`file_states` is only a key of the cache, so that files which have changed are read again."""
    files = ModelFiles(name, revision)
    encoder_class = _encoder_class(files)
    try:
        return encoder_class(files)
    except DomiError as error:
        if files.name in str(error):
            raise
        raise DomiError(f"{files.name} cannot be used as an encoder: {error}") from error
    except OSError as error:
        raise DomiError(f"cannot read {error.filename}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DomiError(f"{files.name} cannot be used as an encoder: {cause}") from error


def _encoder_class(files: ModelFiles) -> Callable[[ModelFiles], Encoder]:
    # These import JAX, which a user's function does not need.
    from domi_jax.encoders.photos import Dinov2, PretrainedResNet
    from domi_jax.encoders.resnet_weights import RESNETS
    from domi_jax.encoders.text import SentenceEncoder

    architectures: dict[str, Callable[[ModelFiles], Encoder]] = {
        "dinov2": Dinov2,
        "dinov2_with_registers": Dinov2,
        "bert": SentenceEncoder,
        **dict.fromkeys(RESNETS, PretrainedResNet),
    }
    config = files.read_json("config.json")
    if not isinstance(config, dict):  # torchvision saves a ResNet's weights without a config
        files.weights()
        return PretrainedResNet
    name = str(config.get("model_type") or config.get("architecture"))
    if name not in architectures:
        raise DomiError(
            f"{files.name} has the architecture {name}, and the encoders here are "
            f"{', '.join(architectures)}; for any other, give a function as the encoder"
        )
    return architectures[name]
