"""Stored documents of earlier format versions, as today's. This imports nothing of the package."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Document = dict[str, Any]
_SUSPECT_ZEROS = 4096  # so many zeros in a row are a lost stretch of the file


def upgraded_campaign(body: Document, version: int) -> Document:
    if version == 1:  # it stored only the `key_columns`
        unknown: Document = {"task": None, "classes": [], "data": None}
        return unknown | {"options": {}, "settings": {}, "asked": []} | body
    return body


def upgraded_run(body: Document, version: int) -> Document:
    if version == 1:  # the experiment's name told the kind of a run
        kinds = {"train": "training", "compare": "comparison"}
        body = {"kind": kinds.get(str(body.get("experiment")), "study")} | body
    if version <= 3 and "rows held out" in str(body.get("source")):
        remark = "The validation rows come from the training domains, so expect less on new ones."
        body = {"remarks": [remark]} | body
    return body


def upgraded_model(body: Document, version: int) -> Document:
    """In the result, the encoding's `reader` is the version whose reader the model needs."""
    if version == 1:  # it stored only the shape of its inputs
        shape = body["input_shape"]
        encoding = {"kind": "images" if shape[1:] else "vectors", "shape": shape, "columns": []}
        defaults: Document = {
            "label_scale": None,
            "domains": 1,
            "own_predict": False,
            "class_scores": {},
        }
        body = defaults | body | {"encoding": encoding}
    if version <= 2:
        body = {"baseline": {}} | body
    if version <= 3:
        body = {"score": None, "score_within": None, "remarks": [], "trained_on": []} | body
        body = {"adapted": None, "adaptation": None} | body
        encoding = dict(body["encoding"])
        # An earlier model that a later release saved again has one of these marks.
        marks = [old for old in (1, 2, 3) if encoding.pop(f"version{old}", False) or old == version]
        # No code stood for a missing value, and every spelling was a name of its own.
        encoding |= {"missing_values": ["off"], "exact_names": True}
        if embedding := encoding.get("embedding"):
            # Encoders got the centre of a photo, no prompt, and any text.
            usage = {"whole_photo": False, "prompt": "", "dimensions": None}
            encoding["embedding"] = embedding | {"usage": usage, "most_lost": 1.0}
        body = body | {"encoding": encoding | {"reader": min(marks, default=None)}}
    return body


def upgraded_resume(body: Document, version: int, code: str | None) -> Document:
    if version == 1:  # it knew neither regression nor the `code` of a user's backbone
        body = {"task": "classification", "code": code} | body
    return {"validated_on": "rows"} | body if version <= 2 else body


def is_intact(tensors: Mapping[str, np.ndarray]) -> bool:
    """Version 1 had no checksum. But a lost stretch of a file is zeros, which weights are not."""
    return all(_is_plausible(name, tensor) for name, tensor in tensors.items())


def _is_plausible(name: str, tensor: np.ndarray) -> bool:
    """Whether it is finite, and has no zeros where training leaves none."""
    if not np.isfinite(tensor).all():
        return False
    if name == "scaling/scale":
        return bool(tensor.all())
    if not (name.removeprefix("state/").startswith("params/") and name.endswith("/kernel")):
        return True
    longest_zeros = np.diff(np.flatnonzero(tensor), prepend=-1, append=tensor.size).max() - 1
    return longest_zeros < min(tensor.size, max(_SUSPECT_ZEROS, tensor.size // 8))
