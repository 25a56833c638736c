"""What every encoder offers."""

import copy
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from PIL import Image

from domi_jax.core.encoding import EncoderUsage

# Photos are brought to one of a few proportions, since each needs a compiled program of its own.
_RATIO_STEP = 4 / 3  # its powers hold 4:3 and 16:9, and lie within 15% of any other ratio
_MOST_STEPS = 5  # up to 4.2:1


@dataclass(frozen=True)
class Whole:
    """All of a photo, nearly in its own shape and about as large as a square of `short_side`.

    Its sides are multiples of `step`, which is a patch or a stride.
    """

    short_side: int
    step: int
    resample: Image.Resampling

    @property
    def decoded_side(self) -> int:
        """The least short side to which a JPEG may be reduced as it is decoded."""
        return self.short_side

    def __call__(self, photo: Image.Image) -> np.ndarray:
        steps = round(math.log(photo.width / photo.height, _RATIO_STEP))
        stretch = _RATIO_STEP ** (min(max(steps, -_MOST_STEPS), _MOST_STEPS) / 2)
        width, height = (
            self.step * max(1, round(self.short_side * factor / self.step))
            for factor in (stretch, 1 / stretch)
        )
        return np.asarray(photo.convert("RGB").resize((width, height), self.resample))


@dataclass(frozen=True)
class Crop:
    """The centre, of `size` (height, width), of a photo whose short side is `short_side`."""

    short_side: int
    size: tuple[int, int]
    resample: Image.Resampling

    @property
    def decoded_side(self) -> int:
        return 2 * self.short_side

    def __call__(self, photo: Image.Image) -> np.ndarray:
        """Only the centre is resized, so a long, thin photo takes no more memory."""
        edges = []
        for side, kept in zip(photo.size, self.size[::-1], strict=True):
            resized = max(side * self.short_side // min(photo.size), kept)
            start = (resized - kept) // 2
            edges.append((start * side / resized, (start + kept) * side / resized))
        (left, right), (top, bottom) = edges
        box = left, top, right, bottom
        return np.asarray(photo.convert("RGB").resize(self.size[::-1], self.resample, box))


Framing = Whole | Crop


class Encoder:
    """Turns a list of texts, or of uint8 photos `[h, w, 3]`, into float32 `[n, d]`.

    Attributes:
        reads: None for a user's function, which gets whichever the data holds.
        checksum: changes with its weights and its preprocessing.
        crop: the one that its files prescribe. Without one it gets photos as `load` reads them.
        step: of which the sides of its photos are multiples.
        at_once: how many inputs are embedded between two writes to the cache.
        has_int8: it can compute in 8 bits.
        faster_with: an option that the user could have given, which would speed it up.
        own: it is a user's function, whose checksum cannot see all that it depends on.
    """

    name: str
    checksum: str
    revision: str | None = None
    reads: Literal["text", "photos"] | None = None
    crop: Crop | None = None
    step: int = 1
    usage: EncoderUsage = EncoderUsage()
    at_once: int = 64
    faster_with: str = ""
    has_int8: ClassVar[bool] = False
    is_function: ClassVar[bool] = False

    def __call__(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    @property
    def framing(self) -> Framing | None:
        """How a photo is brought to the size that it takes."""
        if self.crop and self.usage.whole_photo:
            return Whole(math.isqrt(math.prod(self.crop.size)), self.step, self.crop.resample)
        return self.crop

    def used_as(self, usage: EncoderUsage) -> Self:
        if usage == self.usage:
            return self
        other = copy.copy(self)
        other.usage = usage
        return other

    def check_texts(self, texts: list[str], place: str, most_lost: float) -> None:
        """Says what it will lose of these texts, whether or not they are cached.

        It refuses them if it cannot read more than the share `most_lost`.
        """
