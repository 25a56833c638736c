"""What the table of a search is made of. A folder keeps that of its latest request."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, read_document, write_document
from domi_jax.core.types import Name

FILE_NAME = "search.json"
FORMAT_VERSION = 1


class Planned(NamedTuple):
    """A run. `name` is that of its identity, and `number` that of its try."""

    name: str
    learner: str
    arm: str
    fold: int
    seed: int
    number: int


@dataclass(frozen=True)
class Plan:
    """A search, without its results.

    Attributes:
        subject, picked_on, schedule: the data, the validation rows and the training, in words.
        learners, arms: gains are against the first of each.
        folds: the test domains of each.
        has_columns: the test domains are few, and each gets one.
        domains_vary: they are enough for an interval to speak of others like them.
        tries: each one's learner, seed and number, its settings, and the commands that use them.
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
    runs: list[Planned]
    tries: list[list[Any]]

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    @property
    def main_arm(self) -> str:
        """That on which the learners are ranked: all domains, or the first sampler's."""
        return self.arms[min(1, len(self.arms) - 1)]

    def save(self, folder: Path) -> None:
        write_document(folder / FILE_NAME, "search", FORMAT_VERSION, vars(self))


def load_plans(folder: PathLike) -> list[Plan]:
    """Those beside a `runs` folder, anywhere under `folder`. The shards of one give it once."""
    paths = (runs.parent / FILE_NAME for runs in sorted(Path(folder).glob("**/runs")))
    plans = [_load(path) for path in paths if path.exists()]
    return [plan for at, plan in enumerate(plans) if plan not in plans[:at]]


def _load(path: Path) -> Plan:
    body = read_document(path, "search", FORMAT_VERSION)
    try:
        return Plan(runs=[Planned(*run) for run in body.pop("runs")], **body)
    except (KeyError, TypeError) as error:
        raise DomiError(
            f"{path} is damaged; repeat its command, which trains nothing anew"
        ) from error
