"""What every encoder offers, and the two ways of bringing a photo to an encoder's size."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from PIL import Image

from domi_jax.core.encoding import EncoderUsage

# Photos are brought to one of a few proportions, since each needs a compiled program of its own.
_RATIO_STEP = 4 / 3  # its powers hold 4:3 and 16:9, and lie within 15% of any other ratio
_MAX_RATIO_STEPS = 5  # up to 4.2:1


@dataclass(frozen=True)
class Whole:
    """Resizes all of a photo, nearly in its own proportions, to about `short_side`² pixels.

    The new sides are multiples of `step`, which is the network's patch size or stride.
    """

    short_side: int
    step: int
    resample: Image.Resampling

    @property
    def decoded_side(self) -> int:
        """The smallest short side to which a JPEG may be reduced as it is decoded."""
        return self.short_side

    def __call__(self, photo: Image.Image) -> np.ndarray:
        steps = round(math.log(photo.width / photo.height, _RATIO_STEP))
        stretch = _RATIO_STEP ** (min(max(steps, -_MAX_RATIO_STEPS), _MAX_RATIO_STEPS) / 2)
        width, height = (
            self.step * max(1, round(self.short_side * factor / self.step))
            for factor in (stretch, 1 / stretch)
        )
        return np.asarray(photo.convert("RGB").resize((width, height), self.resample))


@dataclass(frozen=True)
class Crop:
    """Resizes a photo's short side to `short_side`, and keeps a centre of `size` (h, w)."""

    short_side: int
    size: tuple[int, int]
    resample: Image.Resampling

    @property
    def decoded_side(self) -> int:
        return 2 * self.short_side

    def __call__(self, photo: Image.Image) -> np.ndarray:
        """Only the centre is resized, so a long, thin photo takes no more memory."""
        edges = []
        for side, cropped in zip(photo.size, self.size[::-1], strict=True):
            resized = max(side * self.short_side // min(photo.size), cropped)
            start = (resized - cropped) // 2
            edges.append((start * side / resized, (start + cropped) * side / resized))
        (left, right), (top, bottom) = edges
        box = left, top, right, bottom
        return np.asarray(photo.convert("RGB").resize(self.size[::-1], self.resample, box))


Framing = Whole | Crop
"""Its `repr` is part of the cache's keys, so a new name for a class or a field would miss them."""


class Encoder:
    """Turns a list of texts, or of uint8 photos `[h, w, 3]`, into float32 `[n, d]`.

    Attributes:
        checksum: changes with its weights and its preprocessing.
        revision: the commit on the hub that its files came from.
        reads: the kind of inputs. A user's function has None, and gets whichever the data holds.
        crop: the crop that its files prescribe. Without one it gets photos as `load` reads them.
        step: the sides of its photos must be multiples of this.
        faster_with: an option that the user could have given, which would speed it up.
        has_int8: it can compute in 8 bits.
        has_middle_layer: it can also give a middle layer's patches.
        is_function: it is a user's function, whose checksum cannot see all that it depends on.
    """

    name: str
    checksum: str
    revision: str | None = None
    reads: Literal["text", "photos"] | None = None
    crop: Crop | None = None
    step: int = 1
    usage: EncoderUsage = EncoderUsage()
    faster_with: str = ""
    has_int8: ClassVar[bool] = False
    has_middle_layer: ClassVar[bool] = False
    is_function: bool = False

    def __call__(self, inputs: Sequence[Any]) -> np.ndarray:
        raise NotImplementedError

    @property
    def parts(self) -> tuple["Encoder", ...]:
        """The encoders that each give one block of its vectors."""
        return (self,)

    @property
    def inputs_per_call(self) -> int:
        """How many inputs are embedded between two writes to the cache."""
        return 64

    @property
    def framing(self) -> Framing | None:
        """How a photo is brought to the size that this encoder takes."""
        if self.crop and self.usage.whole_photo:
            return Whole(math.isqrt(math.prod(self.crop.size)), self.step, self.crop.resample)
        return self.crop

    def used_as(self, usage: EncoderUsage) -> Self:
        if usage == self.usage:
            return self
        other = copy.copy(self)
        other.usage = usage
        return other

    def check_texts(self, texts: list[str], place: str, max_unknown: float) -> None:
        """Warn of texts that will be cut short or that the vocabulary lacks, cached or not.

        They are refused if more than the share `max_unknown` of them cannot be read.
        """
