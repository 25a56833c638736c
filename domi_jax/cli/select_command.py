"""`domi select`, and the files that it writes."""

from pathlib import Path

from domi_jax.cli import common
from domi_jax.cli.next_steps import DataArgument, with_next_steps
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.data import DomainData
from domi_jax.core.files import staged_writes, write_atomically
from domi_jax.core.locks import locked_folder
from domi_jax.core.progress import Progress
from domi_jax.core.selection import Selection
from domi_jax.data.differences import domain_differences
from domi_jax.data.stored_options import note_source
from domi_jax.loading.api import load
from domi_jax.report import diagnose, write_selection_report
from domi_jax.report.folder import write_runs_page
from domi_jax.report.selection.diagnosis import FILE_NAME
from domi_jax.report.selection.page import selection_text
from domi_jax.selection.api import run_selection, selection_task
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.curve import curve_of
from domi_jax.training.records import RECORD_FILE

FILES = ["selection.json", "rows.csv", "report.html", "domains.csv", "diagnosis.json"]


def add_select_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for selection.json, rows.csv, report.html")
    add("--overwrite", action="store_true", help="replace an earlier selection in DIR")
    add("--seed", type=int, default=0)
    add("--no-curve", action="store_true", help="skip the score on held-out domains")
    common.add_data(parser)
    parser.add_flags("selection", SelectConfig)


def run_select(options: Options, progress: Progress) -> str:
    out, config = Path(options.out), SelectConfig(**settings_of(options, SelectConfig))
    # If the folder holds only a model, its page is no obstacle: it moves to another name.
    holds_model = (out / RECORD_FILE).exists() and not (out / FILE_NAME).exists()
    protected = [name for name in FILES if not (holds_model and name == "report.html")]
    common.check_output(out, protected, options.overwrite)
    common.start_jax(options)
    data = load(options.data, common.load_options(options), progress=progress)
    task = selection_task(data, config, options.seed, progress)
    common.announce_devices()
    with locked_folder(out, "select"):
        common.check_output(out, protected, options.overwrite)
        selection = run_selection(task)
        curve = None if options.no_curve else curve_of(task)
        means = task.features.means(config.distance, with_class="rows" in config.strategy.needs)
        differences = domain_differences(data, options.seed)
        diagnosis = diagnose(data, selection, means, options.seed, curve, differences)
        with staged_writes(out) as stage:
            selection.save(stage / "selection.json")
            write_atomically(stage / "rows.csv", _rows_csv(data, selection))
            write_selection_report(stage, diagnosis)
        note_source(out, options.data, common.load_options(options))
        if holds_model:
            write_runs_page(out)
    blocks = [selection_text(diagnosis), f"In {out}: {', '.join(FILES)}"]
    source = DataArgument.of(options)
    if data.labelled[selection.indices].any():
        steps = {"train on the chosen domains": source.train_line("--selection", out / FILES[0])}
    else:
        steps = {"ask what to label": source.suggest_line("--domains", len(selection.domains))}
    return with_next_steps("\n\n".join(blocks), steps)


def _rows_csv(data: DomainData, selection: Selection) -> bytes:
    rows = selection.indices
    columns = {"index": rows, data.origin_name: data.origins[rows], "domain": data.domain[rows]}
    if data.y is not None:
        columns["label"] = data.y[rows]
    return columns_as_csv(columns, bom=True)
