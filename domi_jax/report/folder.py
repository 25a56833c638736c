"""`domi report DIR`: rebuild whatever reports a folder's files support."""

from pathlib import Path

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.records import load_records
from domi_jax.report.search.plan import load_plans
from domi_jax.report.selection.diagnosis import FILE_NAME, Diagnosis
from domi_jax.report.selection.page import selection_text, write_selection_page
from domi_jax.report.study.files import study_text, write_study_files
from domi_jax.report.study.verdicts import verdict
from domi_jax.report.tables import load_tables


def report_folder(folder: PathLike) -> str:
    """Rebuild the reports of the selections and runs under `folder`, and say what they found."""
    folder = Path(folder)
    if not folder.is_dir():
        raise DomiError(f"{folder} is not a folder; give one that an earlier command wrote")
    blocks, written = [], []
    for path in sorted(folder.glob(f"**/{FILE_NAME}")):
        diagnosis = Diagnosis.load(path)
        written += write_selection_page(path.parent, diagnosis)
        blocks.append(selection_text(diagnosis))
    records, tables = load_records(folder), load_tables(folder)
    if records or tables:
        written += write_study_files(folder, records, tables)
        blocks.append(study_text(records, tables, load_plans(folder)))
    if compared := [record for record in records if record.kind == "comparison"]:
        blocks.append(verdict(compared))
    if not written:
        raise DomiError(
            f"{folder} holds nothing to report: no runs/*.json, tables/*.json or {FILE_NAME}; "
            "give a folder that domi study, select, train or compare wrote. domi suggest rebuilds "
            "its own page"
        )
    return "\n\n".join([*blocks, "\n".join(f"Wrote {path}" for path in written)])
