"""What `compare` and `compare_learners` share: their options, their data and their sweep."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.folder import remembered_settings
from domi_jax.campaign.sample import label_sample
from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.formatting import counted
from domi_jax.core.options import changed_options, option, split_options
from domi_jax.core.progress import Progress, notices
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.types import Dataclass
from domi_jax.data.options import LoadOptions
from domi_jax.learners.adapting.choosing import check_can_adapt
from domi_jax.learners.config import ModelLike, TrainConfig, Tuning, with_pretrained_weights
from domi_jax.loading.new_rows import read_splits
from domi_jax.scoring.splits import check_labelled
from domi_jax.selection.config import SelectConfig, warn_of_unused_options
from domi_jax.study.sweep.runner import Benchmarks, Sweep, SweepOptions
from domi_jax.study.sweep.specs import Protocol, Study
from domi_jax.study.sweep.trials import Trial
from domi_jax.training.requests import splits_to_score_on


@dataclass(frozen=True)
class ComparisonOptions:
    """The options that both comparisons have, beside those of `select`, `train` and `load`."""

    test: DataLike | None = option(None, "in place of held-out domains", metavar="DATA")
    random_labels: bool = option(False, "no labelled row was chosen for being hard")
    featurizer_model: ModelLike | None = None


class ComparisonData(NamedTuple):
    """The user's `splits`, with their copies marked.

    Attributes:
        scorable: a mask of the rows of `splits.train` whose labels are a fair sample.
        remarks: on the rows that have copies, and on those that are not scorable.
    """

    splits: Splits
    scorable: np.ndarray
    remarks: list[str]


class ComparisonRequest:
    """One call of either comparison, with its options sorted by what reads them.

    Args:
        call: its name, for messages.
        own_options: the class of the options that only this call has.

    Attributes:
        own_keywords, select_keywords, train_keywords, tuning_keywords: as the user gave them.
        path: of the data, if it is read from files.
    """

    def __init__(
        self,
        call: str,
        own_options: type[Dataclass],
        data: DataLike | Splits,
        out: PathLike | None,
        progress: Progress,
        options: Mapping[str, object],
    ) -> None:
        if "sampler" in options:
            raise DomiError(f"{call} takes samplers, a list, in place of sampler")
        configs = ComparisonOptions, SweepOptions, TrainConfig, Tuning, SelectConfig, LoadOptions
        own, shared, sweep, train, tuning, select, load = split_options(
            options, own_options, *configs
        )
        if "spurious" in train:
            raise DomiError(f"{call} takes no {keyword('spurious')}; train shows what it trades")
        self.own_keywords, self.select_keywords = own, select
        self.train_keywords, self.tuning_keywords = train, tuning
        self.shared = ComparisonOptions(**shared)
        self.sweep_options = SweepOptions(**sweep)
        self.tuning = Tuning(**tuning)
        self.load_options = LoadOptions(**load)
        self.path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        self._data, self._out, self._progress = data, out, progress

    @property
    def dataset_name(self) -> str:
        if self.path is None:
            return "data"
        return Path(self.path).resolve().name.partition(".")[0] or "data"

    def select_config(self, **changes: object) -> SelectConfig:
        keywords = {**self.select_keywords, **changes}
        return SelectConfig(model=self.shared.featurizer_model, **keywords)

    def protocol(self, select: SelectConfig, train: TrainConfig, tuning: Tuning) -> Protocol:
        return Protocol(
            select,
            with_pretrained_weights(train, tuning.pretrained)[0],
            pretrained=None if tuning.pretrained is None else os.fspath(tuning.pretrained),
            image_size=self.load_options.image_size,
            hyperparameters=dict(tuning.hyperparameters or {}),
        )

    def read_data(self, validation: DataLike | None, train: TrainConfig) -> ComparisonData:
        splits = read_splits(
            self._data, validation, self.shared.test, self.load_options, self._progress
        )
        if train.adapt:
            check_can_adapt(splits.train)
        check_labelled(splits)
        remembered = remembered_settings(self._data, "random_labels")
        random_labels = self.shared.random_labels or bool(remembered.get("random_labels"))
        splits = splits_to_score_on(splits, random_labels)
        data, source, remarks = splits.train, splits.source, []
        scorable = label_sample(data, random_labels).scorable
        if splits.test is None and not scorable.any():
            raise DomiError(
                "none of the labels was drawn at random, so none can score a comparison; domi "
                "suggest --random asks for such rows"
            )
        # The source is part of a run's identity, so runs that scored other rows are not reused.
        if unfair := int(data.labelled.sum() - scorable.sum()):
            source += f", scored on fair labels {digest(np.flatnonzero(scorable).tolist())}"
            remarks.append(
                f"Not known to be drawn at random, so trained on but never scored: "
                f"{counted(unfair, 'label')}."
            )
        if data.copies is not None:
            source += ", copies kept apart"
            remarks.append(
                f"{np.sum(data.copies >= 0):,} of the {data.labelled.sum():,} labelled rows have "
                "copies. No model is scored on a copy of a row that it learnt from."
            )
        for remark in remarks:
            notices.warning("%s", remark)
        return ComparisonData(replace(splits, source=source), scorable, remarks)

    def sweep(
        self,
        study: Study,
        select: SelectConfig,
        data: DomainData,
        benchmarks: Benchmarks,
        record: Callable[[Trial], RunRecord],
    ) -> Sweep:
        """`select` is as the user gave it, and `data` is what the `benchmarks` are cut from."""
        warn_of_unused_options(changed_options(select), study.select_configs(), data)
        options = self.sweep_options
        return Sweep(study, benchmarks, self._out, options.shard, options.at_once, data, record)
