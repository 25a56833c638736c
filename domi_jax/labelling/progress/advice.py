"""Whether to go on labelling."""

import math
from dataclasses import dataclass, field

from domi_jax.core.formatting import counted, quoted
from domi_jax.core.types import Name
from domi_jax.labelling.progress.forecast import WORTH_DOUBLING, forecast_gain
from domi_jax.labelling.progress.scores import CampaignScores
from domi_jax.report.score import format_interval, format_number, format_score
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import METRICS, Metric, find_metric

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


def advise(
    scores: CampaignScores, rows_left: int | None = None, unfinished_remark: str = ""
) -> Advice:
    """What the scores say, given how many rows could still get a label.

    Give an `unfinished_remark` if most of the last round is empty. It then never says stop.
    """
    labels = int(scores.data.labelled.sum())
    rows_left = len(scores.data) - labels if rows_left is None else rows_left
    forecasts, decision, forecast = _forecast(scores)
    reason, rare_class = _unlearnt_class(scores) if forecasts else ("", None)
    if labels and not rows_left:
        sentences = ["No row is left to label, so train on the labels that you have."]
        if reason or decision == GO_ON:
            sentences.append(" ".join(filter(None, ["More data would help.", reason, forecast])))
        return Advice(STOP, sentences, forecasts)
    if not forecasts:
        too_early = "Whether more labels help will show after a further round."
        return Advice(UNCLEAR, [too_early] if scores.by_goal else [])
    if rows_left < labels:
        forecast += f" With only {counted(rows_left, 'row')} left to label, that takes more data."
    if reason:
        return Advice(GO_ON, [f"Go on. {reason}", forecast], forecasts, rare_class)
    if decision == GO_ON:
        return Advice(GO_ON, [f"Go on. {forecast}"], forecasts)
    if unfinished_remark:
        finish_first = f"{unfinished_remark} Finish it before you decide."
        return Advice(UNCLEAR, [finish_first, forecast], forecasts)
    if decision == STOP:
        return Advice(STOP, [f"This is a good time to stop. {forecast}"], forecasts)
    return Advice(UNCLEAR, [f"{forecast} Go on if that is worth the work."], forecasts)


def _forecast(scores: CampaignScores) -> tuple[dict[str, Interval], str, str]:
    """What twice the labels would gain for each goal, the decision that follows, and a sentence."""
    forecasts, decisions, phrases = {}, set(), []
    for goal, doubling in scores.last_doublings.items():
        if doubling is None:
            return {}, UNCLEAR, ""
        score = scores.by_goal[goal]
        metric, (label_count, times) = find_metric(score.metric), _relevant_labels(goal, scores)
        gain = forecasts[goal] = forecast_gain(doubling, score, label_count, doublings=times)
        worthwhile = WORTH_DOUBLING * (score.mean if metric.is_error else 1)
        if gain.high < worthwhile:
            decisions.add(STOP)
        else:
            decisions.add(GO_ON if gain.mean >= worthwhile else UNCLEAR)
        phrases.append(f"{_gain_phrase(metric, gain)} {scores.goal_phrase(goal)}")
    sentence = (
        f"Twice the labels ({2 * scores.data.labelled.sum():,}) would probably bring "
        f"{', and '.join(phrases)}."
    )
    if GO_ON in decisions:
        return forecasts, GO_ON, sentence
    return forecasts, STOP if decisions == {STOP} else UNCLEAR, sentence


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


def _unlearnt_class(scores: CampaignScores) -> tuple[str, Name | None]:
    """A sentence on the class that is learnt least, if one is not learnt, and its name if rare.

    A rare class has few random rows or none, so all its labels decide. They are no fair sample, so
    the only recall that the sentence gives is that of the score.
    """
    held_out = scores.held_out_every_label or scores.held_out_here or scores.held_out_new
    if held_out is None or held_out.score is None:
        return "", None
    counts, recalls = scores.class_counts, scores.recalls
    min_count = NEGLIGIBLE_SHARE * scores.data.labelled.sum()
    unlearnt = {
        name: found.mean
        for name, found in held_out.score.by_class.items()
        if found.mean < LOW_RECALL
        and min_count <= counts[name] < ENOUGH_LABELS_OF_A_CLASS
        and not (name in recalls and recalls[name].low >= LOW_RECALL)
    }
    if not unlearnt:
        return "", None
    name = min(unlearnt, key=lambda name: (unlearnt[name], -counts[name]))
    evidence = "the model misses most of them when they are held out"
    if recall := recalls.get(name):
        share = METRICS["accuracy"]
        mean, interval = format_score(share, recall.mean), format_interval(share, recall)
        evidence = f"a recall of {mean} ({interval})"
    verdict = "may not be" if recall and recall.mean >= LOW_RECALL else "is not"
    sentence = (
        f"The class {quoted(str(name))} {verdict} learnt yet: it has "
        f"{counted(counts[name], 'label')}, and {evidence}."
    )
    if len(unlearnt) > 1:
        sentence += f" The same goes for {counted(len(unlearnt) - 1, 'other class')}."
    return sentence, name if counts[name] < RARE_SHARE * max(counts.values()) else None
