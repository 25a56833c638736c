"""Whether to go on labelling."""

import math
from dataclasses import dataclass, field

from domi_jax.core.formatting import counted, quoted
from domi_jax.core.types import Name
from domi_jax.labelling.progress.forecast import WORTH_DOUBLING, forecast_gain
from domi_jax.labelling.progress.scores import CampaignScores
from domi_jax.report.score import format_number
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric, find_metric

GO_ON, STOP, UNCLEAR = "go on", "stop", "unclear"
# A class is not learnt yet if it has a lower recall than this, and fewer labels than this.
LOW_RECALL, ENOUGH_LABELS_OF_A_CLASS = 0.5, 100
NEGLIGIBLE_SHARE = 0.005  # of all labels; so small a class may be a typo, and is ignored
RARE_SHARE = 0.25  # of the labels that the commonest class has


@dataclass(frozen=True)
class Advice:
    """A `decision`, which is `GO_ON`, `STOP` or `UNCLEAR`, and the `sentences` that explain it.

    Attributes:
        forecasts: by goal, the gain that twice the labels would probably bring.
        to_find: a class that is not learnt yet, and is so rare that it pays to look for it.
    """

    decision: str
    sentences: list[str]
    forecasts: dict[str, Interval] = field(default_factory=dict)
    to_find: Name | None = None


def advise(scores: CampaignScores, unfinished_remark: str = "") -> Advice:
    """Give an `unfinished_remark` if most of the last round is empty. It then never says stop."""
    scores_by_goal, doublings = scores.by_goal, scores.last_doublings
    measured = {goal: doubling for goal, doubling in doublings.items() if doubling is not None}
    if not measured or len(measured) < len(doublings):
        too_early = "Whether more labels help will show after a further round."
        return Advice(UNCLEAR, [too_early] if scores_by_goal else [])
    forecasts, decisions, phrases = {}, set(), []
    for goal, doubling in measured.items():
        score = scores_by_goal[goal]
        metric, (label_count, times) = find_metric(score.metric), _relevant_labels(goal, scores)
        gain = forecasts[goal] = forecast_gain(doubling, score, label_count, doublings=times)
        worthwhile = WORTH_DOUBLING * (score.mean if metric.is_error else 1)
        if gain.high < worthwhile:
            decisions.add(STOP)
        else:
            decisions.add(GO_ON if gain.mean >= worthwhile else UNCLEAR)
        phrases.append(f"{_gain_phrase(metric, gain)} {scores.goal_phrase(goal)}")
    forecast = (
        f"Twice the labels ({2 * scores.data.labelled.sum():,}) would probably bring "
        f"{', and '.join(phrases)}."
    )
    if recalls := _unlearnt_classes(scores):
        reason, rare_class = _worst_class(recalls, scores.class_counts)
        return Advice(GO_ON, [f"Go on. {reason}", forecast], forecasts, rare_class)
    if GO_ON in decisions:
        return Advice(GO_ON, [f"Go on. {forecast}"], forecasts)
    if unfinished_remark:
        finish_first = f"{unfinished_remark} Finish it before you decide."
        return Advice(UNCLEAR, [finish_first, forecast], forecasts)
    if decisions == {STOP}:
        return Advice(STOP, [f"This is a good time to stop. {forecast}"], forecasts)
    return Advice(UNCLEAR, [f"{forecast} Go on if that is worth the work."], forecasts)


def _relevant_labels(goal: str, scores: CampaignScores) -> tuple[int, float]:
    """How many labels matter to a goal, and how often twice all labels would double those.

    A target that can be labelled would get all the new labels, as far as it has rows.
    """
    labelled, in_target = scores.data.labelled, scores.in_target
    if goal == "new" or in_target is None or labelled[in_target].all():
        return int(labelled.sum()), 1
    count_now = int(labelled[in_target].sum())
    count_later = min(count_now + labelled.sum(), in_target.sum())
    return count_now, max(1, math.log2(count_later / count_now)) if count_now else 1


def _gain_phrase(metric: Metric, gain: Interval) -> str:
    unit = "points" if metric.unit else f"in {metric.label}"
    mean, high = format_number(metric, gain.mean), format_number(metric, gain.high)
    return f"about {mean} {unit} (up to {high})"


def _unlearnt_classes(scores: CampaignScores) -> dict[Name, Interval]:
    """Their recalls. A rare class hardly shows in a score, and is often learnt after the others."""
    held_out = scores.held_out_every_label or scores.held_out_here or scores.held_out_new
    if held_out is None or held_out.score is None:
        return {}
    counts, min_count = scores.class_counts, NEGLIGIBLE_SHARE * scores.data.labelled.sum()
    return {
        name: recall
        for name, recall in held_out.score.by_class.items()
        if recall.mean < LOW_RECALL and min_count <= counts[name] < ENOUGH_LABELS_OF_A_CLASS
    }


def _worst_class(recalls: dict[Name, Interval], counts: dict[Name, int]) -> tuple[str, Name | None]:
    """A sentence on the class with the lowest recall, and its name if it is rare."""
    name = min(recalls, key=lambda name: (recalls[name].mean, -counts[name]))
    recall = recalls[name]
    sentence = (
        f"The class {quoted(str(name))} is not learnt yet: it has "
        f"{counted(counts[name], 'label')}, and the model finds "
        f"{round(recall.mean * recall.count)} of {counted(recall.count, 'held-out row')}."
    )
    if len(recalls) > 1:
        sentence += f" The same goes for {counted(len(recalls) - 1, 'other class')}."
    return sentence, name if counts[name] < RARE_SHARE * max(counts.values()) else None
