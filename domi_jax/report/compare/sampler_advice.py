"""What a user should do after `compare`: choose by a sampler, keep random domains, or run more."""

import math

from domi_jax.core.formatting import counted
from domi_jax.report.compare.sampler_gains import ArmResult, SamplerComparison
from domi_jax.scoring.interval import Interval

WORTHWHILE_GAIN = 0.01  # one point of a share, or 1% of an error
# If two models agree on n rows, they may still differ on 3/n of all rows (the rule of three).
FEWEST_TEST_ROWS = round(3 / WORTHWHILE_GAIN)
FEWEST_TEST_ROWS_PER_SEED = 10
FEWEST_SEEDS, MOST_SEEDS = 10, 500
_UNSURE = "there is too little evidence to tell."


def advice(comparison: SamplerComparison) -> tuple[str, str | None]:
    """What to do, and the command or call that does it. Of winners, the smallest size is taken."""
    gains = [(arm, arm.at_equal_rows) for arm in comparison.samplers if arm.at_equal_rows]
    winners = [(arm, gain) for arm, gain in gains if gain.sign > 0]
    if not winners:
        return f"What to do: {_without_a_winner(comparison, gains)}", None
    best, _ = min(winners, key=lambda winner: (winner[0].size, -winner[1].mean))
    command = best.runs[-1].comparison.get("remake")
    return f"What to do: choose by {best.name}{', like this:' if command else '.'}", command


def size_qualifier(comparison: SamplerComparison, arm: ArmResult) -> str:
    """The words after an arm's name that give its size, if several were tried."""
    several = len(comparison.sizes) > 1 and arm is not comparison.all_domains
    return f" at k = {arm.size}" if several else ""


def _without_a_winner(
    comparison: SamplerComparison, gains: list[tuple[ArmResult, Interval]]
) -> str:
    """Tells apart two cases: a worthwhile gain is ruled out, or the evidence is too little."""
    if not gains or any(gain.margin is None for _, gain in gains):
        return f"{_UNSURE} An interval takes at least two seeds, so run more."
    gains = [(arm, gain) for arm, gain in gains if comparison.differs_from_random(arm)]
    if not gains:
        return (
            "ask for fewer domains. Every sampler took the same ones as the random choice, so "
            "there was nothing to compare."
        )
    group, score_format = comparison.group, comparison.group.score_format
    arm, gain = max(gains, key=lambda pair: pair[1].high)  # the most hopeful
    scale = abs(arm.score or 0) if group.metric.is_error else group.metric.scale
    worthwhile = WORTHWHILE_GAIN * scale
    ruled_out = gain.high <= worthwhile
    rows_per_seed = max(sum(int(rows) for rows, _ in run.units.values()) for run in group.records)
    too_few_rows = rows_per_seed < FEWEST_TEST_ROWS_PER_SEED or (
        ruled_out and comparison.test_rows < FEWEST_TEST_ROWS
    )
    if too_few_rows and gain.sign == 0:
        return (
            f"{_UNSURE} A seed tested on at most {counted(rows_per_seed, 'row')}, and all of them "
            f"on {comparison.test_rows:,}. Label more rows: it takes {FEWEST_TEST_ROWS} to rule "
            "out a gain."
        )
    if ruled_out:
        return (
            "random domains will serve. No sampler makes a difference worth having: a gain of "
            f"more than {score_format.number(worthwhile)} {score_format.unit} "
            "is ruled out for each."
        )
    if gain.count < FEWEST_SEEDS:
        return f"{_UNSURE} {gain.count} seeds seldom settle it, so run {FEWEST_SEEDS} or more."
    return (
        f"{_UNSURE} No sampler is shown to beat random domains, but "
        f"{arm.name}{size_qualifier(comparison, arm)} may gain up to "
        f"{score_format.number(gain.high)} {score_format.unit}. "
        + _seeds_to_settle(gain, worthwhile)
    )


def _seeds_to_settle(gain: Interval, worthwhile: float) -> str:
    """The question is settled once the interval leaves out either zero or a worthwhile gain.

    The squared margin falls as one over the seeds, but for its floor, which the test domains set.
    """
    margin, wanted_margin = gain.margin or 0, max(gain.mean, worthwhile - gain.mean)
    reducible, allowed = margin**2 - gain.floor**2, wanted_margin**2 - gain.floor**2
    seeds = gain.count * reducible / max(allowed, 1e-300)
    if wanted_margin > gain.floor and seeds <= MOST_SEEDS:
        return f"About {10 * math.ceil(max(seeds, gain.count + 1) / 10)} seeds should settle it."
    return "More seeds are unlikely to settle it: that takes more labelled domains to test on."
