"""`domi suggest`, which asks for a campaign's next labels, and `domi estimate`, which counts."""

from pathlib import Path

from domi_jax.campaign.folder import (
    CAMPAIGN_LEARNER,
    SIZE_OPTIONS,
    campaign_folder,
    remembered_settings,
)
from domi_jax.cli import common
from domi_jax.cli.next_steps import command, same_command, unused_path, with_next_steps
from domi_jax.cli.parser import Options, Parser, given_options, settings_of
from domi_jax.core.errors import DomiError
from domi_jax.core.options import as_command_line
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.labelling.options import ScoreOptions, SuggestRequest
from domi_jax.labelling.progress.page import PAGE as CAMPAIGN_PAGE
from domi_jax.labelling.suggest import suggest
from domi_jax.learners import LEARNERS
from domi_jax.prediction.estimate import estimate
from domi_jax.report.estimate import PAGE, TABLE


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
    folder, steps = Path(folder).expanduser(), {}
    if suggestion.sheet is not None:
        purpose = f"label them in your browser, or fill in the column 'label' of {suggestion.sheet}"
        steps[purpose] = command("label", folder)
        last_size = remembered_settings(folder, *SIZE_OPTIONS) or {"rows": 50}
        size = as_command_line(SuggestRequest, last_size)
        if settings.get("random"):
            steps["Then count"] = command("estimate", folder)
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


def add_estimate_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help=f"for {TABLE} and {PAGE} (default: a campaign's folder)")
    add(
        "--random-labels",
        action="store_true",
        default=None,
        help="all labelled rows were drawn at random",
    )
    add(
        "--learner",
        metavar="NAME",
        help=f"{', '.join(LEARNERS)} (default: {CAMPAIGN_LEARNER}, or a campaign's)",
    )
    add("--adapt", action="store_true", default=None, help="as in domi train")
    add("--seed", type=int, help="default: 0, or a campaign's")
    common.add_data(parser)


def run_estimate(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    campaign = campaign_folder(options.data)
    settings = settings_of(options, LoadOptions)
    settings |= given_options(options, "random_labels", "learner", "adapt", "seed")
    out = options.out or campaign
    estimates = estimate(options.data, out=out, progress=progress, **settings)
    if out is None:
        line = same_command(options, "--out", unused_path("estimate"))
        return with_next_steps(repr(estimates), {"get every domain as a table and a page": line})
    text = f"{estimates!r}\n\nIn {Path(out)}: {TABLE} and {PAGE}, with every class by domain."
    if campaign is None or not estimates.labels_to_halve:
        return text
    line = command("suggest", campaign, "--rows", estimates.labels_to_halve, "--random")
    return with_next_steps(text, {"for intervals half as wide, ask for those labels": line})
