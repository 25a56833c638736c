"""The score against the number of domains, and whether the choice looks better than random."""

import numpy as np

from domi_jax.report.drawing import BLUE, GREY, INK, Plot, drawing
from domi_jax.report.selection.diagnosis import Diagnosis
from domi_jax.report.tables import Table
from domi_jax.scoring.curve import Curve

CONVINCING_SHARE = 0.9  # of random choices, that a sampler should beat
LEAST_VARIANCE_EXPLAINED = 0.02  # below it, the ridge model has learnt next to nothing


def curve_table(curve: Curve) -> Table:
    rows = [
        [f"{size:,.10g}", *(f"{100 * score:z.1f}" for score in (chosen, random, curve.everything))]
        for size, chosen, random in zip(curve.sizes, curve.chosen, curve.random_means, strict=True)
    ]
    header = [_size_name(curve).capitalize(), "Chosen", "Random", f"All {curve.candidates:,}"]
    note = (
        f"A ridge model's score on held-out domains, after choosing among {curve.candidates:,} "
        "others; the mean of three such splits. Larger domains score more by their rows alone."
    )
    if not curve.labels:
        note += " No label was read, so this is not an accuracy. domi suggest estimates that."
    return Table(f"{_score_name(curve)} (%)", header, rows, note)


def curve_advice(diagnosis: Diagnosis) -> str | None:
    """What to try, if the choice looks no better than random."""
    curve = diagnosis.curve
    if curve is None:
        return None
    if curve.labels and curve.everything < LEAST_VARIANCE_EXPLAINED:
        return (
            "A ridge model learns next to nothing from these features, so it cannot tell this "
            "choice from a random one. Try --features with pretrained weights or your own "
            "embeddings, or measure it with domi compare."
        )
    if curve.beaten >= CONVINCING_SHARE * len(curve.random):
        return None
    chosen_by_proxy = "proxy" in diagnosis.details
    remedy = "Other --features may help." if chosen_by_proxy else "Try --sampler auto."
    return (
        f"This choice looks no better than random: on held-out domains its rule beats "
        f"{curve.beaten} of {len(curve.random)} random choices. That speaks only of domains like "
        f"yours, and not of any that lie beyond them. {remedy} domi compare measures it with your "
        "own learner."
    )


def curve_plot(curve: Curve) -> Plot:
    caption = "Where the blue line levels off, more domains add little for domains like these."
    with drawing((10, 3.6)) as canvas:
        axes = canvas.axes(left=0.85, right=2.2)
        low, high = 100 * np.percentile(curve.random, [10, 90], axis=0)
        axes.axhline(100 * curve.everything, color=INK, linestyle=":", label="all domains")
        axes.plot(curve.sizes, 100 * np.array(curve.chosen), "o-", color=BLUE, label="chosen")
        means = 100 * np.array(curve.random_means)
        axes.plot(curve.sizes, means, "o--", color=GREY, label="random")
        axes.fill_between(
            curve.sizes, low, high, color=GREY, alpha=0.18, linewidth=0, label="80% of random"
        )
        axes.set_xticks(curve.sizes, [f"{size:,.6g}" for size in curve.sizes])
        axes.set(xlabel=_size_name(curve), ylabel="score (%)")
        axes.set_title(_score_name(curve))
        axes.grid(axis="y")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        return canvas.plot(caption)


def _size_name(curve: Curve) -> str:
    return "budget" if curve.budget else "domains"


def _score_name(curve: Curve) -> str:
    return "Label variance explained" if curve.labels else "Variety of the inputs covered"
