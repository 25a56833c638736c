"""Tables, plots and HTML pages. Nothing here imports JAX, and matplotlib only when drawing."""

from domi_jax.report.folder import report_folder, write_study_report
from domi_jax.report.results import Comparison, LearnerComparison, StudyReport
from domi_jax.report.runs import study_text, verdict
from domi_jax.report.selection.diagnosis import Diagnosis, diagnose
from domi_jax.report.selection.page import write_selection_report
from domi_jax.report.tables import Table, load_tables

__all__ = [
    "Comparison",
    "Diagnosis",
    "LearnerComparison",
    "StudyReport",
    "Table",
    "diagnose",
    "load_tables",
    "report_folder",
    "study_text",
    "verdict",
    "write_selection_report",
    "write_study_report",
]
