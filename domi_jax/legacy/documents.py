"""Stored documents of earlier format versions, as today's. This imports nothing of the package."""

from typing import Any

Document = dict[str, Any]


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
