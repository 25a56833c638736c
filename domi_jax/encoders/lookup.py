"""Frozen encoders of photos and text. JAX is imported only once a pretrained one is named."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from domi_jax.core.encoding import Embedding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.user_function import FunctionEncoder, check_function


def find_encoder(given: Any, revision: str | None = None) -> Encoder:
    """From a short name, a hub name, a folder or a function."""
    if isinstance(given, Encoder):
        return given
    if callable(given):
        return FunctionEncoder(given)
    if not isinstance(given, str | os.PathLike):
        raise DomiError(
            f"{keyword('encoder')} must be a name, a folder or a function, not {given!r:.60}"
        )
    name = ModelFiles.of(given).name
    path = Path(name)
    files = [path, *path.glob("*"), *path.glob("*/config.json")] if path.is_absolute() else []
    states = (file.stat() for file in files if file.exists())
    return _opened(name, revision, tuple((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states))


def stored_encoder(stored: Embedding, given: Any = None) -> Encoder:
    """The one that made the vectors of some data or of a model, or `given` if that is the same.

    It is used as it was then.
    """
    if given is None and (given := stored.given) is None and stored.own:
        raise DomiError(
            f"training embedded its rows with your function {stored.encoder}, which no file can "
            f"hold; in Python, give it again: Result.load(path, encoder={stored.encoder})"
        )
    if given is None and Path(stored.encoder).is_absolute() and not Path(stored.encoder).exists():
        raise DomiError(
            f"training used the encoder in {stored.encoder}, which is gone; say where it is now "
            f"with {keyword('encoder')}"
        )
    by_name = isinstance(given, str) and ModelFiles.of(given).name == stored.encoder
    revision = stored.revision if given is None or by_name else None
    encoder = find_encoder(stored.encoder if given is None else given, revision)
    if encoder.is_function and stored.own:
        check_function(stored, encoder)
    elif encoder.checksum != stored.checksum:
        raise DomiError(
            f"the weights or settings of the encoder {encoder.name} are not those of training "
            f"({stored.encoder}, checksum {stored.checksum[:12]}); give those with "
            f"{keyword('encoder')}, or train again"
        )
    return encoder.used_as(stored.usage)


@lru_cache(2)  # they hold their weights, and their compiled programs go with them
def _opened(name: str, revision: str | None, state_of_files: tuple[Any, ...]) -> Encoder:
    from domi_jax.encoders.architectures import open_pretrained

    return open_pretrained(ModelFiles(name, revision))
