"""`domi estimate`, which counts each class or gives a mean."""

from pathlib import Path

from domi_jax.campaign.folder import CAMPAIGN_LEARNER, campaign_folder
from domi_jax.cli import common
from domi_jax.cli.next_steps import (
    DataArgument,
    command,
    same_command,
    unused_path,
    with_next_steps,
)
from domi_jax.cli.parser import Options, Parser, given_options, settings_of
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.learners import LEARNERS
from domi_jax.prediction.estimate import estimate
from domi_jax.report.estimate import PAGE, TABLE, Estimate


def add_estimate_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help=f"for {TABLE} and {PAGE} (default: a campaign's folder)")
    add(
        "--precision",
        type=float,
        metavar="MARGIN",
        help="say how many more labels give intervals of ± this: a share such as 0.02, or a number",
    )
    add("--each-domain", action="store_true", help="that precision in each domain, not overall")
    add(
        "--random-labels",
        action="store_true",
        default=None,
        help="the labels that came with the data are those of random rows",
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
    settings = settings_of(options, LoadOptions)
    settings |= given_options(options, "random_labels", "learner", "adapt", "seed")
    settings |= given_options(options, "precision", "each_domain")
    out = options.out or campaign_folder(options.data)
    estimates = estimate(options.data, out=out, progress=progress, **settings)
    text, steps = repr(estimates), _more_labels_step(estimates, options)
    if out is None:
        line = same_command(options, "--out", unused_path("estimate"))
        return with_next_steps(text, steps | {"get every domain as a table and a page": line})
    contents = "every class by domain" if estimates.task == "classification" else "every domain"
    return with_next_steps(f"{text}\n\nIn {Path(out)}: {TABLE} and {PAGE}, with {contents}.", steps)


def _more_labels_step(estimates: Estimate, options: Options) -> dict[str, str]:
    if estimates.skipped and (campaign := campaign_folder(options.data)):
        return {"answer the random rows that were passed over": command("label", campaign)}
    if not (labels := estimates.labels_to_ask):
        return {}
    flags = ["--evenly"] * estimates.each_domain + ["--random-labels"] * bool(options.random_labels)
    line = DataArgument.of(options).suggest_line("--rows", labels, "--random", *flags)
    if estimates.forecast is None or (estimates.unrepresented[0] and estimates.precision is None):
        return {"ask for more labels of random rows": line}
    aim = "intervals half as wide" if estimates.precision is None else "that precision"
    return {f"for {aim}, ask for those labels": line}
