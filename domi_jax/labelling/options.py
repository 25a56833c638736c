"""What `suggest` is asked for."""

import unicodedata
from dataclasses import dataclass
from typing import Any

from domi_jax.campaign.folder import CAMPAIGN_LEARNER
from domi_jax.campaign.labels.annotations import IMPOSSIBLE
from domi_jax.core.errors import DomiError, check_choice, check_count, check_positive, keyword
from domi_jax.core.options import option
from domi_jax.data.columns.cells import as_text
from domi_jax.learners import LEARNERS

GOALS = ("new", "here")
SIZE_OPTIONS = ("domains", "rows", "budget")


def number_or_file(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


@dataclass(frozen=True, eq=False)
class SuggestRequest:
    """How much to label, and where."""

    domains: int | None = option(None, "how many new sources to label", int, "K")
    rows: int | None = option(None, "how many rows: from anywhere, or within --domains", int, "N")
    budget: float | None = option(
        None, "in place of those: what the round may cost", float, "AMOUNT"
    )
    domain_cost: Any = option(
        None, "of opening a source: a number, or a table of domain and cost", number_or_file, "COST"
    )
    row_cost: float = option(1.0, "of labelling one row", float, "COST")
    exclude: Any = option((), "sources that you rule out", str, "DOMAIN", many="names")
    target: Any = option(None, "unlabelled rows from where the model will run", metavar="DATA")
    features: Any = option(None, "to choose on: a .npy of embeddings, or an encoder of photos")
    classes: Any = option(
        None, "the labels that there may be (default: those typed)", metavar="CLASS", many="names"
    )
    find: Any = option(None, "ask for rows that are likely to be of this class", metavar="CLASS")
    repeats: bool = option(False, "also ask for rows whose input was asked for before")
    random: bool = option(False, "draw all rows at random, as domi estimate needs them")
    review: Any = option(None, "ask for the rows that this model does not accept", metavar="MODEL")
    error: float | None = option(
        None,
        "the greatest share of the accepted rows that may be wrong, such as 0.05",
        float,
        "SHARE",
    )
    misses: Any = option(
        None,
        "the greatest share of a class's rows that may be accepted as another",
        float,
        "CLASS=SHARE",
        many="pairs",
    )

    def __post_init__(self) -> None:
        self._check_kind()
        if self.classes is not None:
            object.__setattr__(self, "classes", _class_names(self.classes))
        sizes = [name for name in ("domains", "rows") if getattr(self, name) is not None]
        if bool(sizes) == (self.budget is not None) and self.review is None:
            raise DomiError(
                f"say how much to label: {keyword('domains')}, {keyword('rows')} or both of "
                f"them, or else {keyword('budget')}"
            )
        for name in sizes:
            check_count(name, getattr(self, name))
        if len(sizes) == 2:
            check_count("rows", self.rows, low=self.domains or 1)
        if self.find is not None and self.rows is None and self.budget is None:
            raise DomiError(f"{keyword('find')} picks single rows, so give {keyword('rows')} too")
        check_positive("row_cost", self.row_cost, or_zero=True)
        if self.budget is not None:
            check_positive("budget", self.budget)
        elif self.domain_cost is not None or self.row_cost != 1:
            raise DomiError(
                f"{keyword('domain_cost')} and {keyword('row_cost')} need a {keyword('budget')}"
            )

    def _check_kind(self) -> None:
        """Random rows, and rows to review, are single rows from anywhere."""
        kinds = [keyword(name) for name in ("random", "review") if getattr(self, name)]
        others = [keyword(n) for n in ("domains", "budget", "find") if getattr(self, n) is not None]
        if kinds and (both := kinds + others)[1:]:
            raise DomiError(
                f"{both[0]} does not go with {both[1]}; {keyword('rows')} says how many"
            )
        if self.review is None and (self.error is not None or self.misses):
            raise DomiError(f"{keyword('error')} and {keyword('misses')} need {keyword('review')}")


def _class_names(given: Any) -> list[str]:
    """One word with commas in it is a list, as people type one."""
    names = [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)
    names = str(names[0]).split(",") if len(names) == 1 else names
    texts = list(dict.fromkeys(unicodedata.normalize("NFC", as_text(name)) for name in names))
    if len(texts) < 2 or {"", IMPOSSIBLE}.intersection(texts):
        raise DomiError(f"{keyword('classes')} must name two or more classes, not {given!r:.80}")
    return texts


@dataclass(frozen=True)
class ScoreOptions:
    """How the labels are judged."""

    learner: Any = option(CAMPAIGN_LEARNER, ", ".join(LEARNERS), metavar="NAME")
    metric: str | None = option(None, "by default accuracy, or r2 for numbers", metavar="NAME")
    adapt: bool = option(False, "score a model that adapts to each domain, as in domi train")
    goal: str | None = option(
        None,
        "the score that the advice follows: new (domains) or here (the unlabelled rows, or the "
        "target). By default the target's, or else both",
    )
    score: bool = option(True, "skip the score", names=["--no-score"])
    random_labels: bool = option(False, "no labelled row was chosen for being hard")
    seed: int = option(0, "of the random draws", int, "N")

    def __post_init__(self) -> None:
        check_count("seed", self.seed, low=0)
        if self.goal is not None:
            check_choice("goal", self.goal, GOALS)
