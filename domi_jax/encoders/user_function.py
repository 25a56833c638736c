"""Whether a user's function is still the same: by its vectors of a few made-up inputs.

Its code does not tell, since it may hold a fitted model or read a file. The inputs are made up so
that a stored model holds none of the user's texts or photos.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core.arrays import to_numpy
from domi_jax.core.encoding import Embedding
from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import fingerprint, name_of
from domi_jax.encoders.base import Encoder

PROBES = 8
_WORDS = 256
_LONGEST_WORD = 16  # characters; a text without spaces is one word
_SAMPLE = 5000
_NUMBERS_A_PROBE = 8
# The share by which vectors may differ. Only unchanged code gets room for other hardware.
_ROUNDING = {"same code": 1e-2, "other code": 1e-4}


class FunctionEncoder(Encoder):
    is_function = True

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


def with_probes(record: Embedding, function: Encoder, texts: Sequence[str]) -> Embedding:
    """Without any, if the function refuses them, gives them one vector, or is random."""
    probed = replace(record, probe_texts=_made_up_texts(texts))
    sketch, again = (_sketch(probed, function) for _ in range(2))
    if sketch is None or not np.ptp(sketch, axis=0).any() or not _agree(sketch, again, "same code"):
        return record
    return replace(probed, probe_sketch=tuple(sketch.ravel().tolist()))


def check_function(stored: Embedding, function: Encoder) -> None:
    code = "same code" if function.checksum == stored.checksum else "other code"
    if stored.probe_sketch:
        if not _agree(
            np.reshape(stored.probe_sketch, (PROBES, -1)), _sketch(stored, function), code
        ):
            raise DomiError(
                f"the function {function.name} gives other vectors than {stored.encoder} did in "
                "training; give it as it was then, with all that it had learnt, or train again"
            )
    elif code == "other code" and function is not stored.given:
        raise DomiError(
            f"the function {function.name} is not as {stored.encoder} was in training; give it as "
            "it was then, or train again. If you know that its vectors are the same, predict "
            "from an array of them"
        )


def _made_up_texts(texts: Sequence[str]) -> tuple[str, ...]:
    """The commonest words in a random order, in texts that are ever longer."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    counts = Counter(word[:_LONGEST_WORD] for text in sample for word in text.split())
    if not (words := sorted(word for word, _ in counts.most_common(_WORDS))):
        return ()
    random = np.random.RandomState(0)
    return tuple(" ".join(random.choice(words, 2 ** (at + 1))) for at in range(PROBES))


def _made_up_photos(shape: tuple[int, ...]) -> np.ndarray:
    """Noise, each under a tint of its own. `RandomState` draws the same in every NumPy."""
    random = np.random.RandomState(0)
    tints = random.randint(128, size=(PROBES, 1, 1, 3), dtype=np.uint8)
    return tints + random.randint(128, size=(PROBES, *shape[:2], 3), dtype=np.uint8)


def _sketch(record: Embedding, function: Encoder) -> np.ndarray | None:
    """`[probes, few]`: a random projection keeps the distances between vectors."""
    inputs = list(record.probe_texts) if record.texts else _made_up_photos(record.photo_shape)
    try:
        vectors = function(inputs)
    except Exception:  # the user's code may raise anything for inputs that it was not made for
        return None
    if vectors.shape[1] != record.width or not np.isfinite(vectors).all():
        return None
    return vectors @ np.random.RandomState(0).normal(size=(record.width, _NUMBERS_A_PROBE))


def _agree(sketch: np.ndarray, other: np.ndarray | None, code: str) -> bool:
    if other is None:
        return False
    return bool(np.linalg.norm(sketch - other) <= _ROUNDING[code] * np.linalg.norm(sketch))
