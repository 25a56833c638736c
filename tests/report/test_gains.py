"""How a paired gain is written, whichever kind of run it comes from."""

import pytest

from domi_jax.report import study_text, verdict
from domi_jax.report.gains import PairedGain, ScoreFormat, gain_verdict
from domi_jax.scoring.interval import Interval, around
from domi_jax.scoring.metrics import find_metric


@pytest.mark.parametrize(
    ("metric", "largest_score", "gain", "text"),
    [
        ("accuracy", 1, around(3.14, 1.2), "+3.1 ± 1.2"),
        ("accuracy", 1, Interval(-0.01), "+0.0"),
        ("accuracy", 1, around(1.24, 1.16), "+1.24 ± 1.16"),  # +1.2 ± 1.2 would seem to hold zero
        ("accuracy", 1, around(3, 0.02), "+3.00 ± 0.02"),
        ("rmse", 25_000, around(812.4, 300.2), "+812 ± 300"),
        ("rmse", 25_000, around(300.4, 300.2), "+300.4 ± 300.2"),
        ("rmse", 0.05, around(-0.00123, 0.002), "-0.00123 ± 0.00200"),
    ],
)
def test_rounding_hides_neither_the_margin_nor_the_verdict(metric, largest_score, gain, text):
    assert ScoreFormat(find_metric(metric), largest_score).with_margin(gain) == text


def test_the_verdict_lists_wins_then_the_unresolved_then_losses():
    intervals = {"none": None, "loss": around(-3, 1), "open": around(9, 10), "win": around(2, 1)}
    gains = [PairedGain(name=name, baseline="x", interval=gain) for name, gain in intervals.items()]
    sentences = gain_verdict(gains, ScoreFormat(find_metric("accuracy"), 1))
    assert [text.split()[0] for text in sentences] == ["win", "open", "loss", "none", "Unresolved"]


def test_a_study_of_an_error_is_not_shown_in_percent(record):
    errors = {"level0": [0.0512, 0.0514], "level1": [0.0412, 0.0414]}
    records = [
        record(arm, seed, error, metric="rmse")
        for arm, by_seed in errors.items()
        for seed, error in enumerate(by_seed)
    ]
    text = study_text(records)
    assert "0.05130 ± 0.00127" in text and "(%)" not in text and "points" not in text


def test_in_a_study_a_lower_error_is_a_gain(study):
    records = study({"level0": 0, "level1": -0.2}, {"coral": 6, "mmd": 6}, metric="rmse")
    assert "level1 beat random domains by 0." in " ".join(verdict(records).split())
    assert "better" in study_text(records) and "worse" not in study_text(records)
