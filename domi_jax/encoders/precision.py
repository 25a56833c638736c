"""The user's choice between float32 and 8 bits."""

import copy
from dataclasses import replace

from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.progress import notices
from domi_jax.encoders.base import Encoder
from domi_jax.encoders.side_by_side import SideBySide

PRECISIONS = ("float32", "int8")
_FAST_INT8_JAX = (0, 12)  # the first JAX whose CPU backend multiplies 8-bit integers quickly


def with_precision(encoder: Encoder, precision: str | None, option: str) -> Encoder:
    """The encoder at the `precision` given for `option`. With None, it notes a faster choice."""
    if len(parts := encoder.parts) > 1:  # those that cannot compute in 8 bits stay as they are
        changed = [part for part in parts if part.has_int8] or parts
        return SideBySide(
            [with_precision(part, precision, option) if part in changed else part for part in parts]
        )
    if precision is None:
        if encoder.has_int8 and not encoder.usage.int8 and _on_a_cpu() and _has_fast_integers():
            encoder = copy.copy(encoder)
            encoder.faster_with = keyword(option, "int8")
        return encoder
    check_choice(option, precision, PRECISIONS)
    if int8 := precision == "int8":
        if not encoder.has_int8:
            raise DomiError(
                f"{keyword(option, 'int8')} is for DINOv2 and the encoders of text, and not for "
                f"{encoder.name}"
            )
        if _on_a_cpu() and not _has_fast_integers():
            notices.warning(
                "%s saves time only from JAX %d.%d on, which needs Python 3.12 or later.",
                keyword(option, "int8"),
                *_FAST_INT8_JAX,
            )
    return encoder.used_as(replace(encoder.usage, int8=int8))


def _on_a_cpu() -> bool:
    import jax  # only now, since a user's function does not need it

    return jax.default_backend() == "cpu"


def _has_fast_integers() -> bool:
    import jax

    return jax.__version_info__ >= _FAST_INT8_JAX
