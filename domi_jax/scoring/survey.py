"""Means over all rows and over each domain, from predictions for all and labels for a few.

It is prediction-powered inference with the domain as a unit. For each class, or for the number, the
errors on the random rows follow a linear mixed model: a line in the row's prediction and in its
domain's mean prediction, an offset for each domain, and noise. That corrects the predictions of
the rows without a label. Those with one count as they are.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.groups import means_by
from domi_jax.scoring.interval import NORMAL_QUANTILE, t_quantile, wilson

# The variance of the domains' offsets, as a multiple of the noise's. The results are averaged over
# these by their likelihood, so a few labels that happen to agree do not rule out large offsets.
_VARIANCE_RATIOS = np.geomspace(1e-3, 10, 17)
# Half-Cauchy in the ratio of the deviations.
_PRIOR = np.sqrt(_VARIANCE_RATIOS) / (1 + _VARIANCE_RATIOS)
_RIDGE = np.diag([1e-9, 0.25, 0.25])  # on the line: with no evidence, predictions stay as they are
# Every class is taken to have so many more errors, so that seeing none gives no certainty.
UNSEEN_ERRORS = 2.0
_RAKINGS = 30


class SurveyRows(NamedTuple):
    """All rows of the data.

    Attributes:
        predicted: `[rows, classes]` or `[rows, 1]`, by models that did not learn the row's label.
        labels: positions among the classes, or numbers. They are read only where `known`.
        weights: above 0 for the labelled rows that were drawn at random.
        bursts: a number that the rows of one burst share.
    """

    predicted: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    domains: np.ndarray
    bursts: np.ndarray


class Totals(NamedTuple):
    """`[1 + domains, columns]`: over all rows, and then over each domain."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def estimate_totals(rows: SurveyRows, of_classes: bool) -> Totals:
    """Counts of classes, or sums of numbers, with 95% intervals."""
    domain_count, columns = rows.domains.max() + 1, rows.predicted.shape[1]
    domains, labels = rows.domains[rows.known], rows.labels[rows.known]
    if of_classes:
        cells = np.bincount(domains * columns + labels, minlength=domain_count * columns)
        by_domain = cells.reshape(domain_count, columns)
    else:
        by_domain = np.bincount(domains, labels, domain_count)[:, None]
    labelled = np.vstack([by_domain.sum(0), by_domain]).astype(float)
    if rows.known.all():
        return Totals(labelled, labelled, labelled)
    model = _ErrorModel(rows)
    row_counts = np.append(model.unlabelled_sizes.sum(), model.unlabelled_sizes)[:, None]
    rest = (_unlabelled_counts if of_classes else _unlabelled_sums)(rows, model, row_counts)
    return Totals(labelled + rest.mean, labelled + rest.low, labelled + rest.high)


def labels_to_halve(random: float, unlabelled: int) -> int:
    """How many more random labels halve an interval. The variance falls as 1/labels − 1/rows."""
    rows = random + unlabelled
    return int(np.ceil(1 / (1 / rows + (1 / random - 1 / rows) / 4) - random)) if unlabelled else 0


class _ErrorModel:
    """The mixed model of the errors on the random rows, which are the `sample`.

    Attributes:
        weights: of the sample's rows, scaled to add up to their effective number.
        sample_sizes, unlabelled_sizes: by domain, the sample's weight and the rows without a label.
        noise: by domain, the variance of its unlabelled rows' mean, in units of one row's.
    """

    def __init__(self, rows: SurveyRows) -> None:
        self.domain_count, self.sample = rows.domains.max() + 1, np.flatnonzero(rows.weights > 0)
        self.domains, self.is_unlabelled = rows.domains, ~rows.known
        self.sample_domains = rows.domains[self.sample]
        # The frames of one burst tell little more than one of them.
        weights = rows.weights[self.sample]
        bursts = np.unique(rows.bursts[self.sample], return_inverse=True)[1]
        self.weights = weights * weights.sum() / np.sum(np.bincount(bursts, weights) ** 2)
        self.sample_sizes = np.bincount(self.sample_domains, self.weights, self.domain_count)

        domains, bursts = rows.domains[self.is_unlabelled], rows.bursts[self.is_unlabelled]
        self.unlabelled_sizes = np.bincount(domains, minlength=self.domain_count)
        burst_squares = np.bincount(domains, np.bincount(bursts)[bursts], self.domain_count)
        self.noise = burst_squares / np.maximum(self.unlabelled_sizes, 1) ** 2
        self.quantile = float(t_quantile(max(self.weights.sum() - 3, 1)))

    def corrected_means(
        self, predicted: np.ndarray, truth: np.ndarray, unseen_errors: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """One column's mean over the unlabelled rows and its variance: overall, then by domain.

        `truth` is that of the sample. `unseen_errors` is added to its squared errors.
        """
        sizes, unlabelled_sizes = self.sample_sizes, self.unlabelled_sizes
        # The three regressors are 1, the prediction, and the mean prediction of the domain.
        sampled, domain_means = predicted[self.sample], means_by(predicted, self.domains)
        sums = np.bincount(self.domains, predicted * self.is_unlabelled)
        unlabelled = np.c_[
            np.ones(self.domain_count), sums / np.maximum(unlabelled_sizes, 1), domain_means
        ]
        # For the sample, the error is a fourth column.
        table = np.c_[
            np.ones(len(sampled)), sampled, domain_means[self.sample_domains], truth - sampled
        ]
        weighted, sample_means = table * self.weights[:, None], np.zeros((self.domain_count, 4))
        np.add.at(sample_means, self.sample_domains, weighted / sizes[self.sample_domains, None])
        shares, freedom = unlabelled_sizes / unlabelled_sizes.sum(), max(self.weights.sum() - 1, 1)

        fits = []
        for ratio in _VARIANCE_RATIOS:
            # Generalised least squares, with this weight on a domain's own mean error.
            reliance = sizes * ratio / (1 + sizes * ratio)
            products = weighted.T @ table - (sample_means.T * (sizes * reliance)) @ sample_means
            inverse = np.linalg.inv(products[:3, :3] + _RIDGE)
            line = inverse @ products[:3, 3]
            squares = max(products[3, 3] - line @ products[:3, 3], 1e-12) + unseen_errors
            regressors = unlabelled - reliance[:, None] * sample_means[:, :3]
            mean = unlabelled[:, 1] + regressors @ line + reliance * sample_means[:, 3]
            # Each domain's offset and noise are uncertain on their own, and the line for all.
            by_domain = ratio * (1 - reliance) + self.noise
            regressors = np.vstack([shares @ regressors, regressors])
            of_line = np.sum(regressors @ inverse * regressors, 1)
            variance = np.append(shares**2 @ by_domain, by_domain) + of_line
            deviance = np.log1p(sizes * ratio).sum() - np.linalg.slogdet(inverse)[1]
            deviance += freedom * np.log(squares)
            fits.append((np.append(shares @ mean, mean), variance * squares / freedom, deviance))
        means, variances, deviances = map(np.array, zip(*fits, strict=True))
        posterior = softmax(np.log(_PRIOR) - deviances / 2)
        return posterior @ means, posterior @ (variances + (means - posterior @ means) ** 2)


def _unlabelled_sums(rows: SurveyRows, model: _ErrorModel, row_counts: np.ndarray) -> Totals:
    truth = rows.labels[model.sample]
    shift, scale = truth.mean(), rows.labels[rows.known].std() or 1.0
    mean, variance = model.corrected_means(
        (rows.predicted[:, 0] - shift) / scale, (truth - shift) / scale, 0
    )
    margin = model.quantile * np.sqrt(variance)

    def total(standardised_mean: np.ndarray) -> np.ndarray:
        return row_counts * (shift + scale * standardised_mean)[:, None]

    return Totals(total(mean), total(mean - margin), total(mean + margin))


def _unlabelled_counts(rows: SurveyRows, model: _ErrorModel, row_counts: np.ndarray) -> Totals:
    """A share's variance goes as share × (1 − share), so the intervals are Wilson's."""
    truth = rows.labels[model.sample]
    by_class = [
        model.corrected_means(column, (truth == position).astype(float), UNSEEN_ERRORS)
        for position, column in enumerate(rows.predicted.T)
    ]
    shares, variances = (np.stack(columns, axis=1) for columns in zip(*by_class, strict=True))
    shares = _raked(shares, model.unlabelled_sizes)
    spreads, labels = shares * (1 - shares), model.weights.sum()
    within_domains = np.tile(model.sample_sizes @ spreads[1:] / labels, (model.domain_count, 1))
    usual_spreads = np.vstack([spreads[0], within_domains])
    effective_rows = (usual_spreads + UNSEEN_ERRORS / labels) / np.maximum(variances, 1e-18)
    low, high = wilson(shares, effective_rows * (NORMAL_QUANTILE / model.quantile) ** 2)
    # Wilson's intervals never reach 0, but a model may well see a class in a domain that has none.
    margin = model.quantile * np.sqrt(spreads / effective_rows)[1:]
    low[1:] = np.clip(shares[1:] - margin, 0, low[1:])
    high[1:] = np.maximum(shares[1:] + margin, high[1:])
    mean = row_counts * shares
    return Totals(
        mean=mean,
        low=np.minimum(np.round(row_counts * low), np.floor(mean)),
        high=np.minimum(np.maximum(np.round(row_counts * high), np.ceil(mean)), row_counts),
    )


def _raked(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Shares from 0 to 1 that add up to 1 in each domain, and over the domains to the overall."""
    shares = np.clip(shares, 1e-9, 1)
    shares /= shares.sum(1, keepdims=True)
    overall, by_domain, weights = shares[0], shares[1:], sizes / sizes.sum()
    for _ in range(_RAKINGS):
        by_domain = by_domain * (overall / (weights @ by_domain))
        by_domain /= by_domain.sum(1, keepdims=True)
    return np.vstack([weights @ by_domain, by_domain])
