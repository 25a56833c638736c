"""`domi estimate`."""

from pathlib import Path

from domi_jax.campaign.folder import CAMPAIGN_LEARNER, campaign_folder
from domi_jax.cli import common
from domi_jax.cli.next_steps import again, command, unused, with_next
from domi_jax.cli.parser import Options, Parser, given, settings_of
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.learners import LEARNERS
from domi_jax.prediction.estimate import estimate
from domi_jax.report.estimate import PAGE, TABLE


def add_options(parser: Parser) -> None:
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


def run(options: Options, progress: Progress) -> str:
    common.start_jax(options)
    campaign = campaign_folder(options.data)
    settings = settings_of(options, LoadOptions)
    settings |= given(options, "random_labels", "learner", "adapt", "seed")
    found = estimate(
        options.data, out=(out := options.out or campaign), progress=progress, **settings
    )
    if out is None:
        step = {
            "get every domain as a table and a page": again(options, "--out", unused("estimate"))
        }
        return with_next(repr(found), step)
    text = f"{found!r}\n\nIn {Path(out)}: {TABLE} and {PAGE}, with every class by domain."
    if campaign is None or not found.labels_to_halve:
        return text
    more = command("suggest", campaign, "--rows", found.labels_to_halve, "--random")
    return with_next(text, {"for intervals half as wide, ask for those labels": more})
