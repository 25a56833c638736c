"""From the checks of many trials to tables, and to a verdict that allows for their noise."""

import numpy as np
from scipy.stats import binom, t

# A 95% interval may fall to this. It is also what the coverage and the limits on errors promise.
LEAST_HELD = 0.9
FALSE_ALARMS = 0.05  # the chance of any alarm in a whole table whose promises all just hold


def summarised(checks):
    """By promise and situation. `held` is among the trials that `gave` a figure."""
    checks = checks.assign(gave=checks.held.notna())
    return checks.groupby(["promise", "situation"], sort=False).agg(
        held=("held", "mean"),
        spread=("held", "std"),
        trials=("held", "count"),
        is_yes_or_no=("held", lambda held: held.dropna().isin([0, 1]).all()),
        gave=("gave", "mean"),
        median=("use", "median"),
        accepted=("use", "mean"),
        hindsight=("hindsight", "mean"),
    )


def broken_promises(summary):
    """Those that lie below `LEAST_HELD` by more than chance explains."""
    held, trials = summary.held, summary.trials
    of_counts = binom.cdf(np.round(held * trials), trials, LEAST_HELD)
    of_shares = t.cdf((held - LEAST_HELD) / summary.spread * np.sqrt(trials), trials - 1)
    p_values = np.where(summary.is_yes_or_no, of_counts, of_shares)
    return summary.loc[p_values < FALSE_ALARMS / len(summary), ["held", "trials"]]


def tables(summary):
    accepts = summary.index.get_level_values("promise").str.contains("error|misses")
    parts = {
        "Held, in percent of the trials that gave a figure": 100 * summary.held,
        "Gave a figure, in percent of the trials": 100 * summary.gave,
        "Median width in hundredths (of a share, R² or a deviation), or classes in 100 sets": (
            100 * summary["median"][~accepts]
        ),
        "Accepted, in percent of the rows": 100 * summary.accepted[accepts],
        "Hindsight would accept, in percent of the rows": 100 * summary.hindsight.dropna(),
    }
    return "* after a campaign of random steps\n\n" + "\n\n".join(
        f"{title}\n{_by_situation(values).to_string(float_format='{:.0f}'.format, na_rep='')}"
        for title, values in parts.items()
    )


def _by_situation(values):
    promises, situations = (values.index.unique(level) for level in ("promise", "situation"))
    table = values.unstack("promise").loc[situations, promises]
    return table.rename(columns=lambda name: name.replace(", random steps", "*"))
