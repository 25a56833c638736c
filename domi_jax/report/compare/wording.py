"""What a search found, in plain words."""

import math

from domi_jax.core.formatting import joined
from domi_jax.report.compare.ranking import Ranking
from domi_jax.report.tables import MISSING
from domi_jax.scoring.interval import Interval


def figure(found: Ranking, score: float | None) -> str:
    return MISSING if score is None else found.metric.shown(score)


def unit(found: Ranking) -> str:
    return found.metric.label if found.metric.is_error else f"points of {found.metric.label}"


def difference(found: Ranking, gain: Interval | None) -> str:
    if gain is None:
        return MISSING
    mean, margin, places = found.metric.scale * gain.mean, gain.margin, 1
    if found.metric.is_error:  # as many digits as the label's units need
        largest = max((score.mean for score in found.scores.values()), default=1)
        places = max(0, 3 - math.floor(math.log10(largest or 1)))
    if margin is None:
        return f"{mean:+z.{places}f}"
    margin *= found.metric.scale
    if gain.sign and f"{abs(mean):.{places}f}" == f"{margin:.{places}f}":  # it would seem to hold 0
        places += 1
    return f"{mean:+z.{places}f} ± {margin:.{places}f}"


def verdict(found: Ranking) -> list[str]:
    plan, first = found.plan, found.plan.learners[0]
    if not found.is_complete:
        return [
            f"There is no verdict yet: {len(found.finished):,} of the {len(plan.runs):,} runs are "
            "done. The same command, without a shard, does the rest."
        ]
    said = []
    if found.best is not None:
        score = figure(found, found.scores[found.best].mean) + found.metric.unit
        has = "has the best" if len(plan.learners) > 1 else "has a"
        said.append(f"{found.best} {has} mean {found.metric.label} on the test domains: {score}.")
    if failed := [name for name in plan.learners if name not in found.scores]:
        said.append(f"No score for {joined(failed)}: in some fold every setting diverged.")
    said += _sorted_out(found, found.gains, first)
    pooled = {arm: found.sampler_gain(arm, plan.learners) for arm in plan.arms[1:]}
    gains = {arm: gain for arm, gain in pooled.items() if gain}
    said += _sorted_out(found, gains, "random domains at equal rows")
    if any(gain.margin is None for gain in [*found.gains.values(), *gains.values()]):
        said.append("One seed gives no interval here, so run more.")
    elif any(gain.sign == 0 for gain in [*found.gains.values(), *gains.values()]):
        said.append("Unresolved does not mean equal: the interval says what is still possible.")
    if found.gains:
        winner = advised(found)
        said.append(
            f"What to do: stay with {first}, since no other is shown to beat it."
            if winner == first
            else f"What to do: use {winner}."
        )
    return said


def _sorted_out(found: Ranking, gains: dict[str, Interval], baseline: str) -> list[str]:
    said, ranked = [], sorted(gains, key=lambda name: -gains[name].mean)
    for sign, words in {1: "Better than", 0: "Unresolved against", -1: "Worse than"}.items():
        if some := [
            f"{n} ({difference(found, gains[n])})" for n in ranked if gains[n].sign == sign
        ]:
            said.append(f"{words} {baseline}, in {unit(found)}: {joined(some)}.")
    return said


def advised(found: Ranking) -> str | None:
    """The best of those that clearly beat the first learner, or else the first."""
    winners = {name: gain.mean for name, gain in found.gains.items() if gain.sign > 0}
    first = found.plan.learners[0]
    return max(
        winners, key=winners.__getitem__, default=first if first in found.scores else found.best
    )


def commands(found: Ranking) -> dict[str, list[str]]:
    """By what they do. That of the advised learner comes last, where a terminal shows it."""
    if not found.is_complete:
        return {}
    last = advised(found)
    settings = {n: found.setting(n) for n in sorted(found.plan.learners, key=lambda n: n == last)}
    return {f"To train {name}:": each.commands for name, each in settings.items() if each}
