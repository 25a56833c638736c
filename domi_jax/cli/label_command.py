"""`domi label`. It imports no JAX before the page is up."""

import webbrowser
from pathlib import Path
from threading import Thread

from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.labels.journal import FOLDER
from domi_jax.cli.next_steps import SUGGEST_FLAGS, command, with_next_steps
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.errors import DomiError, naming_options_by_flags
from domi_jax.core.formatting import counted
from domi_jax.core.progress import Progress, notices
from domi_jax.labelling.app.server import USUAL_PORT, Server
from domi_jax.labelling.app.session import Session
from domi_jax.report.tables import paragraph


def add_label_options(parser: Parser) -> None:
    add = parser.add_argument
    add("campaign", metavar="CAMPAIGN", help="the --out of domi suggest")
    add("--port", type=int, metavar="N", help=f"default: {USUAL_PORT}, or else a free one")
    add("--no-browser", action="store_true", help="only print the address")
    add("--label-studio", action="store_true", help="write tasks for Label Studio instead")


def run_label(options: Options, progress: Progress) -> str:
    if (folder := campaign_folder(options.campaign)) is None:
        raise DomiError(
            f"{options.campaign} is no campaign's folder; start one with: "
            "domi suggest DATA --rows 50 --out campaign"
        )
    with naming_options_by_flags(SUGGEST_FLAGS | options.flags):
        if options.label_studio:
            return _write_for_label_studio(folder, progress)
        session = Session(folder)
        server = Server(session, options.port)
        print(server.address, flush=True)
        notices.info(
            "Open that address in a browser. Each label is saved at once. Ctrl-C ends this."
        )
        if not options.no_browser:
            Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.run()
    steps = {
        "see the score, and ask for the next round": command("suggest", folder),
        "go on labelling": command("label", folder),
    }
    return with_next_steps(f"The labels are in {folder / FOLDER}.", steps)


def _write_for_label_studio(folder: Path, progress: Progress) -> str:
    from domi_jax.labelling.app.label_studio import CONFIG, TASKS, write_tasks

    out, tasks, photo_root, latest_round = write_tasks(folder, progress)
    blocks = [
        f"In {out}: {counted(tasks, 'task')}. Make a project in Label Studio, paste {CONFIG} as "
        f"its labelling interface, and import {TASKS}."
    ]
    if latest_round is not None:
        blocks.append(
            f"Into a project that has the earlier rounds, import only {latest_round.name}."
        )
    if photo_root is not None:
        blocks.append(
            "For the photos, start it with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
            f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={photo_root.parent}, and add {photo_root} to "
            "the project as a storage of local files. Do not press Sync, which repeats the tasks."
        )
    step = {f"export the project as JSON or CSV into {folder}, and run": command("suggest", folder)}
    return with_next_steps("\n\n".join(map(paragraph, blocks)), step)
