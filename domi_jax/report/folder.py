"""The report files of a folder: Markdown, LaTeX, CSV, a picture and a page."""

from pathlib import Path

from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, user_path, write_atomically
from domi_jax.core.records import RecordStore, load_records
from domi_jax.report.compare.search_plan import load_plans
from domi_jax.report.parts import CSV_COLUMNS
from domi_jax.report.runs import RunsReport, comparison_verdict
from domi_jax.report.selection.diagnosis import FILE_NAME as DIAGNOSIS_FILE
from domi_jax.report.selection.diagnosis import Diagnosis
from domi_jax.report.selection.page import selection_text, write_selection_page
from domi_jax.report.study.box_plots import headline_picture
from domi_jax.report.study.plots import kernel_plot
from domi_jax.report.tables import latex_text, load_tables, markdown_text


def report_folder(folder: PathLike) -> str:
    """Rebuild the reports of the selections and runs under `folder`, and say what they found."""
    folder = user_path(folder)
    if not folder.is_dir():
        raise DomiError(f"{folder} is not a folder; give one that an earlier command wrote")
    blocks, written = [], []
    for path in sorted(folder.glob(f"**/{DIAGNOSIS_FILE}")):
        diagnosis = Diagnosis.load(path)
        written += write_selection_page(path.parent, diagnosis)
        blocks.append(selection_text(diagnosis))
    records, tables = load_records(folder), load_tables(folder)
    if records or tables:
        report = RunsReport(records, tables, load_plans(folder))
        written += _write_files(folder, report)
        blocks += [report.text(), comparison_verdict(records)]
    if not written:
        raise DomiError(
            f"{folder} holds nothing to report: no runs/*.json, tables/*.json or {DIAGNOSIS_FILE}; "
            "give a folder that domi study, select, train or compare wrote. domi suggest rebuilds "
            "its own page"
        )
    blocks.append("\n".join(f"Wrote {path}" for path in written))
    return "\n\n".join(filter(None, blocks))


def write_study_report(folder: PathLike) -> list[Path]:
    """Write the report of every record, table and kernel under `folder` into it."""
    records, tables = load_records(folder), load_tables(folder)
    if not records and not tables:
        raise DomiError(f"{folder} holds no run records (runs/*.json) or tables (tables/*.json)")
    return _write_files(user_path(folder), RunsReport(records, tables, load_plans(folder)))


def write_runs_page(folder: Path) -> None:
    """Write only the page, and only for the runs in `folder` itself, not in its subfolders."""
    records = RecordStore(folder / "runs").finished().values()
    write_atomically(folder / page_name(folder), RunsReport(records).page())


def page_name(folder: Path) -> str:
    """The name of the page of runs. It gives way to a selection's page in the same folder."""
    return "runs.html" if (folder / DIAGNOSIS_FILE).exists() else "report.html"


def _write_files(folder: Path, report: RunsReport) -> list[Path]:
    sections = [part.section for part in report.parts]
    rows = [row for part in report.parts for row in part.csv_rows]
    columns = {name: [row.get(name) for row in rows] for name in CSV_COLUMNS}
    contents: dict[str, str | bytes] = {
        "table.md": markdown_text(sections),
        "table.tex": latex_text(sections),
        "table.csv": columns_as_csv(columns, bom=False),
    }
    if report.studies:
        contents["accuracy.png"] = headline_picture(report.studies)
    elif plots := [plot for part in report.parts for plot in part.plots]:
        contents["accuracy.png"] = plots[0].png
    kernels = [kernel_plot(path) for path in sorted(folder.glob("**/kernels/[!.]*.json"))]
    contents[page_name(folder)] = report.page(kernels)
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return [folder / name for name in contents]
