"""What reports need to show the diagnoses and the comparisons of earlier releases."""

from domi_jax.core.records import RunRecord
from domi_jax.legacy.documents import Document


def upgraded_diagnosis(body: Document, version: int) -> Document:
    """The body of a diagnosis.json, with empty values for the fields that its version lacked."""
    if version == 1:
        body = {"order": [], "gains": [], "curve": None} | body
    if version <= 2:
        body = {"reasons": [], "texts": [], "subject": ""} | body
    return body


def remarks_on_old_comparison(record: RunRecord) -> list[str]:
    """A warning for a record of `compare` in version 1, which is reported like a study's."""
    if record.kind != "comparison" or record.comparison:
        return []
    return [
        "These records hold no scores at equal rows or by test domain, so a win may be one of "
        "size or of chance. Run compare again for a fair verdict."
    ]
