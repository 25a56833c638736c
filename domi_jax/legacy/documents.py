"""Stored documents of earlier format versions, as today's. This imports nothing of the package."""

from typing import Any

Document = dict[str, Any]

EARLIER_CAMPAIGN_FIELDS = {
    1: {"key_columns": list},
    2: {"options": dict, "settings": dict, "classes": list, "asked": list},
}
"""By version, the fields that a campaign must have, and their types."""


def campaign_as_change(body: Document) -> Document:
    """Versions 1 and 2 stored only the latest state. Of two, that with more rounds is the later."""
    values = {name: value for name, value in body.items() if name != "id" and value is not None}
    values["asked"] = [
        record | {"earlier_names": True} if isinstance(record, dict) else record
        for record in body.get("asked", ())
    ]
    return {"campaign": body.get("id", ""), "number": len(values["asked"]), "values": values}


def upgraded_run(body: Document, version: int) -> Document:
    if version == 1:  # the experiment's name told the kind of a run
        kinds = {"train": "training", "compare": "comparison"}
        body = {"kind": kinds.get(str(body.get("experiment")), "study")} | body
    if version <= 3 and "rows held out" in str(body.get("source")):
        remark = "The validation rows come from the training domains, so expect less on new ones."
        body = {"remarks": [remark]} | body
    if version <= 4 and body.get("kind") == "comparison":
        remark = (
            "Some runs are from an earlier release, which also scored copies of training rows, and "
            "rows that a campaign chose. If the data has such, the same command trains anew."
        )
        body = body | {"remarks": [remark]}
    if version <= 4 and body.get("kind") == "search" and isinstance(body.get("comparison"), dict):
        by_side = body["comparison"].items()
        body = body | {"comparison": {side: one and _with_oracle(one) for side, one in by_side}}
    return body


def _with_oracle(scores: Document) -> Document:
    """That oracle picked among the kept and the last epoch, by the very score that it reported."""
    epochs = [scores, scores["last"]] if "last" in scores else [scores]
    offers = [{"test": e["test"], "domains": e["domains"], "picked_by": e["test"]} for e in epochs]
    return scores | {"oracle": offers}


def upgraded_search(body: Document, version: int) -> Document:
    if version > 1:
        return body
    remark = (
        "These runs are from an earlier release. It picked by pooled validation rows, and scored "
        "copies of training rows and rows that a campaign chose. Repeat the command for fair ones."
    )
    oracle_rule = "The test labels picked the settings and the epoch, and the same rows are scored."
    return {"remarks": [remark], "oracle_rule": oracle_rule} | body


def upgraded_diagnosis(body: Document, version: int) -> Document:
    """The body of a diagnosis.json, with empty values for the fields that its version lacked."""
    if version == 1:
        body = {"order": [], "gains": [], "curve": None} | body
    if version <= 2:
        body = {"reasons": [], "texts": [], "subject": ""} | body
    if version <= 3:
        body = {"differences": None} | body
    return body


def remarks_on_old_comparison(kind: str, comparison: Document) -> list[str]:
    """A warning for a record of `compare` in version 1, which is reported like a study's."""
    if kind != "comparison" or comparison:
        return []
    return [
        "These records hold no scores at equal rows or by test domain, so a win may be one of "
        "size or of chance. Run compare again for a fair verdict."
    ]
