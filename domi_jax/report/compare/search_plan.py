"""search.json: the runs that a `compare_learners` asked for. A folder keeps its latest request."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject, PathLike, parse_document, read_bytes, write_document
from domi_jax.core.types import Name
from domi_jax.legacy.documents import upgraded_search

FILE_NAME = "search.json"
FORMAT_VERSION = 2


class PlannedRun(NamedTuple):
    """`name` is that of the run's identity. Setting number 0 has the learner's defaults."""

    name: str
    learner: str
    arm: str
    fold: int
    seed: int
    setting_number: int


class PlannedSetting(NamedTuple):
    """The `hyperparameters` that a search drew, and the `commands` that train with them."""

    learner: str
    seed: int
    number: int
    hyperparameters: JsonObject
    commands: list[str]


@dataclass(frozen=True)
class SearchPlan:
    """A search, without its results. The names of the fields are the keys of search.json.

    Attributes:
        subject, picked_on, schedule: the data, the validation rows and the training, in words.
        learners, arms: gains are against the first of each.
        folds: the test domains of each fold.
        has_columns: the test domains are few, and each gets a column of the table.
        domains_vary: there are enough test domains for an interval to speak of others like them.
        tries: the settings that are tried.
        remarks, oracle_rule: which rows are not scored, and how the oracle picks, in words.
        complexities: of the `learners`. Empty in the plan of an earlier release.
        for_train: by learner, seed and number, all that `train` needs of a setting. It may hold
            the user's objects, so it is not stored.
    """

    name: str
    subject: str
    metric: str
    picked_on: str
    schedule: str
    learners: list[str]
    arms: list[str]
    folds: list[list[Name]]
    has_columns: bool
    domains_vary: bool
    oracle: bool
    runs: list[PlannedRun]
    tries: list[PlannedSetting]
    remarks: list[str]
    oracle_rule: str
    complexities: list[int] = field(default_factory=list)
    for_train: dict[tuple[str, int, int], dict[str, object]] = field(
        default_factory=dict, compare=False
    )

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    @property
    def main_arm(self) -> str:
        return main_arm_of(self.arms)

    def save(self, folder: Path) -> None:
        stored = {name: value for name, value in vars(self).items() if name != "for_train"}
        write_document(folder / FILE_NAME, "search", FORMAT_VERSION, stored)


def main_arm_of(arms: list[str]) -> str:
    """The arm on which learners are ranked: the first sampler's, or else the only one."""
    return arms[min(1, len(arms) - 1)]


def load_plans(folder: PathLike) -> list[SearchPlan]:
    """The plans beside every `runs` folder under `folder`. One that shards share counts once."""
    paths = (runs.parent / FILE_NAME for runs in sorted(Path(folder).glob("**/runs")))
    plans = [_load_plan(path) for path in paths if path.exists()]
    return [plan for index, plan in enumerate(plans) if plan not in plans[:index]]


def _load_plan(path: Path) -> SearchPlan:
    body = upgraded_search(*parse_document(read_bytes(path), "search", FORMAT_VERSION, path))
    try:
        runs = [PlannedRun._make(run) for run in body.pop("runs")]
        tries = [PlannedSetting._make(setting) for setting in body.pop("tries")]
        return SearchPlan(runs=runs, tries=tries, **body)
    except (KeyError, TypeError) as error:
        raise DomiError(
            f"{path} is damaged; repeat its command, which trains nothing anew"
        ) from error
