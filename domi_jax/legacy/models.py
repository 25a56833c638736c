"""Model files and checkpoints of earlier releases, read as today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from domi_jax.core.encoding import Encoding
from domi_jax.legacy.readers.versions import LegacyReader

OPTIONS_BEFORE_ENLARGING: Mapping[str, Any] = {"enlarge_to": None}
"""Earlier releases did not enlarge images for pretrained weights, and a run of theirs stays so."""
EARLIER_HYPERPARAMETERS = {"irm": {"penalty_weight": 100.0}}
"""By backbone, the defaults that have changed. An interrupted run goes on with these."""
_SUSPECT_RUN_OF_ZEROS = 4096


def upgraded_model(description: dict[str, Any], version: int) -> dict[str, Any]:
    """A model file's description, with defaults for all that its version did not store."""
    if version == 1:  # it stored only the shape of its inputs
        shape = description["input_shape"]
        encoding = {"kind": "images" if shape[1:] else "vectors", "shape": shape, "columns": []}
        description = {"label_scale": None, "domains": 1, "own_predict": False} | description
        description = {"class_scores": {}} | description | {"encoding": encoding}
    if version <= 2:
        description = {"baseline": {}} | description
    if version <= 3:
        description = (
            dict.fromkeys(("score", "score_within", "adapted", "adaptation")) | description
        )
        description = {"remarks": [], "trained_on": []} | description
        description |= {"encoding": _upgraded_encoding(description["encoding"], version)}
    return description


def _upgraded_encoding(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Its `reader` is the format version whose way of reading files the model needs."""
    encoding = dict(stored)
    # An earlier model that a later release saved again is marked with its first version.
    versions = [old for old in (1, 2, 3) if encoding.pop(f"version{old}", False) or old == version]
    # No code stood for a missing value, and every spelling was a name of its own.
    encoding |= {"missing_values": ["off"], "exact_names": True}
    if embedding := encoding.get("embedding"):
        # Encoders got the centre of a photo, no prompt, and any text.
        usage = {"whole_photo": False, "prompt": "", "dimensions": None}
        encoding["embedding"] = embedding | {"usage": usage, "most_lost": 1.0}
    return encoding | {"reader": min(versions, default=None)}


def encoding_with_reader(document: dict[str, Any]) -> Encoding:
    """A stored encoding. That of an earlier model keeps reading files as its release did."""
    reader = document["reader"] and LegacyReader(document["reader"])
    return Encoding.from_document(document | {"reader": reader})


def upgraded_resume(description: dict[str, Any], version: int, code: str | None) -> dict[str, Any]:
    """A checkpoint's description. `code` is the fingerprint of the backbone that is to resume."""
    if version == 1:  # it knew neither regression nor the code of a user's backbone
        description = {"task": "classification", "code": code} | description
    return {"validated_on": "rows"} | description if version <= 2 else description


def settings_without_fine_tuning(
    defaults: Mapping[str, float], given: Mapping[str, float]
) -> dict[str, float]:
    """Earlier releases trained pretrained weights at a backbone's usual rate.

    A checkpoint of theirs is known by these settings, and its run goes on at that rate.
    """
    return {**defaults, **given}


def has_checksum(version: int) -> bool:
    return version > 1


def looks_intact(tensors: Mapping[str, np.ndarray]) -> bool:
    """For a file without a checksum. A lost stretch of a file is zeros, which weights are not."""
    return all(_is_plausible(name, tensor) for name, tensor in tensors.items())


def _is_plausible(name: str, tensor: np.ndarray) -> bool:
    if not np.isfinite(tensor).all():
        return False
    if name == "scaling/scale":
        return bool(tensor.all())
    if not (name.removeprefix("state/").startswith("params/") and name.endswith("/kernel")):
        return True
    longest_run = np.diff(np.flatnonzero(tensor), prepend=-1, append=tensor.size).max() - 1
    return longest_run < min(tensor.size, max(_SUSPECT_RUN_OF_ZEROS, tensor.size // 8))
