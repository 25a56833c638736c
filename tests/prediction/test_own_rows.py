"""The bound on a campaign's own rows: its statistics, and a campaign with a check."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, hypergeom

import domi_jax as domi
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.prediction.trust.own_rows import lowest_threshold


def sample_of(top, wrong):
    rows, zeros = np.arange(len(top)), np.zeros(len(top), int)
    return HeldOutRows(zeros, rows, np.ones(len(top)), zeros, wrong.astype(int), top)


def test_with_one_probability_the_bound_is_the_hypergeometric_test():
    for wrong in range(12):
        sample = sample_of(np.ones(100), np.arange(100) < wrong)
        # The least that breaks the bound is 51 wrong ones among the other 500.
        is_ruled_out = hypergeom.cdf(wrong, 600, wrong + 51, 100) <= 0.04
        assert np.isfinite(lowest_threshold(sample, np.ones(500), 0.1)) == is_ruled_out


@pytest.mark.parametrize(
    ("chance_of_error", "least_share"), [(lambda top: 0.105, 0), (lambda top: 0.3 * (1 - top), 0.3)]
)
def test_trying_many_thresholds_keeps_the_bound(chance_of_error, least_share):
    """At worst, every threshold is just too low. In the second case, hindsight accepts 2/3."""
    random, trials, broken, shares = np.random.default_rng(0), 100, 0, []
    for _ in range(trials):
        top = random.random(2600)
        wrong = random.random(2600) < chance_of_error(top)
        sure = top[600:] >= lowest_threshold(sample_of(top[:600], wrong[:600]), top[600:], 0.1)
        broken += wrong[600:][sure].sum() > 0.1 * sure.sum()
        shares.append(sure.mean())
    assert broken <= binom.ppf(0.95, trials, 0.1) and np.mean(shares) >= least_share


def test_rows_are_not_accepted_on_the_strength_of_easy_ones_that_have_left():
    top = np.linspace(0, 1, 400)
    sample = sample_of(top, (top < 0.25) & (np.arange(400) % 5 == 0))
    assert lowest_threshold(sample, top, 0.1) == 0
    assert lowest_threshold(sample, top[top < 0.25], 0.1) == np.inf


class Survey:
    """Two sites say nothing of new ones. Many idle inputs let a model learn rows by heart."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        x = random.normal(size=(2400, 40)).round(3)
        self.truth = np.where(x[:, 0] + 0.45 * random.normal(size=len(x)) > 0, "yes", "no")
        self.rows = pd.DataFrame(x).add_prefix("x").assign(domain=np.arange(len(x)) % 2)
        self.file, self.folder = folder / "rows.csv", folder / "campaign"
        self.rows[:2000].to_csv(self.file, index=False)

    def label(self, share=1.0, **request):
        asked = domi.suggest(self.file, out=self.folder, score=False, **request)
        self.fill(asked, share)
        return asked

    def fill(self, asked, share, labels=None):
        sheet = pd.read_csv(asked.sheet, dtype=str, keep_default_na=False)
        done = round(share * len(sheet))
        labels = self.truth[asked.indices] if labels is None else labels
        sheet.loc[: done - 1, "label"] = labels[:done]
        sheet.to_csv(asked.sheet, index=False)

    def judge(self, model):
        """What is promised, the share of the unanswered rows that it accepts, and their error."""
        columns = model.predictions(self.folder, error=0.1)
        sure = columns.acceptance.accepted
        wrong = (columns["prediction"] != self.truth[: len(sure)])[sure]
        return (
            columns.acceptance,
            sure[columns["labelled_by"] == "model"].mean(),
            wrong.mean() if sure.any() else 0,
        )


def test_a_check_accepts_more_whether_half_done_or_learnt_from(tmp_path):
    survey = Survey(tmp_path)
    survey.label(rows=200, random=True)
    domi.train(survey.folder, None, "linear").save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    first, before, error = survey.judge(model)
    assert error <= 0.1 and first.to_check.sum() > first.accepted.sum()

    check = survey.label(0.5, check=model, error=0.1, rows=300)
    assert first.to_check[check.indices].all() and survey.judge(model)[2] <= 0.1
    half_informed = domi.train(survey.folder, None, "linear")
    survey.fill(check, 1.0)
    for each in model, domi.train(survey.folder, None, "linear"):
        _, share, error = survey.judge(each)
        assert share > max(before, 0.35) and error <= 0.1
    stale, _, error = survey.judge(half_informed)
    assert "train it again" in " ".join(stale.sentences) and error <= 0.1

    survey.rows.to_csv(survey.file, index=False)
    later, _, _ = survey.judge(model)
    assert later.accepted[:2000].any() and not later.accepted[2000:].any()


def test_rows_that_nobody_can_tell_count_as_wrong(tmp_path):
    survey = Survey(tmp_path)
    asked = survey.label(0, rows=400, random=True)
    survey.fill(asked, 1.0, np.where(np.arange(400) % 7, survey.truth[asked.indices], "?"))
    model = domi.train(survey.folder, None, "linear")
    acceptance, share, _ = survey.judge(model)
    assert share == 0 and "Counted as wrong: 58" in " ".join(acceptance.sentences)
    table = model.predictions(survey.folder, error=0.1).to_frame().iloc[asked.indices[::7]]
    assert table.prediction.isna().all() and (table.labelled_by == "person").all()


def test_the_default_learner_of_a_campaign_is_trained_again_from_its_file(tmp_path):
    survey = Survey(tmp_path)
    survey.label(rows=400, random=True)
    domi.train(survey.folder, seed=3, score=False).save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    acceptance, share, error = survey.judge(model)
    assert model.backbone == "auto"
    assert share > 0.35 and error <= 0.1 and "again" not in " ".join(acceptance.sentences)
