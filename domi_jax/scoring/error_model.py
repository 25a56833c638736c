"""How a model errs on the rows without a label, as the labels of random rows show it.

It is prediction-powered inference with the domain as a unit. For each class, or for the number, the
errors on the random rows follow a linear mixed model: a line in the row's prediction and in its
domain's mean prediction, an offset for each domain, and noise. The mean over all rows does not rely
on that model, since the weighted residuals correct it (a generalised regression estimator).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.groups import means_by
from domi_jax.scoring.interval import effective_count, t_quantile

# The variance of the domains' offsets, as a multiple of the noise's. The results are averaged over
# these by their likelihood, so a few labels that happen to agree do not rule out large offsets.
_VARIANCE_RATIOS = np.geomspace(1e-3, 10, 17)
# Half-Cauchy in the ratio of the deviations.
_PRIOR = np.sqrt(_VARIANCE_RATIOS) / (1 + _VARIANCE_RATIOS)
_RIDGE = np.diag([1e-9, 0.25, 0.25])  # on the line: with no evidence, predictions stay as they are


class SurveyRows(NamedTuple):
    """All rows of the data.

    Attributes:
        predicted: `[rows, classes]` or `[rows, 1]`, by models that did not learn the row's label.
        labels: positions among the classes, or numbers. They are read only where `known`.
        weights: for a row that was drawn at random, how many other rows it stands for, up to a
            common factor. For a row that was chosen after such a draw, minus the part of it that
            the draw already stands for.
        bursts: a number that the rows of one burst share.
        unrepresented: a mask of the rows without a label that no random row stands for, if any.
        skipped: a mask of the rows with a weight whose label is missing or cannot be relied on.
    """

    predicted: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    domains: np.ndarray
    bursts: np.ndarray
    unrepresented: np.ndarray | None = None
    skipped: np.ndarray | None = None

    @property
    def rest(self) -> np.ndarray:
        """A mask of the rows without a label that the random rows stand for."""
        return ~self.known if self.unrepresented is None else ~self.known & ~self.unrepresented

    @property
    def sizes(self) -> np.ndarray:
        """By scope, the number of rows."""
        return np.append(len(self.domains), np.bincount(self.domains))

    def by_scope(self, values: np.ndarray) -> np.ndarray:
        """The sum of a value for each row: overall, and then in each domain."""
        by_domain = np.bincount(self.domains, values)
        return np.append(by_domain.sum(), by_domain)


class CorrectedMeans(NamedTuple):
    """One column's mean over the `rest`. An array is by scope: overall, and then each domain.

    Attributes:
        mean, variance: a domain's lean on the other domains.
        own: the mean if a domain leans on its own random rows alone.
        spread: the variance of one row's error: within all domains, and then as each one shows it.
        skew: the errors' third moment over their variance.
        between: the share of the errors' variance that lies between domains.
    """

    mean: np.ndarray
    variance: np.ndarray
    own: np.ndarray
    spread: np.ndarray
    skew: float
    between: float


class _MixedFit(NamedTuple):
    """`reliance` is the weight of a domain's own mean error in its offset."""

    line: np.ndarray
    offsets: np.ndarray
    reliance: np.ndarray
    between: float
    mean: np.ndarray
    variance: np.ndarray


class ErrorModel:
    """The part of the mixed model that all columns share. The random rows are the `sample`.

    Attributes:
        weights: of the sample's rows. In each domain they add up to its effective number.
        random, rest: by scope, the effective number of random rows, and the rows they stand for.
        noise: by domain, the variance of the mean of its rest, in units of one row's.
    """

    def __init__(self, rows: SurveyRows) -> None:
        self.rows, self.in_rest, count = rows, rows.rest, rows.domains.max() + 1
        self.sample, self.chosen = (
            np.flatnonzero(rows.weights > 0),
            np.flatnonzero(rows.weights < 0),
        )
        self.domains, weights = rows.domains[self.sample], rows.weights[self.sample]
        stood_for = self.in_rest.sum() - rows.weights[self.chosen].sum()
        self.stands_for = weights * stood_for / weights.sum()
        # The frames of one burst tell little more than one of them.
        self.bursts = np.unique(rows.bursts[self.sample], return_inverse=True)[1]
        by_burst = np.bincount(self.bursts, weights)
        squares = np.bincount(self.domains, weights * by_burst[self.bursts])
        self.weights = (
            weights * np.bincount(self.domains, weights)[self.domains] / squares[self.domains]
        )
        by_domain = np.bincount(self.domains, self.weights, count)
        self.random = np.append(effective_count(by_burst), by_domain)
        self.quantile = float(t_quantile(max(self.random[0] - 3, 1)))

        domains, bursts = rows.domains[self.in_rest], rows.bursts[self.in_rest]
        rest = np.bincount(domains, minlength=count)
        self.rest, self.shares = np.append(rest.sum(), rest), rest / rest.sum()
        burst_squares = np.bincount(domains, np.bincount(bursts)[bursts], count)
        self.noise = burst_squares / np.maximum(rest, 1) ** 2

    def corrected_means(
        self, predicted: np.ndarray, truth: np.ndarray, unseen_errors: float
    ) -> CorrectedMeans:
        """For one column of all rows. `unseen_errors` is added to the sample's squared errors."""
        domains, domain_means = self.rows.domains, means_by(predicted, self.rows.domains)

        def table_of(rows: np.ndarray) -> np.ndarray:
            """The regressors are 1, the prediction and its domain's mean. The error follows."""
            errors = truth[rows] - predicted[rows]
            return np.c_[np.ones(len(rows)), predicted[rows], domain_means[domains[rows]], errors]

        of_rest = np.bincount(domains, predicted * self.in_rest) / np.maximum(self.rest[1:], 1)
        rest = np.c_[np.ones(len(of_rest)), of_rest, domain_means]
        table = table_of(self.sample)
        fit = self._mixed_fit(table, rest, unseen_errors)
        from_line = np.append(-fit.line, 1)
        errors = table @ from_line
        residuals = errors - fit.offsets[self.domains]
        of_chosen = table_of(self.chosen) @ from_line - fit.offsets[domains[self.chosen]]
        bias = self.stands_for @ residuals + self.rows.weights[self.chosen] @ of_chosen
        mean = fit.mean + bias / self.rest[0]

        # Each residual as if its row had not helped to fit the offset and the line.
        leverage = fit.reliance[self.domains] * self.weights / self.random[1:][self.domains]
        residuals = residuals / (1 - leverage) / max(1 - 2 / len(residuals), 0.5)
        terms = np.sqrt(self.stands_for * (self.stands_for + 1)) * residuals / self.rest[0]
        terms = np.bincount(self.bursts, terms)
        variance = np.append(max(fit.variance[0], terms @ terms), fit.variance[1:])

        own_errors = self._domain_means(errors)
        own = np.append(mean[0], of_rest + rest @ fit.line + own_errors)
        spread = np.average(residuals**2 * (1 - leverage), weights=self.stands_for)
        squares = self._domain_means((errors - own_errors[self.domains]) ** 2) * self.random[1:]
        spreads = np.append(max(spread, 1e-18), squares / np.maximum(self.random[1:] - 1, 1))
        skew = float(np.sum(terms**3) / (terms @ terms + 1e-300) * self.random[0])
        return CorrectedMeans(mean, variance, own, spreads, skew, fit.between)

    def _domain_means(self, values: np.ndarray) -> np.ndarray:
        """Of a value for each row of the sample. A domain without such rows gets 0."""
        sums = np.bincount(self.domains, self.weights * values, len(self.shares))
        return sums / np.maximum(self.random[1:], 1e-300)

    def _mixed_fit(self, table: np.ndarray, rest: np.ndarray, unseen_errors: float) -> _MixedFit:
        """`table` has the sample's regressors and errors, and `rest` each domain's regressors."""
        sizes, shares, freedom = self.random[1:], self.shares, max(float(self.weights.sum()) - 1, 1)
        sample_means = np.stack([self._domain_means(column) for column in table.T], axis=1)
        all_products = (table.T * self.weights) @ table
        fits, deviances = [], []
        for ratio in _VARIANCE_RATIOS:  # generalised least squares for each
            reliance = sizes * ratio / (1 + sizes * ratio)
            products = all_products - (sample_means.T * (sizes * reliance)) @ sample_means
            inverse = np.linalg.inv(products[:3, :3] + _RIDGE)
            line = inverse @ products[:3, 3]
            squares = max(products[3, 3] - line @ products[:3, 3], 1e-12) + unseen_errors
            offsets = reliance * (sample_means @ np.append(-line, 1))
            mean = rest[:, 1] + rest @ line + offsets
            # Each domain's offset and noise are uncertain on their own, and the line for all.
            by_domain = ratio * (1 - reliance) + self.noise
            regressors = rest - reliance[:, None] * sample_means[:, :3]
            regressors = np.vstack([shares @ regressors, regressors])
            of_line = np.sum(regressors @ inverse * regressors, 1)
            variance = (np.append(shares**2 @ by_domain, by_domain) + of_line) * squares / freedom
            fits.append(
                (
                    line,
                    offsets,
                    reliance,
                    ratio / (1 + ratio),
                    np.append(shares @ mean, mean),
                    variance,
                )
            )
            deviance = np.log1p(sizes * ratio).sum() - np.linalg.slogdet(inverse)[1]
            deviances.append(deviance + freedom * np.log(squares))
        posterior = softmax(np.log(_PRIOR) - np.array(deviances) / 2)
        each = _MixedFit._make(map(np.array, zip(*fits, strict=True)))
        fit = _MixedFit._make(posterior @ values for values in each)
        return fit._replace(variance=fit.variance + posterior @ (each.mean - fit.mean) ** 2)
