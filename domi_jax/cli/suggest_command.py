"""`domi suggest`."""

from pathlib import Path

from domi_jax.campaign.folder import campaign_folder, remembered_settings
from domi_jax.cli import common
from domi_jax.cli.next_steps import command, with_next
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.options import as_command_line
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.labelling.options import SIZE_OPTIONS, ScoreOptions, SuggestRequest
from domi_jax.labelling.progress.page import PAGE
from domi_jax.labelling.suggest import suggest


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", help="the campaign's folder. Later, give that in place of DATA."
    )
    parser.add_flags("what to label", SuggestRequest)
    parser.add_flags("the score", ScoreOptions)
    common.add_data(parser)


def run(options: Options, progress: Progress) -> str:
    if (folder := options.out or campaign_folder(options.data)) is None:
        raise DomiError("--out is required, unless DATA is a campaign (see domi suggest --help)")
    common.start_jax(options)
    configs = SuggestRequest, ScoreOptions, LoadOptions
    settings = {k: v for config in configs for k, v in settings_of(options, config).items()}
    found = suggest(options.data, out=folder, progress=progress, **settings)
    folder, steps = Path(folder).expanduser(), {}
    if found.sheet is not None:
        what = f"label them in your browser, or fill in the column 'label' of {found.sheet}"
        steps[what] = command("label", folder)
        size = as_command_line(
            SuggestRequest, remembered_settings(folder, *SIZE_OPTIONS) or {"rows": 50}
        )
        if settings.get("random"):
            steps["Then count"] = command("estimate", folder)
        else:
            steps["Then ask for the next round"] = f"{command('suggest', folder)} {size}"
        if found.to_find is not None:
            more = "--rows", len(found.indices), f"--find={found.to_find}"
            what = "ask then for rows that are likely to be of the class that is not learnt yet"
            steps[what] = command("suggest", folder, *more)
    if found.data.y is not None and len(set(found.data.y[found.data.labelled].tolist())) > 1:
        steps["train on the labels so far"] = command("train", folder)
    return with_next(f"{found!r}\n\n{folder / PAGE} shows all this.", steps)
