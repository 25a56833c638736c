"""What each label stands for, and which rows nothing stands for.

Rows that `suggest` chose are harder than most, and labels given beside a model's suggestion agree
with that model too often. A row that was drawn at random has neither bias, but it stands only for
the rows that could have been drawn in its place.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.content_keys import content_columns, content_keys
from domi_jax.core.added_labels import Draw
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.groups import means_by
from domi_jax.core.seeds import generator

RANDOM_ONE_IN = 4  # so a quarter of a round's rows is drawn at random
NEARLY_ALL = 0.9
MIN_WHOLE_DOMAIN_ROWS = 5  # all rows of a smaller domain may have been chosen one by one
MIN_GAPS = 5  # fewer skipped rows change a score less than losing their round would
THIN_RATE = 1 / 4  # rows that were drawn at less than this share of the mean rate are set apart
MIN_THIN_SAMPLE = 5  # with fewer random rows among those, nothing stands for them


class _Design(NamedTuple):
    weights: np.ndarray
    represented: np.ndarray
    strata: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelSample:
    """Each array has an entry for each row of `data`, and is computed when it is first read.

    A total over all rows has three parts. The answered rows count with `1 - represented`. The
    sample stands for the `represented` rows, by its `weights`. The `unreached` may be anything.
    """

    data: DomainData
    random_labels: bool

    @cached_property
    def answered(self) -> np.ndarray:
        """A mask of the rows that have a label, or the answer that they can have none."""
        added = self.data.added
        return self.data.labelled if added is None else self.data.labelled | added.answered

    @cached_property
    def scorable(self) -> np.ndarray:
        """A mask of the labels that are a fair sample of all rows, to score a model on.

        A review takes hard rows out of the reach of later draws. So its labels join the sample at
        the rate of those draws. If they cannot, those draws are left out, as they are too easy.
        """
        sample, rates = self._fair_without_draws.copy(), np.zeros(len(self.data))
        for draw in self._draws_to_score:
            taken = self._by_confidence & ~draw.was_open
            if _are_few(taken & ~self._unprompted, draw.chances):
                sample |= draw.drawn
                rates += draw.chances * taken
        if rates.any():
            sample |= generator(0, "reviewed rows to score").random(len(rates)) < rates
        return sample & self._unprompted

    def fair_rows(self) -> np.ndarray:
        """A mask of the labels to judge a finished model on. Outside a campaign, that is all."""
        fair = self.data.labelled if self.data.added is None else self.scorable
        if not fair.any():
            raise DomiError(
                "none of the labelled rows was drawn at random, so none is a fair sample; label a "
                "round of random rows. If the labels that came with the data are those of random "
                f"rows, say {keyword('random_labels', True)}"
            )
        return fair

    @cached_property
    def score_weights(self) -> np.ndarray:
        """For each `scorable` row, how many rows it stands for with itself, and else 0."""
        chances = self.inclusion_chances(with_checks=False)
        is_drawn = (chances > 0) & ~self._fair_without_draws
        return self.scorable / np.where(is_drawn, chances, 1)

    @cached_property
    def like_unlabelled(self) -> np.ndarray:
        """A mask of the labels that are a fair sample of the rows which still lack one."""
        reviewed = self._by_confidence & self.answered
        sample = self._fair_without_draws & _are_few(reviewed, reviewed | ~self.answered)
        for draw in self._draws_to_score:
            has_changed = self._by_confidence & (draw.was_open == self.answered)
            if _are_few(has_changed, draw.chances):
                sample |= draw.drawn
        return sample & self._unprompted

    @property
    def weights(self) -> np.ndarray:
        """For each row of the sample, how many `represented` rows it stands for, and else 0.

        Each row of the sample is `random`, `cannot_tell` or `skipped`.
        """
        return self._design.weights

    @property
    def represented(self) -> np.ndarray:
        """How much of each row the sample stands for, from 0 to 1.

        It is 1 for a row without an answer, unless that is `unreached`. A row that was chosen
        after a draw is still among those that this draw stands for, so it has that draw's share.
        """
        return self._design.represented

    @property
    def strata(self) -> np.ndarray:
        """A number from 0 that the rows share which were drawn at a like rate, or -1."""
        return self._design.strata

    @property
    def random(self) -> np.ndarray:
        """A mask of the rows of the sample that have a label, given without a suggestion."""
        return (self.weights > 0) & self._unprompted

    @property
    def cannot_tell(self) -> np.ndarray:
        """A mask of all rows whose answer is that they can have no label."""
        return self.answered & ~self.data.labelled

    @property
    def skipped(self) -> np.ndarray:
        """A mask of the rows of the sample that were passed over, or labelled beside a suggestion.

        People skip the hard rows, so what these stand for may be anything.
        """
        return (self.weights > 0) & ~self._unprompted & ~self.cannot_tell

    @property
    def unreached(self) -> np.ndarray:
        """A mask of the rows without an answer that nothing stands for."""
        return ~self.answered & (self.represented == 0)

    @cached_property
    def whole_domains(self) -> np.ndarray:
        """Per domain, whether its rows were labelled together, and not chosen one by one.

        Only answered rows count, so that asking for the next round does not change the score.
        """
        data, added, answered = self.data, self.data.added, self.answered
        whole = np.bincount(data.domain_ids, answered) >= NEARLY_ALL * data.domain_sizes
        whole &= data.domain_sizes >= MIN_WHOLE_DOMAIN_ROWS
        # In data that came with nearly all its labels, even small domains are whole.
        came_labelled = np.full(len(whole), answered.mean() >= NEARLY_ALL)
        if added is not None:
            whole[data.domain_ids[added.whole & answered]] = True
            # Such as a small target's domain. Correcting a label of the data's own takes no round.
            came_labelled[data.domain_ids[added.answered & (added.rounds > 0)]] = False
        return whole | came_labelled

    @cached_property
    def has_gaps(self) -> bool:
        """Whether random labels are kept from the score until their round is filled in further."""
        return any(self._has_gaps(draw) for draw in self._draws if draw.purpose != "check")

    def inclusion_chances(self, with_checks: bool = True) -> np.ndarray:
        """For each row, the probability that some draw took it."""
        missed = np.ones(len(self.data))
        for draw, chances in zip(self._draws, self._draw_chances, strict=True):
            if with_checks or draw.purpose != "check":
                missed *= 1 - chances
        return 1 - missed

    @cached_property
    def _design(self) -> _Design:
        answered = self.answered
        drawn, (when_open, in_all) = np.zeros(len(answered), bool), np.zeros((2, len(answered)))
        for draw, chances in zip(self._draws, self._draw_chances, strict=True):
            drawn |= draw.drawn & (chances > 0)
            when_open += chances * draw.was_open
            in_all += chances
        shares = np.where(drawn, 0, when_open / np.maximum(in_all, 1e-300))
        chances = self.inclusion_chances() * (~self._finished & (drawn | (shares > 0)))
        odds_against = np.where(drawn & (chances > 0), 1 / np.maximum(chances, 1e-300) - 1, 0)

        strata = _strata(chances, odds_against > 0)
        represented, weights = shares * (strata >= 0), np.zeros(len(answered))
        for stratum in range(strata.max() + 1):
            rows = strata == stratum
            weights[rows] = odds_against[rows] * represented[rows].sum() / odds_against[rows].sum()
        return _Design(weights, represented, strata)

    @property
    def _finished(self) -> np.ndarray:
        """A mask of the rows that need no sample, as their domain was asked for and answered whole.

        A small domain that the draws happened to finish is not among them: it stands for others.
        """
        domain_ids, added = self.data.domain_ids, self.data.added
        if added is None or self.answered.all():
            return np.full(len(domain_ids), self.answered.all())
        has_open_rows = np.bincount(domain_ids, ~self.answered) > 0
        return ((np.bincount(domain_ids, added.whole) > 0) & ~has_open_rows)[domain_ids]

    @cached_property
    def _draws(self) -> tuple[Draw, ...]:
        """Those of the campaign, after the data's own labels if those are random."""
        data, added = self.data, self.data.added
        draws = () if added is None else added.draws
        if not self.random_labels:
            return draws
        # Rows that came later, and those of a target, had a rate of labels of their own.
        own = data.without_added_labels().labelled
        arrivals = np.zeros(len(data), int) if added is None else added.arrivals
        chances = means_by(own, arrivals)[arrivals]
        return Draw("counts", chances, chances > 0, own), *draws

    @cached_property
    def _draws_to_score(self) -> list[Draw]:
        """A score cannot allow for rows of unknown label, as a count can. A check is too easy."""
        return [d for d in self._draws if d.purpose != "check" and not self._has_gaps(d)]

    def _has_gaps(self, draw: Draw) -> bool:
        """Whether many of its rows were skipped, or many open rows of its domains are left out."""
        domain_ids, waiting = self.data.domain_ids, ~self.answered
        drawn = draw.drawn & (draw.chances > 0)
        if (drawn & waiting).sum() >= MIN_GAPS and not _are_few(waiting, drawn):
            return True
        was_open = draw.was_open & (np.bincount(domain_ids, drawn) > 0)[domain_ids]
        return not _are_few(waiting & self._never_drawable, was_open)

    @cached_property
    def _never_drawable(self) -> np.ndarray:
        return self.inclusion_chances() == 0

    @cached_property
    def _draw_chances(self) -> list[np.ndarray]:
        """Each draw's chances, with 0 for a row that was neither open to it nor known by then."""
        chances, known = [], self.answered
        for draw in reversed(self._draws):
            chances.append(draw.chances * (draw.was_open | known))
            known = known & ~draw.was_open
        return chances[::-1]

    @cached_property
    def _fair_without_draws(self) -> np.ndarray:
        """A mask of the rows of whole domains, and of the reserved rows that no round asked for."""
        data, added = self.data, self.data.added
        fair, unrecorded = self.whole_domains[data.domain_ids], data.labelled
        if added is not None:
            # Without the rows that had a suggestion, the rest of their domain is no fair sample.
            fair &= ~np.isin(data.domain_ids, data.domain_ids[added.prompted])
            unrecorded = data.labelled & (added.rounds == 0)
        if not self.random_labels and (unrecorded & ~fair).any():
            fair |= unrecorded & reserved_rows(data)
        return fair

    @cached_property
    def _unprompted(self) -> np.ndarray:
        added = self.data.added
        return self.data.labelled if added is None else self.data.labelled & ~added.prompted

    @property
    def _by_confidence(self) -> np.ndarray:
        added = self.data.added
        return np.zeros(len(self.data), bool) if added is None else added.by_confidence


def label_sample(data: DomainData, random_labels: bool = False) -> LabelSample:
    """What the labels of `data` stand for.

    Args:
        random_labels: the data's own labels are those of random rows. That says nothing of a
            campaign's labels, since it has recorded how it came by each.
    """
    return LabelSample(data, random_labels)


def reserved_rows(data: DomainData) -> np.ndarray:
    """A mask of the quarter of all rows that is reserved for random draws, by a hash of each.

    Without a campaign's folder, nothing records which rows were drawn at random. So `suggest` then
    draws only from these rows and never chooses one, and those that have a label are a fair sample.
    """
    return is_reserved(content_keys(data, content_columns(data)))


def is_reserved(keys: np.ndarray) -> np.ndarray:
    return keys % np.uint64(RANDOM_ONE_IN) == 0


def _are_few(rows: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the mask `rows` has only a small share of the `sizes`."""
    return bool(sizes[rows].sum() <= (1 - NEARLY_ALL) * sizes.sum())


def _strata(chances: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Split off the rows that had a far lower chance than the others, again and again.

    A sample has hardly any of those, so its spread does not show how little it knows of them.
    """
    strata, rest, stratum = np.full(len(chances), -1), chances > 0, 0
    while rest.any():
        dense = rest & (chances >= THIN_RATE * chances[rest].mean())
        if sample[dense].sum() >= (MIN_THIN_SAMPLE if stratum else 1):
            strata[dense] = stratum
            stratum += 1
        rest &= ~dense
    return strata
