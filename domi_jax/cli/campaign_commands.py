"""`domi suggest`, which asks for a campaign's next labels."""

from pathlib import Path

from domi_jax.campaign.folder import (
    SIZE_OPTIONS,
    campaign_folder,
    remembered_settings,
)
from domi_jax.cli import common
from domi_jax.cli.next_steps import command, unused_path, with_next_steps
from domi_jax.cli.parser import Options, Parser, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.options import as_command_line
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.labelling.options import ScoreOptions, SuggestRequest
from domi_jax.labelling.progress.page import PAGE as CAMPAIGN_PAGE
from domi_jax.labelling.suggest import suggest
from domi_jax.prediction.trust.acceptance import DEFAULT_ERROR


def add_suggest_options(parser: Parser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", help="the campaign's folder. Later, give that in place of DATA."
    )
    parser.add_flags("what to label", SuggestRequest)
    parser.add_flags("the score", ScoreOptions)
    common.add_data(parser)


def run_suggest(options: Options, progress: Progress) -> str:
    if (folder := options.out or campaign_folder(options.data)) is None:
        raise DomiError("--out is required, unless DATA is a campaign (see domi suggest --help)")
    common.start_jax(options)
    settings = settings_of(options, SuggestRequest, ScoreOptions, LoadOptions)
    suggestion = suggest(options.data, out=folder, progress=progress, **settings)
    folder, steps = Path(folder), {}
    if suggestion.sheet is not None:
        purpose = f"label them in your browser, or fill in the column 'label' of {suggestion.sheet}"
        steps[purpose] = command("label", folder)
        last_size = remembered_settings(folder, *SIZE_OPTIONS) or {"rows": 50}
        size = as_command_line(SuggestRequest, last_size)
        if settings.get("random"):
            steps["Then count"] = command("estimate", folder)
        elif model := settings.get("check") or settings.get("review"):
            given = {name: settings[name] for name in ("error", "misses") if name in settings}
            bounds = as_command_line(SuggestRequest, {"error": DEFAULT_ERROR} | given)
            line = command("predict", model, folder, "--out", unused_path("predictions.csv"))
            steps["Then get all labels and predictions"] = f"{line} {bounds}"
        else:
            steps["Then ask for the next round"] = f"{command('suggest', folder)} {size}"
        if suggestion.to_find is not None:
            count, rare_class = len(suggestion.indices), suggestion.to_find
            purpose = "ask then for rows that are likely to be of the class that is not learnt yet"
            steps[purpose] = command("suggest", folder, "--rows", count, f"--find={rare_class}")
    data = suggestion.data
    if data.y is not None and len(set(data.y[data.labelled].tolist())) > 1:
        steps["train on the labels so far"] = command("train", folder)
    return with_next_steps(f"{suggestion!r}\n\n{folder / CAMPAIGN_PAGE} shows all this.", steps)
