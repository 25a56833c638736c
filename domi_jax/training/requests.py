"""From the data of a call of `train` to the request that its learner gets."""

from dataclasses import dataclass, replace
from pathlib import Path

from domi_jax.campaign.sample import label_sample
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.labels import warn_of_unknown_classes
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.selection import Selection, select_all_domains
from domi_jax.data.duplicates import splits_with_copies_marked
from domi_jax.learners.adapting.choosing import check_can_adapt
from domi_jax.learners.base import Learner, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning, with_pretrained_weights
from domi_jax.learners.targets import check_classes, check_held_out
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.holdout import FEWEST_DOMAINS, FEWEST_TO_SPARE_A_DOMAIN
from domi_jax.scoring.metrics import metric_for
from domi_jax.scoring.splits import TrainingSplits, training_splits, without_leaks


@dataclass(frozen=True)
class RequestMaker:
    """What the requests of one call have in common, whichever rows they hold out."""

    learner: Learner
    config: TrainConfig
    tuning: Tuning
    seed: int
    batch_size: int

    def selection_of(self, split: TrainingSplits) -> Selection:
        return split.selection or select_all_domains(split.splits.train, self.batch_size, self.seed)

    def resumes_without_validation(
        self, whole: TrainingSplits, checkpoint: PathLike | None
    ) -> bool:
        if whole.splits.validation is not None or not (checkpoint and Path(checkpoint).exists()):
            return False
        with without_notices():
            return self.learner.began_without_validation(self.request(whole)[1], checkpoint)

    def with_validation(self, whole: TrainingSplits, checkpoint: PathLike | None) -> TrainingSplits:
        """`validation="auto"`. A resumed run holds out what it began with."""
        unit = None
        if self.learner.has_epochs:
            from domi_jax.learners.network.resume import validation_unit  # JAX is slow to import

            unit = validation_unit(checkpoint) or "domains"
        # Only whole domains can tell whether fine-tuning helps on new ones.
        fewest = FEWEST_TO_SPARE_A_DOMAIN if self.tuning.pretrained is None else FEWEST_DOMAINS
        return training_splits(whole.splits, whole.selection, self.seed, unit, fewest)

    def request(self, split: TrainingSplits) -> tuple[TrainingSplits, TrainRequest]:
        """The splits without leaks, and a request for them.

        It fills missing values from the training rows, and refuses all that is bound to fail.
        """
        used = without_leaks(split, self.seed, self.learner.has_epochs)
        splits, selection = used.splits, self.selection_of(used)
        check_classes(splits.train, selection.indices)
        if self.config.adapt:
            check_can_adapt(splits.train)
        data = splits.train.filled_from(selection.indices)
        validation = _encoded_like(data, splits.validation, "validation")
        test = _encoded_like(data, splits.test, "test")
        config, pretrained = with_pretrained_weights(self.config, self.tuning.pretrained)
        config = replace(config, metric=metric_for(data, config.metric))
        self.learner.check(config, data)
        request = TrainRequest(
            data,
            selection,
            config,
            self.seed,
            validation=validation,
            test=test,
            hyperparameters=self.tuning.hyperparameters or {},
            pretrained=pretrained,
        )
        if unlabelled := len(selection.indices) - len(request.selection.indices):
            message = "Training leaves out %s of the %s rows, which have no label."
            notices.warning(message, f"{unlabelled:,}", f"{len(selection.indices):,}")
        return used, request


def splits_to_score_on(given: Splits, random_labels: bool) -> Splits:
    """With the copies marked, and without the rows that a campaign chose for validation or test."""

    def fair_part(data: DomainData | None, role: str) -> DomainData | None:
        if data is None or data.added is None:
            return data
        scorable = label_sample(data, random_labels).scorable
        if not scorable.any():
            raise DomiError(
                f"none of the {role} labels was drawn at random, so they cannot score a model; "
                "domi suggest --random asks for such rows"
            )
        is_fair = scorable | ~data.labelled
        return data if is_fair.all() else data.subset(is_fair)

    validation, test = fair_part(given.validation, "validation"), fair_part(given.test, "test")
    return splits_with_copies_marked(replace(given, validation=validation, test=test))


def _encoded_like(
    training_data: DomainData, held_out: DomainData | None, role: str
) -> DomainData | None:
    if held_out is None:
        return None
    held_out = read_like(held_out, training_data, labels=True, role=role)
    warn_of_unknown_classes(role, held_out.class_names, training_data.class_names)
    check_held_out(role, held_out, training_data)
    return held_out
