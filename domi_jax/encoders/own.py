"""A user's function as an encoder."""

from collections.abc import Callable
from typing import Any

import numpy as np

from domi_jax.core.arrays import to_numpy
from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import fingerprint, name_of
from domi_jax.encoders.base import Encoder


class OwnEncoder(Encoder):
    own = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self.name, self.checksum = name_of(function), fingerprint(function)

    def __call__(self, inputs: Any) -> np.ndarray:
        answer = self._function(inputs if isinstance(inputs[0], str) else np.stack(inputs))
        vectors = to_numpy(answer.toarray() if hasattr(answer, "toarray") else answer)
        fits = vectors.ndim == 2 and len(vectors) == len(inputs) and vectors.size
        if not fits or vectors.dtype.kind not in "biuf":
            raise DomiError(
                f"the encoder {self.name} must give numbers of shape [{len(inputs)}, d] for "
                f"{len(inputs)} inputs, not {vectors.dtype} of shape {vectors.shape}"
            )
        with np.errstate(over="ignore"):
            return vectors.astype(np.float32)
