"""`estimate`: how many rows there are of each class, or a number's mean, with intervals."""

import shlex
from pathlib import Path
from typing import Unpack

import numpy as np

from domi_jax.campaign.folder import (
    CAMPAIGN_LEARNER,
    campaign_folder,
    read_campaign,
    remembered_settings,
)
from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.formatting import counted
from domi_jax.core.options import split_options
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.spellings import name_key
from domi_jax.core.types import Name
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.learners import LearnerLike, find_learner
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import burst_ids, predict_every_row
from domi_jax.loading.api import as_data
from domi_jax.report.estimate import MEAN, Estimate, check_output
from domi_jax.report.pages import subject_of
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.survey import SurveyRows, estimate_totals, labels_to_halve
from domi_jax.training.fitting import fit_model

FEWEST_RANDOM, ADVISED_RANDOM = 10, 100  # labels of random rows


def estimate(
    data: DataLike,
    *,
    random_labels: bool | None = None,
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
        random_labels: all labelled rows were drawn at random.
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
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        check_output(folder)
    rows = as_data(data, LoadOptions(**split_options(options, LoadOptions)[0]), progress)
    weights = _sample_weights(rows, random_labels)
    sample = weights > 0
    _check_sample(rows, sample, campaign_folder(data), random_labels)

    classes = [] if rows.values is not None else [*rows.class_names, *_unused_classes(data, rows)]
    predicted = np.zeros((len(rows), len(classes) or 1))
    if _needs_a_model(rows):
        with without_notices():  # they would be about a model that is not kept
            fit = fit_model(
                learner,
                rows,
                config=config,
                seed=settings.get("seed", 0),
                random_labels=random_labels,
                progress=progress,
            )
            predicted = predict_every_row(fit, sample, classes)
    survey = SurveyRows(
        predicted=predicted,
        labels=rows.class_ids if rows.values is None else rows.values,
        known=rows.labelled,
        weights=weights,
        domains=rows.domain_ids,
        bursts=np.unique(burst_ids(rows), return_inverse=True)[1],
    )
    labels_by_domain = np.bincount(rows.domain_ids, rows.labelled)
    result = Estimate(
        classes=classes or [MEAN],
        task=rows.task,
        domains=rows.domain_names,
        sums=estimate_totals(survey, of_classes=bool(classes)),
        sizes=np.append(len(rows), rows.domain_sizes),
        labelled=np.append(rows.labelled.sum(), labels_by_domain).astype(int),
        random=int(sample.sum()),
        labels_to_halve=labels_to_halve(int(sample.sum()), int(np.sum(~rows.labelled))),
        remarks=_remarks(rows, sample),
        subject=subject_of(rows),
    )
    if folder is not None:
        result.save(folder)
    return result


def _sample_weights(data: DomainData, random_labels: bool) -> np.ndarray:
    """Above 0 for the labelled rows that may speak for those without a label.

    A round that took whole domains says nothing of others, since it chose them. Within a round, a
    row had a lower chance if others share its input, and weighs more for that. Chances that differ
    between domains need no weights, since every domain is corrected on its own.
    """
    if random_labels or (added := data.added) is None:
        return data.labelled * float(random_labels)
    rows = np.flatnonzero(data.labelled & (added.chances > 0) & ~added.whole)
    greatest_chance, weights = np.zeros(added.rounds.max() + 1), np.zeros(len(data))
    np.maximum.at(greatest_chance, added.rounds[rows], added.chances[rows])
    weights[rows] = greatest_chance[added.rounds[rows]] / added.chances[rows]
    return weights


def _check_sample(
    data: DomainData, sample: np.ndarray, campaign: Path | None, random_labels: bool
) -> None:
    if data.labelled.all():
        return
    sampled_domains = np.unique(data.domain_ids[sample])
    if (count := int(sample.sum())) < FEWEST_RANDOM:
        have = {0: "none is", 1: "only 1 is"}.get(count, f"only {count} are")
        cause = f"an estimate needs {FEWEST_RANDOM} labels of random rows, and {have} known as such"
    elif len(sampled_domains) < FEWEST_DOMAINS and _outside_sampled_domains(data, sample).any():
        domains = counted(len(sampled_domains), "domain")
        cause = f"the random rows lie in only {domains}, which cannot speak for the others"
    else:
        return
    if data.labelled.any() and not random_labels and campaign is None:
        cause += (
            f". If all labelled rows were drawn at random, say {keyword('random_labels', True)}"
        )
    source = shlex.quote(str(campaign)) if campaign else "DATA --out campaign"
    raise DomiError(
        f"{cause}. {ADVISED_RANDOM} random labels give shares within 10 points or better, and "
        f"{4 * ADVISED_RANDOM} within 5: domi suggest {source} --rows {ADVISED_RANDOM} --random"
    )


def _unused_classes(source: DataLike, data: DomainData) -> list[Name]:
    """The classes that a campaign was given, and that no label has yet."""
    folder, in_use = campaign_folder(source), {name_key(str(name)) for name in data.class_names}
    declared = read_campaign(folder)["classes"] if folder else []
    return [name for name in declared if name_key(name) not in in_use]


def _needs_a_model(data: DomainData) -> bool:
    """Whether some rows have no label, and there are different labels to learn."""
    if data.y is None or data.labelled.all():
        return False
    return len(np.unique(data.y[data.labelled])) > 1


def _outside_sampled_domains(data: DomainData, sample: np.ndarray) -> np.ndarray:
    """A mask of the unlabelled rows whose domain has no random row."""
    return ~np.isin(data.domain_ids, data.domain_ids[sample]) & ~data.labelled


def _remarks(data: DomainData, sample: np.ndarray) -> list[str]:
    remarks, added = [], data.added
    if domains := len(np.unique(data.domain_ids[_outside_sampled_domains(data, sample)])):
        remarks.append(
            f"No random row has a label in {domains:,} of the domains. The model is taken to err "
            "there as much as it does in the others."
        )
    if added is None:
        return remarks
    if skipped := np.sum((added.chances > 0) & ~added.whole & ~data.labelled):
        remarks.append(
            f"Of the random rows that were asked for, {skipped:,} have no label. They are taken "
            "to be like the others, which is wrong if the hard ones were skipped."
        )
    return remarks
