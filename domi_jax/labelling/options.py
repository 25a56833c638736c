"""The options of `suggest`, and which of them a campaign remembers from round to round."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from domi_jax.campaign.folder import CAMPAIGN_LEARNER, SIZE_OPTIONS, remembered_settings
from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.core.errors import DomiError, check_choice, check_count, check_positive, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.options import number_or_text, option
from domi_jax.core.types import FeaturesLike, Name, Names, PerDomain
from domi_jax.data.columns.cells import as_text
from domi_jax.learners import LEARNERS, LearnerLike
from domi_jax.loading.new_rows import NewRows
from domi_jax.prediction.trust.uncertainty import MissBounds
from domi_jax.training.result import Result

GOALS = ("new", "here")
_COST_OPTIONS = ("domain_cost", "row_cost")
_ONE_OFF_KINDS = ("random", "review", "check")
_NOT_REMEMBERED = (
    *_ONE_OFF_KINDS,
    "classes",
    "find",
    "score",
    "evenly",
    "error",
    "misses",
    "withdraw",
)


@dataclass(frozen=True, eq=False)
class SuggestRequest:
    """How much to label, and where. The docstring of `suggest` explains each option."""

    domains: int | None = option(None, "how many new sources to label", int, "K")
    rows: int | None = option(None, "how many rows: from anywhere, or within --domains", int, "N")
    budget: float | None = option(
        None, "in place of those: what the round may cost", float, "AMOUNT"
    )
    domain_cost: float | PerDomain | None = option(
        None,
        "of opening a source: a number, or a table of domain and cost",
        number_or_text,
        "COST",
    )
    row_cost: float = option(1.0, "of labelling one row", float, "COST")
    exclude: Names = option((), "sources that you rule out", str, "DOMAIN", many="names")
    target: NewRows | None = option(
        None, "unlabelled rows from where the model will run", metavar="DATA"
    )
    features: FeaturesLike | None = option(
        None, "to choose on: a .npy of embeddings, or encoders of photos", many="one or more"
    )
    classes: list[str] | None = option(
        None, "the labels that there may be (default: those typed)", metavar="CLASS", many="names"
    )
    find: Name | None = option(
        None, "ask for rows that are likely to be of this class", metavar="CLASS"
    )
    repeats: bool = option(False, "also ask for rows whose input was asked for before")
    random: bool = option(False, "draw all rows at random, as domi estimate needs them")
    evenly: bool = option(False, "with --random: as many from each domain, to count in each")
    review: Result | PathLike | None = option(
        None, "ask for the rows that this model does not accept", metavar="MODEL"
    )
    check: Result | PathLike | None = option(
        None, "ask for random rows among those that this model accepts", metavar="MODEL"
    )
    error: float | None = option(
        None,
        "the greatest share of the accepted rows that may be wrong, such as 0.05",
        float,
        "SHARE",
    )
    misses: MissBounds | None = option(
        None,
        "the greatest share of a class's rows that may be accepted as another",
        float,
        "CLASS=SHARE",
        many="pairs",
    )
    withdraw: bool = option(False, "replace the last round, if none of its rows has a label")

    def __post_init__(self) -> None:
        self._check_kind()
        if self.classes is not None:
            object.__setattr__(self, "classes", _class_names(self.classes))
        sizes = [name for name in ("domains", "rows") if getattr(self, name) is not None]
        if bool(sizes) == (self.budget is not None) and not self._has_model:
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

    @property
    def teaches(self) -> bool:
        """Whether the round is for a better model, and not for counts or a model's predictions."""
        return not (self.random or self._has_model)

    @property
    def _has_model(self) -> bool:
        return self.review is not None or self.check is not None

    def _check_kind(self) -> None:
        """A one-off round takes single rows from anywhere, so it rules out most other options."""
        kinds = [keyword(name) for name in _ONE_OFF_KINDS if getattr(self, name)]
        others = [keyword(n) for n in ("domains", "budget", "find") if getattr(self, n) is not None]
        if kinds and len(clashing := kinds + others) > 1:
            raise DomiError(
                f"{clashing[0]} does not go with {clashing[1]}; {keyword('rows')} says how many"
            )
        if not self._has_model and (self.error is not None or self.misses):
            raise DomiError(
                f"{keyword('error')} and {keyword('misses')} need {keyword('review')} or "
                f"{keyword('check')}"
            )
        if self.evenly and not self.random:
            raise DomiError(f"{keyword('evenly')} needs {keyword('random', True)}")


def _class_names(given: Names) -> list[str]:
    """A single name with commas in it is read as a list, since people type "fox,owl"."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = [*str(names[0]).split(",")] if len(names) == 1 else names
    texts = list(dict.fromkeys(unicodedata.normalize("NFC", as_text(name)) for name in names))
    if len(texts) < 2 or {"", CANNOT_TELL}.intersection(texts):
        raise DomiError(f"{keyword('classes')} must name two or more classes, not {given!r:.80}")
    return texts


@dataclass(frozen=True)
class ScoreOptions:
    """How the labels so far are scored."""

    learner: LearnerLike = option(CAMPAIGN_LEARNER, ", ".join(LEARNERS), metavar="NAME")
    metric: str | None = option(None, "by default accuracy, or r2 for numbers", metavar="NAME")
    adapt: bool = option(False, "score a model that adapts to each domain, as in domi train")
    goal: str | None = option(
        None,
        "the score that the advice follows: new (domains) or here (the unlabelled rows, or the "
        "target). By default the target's, or else both",
    )
    score: bool = option(True, "skip the score", names=["--no-score"])
    random_labels: bool = option(False, "the data's own labels are those of random rows")
    seed: int = option(0, "of the random draws", int, "N")

    def __post_init__(self) -> None:
        check_count("seed", self.seed, low=0)
        if self.goal is not None:
            check_choice("goal", self.goal, GOALS)


_REMEMBERED = [
    field.name
    for field in (*fields(SuggestRequest), *fields(ScoreOptions))
    if field.name not in _NOT_REMEMBERED
]


def round_settings(
    source: object, arguments: Mapping[str, object]
) -> tuple[dict[str, Any], dict[str, object]]:
    """The settings of this round, and those to remember for the next.

    If `source` is a campaign's folder, what it remembers fills in the arguments that are None.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    if isinstance(exclude := given.get("exclude"), Iterable) and not isinstance(exclude, str):
        given["exclude"] = list(exclude)
    # Such a round neither takes the campaign's usual size nor changes it.
    is_one_off = any(given.get(name) for name in _ONE_OFF_KINDS)
    has_own_size = is_one_off or not given.keys().isdisjoint(SIZE_OPTIONS)
    inherited = [name for name in _REMEMBERED if not (has_own_size and name in SIZE_OPTIONS)]
    settings = remembered_settings(source, *inherited, **given)

    to_remember = {name: settings[name] for name in _REMEMBERED if name in settings}
    if is_one_off and (usual_size := remembered_settings(source, *SIZE_OPTIONS)):
        to_remember = {n: v for n, v in to_remember.items() if n not in SIZE_OPTIONS} | usual_size
    if "budget" not in settings:  # remembered costs wait for the next round that has a budget
        for name in set(_COST_OPTIONS) - given.keys():
            settings.pop(name, None)
    return settings, to_remember
