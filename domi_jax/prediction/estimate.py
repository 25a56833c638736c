"""`estimate`: how many rows there are of each class, or a number's mean, with intervals."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from domi_jax.campaign.files import read_campaign_files, stored_labels
from domi_jax.campaign.folder import (
    CAMPAIGN_LEARNER,
    campaign_folder,
    remembered_settings,
)
from domi_jax.campaign.sample.standing import NEARLY_ALL, LabelSample, label_sample
from domi_jax.core.data import DataLike
from domi_jax.core.errors import DomiError, check_count, check_positive, keyword
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.formatting import counted
from domi_jax.core.options import split_options
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.shell import shell_line
from domi_jax.core.spellings import name_key
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import Name
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.learners import LearnerLike, find_learner
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import predict_every_row
from domi_jax.learners.estimator import ArrayLearner
from domi_jax.loading.api import as_data
from domi_jax.report.estimate import ADVISED_RANDOM, CANNOT_TELL, MEAN, Estimate, check_output
from domi_jax.report.pages import subject_of
from domi_jax.scoring.error_model import SurveyRows
from domi_jax.scoring.holdout import FEWEST_DOMAINS, burst_ids
from domi_jax.scoring.sample_size import MarginForecast
from domi_jax.scoring.survey import (
    FEWEST_UNUSUAL,
    estimate_despite_gaps,
    estimate_totals,
    shows_spread,
)
from domi_jax.training.fitting import fit_model
from domi_jax.training.pooled_encoding import with_rounded_origins

FEWEST_RANDOM = 10  # labels of random rows


class TooFewLabelsError(DomiError):
    """Too few labels are of random rows. `cause` names no command, and `rows` more would do."""

    def __init__(self, cause: str, source: str = "DATA") -> None:
        self.cause, self.rows = cause, ADVISED_RANDOM
        super().__init__(
            f"{cause}. {self.rows} random labels give shares within 10 points or better, and "
            f"{4 * self.rows} within 5: domi suggest {source} --rows {self.rows} --random"
        )


@one_blas_thread
def estimate(
    data: DataLike,
    *,
    random_labels: bool | None = None,
    precision: float | None = None,
    each_domain: bool = False,
    classes: Sequence[Name] | None = None,
    learner: LearnerLike | None = None,
    adapt: bool | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LoadKeywords],
) -> Estimate:
    """Each class's share and count, or a number's mean, overall and in each domain.

    A model of all labels predicts the other rows, and the labels of the random rows correct it.

    Args:
        data: a campaign's folder, which records the rows that were drawn at random, and gives the
            arguments that are left out. Or other data, with any share of labels.
        random_labels: the labels that came with the data are those of random rows.
        precision, each_domain: also say how many more labels it takes for the overall intervals,
            or those of each domain, to be no wider than ± this: a share, or in the label's unit.
        classes: to list even if no label has them. By default those that a campaign was given.
        learner, adapt, seed: as in `train`, but "linear" by default. A better model gives narrower
            intervals, and a poor one no wrong ones.
        out: a folder for the table and the page.
        **options: those of `load`.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x, site = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) % 7
        >>> labels = np.where(x[:, 0] > 1, "fox", "deer")
        >>> few = domi.DomainData(x, np.where(np.arange(2000) < 200, labels, None), site)
        >>> fox = domi.estimate(few, random_labels=True).overall["fox"]
        >>> bool(fox.low < np.mean(labels == "fox") < fox.high < 0.2)
        True
    """
    given = {"random_labels": random_labels, "learner": learner, "adapt": adapt, "seed": seed}
    settings = remembered_settings(data, *given, **given)
    learner = find_learner(settings.get("learner", CAMPAIGN_LEARNER), "learner")
    config = TrainConfig(adapt=settings.get("adapt", False))
    random_labels = bool(settings.get("random_labels"))
    check_count("seed", settings.get("seed", 0), low=0)
    if precision is not None:
        check_positive("precision", precision)
    elif each_domain:
        raise DomiError(f"{keyword('each_domain')} needs a {keyword('precision')}")
    folder, campaign = None if out is None else user_path(out), campaign_folder(data)
    if folder is not None:
        check_output(folder)
    rows = as_data(data, LoadOptions(**split_options(options, LoadOptions)[0]), progress)
    if isinstance(learner, ArrayLearner):
        rows = with_rounded_origins(rows)  # as its models will read them
    sample = label_sample(rows, random_labels)
    _check_sample(sample, campaign)
    if classes is None:
        classes = (
            stored_labels(read_campaign_files([campaign], read_only=True)).classes
            if campaign
            else []
        )
    classes = _listed_classes(sample, classes)

    if _needs_a_model(sample):
        # Every fold copies the fitted rows, so they are only those that the learner looks at.
        is_fitted = rows.labelled | config.adapt | (not isinstance(learner, ArrayLearner))
        with without_notices():  # they would be about a model that is not kept
            fit = fit_model(
                learner,
                rows if is_fitted.all() else rows.subset(is_fitted),
                config=config,
                seed=settings.get("seed", 0),
                random_labels=random_labels,
                progress=progress,
            )
            predicted = predict_every_row(fit, rows, is_fitted, sample.random, classes)
    else:
        labels = np.bincount(rows.class_ids[rows.labelled], None, len(classes)) if classes else [0]
        predicted = np.tile(labels / np.maximum(np.sum(labels), 1), (len(rows), 1))
    result = _estimate(sample, _survey_rows(sample, predicted, classes), classes)
    if precision is not None:
        result = result.asked_for(precision, each_domain)
    if folder is not None:
        result.save(folder)
    return result


def _estimate(sample: LabelSample, survey: SurveyRows, classes: list[Name]) -> Estimate:
    data, cannot_tell = sample.data, None
    if classes or not sample.cannot_tell.any():
        sums = estimate_totals(survey, of_classes=bool(classes))
        means = sums.per(survey.sizes)
    else:
        gaps, sums, means = estimate_despite_gaps(survey, sample.cannot_tell)
        cannot_tell = gaps.per(survey.sizes)
        survey = survey._replace(weights=survey.weights * data.labelled)
    return Estimate(
        classes=classes or [MEAN],
        task=data.task,
        domains=data.domain_names,
        sums=sums,
        means=means,
        cannot_tell=cannot_tell,
        sizes=survey.sizes,
        labelled=survey.by_scope(survey.known).astype(int),
        unrepresented=survey.by_scope(~survey.known & ~survey.rest).astype(int),
        random=_random_answers(sample) if survey.rest.any() else 0,
        skipped=int(np.sum(sample.skipped & ~data.labelled)),
        forecast=MarginForecast.of(survey, means, of_classes=bool(classes)),
        remarks=_remarks(sample, survey),
        subject=subject_of(data),
    )


def _survey_rows(sample: LabelSample, predicted: np.ndarray, classes: list[Name]) -> SurveyRows:
    data, known = sample.data, sample.data.labelled | sample.cannot_tell
    labels = np.where(data.labelled, data.class_ids if data.values is None else data.values, 0)
    if classes and sample.cannot_tell.any():
        labels[sample.cannot_tell] = classes.index(CANNOT_TELL)
    is_enough, unreached = _random_answers(sample) >= FEWEST_RANDOM, sample.unreached
    sampled_domains = np.unique(data.domain_ids[sample.weights > 0])
    if sample.random_labels and len(sampled_domains) < FEWEST_DOMAINS:
        # Such labels are often whole domains, and so few cannot show how much domains differ.
        unreached = unreached | ~(known | np.isin(data.domain_ids, sampled_domains))
    return SurveyRows(
        predicted=predicted,
        labels=labels if classes else labels.astype(float),
        known=known,
        weights=(sample.weights - known * sample.represented) * is_enough,
        domains=data.domain_ids,
        bursts=np.unique(burst_ids(data), return_inverse=True)[1],
        unrepresented=unreached if is_enough else ~known,
        skipped=sample.skipped & is_enough,
    )


def _random_answers(sample: LabelSample) -> int:
    return int(np.sum((sample.weights > 0) & ~sample.skipped))


def _check_sample(sample: LabelSample, campaign: Path | None) -> None:
    """Without random rows, only data that is mostly labelled has figures worth giving."""
    data, count = sample.data, _random_answers(sample)
    if count >= FEWEST_RANDOM or (
        data.labelled.any() and np.mean(data.labelled | sample.cannot_tell) >= NEARLY_ALL
    ):
        if data.labelled.any():
            return
        raise DomiError(f'every answer so far is "{CANNOT_TELL}", so there is nothing to count')
    have = {0: "none is", 1: "only 1 is"}.get(count, f"only {count} are")
    cause = f"an estimate needs {FEWEST_RANDOM} labels of random rows, and {have} known as such"
    if not sample.random_labels and data.without_added_labels().labelled.any():
        cause += (
            ". If the labels that came with the data are those of random rows, say "
            f"{keyword('random_labels', True)}"
        )
    raise TooFewLabelsError(cause, shell_line(campaign) if campaign else "DATA --out campaign")


def _listed_classes(sample: LabelSample, declared: Sequence[Name]) -> list[Name]:
    """The data's classes, the `declared` ones that no label has yet, and "cannot tell"."""
    if sample.data.values is not None:
        return []
    classes = list(sample.data.class_names)
    in_use = {name_key(str(name)) for name in classes}
    classes += [name for name in declared if name_key(str(name)) not in in_use]
    return list(dict.fromkeys(classes + [CANNOT_TELL] * bool(sample.cannot_tell.any())))


def _needs_a_model(sample: LabelSample) -> bool:
    """Whether random rows stand for some others, and there are different labels to learn."""
    data = sample.data
    if data.y is None or sample.random.sum() < FEWEST_RANDOM:
        return False
    return len(np.unique(data.y[data.labelled])) > 1


def _remarks(sample: LabelSample, survey: SurveyRows) -> list[str]:
    """What keeps the intervals wide or leaves them out, and what mends it."""
    data, remarks = sample.data, []
    is_number = data.values is not None
    effect = "There is no mean where they lie" if is_number else "They may be of any class"
    if count := int(np.sum(~survey.known & ~survey.rest & ~sample.skipped)):
        remarks.append(
            f"No random label stands for {counted(count, 'row')}, such as rows that came after "
            f"the draw. {effect}. The next random round goes to them first."
        )
    if count := int(np.sum(sample.skipped & ~data.labelled)):
        remarks.append(
            f"People passed over {counted(count, 'random row')}, and those may have been the hard "
            f"ones. Rows like them may {'have any value' if is_number else 'be of any class'}, "
            f'until each has a label or the answer "{CANNOT_TELL}".'
        )
    if count := int(np.sum(sample.skipped & data.labelled)):
        remarks.append(
            f"A model's suggestion was in sight for the labels of {counted(count, 'random row')}, "
            "so they cannot show how it errs. Confirm them in the labelling page, under Review."
        )
    if is_number and survey.rest.any() and not shows_spread(survey._replace(known=data.labelled)):
        remarks.append(
            "Nearly all random labels are the same number, so they do not show how large the "
            f"others are. A mean takes at least {FEWEST_UNUSUAL} random labels that differ from it."
        )
    if sample.cannot_tell.any() and not is_number:
        remarks.append(
            f'"{CANNOT_TELL.capitalize()}" is counted like a class. Its rows are in no other '
            "class's count, though each class may have some among them."
        )
    return remarks
