"""Groups of look-alike photos on which a model is confidently wrong, and what they resemble.

Photos are compared as the model sees them: by an encoder's vectors, or by a network's features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import hypergeom

from domi_jax.campaign.grouping import comparable_points
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.groups import RowGroups
from domi_jax.data.named_inputs import column_names_of, groups_of, named_values
from domi_jax.learners.cross_validation import HeldOut
from domi_jax.learners.network.trained import TrainedNetwork
from domi_jax.report.explanation.mistakes import ErringRows, MistakeGroup, Mistakes, Photo
from domi_jax.report.selection.thumbnails import thumbnails
from domi_jax.scoring.holdout import burst_and_copy_ids, spread_over_domains
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.training.result import Result

_SURE = 2 / 3
_FAR_OFF = 2  # times the root mean squared error
# A group's photos are on average as alike as this share of all pairs, or else have this cosine.
_ALIKE_PAIRS, _ALIKE_COSINE = 0.1, 0.5
_FEWEST_IN_A_GROUP, _MOST_GROUPS, _SHOWN, _SIDE = 2, 5, 6, 160
_MOST_MISTAKES, _MOST_VECTORS, _MOST_IMAGES = 1000, 20_000, 2000
_FALSE_ALARMS, _MOST_COLUMNS_SAID = 0.025, 3


def confident_mistakes(
    result: Result, held_out: HeldOut, training: DomainData | None, seed: int
) -> Mistakes:
    """The training photos are sought in `training`, or without it in the held-out data."""
    data, scored = held_out.data, held_out.predictions
    badness, is_wrong, threshold = _badness(scored)
    sure = np.flatnonzero(is_wrong & (badness >= threshold))
    worst = sure[np.argsort(-badness[sure], kind="stable")][:_MOST_MISTAKES]
    if is_training_data := any(fold.trained is not None for fold in held_out.folds):
        source, learnt = data, data.labelled
    else:
        source = data if training is None else training
        learnt = result.training(source).learnt & source.in_domains(result.trained_on)
    if source is training and (source.photos is None or not learnt.any()):
        raise DomiError(f"{keyword('training')} holds no photo that the model has learnt from")
    most = _MOST_IMAGES if data.x.ndim == 4 else _MOST_VECTORS
    known = spread_over_domains(source, np.flatnonzero(learnt), most, seed)
    columns = [groups_of(named_values(data, name)[0]) for name in column_names_of(data)]
    columns = [each.subset(scored.rows) for each in columns if 2 * len(each.names) < len(data)]
    gallery = _Gallery(held_out, badness, worst, source, known, columns)
    groups = gallery.look_alikes()[:_MOST_GROUPS] if len(worst) else []
    others = np.setdiff1d(np.arange(len(worst)), np.concatenate([[], *groups]))[:_SHOWN]
    is_first = gallery.is_first_of_burst
    # What a value went with in training shows in those labels, or else in the predictions.
    taught = (scored.truth if is_training_data else scored.predicted)[is_first]
    tested = [column.subset(is_first) for column in columns]
    erring = _erring_rows(scored.only(is_first), is_wrong[is_first], tested, taught)
    return Mistakes(
        is_regression=not scored.class_names,
        threshold=threshold,
        scored=len(scored),
        wrong=int(is_wrong.sum()),
        sure=len(sure),
        groups=list(map(gallery.group, groups)),
        alone=gallery.group(others)._replace(predicted="", marks=[]) if len(others) else None,
        columns=[rows for _, rows in sorted(erring, key=lambda pair: pair[0])][:_MOST_COLUMNS_SAID],
        lacks_training=bool(len(sure)) and not len(known),
    )


def _badness(scored: ScoredPredictions) -> tuple[np.ndarray, np.ndarray, float]:
    """How sure or how far off each prediction is, whether it is wrong, and the least to show."""
    if not scored.class_names:
        errors = np.abs(scored.predicted - scored.truth)
        threshold = float(_FAR_OFF * np.sqrt(np.mean(errors**2)))
        return errors, errors > threshold, threshold
    is_wrong, sureness = scored.predicted != scored.truth, np.ones(len(scored))
    if (table := scored.probabilities) is not None:  # it lacks the classes that the data lacks
        is_listed = scored.predicted < table.shape[1]
        sureness = np.where(is_listed, table.max(1), 1 - table.sum(1))
    return sureness, is_wrong, _SURE


@dataclass(frozen=True, eq=False)
class _Gallery:
    """The `worst` of the scored photos, beside the `known` rows of `training`.

    A group is a list of positions in `worst`.
    """

    held_out: HeldOut
    badness: np.ndarray
    worst: np.ndarray
    training: DomainData
    known: np.ndarray
    columns: list[RowGroups]

    @property
    def scored(self) -> ScoredPredictions:
        return self.held_out.predictions

    @cached_property
    def is_first_of_burst(self) -> np.ndarray:
        """For each scored photo. Only those count in a test, since the others repeat them."""
        first = np.unique(burst_and_copy_ids(self.held_out.data)[self.scored.rows], True)[1]
        return np.isin(np.arange(len(self.scored)), first)

    @cached_property
    def _points(self) -> list[np.ndarray]:
        """Centred and of length 1: of the worst photos, of some scored ones, and of the known."""
        data, model, rows = self.held_out.data, self.held_out.fit.outcome.model, self.scored.rows
        parts = [(data, rows[self.worst]), (data, rows[:: -(-len(rows) // 300)])]
        parts += [(self.training, self.known)] if len(self.known) else []
        if data.x.ndim == 4 and isinstance(model.plain, TrainedNetwork):
            points = np.concatenate([model.plain.embed(each.x, at) for each, at in parts])
        else:
            points = comparable_points(*parts)
        ends = np.cumsum([len(at) for _, at in parts[:2]])
        points = points - points[ends[0] : ends[1]].mean(0)
        return np.split(points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12), ends)

    @cached_property
    def _ways(self) -> np.ndarray:
        """For each of the worst, in words, the way in which it is wrong."""
        scored = self.scored.only(self.worst)
        if scored.class_names:
            return np.array(list(map(str, scored.class_names)))[scored.predicted]
        return np.where(scored.predicted > scored.truth, "too high", "too low")

    def look_alikes(self) -> list[np.ndarray]:
        """The largest first. A burst counts once."""
        points, usual, _ = self._points
        reach = np.quantile(1 - (usual @ usual.T)[np.triu_indices(len(usual), 1)], _ALIKE_PAIRS)
        bursts = burst_and_copy_ids(self.held_out.data)[self.scored.rows[self.worst]]
        groups = []
        for members in (np.flatnonzero(self._ways == way) for way in np.unique(self._ways)):
            if len(members) >= _FEWEST_IN_A_GROUP:
                distances = 1 - (points[members] @ points[members].T).astype(float).clip(max=1)
                tree = linkage(distances[np.triu_indices(len(members), 1)], "average")
                numbers = fcluster(tree, max(reach, 1 - _ALIKE_COSINE), "distance")
                groups += [members[numbers == number] for number in np.unique(numbers)]
        groups = [group for group in groups if len(group) >= _FEWEST_IN_A_GROUP]
        return sorted(groups, key=lambda group: (-len(np.unique(bursts[group])), group[0]))

    def group(self, members: np.ndarray) -> MistakeGroup:
        scored, data = self.scored.only(self.worst[members]), self.held_out.data
        if scored.class_names:
            sureness = self.badness[self.worst[members]]
            said = [f"{a} ({b:.0%})" for a, b in zip(self._ways[members], sureness, strict=True)]
        else:
            said = [f"{number:.4g}" for number in scored.predicted]
        photos = zip(_photos(data, scored.rows), said, strict=True)
        return MistakeGroup(
            str(self._ways[members[0]]),
            [photo._replace(predicted=prediction) for photo, prediction in photos],
            _photos(self.training, self._resembled(members[:_SHOWN])),
            self._marks(self.worst[members]),
        )

    def _resembled(self, members: np.ndarray) -> np.ndarray:
        """For each, the nearest photo that its own model learnt from. None is given twice."""
        held_out, (points, _, known), nearest = self.held_out, self._points, list[int]()
        for member in members:
            fold = held_out.folds[
                0 if self.scored.models is None else self.scored.models[self.worst[member]]
            ]
            is_free = ~np.isin(self.known, nearest)
            if fold.trained is not None:
                is_free &= np.isin(self.known, fold.trained)
            if not is_free.any():
                break
            nearest.append(self.known[np.where(is_free, known @ points[member], -2).argmax()])
        return np.array(nearest, int)

    def _marks(self, entries: np.ndarray) -> list[tuple[str, float, float]]:
        """The values of columns that most of those scored photos have, and clearly few others."""
        marks, is_first = [], self.is_first_of_burst
        tests = _MOST_GROUPS * sum(len(column.names) for column in self.columns)
        for column in self.columns:
            has = column.ids == (value := np.bincount(column.ids[entries]).argmax())
            counted = has[entries[is_first[entries]]]
            chance = hypergeom.sf(
                counted.sum() - 1, is_first.sum(), has[is_first].sum(), len(counted)
            )
            if has[entries].mean() > 0.5 and chance * tests < _FALSE_ALARMS:
                marks.append((column.names[value], float(has[entries].mean()), float(has.mean())))
        return sorted(marks, key=lambda mark: mark[2] - mark[1])[:_MOST_COLUMNS_SAID]


def _photos(data: DomainData, rows: np.ndarray) -> list[Photo]:
    """With pictures of the first few."""
    if not len(rows):
        return []
    pictures = thumbnails(data, list(rows[:_SHOWN, None]), _SIDE) + [""] * len(rows)
    if data.values is None:
        labels = [str(data.class_names[at]) for at in data.class_ids[rows]]
    else:
        labels = [f"{value:.4g}" for value in data.values[rows]]
    cells = zip(
        data.origins[rows].tolist(), data.domain[rows].tolist(), labels, pictures, strict=False
    )
    return [Photo(origin, domain, label, "", picture) for origin, domain, label, picture in cells]


def _erring_rows(
    scored: ScoredPredictions, is_wrong: np.ndarray, columns: list[RowGroups], taught: np.ndarray
) -> Iterator[tuple[float, ErringRows]]:
    """For each column, the class and value with the clearest excess of mistakes, and its chance.

    A value is compared within a class, since it may merely be common in a hard one.
    """
    classes = scored.truth if scored.class_names else np.zeros(len(scored), int)
    tests = len(np.unique(classes)) * sum(len(column.names) for column in columns)
    for column in columns:
        ids, shape = column.ids, (len(scored.class_names) or 1, len(column.names))
        rows, wrong = np.zeros((2, *shape), int)
        np.add.at(rows, (classes, ids), 1)
        np.add.at(wrong, (classes, ids), is_wrong)
        class_rows, class_wrong = rows.sum(1, keepdims=True), wrong.sum(1, keepdims=True)
        chances = hypergeom.sf(wrong - 1, class_rows.clip(1), class_wrong, rows)
        label, value = cell = np.unravel_index(chances.argmin(), shape)
        rate = wrong[cell] / max(rows[cell], 1)
        usual = (class_wrong - wrong)[cell] / max((class_rows - rows)[cell], 1)
        if chances[cell] * tests >= _FALSE_ALARMS or rate < 1.5 * usual:
            continue
        name = goes_with = None
        if scored.class_names:
            taken = np.bincount(scored.predicted[is_wrong & (classes == label) & (ids == value)])
            sizes = np.bincount(taught, minlength=shape[0]).clip(1)
            shares = np.bincount(taught, ids == value, shape[0]) / sizes
            name = scored.class_names[label]
            if 2 * taken.max() > taken.sum() and shares[taken.argmax()] >= 1.5 * shares[label]:
                goes_with = scored.class_names[taken.argmax()]
        figures = int(rows[cell]), float(rate), float(usual)
        yield chances[cell], ErringRows(column.name, column.names[value], name, *figures, goes_with)
