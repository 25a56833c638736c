"""Whether to go on labelling."""

import math
from typing import NamedTuple

from domi_jax.core.formatting import counted, quoted
from domi_jax.core.types import Name
from domi_jax.labelling.progress.forecast import WORTH_DOUBLING, forecast
from domi_jax.labelling.progress.scores import CampaignScores
from domi_jax.report.score import format_number
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric, find_metric

GO_ON, STOP, UNCLEAR = "go on", "stop", "unclear"
LOW_RECALL, ENOUGH_OF_A_CLASS = 0.5, 100
NEGLIGIBLE = 0.005  # of all labels; such a class may be a slip, and must not keep people at work
RARE = 0.25  # of the labels that the commonest class has


class Advice(NamedTuple):
    """`forecasts` has the gain that twice the labels would probably bring, by goal.

    Attributes:
        to_find: a class that is not learnt yet, and is so rare that it pays to look for it.
    """

    word: str
    sentences: list[str]
    forecasts: dict[str, Interval] = {}  # noqa: RUF012
    to_find: Name | None = None


def advise(standing: CampaignScores, unfinished: str = "") -> Advice:
    """`unfinished` says that most of a round still lacks its labels."""
    scores = {"new": standing.score, "here": standing.score_here}
    halves = standing.second_halves
    if not halves or None in halves.values():
        too_early = "Whether more labels help will show after a further round."
        return Advice(UNCLEAR, [too_early] if any(scores.values()) else [])
    forecasts, verdicts, phrases = {}, set(), []
    for goal, half in halves.items():
        score = scores[goal]
        assert score is not None and half is not None
        metric = find_metric(score.metric)
        gain = forecasts[goal] = forecast(half, score, *_labels_for(goal, standing))
        worth = WORTH_DOUBLING * (score.mean if metric.is_error else 1)
        verdicts.add(STOP if gain.high < worth else GO_ON if gain.mean >= worth else UNCLEAR)
        phrases.append(f"{_gain(metric, gain)} {standing.where(goal)}")
    twice = f"Twice the labels ({2 * standing.data.labelled.sum():,}) would probably bring"
    said = [f"{twice} {', and '.join(phrases)}."]
    if weak := _weak_classes(standing):
        return _for_weak_classes(standing, weak, said, forecasts)
    if GO_ON in verdicts:
        return Advice(GO_ON, [f"Go on. {said[0]}"], forecasts)
    if unfinished:
        return Advice(UNCLEAR, [f"{unfinished} Finish it before you decide.", *said], forecasts)
    if verdicts == {STOP}:
        return Advice(STOP, [f"This is a good time to stop. {said[0]}"], forecasts)
    return Advice(UNCLEAR, [f"{said[0]} Go on if that is worth the work."], forecasts)


def _labels_for(goal: str, standing: CampaignScores) -> tuple[int, float]:
    """Those that matter to a goal, and how often twice all labels would double them.

    A target that can be labelled would get all the new ones, as far as it has rows.
    """
    labelled, mask = standing.data.labelled, standing.in_target
    if goal == "new" or mask is None or labelled[mask].all():
        return int(labelled.sum()), 1
    own = int(labelled[mask].sum())
    then = min(own + labelled.sum(), mask.sum())
    return own, max(1, math.log2(then / own)) if own else 1


def _gain(metric: Metric, gain: Interval) -> str:
    unit = "points" if metric.unit else f"in {metric.label}"
    expected, most = format_number(metric, gain.mean), format_number(metric, gain.high)
    return f"about {expected} {unit} (up to {most})"


def _weak_classes(standing: CampaignScores) -> dict[Name, Interval]:
    """Their recalls. A rare class hardly shows in a score, and is often learnt after the others."""
    checked = standing.every_label or standing.here or standing.on_new_domains
    if checked is None or checked.score is None:
        return {}
    counts, fewest = standing.class_counts, NEGLIGIBLE * standing.data.labelled.sum()
    return {
        name: recall
        for name, recall in checked.score.by_class.items()
        if recall.mean < LOW_RECALL and fewest <= counts[name] < ENOUGH_OF_A_CLASS
    }


def _for_weak_classes(
    standing: CampaignScores,
    weak: dict[Name, Interval],
    said: list[str],
    forecasts: dict[str, Interval],
) -> Advice:
    counts = standing.class_counts
    name = min(weak, key=lambda name: (weak[name].mean, -counts[name]))
    recall = weak[name]
    text = (
        f"Go on. The class {quoted(str(name))} is not learnt yet: it has "
        f"{counted(counts[name], 'label')}, and the model finds "
        f"{round(recall.mean * recall.count)} of {counted(recall.count, 'held-out row')}."
    )
    if len(weak) > 1:
        text += f" The same goes for {counted(len(weak) - 1, 'other class')}."
    is_rare = counts[name] < RARE * max(counts.values())
    return Advice(GO_ON, [text, *said], forecasts, name if is_rare else None)
