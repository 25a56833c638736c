"""`domi merge` and `domi classes`. They import no JAX, unless the data needs an encoder."""

from domi_jax.cli.next_steps import SUGGEST_FLAGS, command, with_next_steps
from domi_jax.cli.parser import Options, Parser
from domi_jax.core.errors import DomiError, naming_options_by_flags
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import Progress
from domi_jax.labelling.team import classes, merge


def add_merge_options(parser: Parser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the folder that gets all labels")
    parser.add_argument("copies", metavar="COPY", nargs="+", help="its copies, which stay the same")


def run_merge(options: Options, progress: Progress) -> str:
    with naming_options_by_flags(SUGGEST_FLAGS):
        merged = merge(options.campaign, *options.copies, progress=progress)
    if merged.disagreements:
        steps = {"settle them under Review": command("label", options.campaign)}
    else:
        steps = {"see the score, and ask for the next round": command("suggest", options.campaign)}
    return with_next_steps(repr(merged), steps)


def add_classes_options(parser: Parser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN", help="the --out of domi suggest")
    parser.add_argument(
        "--rename",
        metavar="OLD=NEW",
        nargs="+",
        action="extend",
        help="give a class another name. The name of another class merges the two.",
    )
    parser.add_argument("--undo", action="store_true", help="take back the last renaming")


def run_classes(options: Options, progress: Progress) -> str:
    with naming_options_by_flags(SUGGEST_FLAGS | options.flags):
        pairs = [_old_and_new(text, options.campaign) for text in options.rename or ()]
        if len(dict(pairs)) < len(pairs):
            raise DomiError("--rename gives one class two names")
        found = classes(options.campaign, rename=dict(pairs), undo=options.undo, progress=progress)
    steps = {"go on labelling": command("label", options.campaign)}
    if found.renames:
        steps["take back the last renaming"] = command("classes", options.campaign, "--undo")
    return with_next_steps(repr(found), steps)


def _old_and_new(text: str, campaign: str) -> tuple[str, str]:
    """A name may have an equals sign of its own, as in >=5=large."""
    pairs = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    if len(pairs) > 1:
        known = classes(campaign).counts
        pairs = [pair for pair in pairs if pair[0] in known]
    if len(pairs) != 1:
        raise DomiError(f"--rename needs a class and its new name as OLD=NEW, not {quoted(text)}")
    return pairs[0]
