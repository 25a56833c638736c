"""What every encoder offers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Crop:
    """The centre, of `size` (height, width), of a photo whose short side is `short_side`."""

    short_side: int
    size: tuple[int, int]
    resample: Image.Resampling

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


class Encoder:
    """Turns a list of texts, or uint8 photos `[n, h, w, 3]`, into float32 `[n, d]`.

    Attributes:
        reads: None for a user's function, which gets whichever the data holds.
        checksum: changes with its weights and its preprocessing.
        crop: how it wants its photos. Without one it gets them as `load` reads them.
        at_once: how many inputs are embedded between two writes to the cache.
        own: it is a user's function, whose checksum cannot see all that it depends on.
    """

    name: str
    checksum: str
    revision: str | None = None
    reads: Literal["text", "photos"] | None = None
    crop: Crop | None = None
    at_once: int = 64
    own: ClassVar[bool] = False

    def __call__(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def tell_of(self, texts: list[str], place: str) -> None:
        """Gives notice of what it will do to these texts, whether or not they are cached."""
