"""A user's function as an encoder, and the check that it is still the one of training.

Its code cannot tell that, since it may hold a fitted model or read a file. So it is given a few
*probes*, and a model stores a *sketch* of their embeddings. The probes are made up, so that a
stored model holds none of the user's texts or photos.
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
from domi_jax.core.pooling import FEWEST_LEARNT_ROWS
from domi_jax.core.threads import one_blas_thread
from domi_jax.encoders.base import Encoder

PROBES = 8
_PROBE_VOCABULARY = 256  # the commonest words of the user's texts
_MAX_WORD_LENGTH = 16  # characters; a text without spaces is one word
_SAMPLED_TEXTS = 5000  # in which words are counted
_SKETCH_WIDTH = 8  # numbers for each probe
# The share by which sketches may differ. Only unchanged code gets room for other hardware.
_SAME_CODE_TOLERANCE, _CHANGED_CODE_TOLERANCE = 1e-2, 1e-4


class FunctionEncoder(Encoder):
    is_function = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self.name, self.checksum = name_of(function), fingerprint(function)

    def __call__(self, inputs: Sequence[Any]) -> np.ndarray:
        with one_blas_thread.lifted():
            output = self._function(inputs if isinstance(inputs[0], str) else np.stack(inputs))
        vectors = to_numpy(output.toarray() if hasattr(output, "toarray") else output)
        has_right_shape = vectors.ndim == 2 and len(vectors) == len(inputs) and vectors.size
        if not has_right_shape or vectors.dtype.kind not in "biuf":
            raise DomiError(
                f"the encoder {self.name} must give numbers of shape [{len(inputs)}, d] for "
                f"{len(inputs)} inputs, not {vectors.dtype} of shape {vectors.shape}"
            )
        with np.errstate(over="ignore"):
            return vectors.astype(np.float32)


def with_probes(embedding: Embedding, function: Encoder, texts: Sequence[str]) -> Embedding:
    """`embedding` with probes, unless the function fails on them, is constant, or is random."""
    probed = replace(embedding, probe_texts=_made_up_texts(texts))
    sketch, repeated = _sketch(probed, function), _sketch(probed, function)
    if sketch is None or not np.ptp(sketch, axis=0).any():
        return embedding
    if not _agree(sketch, repeated, _SAME_CODE_TOLERANCE):
        return embedding
    return replace(probed, probe_sketch=tuple(sketch.ravel().tolist()))


def check_function(stored: Embedding, function: Encoder) -> None:
    """Refuse a function that is not the `stored` one: by its probes, or else by its code."""
    same_code = function.checksum == stored.checksum
    if stored.probe_sketch:
        stored_sketch = np.reshape(stored.probe_sketch, (PROBES, -1))
        tolerance = _SAME_CODE_TOLERANCE if same_code else _CHANGED_CODE_TOLERANCE
        if not _agree(stored_sketch, _sketch(stored, function), tolerance):
            raise DomiError(
                f"the function {function.name} gives other vectors than {stored.encoder} did in "
                "training; give it as it was then, with all that it had learnt, or train again"
            )
    elif not same_code and function is not stored.given:
        raise DomiError(
            f"the function {function.name} is not as {stored.encoder} was in training; give it as "
            "it was then, or train again. If you know that its vectors are the same, predict "
            "from an array of them"
        )


def _made_up_texts(texts: Sequence[str]) -> tuple[str, ...]:
    """The commonest words in a random order, in texts of 2, 4, 8, … words.

    They are stored with the model, so a word of only a text or two, such as a name, is left out.
    """
    sample = texts[:: len(texts) // _SAMPLED_TEXTS + 1]
    words_of = (dict.fromkeys(word[:_MAX_WORD_LENGTH] for word in text.split()) for text in sample)
    commonest = Counter(word for words in words_of for word in words).most_common(_PROBE_VOCABULARY)
    if not (words := sorted(word for word, count in commonest if count >= FEWEST_LEARNT_ROWS)):
        return ()
    random = np.random.RandomState(0)
    return tuple(" ".join(random.choice(words, 2 ** (probe + 1))) for probe in range(PROBES))


def _made_up_photos(shape: tuple[int, ...]) -> np.ndarray:
    """Noise, each under a tint of its own. `RandomState` draws the same in every NumPy."""
    random = np.random.RandomState(0)
    tints = random.randint(128, size=(PROBES, 1, 1, 3), dtype=np.uint8)
    return tints + random.randint(128, size=(PROBES, *shape[:2], 3), dtype=np.uint8)


def _sketch(embedding: Embedding, function: Encoder) -> np.ndarray | None:
    """A random projection of the probes' embeddings, which keeps their distances, or None."""
    probes = embedding.probe_texts if embedding.texts else _made_up_photos(embedding.photo_shape)
    try:
        vectors = function(list(probes))
    except Exception:  # the user's code may raise anything for inputs that it was not made for
        return None
    if vectors.shape[1] != embedding.width or not np.isfinite(vectors).all():
        return None
    return vectors @ np.random.RandomState(0).normal(size=(embedding.width, _SKETCH_WIDTH))


def _agree(sketch: np.ndarray, other: np.ndarray | None, tolerance: float) -> bool:
    if other is None:
        return False
    return bool(np.linalg.norm(sketch - other) <= tolerance * np.linalg.norm(sketch))
