"""The scores of a search, in which every domain counts the same, as in DomainBed."""

import math

import numpy as np

from domi_jax.scoring.metrics import Metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import FEWEST_RANKED_ROWS

FEW_DOMAINS = 8


def mean_over_domains(metric: Metric, predictions: ScoredPredictions, one_by_one: bool) -> float:
    """The mean of the domains' scores if `one_by_one`, and else one score of weighted rows.

    For accuracy the two are equal. The second suits many small domains, each of which may leave a
    metric such as ROC-AUC undefined. NaN if the metric is undefined.
    """
    if predictions.domains.min() == predictions.domains.max():
        return metric.value(predictions)
    if not one_by_one:
        return metric.value(predictions.with_domains_alike())
    scores = np.array([metric.value(part) for _, part in predictions.by_domain()])
    return math.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def picking_score(metric: Metric, predictions: ScoredPredictions) -> float:
    """What picks a search's settings and epochs. It is never NaN."""
    sizes = np.unique(predictions.domains, return_counts=True)[1]
    one_by_one = len(sizes) <= FEW_DOMAINS and sizes.min() >= FEWEST_RANKED_ROWS
    score = mean_over_domains(metric, predictions, one_by_one)
    return metric.of(predictions) if math.isnan(score) else score
