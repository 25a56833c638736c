"""Several encoders as one, whose vectors stand side by side."""

import hashlib
from collections.abc import Sequence

from domi_jax.core.encoding import MIDDLE_SUFFIX, EncoderUsage
from domi_jax.core.errors import DomiError
from domi_jax.encoders.base import Encoder


class SideBySide(Encoder):
    """It computes nothing itself. Each of its `parts` frames the inputs and is cached as if alone.

    The vectors keep their own sizes. `Encoding.embedding_numbers` tells a learner which columns
    belong together, so that it can weigh the blocks alike.
    """

    def __init__(self, parts: Sequence[Encoder]) -> None:
        self._parts = tuple(parts)
        self.name = " and ".join(part.name for part in parts)
        if len({part.checksum for part in parts}) < len(parts):
            raise DomiError(f"one of the encoders {self.name} is there twice; name it once")
        kinds = {part.reads for part in parts if part.reads}
        if len(kinds) > 1:
            raise DomiError(f"of the encoders {self.name}, some read photos and some read text")
        checksums = (part.checksum + MIDDLE_SUFFIX * part.usage.middle_layer for part in parts)
        self.checksum = hashlib.sha256(" ".join(checksums).encode()).hexdigest()
        self.reads = next(iter(kinds), None)
        self.crop = next((part.crop for part in parts if part.crop), None)
        self.usage = EncoderUsage(int8=any(part.usage.int8 for part in parts))
        self.is_function = any(part.is_function for part in parts)

    @property
    def parts(self) -> tuple[Encoder, ...]:
        return self._parts
