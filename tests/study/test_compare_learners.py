from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

import domi_jax as domi
from domi_jax.backbones import BACKBONES
from domi_jax.campaign.sample import label_sample
from domi_jax.core.records import load_records
from domi_jax.core.search_space import draw_value
from domi_jax.core.threads import cores
from domi_jax.learners.estimator import Estimator
from domi_jax.learners.network import groups
from domi_jax.report import LearnerComparison
from domi_jax.report.compare.search_plan import load_plans
from domi_jax.scoring.paired import two_way_estimate

QUICK = {"epochs": 3, "seeds": 1}


class Column(ClassifierMixin, BaseEstimator):
    """Says whether one column is above 0, whatever it was trained on."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, x):
        return x[:, self.column] > 0


def with_a_shortcut(domains=3, rows=200):
    """Column 0 is right in 75% of the rows. Column 1 is in 95%, but in domain 0 in only 10%."""
    random = np.random.default_rng(0)
    domain = np.repeat(np.arange(domains), rows + 10 * np.arange(domains))
    y = random.random(len(domain)) < 0.5
    right = np.c_[np.full(len(y), 0.75), np.where(domain == 0, 0.1, 0.95)]
    x = np.where((random.random(right.shape) < right) == y[:, None], 1.0, -1.0)
    return domi.DomainData(x, y, domain)


def accuracies(data, column):
    parts = (data.subset(data.domain == name) for name in data.domain_names)
    return np.array([accuracy_score(part.y, part.x[:, column] > 0) for part in parts])


@pytest.mark.parametrize("domains", [3, 6, 23])
def test_scores_are_each_domains_own_and_every_domain_counts_the_same(domains):
    data = with_a_shortcut(domains)
    found = domi.compare_learners(data, [Column(0), Column(1)], seeds=2)
    first, second = accuracies(data, 0), accuracies(data, 1)
    assert found.by_domain["Column 2"] == pytest.approx(dict(enumerate(second)), abs=1e-5)
    assert found.worst["Column 2"] == pytest.approx(second[0], abs=1e-5)
    assert found.scores["Column"].mean == pytest.approx(first.mean())
    gain = found.gains["Column 2"]
    assert gain.mean == pytest.approx((second - first).mean())
    assert found.best == ("Column 2" if gain.mean > 0 else "Column")
    assert len(found.records) == 2 * 2 * (domains if domains < 9 else 5)
    assert ("Learner & 0 & 1 & 2" in found.to_latex()) == (domains < 9)
    # Only from five domains on does the interval allow for how much domains differ.
    between = 1.96 * (second - first).std(ddof=1) / domains**0.5
    assert gain.margin > between if domains >= 5 else gain.margin < between / 4


@pytest.mark.parametrize("validation", ["rows", "domains"])
def test_only_the_oracle_reads_the_test_labels(validation):
    data = with_a_shortcut()
    flipped = domi.DomainData(data.x, data.y ^ (data.domain == 0), data.domain)
    options = {"search": 6, "spaces": {"Column": {"column": [0, 1]}}, "test_domains": ["0"]}
    options |= {"validation": validation, "seeds": 1}
    found, other = (
        domi.compare_learners(d, Column(), oracle=True, **options) for d in (data, flipped)
    )
    assert found.settings == other.settings == {"Column": {"column": 1}}
    assert found.scores["Column"].mean == pytest.approx(accuracies(data, 1)[0])
    assert other.scores["Column"].mean == pytest.approx(1 - accuracies(data, 1)[0])
    # It reports 160 of the domain's 200 rows.
    right = 160 * found.oracle_scores["Column"]
    assert right == pytest.approx(round(right)) and 0 <= 200 * accuracies(data, 0)[0] - right <= 40
    assert "Column (oracle)" in found.to_markdown() and "Column (oracle)" in found._repr_html_()
    plain = domi.compare_learners(data, Column(), **options)
    assert plain.oracle_scores == {} and "oracle" not in str(plain).lower()
    assert eval(plain.commands["Column"], globals(), {"data": data}).estimator.column == 1


def test_the_oracle_gains_nothing_on_noise():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(800, 30)), random.random(800) < 0.5
    data, spaces = domi.DomainData(x, y, np.arange(800) % 8), {"Column": {"column": (0, 29)}}
    found = domi.compare_learners(data, Column(), search=30, spaces=spaces, seeds=1, oracle=True)
    assert found.oracle_scores["Column"] == pytest.approx(0.5, abs=3 * 0.5 / 640**0.5)


def test_one_large_domain_does_not_pick_alone():
    domain = np.repeat(range(4), [3000, 100, 100, 100])
    x = np.random.default_rng(0).normal(size=(3300, 2))
    data = domi.DomainData(x, np.where(domain == 0, x[:, 0], x[:, 1]) > 0, domain)
    options = {"search": 6, "spaces": {"Column": {"column": [0, 1]}}, "test_domains": [3]}
    found = domi.compare_learners(data, Column(), seeds=1, **options)
    assert found.settings == {"Column": {"column": 1}}


@pytest.mark.slow
def test_train_gets_the_model_that_was_scored(blobs):
    data, options = blobs(domains=11), {"batch_size": 8, "class_weights": "balanced", **QUICK}
    learners = ["erm+average", "linear"]
    found = domi.compare_learners(data, learners, test_domains="site00", **options)
    others, test = (data.subset((data.domain == "site00") == tested) for tested in (False, True))
    network = domi.train(others, None, learners[0], hyperparameters=found.settings[learners[0]])
    called = eval(found.commands[learners[0]], globals(), {"data": others})
    assert network.config.describe() == found.records[0].settings["train"]
    assert network.best_epoch is not None and network.history == called.history
    shorter = {"hyperparameters": found.settings[learners[0]], "epochs": 1, "score": False}
    assert len(domi.train(others, None, "erm", **shorter).history) == 1

    found = domi.compare_learners(
        others, ["linear", "trees"], validation=test, test=test, metric="log_loss", seeds=1
    )
    linear = domi.train(others, None, "linear", hyperparameters=found.settings["linear"], test=test)
    assert linear.metrics["test_log_loss"] == pytest.approx(found.scores["linear"].mean)


def test_both_comparisons_score_only_fair_labels(monkeypatch):
    x, domain = np.random.default_rng(0).normal(size=(1200, 2)), np.arange(1200) % 6
    is_hard = np.abs(x[:, 0]) < 0.7
    data, seen = domi.DomainData(x, np.where(is_hard, x[:, 0] > 0, None), domain), []
    fair = set(x[label_sample(data).scorable, 0].astype(np.float32))
    outcome = Estimator._outcome
    monkeypatch.setattr(
        Estimator, "_outcome", lambda e, t, *more: seen.append(t) or outcome(e, t, *more)
    )

    def scored(**options):
        seen.clear()
        domi.compare_learners(data, [Column(0), Column(1)], seeds=1, **options)
        domi.compare(data, 2, samplers=["auto"], learner=Column(), seeds=1, **options)
        held_out = [part for request in seen for part in request.held_out.values()]
        return {value for part in held_out for value in part.x[part.labelled, 0]}

    assert scored() == fair and len(fair) < is_hard.sum() == len(scored(random_labels=True))


def test_compare_tests_on_domains_like_the_target():
    domain = np.arange(1000) % 20
    x = np.random.default_rng(0).normal(size=(1000, 2)) + np.c_[0 * domain, domain]
    data, options = domi.DomainData(x, x[:, 0] > 0, domain), {"learner": Column(), "seeds": 3}
    found = domi.compare(data, 2, samplers=["auto"], target=x[domain == 19], **options)
    assert min(int(unit) for record in found.records for unit in record.units) >= 12


def test_an_earlier_search_keeps_its_oracle_and_says_that_it_is_old():
    folder = Path(__file__).parents[1] / "cli/releases/e3cfad5/search"
    (plan,) = load_plans(folder)
    found = LearnerComparison(replace(plan, oracle=True), load_records(folder))
    assert all(
        found.oracle_scores[name] > score.mean - 1e-9 for name, score in found.scores.items()
    )
    assert "from an earlier release" in " ".join(str(found).split())


@pytest.mark.parametrize("validation", ["rows", "domains"])
def test_no_row_has_two_roles(validation, monkeypatch):
    domain = np.arange(600) % 12
    data, seen = (
        domi.DomainData(np.c_[np.arange(600), domain], np.arange(600) // 12 % 2, domain),
        [],
    )
    outcome = Estimator._outcome
    monkeypatch.setattr(
        Estimator, "_outcome", lambda e, t, *more: seen.append(t) or outcome(e, t, *more)
    )
    domi.compare_learners(data, [Column(0), Column(1)], seeds=1, validation=validation)
    tested = []
    for training in {each.test: each for each in seen}.values():
        trained, held, test = (
            training.data.x[training.selection.indices],
            training.validation.x,
            training.test.x,
        )
        assert sorted(np.r_[trained, held, test][:, 0]) == list(range(600))
        assert not set(test[:, 1]) & {*trained[:, 1], *held[:, 1]}
        assert bool(set(held[:, 1]) & set(trained[:, 1])) == (validation == "rows")
        tested += list(test[:, 0])
    assert sorted(tested) == list(range(600))


def test_networks_share_their_recipe_and_a_new_setting_or_fold_compiles_nothing(blobs, caplog):
    data = blobs(domains=11)  # so that the folds differ in their numbers of domains
    data = domi.DomainData(data.x[:, :5], data.y, data.domain)  # a width that is yet to compile
    learners = ["dann", "erm+average"]
    jax.config.update("jax_log_compiles", True)  # for all threads
    try:
        found = domi.compare_learners(data, learners, search=2, **QUICK)
    finally:
        jax.config.update("jax_log_compiles", False)
    compiled = [each.args for each in caplog.records if each.msg.startswith("Compiling")]
    compiled = [arguments for arguments in compiled if "devices" in str(arguments)]  # pmap's
    assert sum("bool[" in str(arguments) for arguments in compiled) == 2  # the steps have a mask
    assert len(compiled) == len(set(map(str, compiled)))
    recipes = {(r.history[-1]["step"], r.settings["train"]["optimiser"]) for r in found.records}
    assert recipes == {(30, "adam")}
    rates = {
        name: {
            r.settings["hyperparameters"]["learning_rate"]
            for r in found.records
            if r.backbone == name
        }
        for name in learners
    }
    assert rates["erm+average"] == rates["dann"] and len(rates["dann"] - {1e-3}) == 1
    assert min(score.mean for score in found.scores.values()) > 0.9
    assert "average=True" in found.commands["erm+average"]

    own = domi.compare_learners(
        data, ["dann", "linear"], own_recipes=True, test_domains="site00", **QUICK
    )
    assert own.records[0].settings["hyperparameters"] == BACKBONES["dann"].settings


def test_runs_on_cores_of_their_own_and_stacked_ones_give_the_same(blobs, monkeypatch):
    def losses(**options):
        options |= {"search": 3, "test_domains": ["site00", "site01", "site02"], **QUICK}
        records = domi.compare_learners(blobs(domains=11), ["erm"], **options).records
        return [[run.test, *(row["loss"] for row in run.history)] for run in records]

    alone = losses(at_once=1)
    np.testing.assert_allclose(losses(at_once=3), alone, rtol=1e-3)
    monkeypatch.setattr(groups, "cores", lambda: max(2, cores()))
    assert losses() == alone


def test_a_learner_that_diverges_gets_no_score(blobs):
    wild = replace(BACKBONES["erm"], name="wild", search={"learning_rate": [1e30]})
    options = {"test_domains": ["site00", "site01", "site02"], "search": 2, **QUICK}
    found = domi.compare_learners(blobs(domains=11), [wild, "linear"], **options)
    assert "learning_rate" not in found.settings["wild"]
    assert "1 diverged" in " ".join(str(found).split())
    fixed = {"hyperparameters": {"learning_rate": 1e30}}
    found = domi.compare_learners(blobs(domains=11), [wild, "linear"], **options | fixed)
    assert (list(found.scores), found.gains, found.best) == (["linear"], {}, "linear")
    assert "No score for wild" in str(found)


def test_an_error_is_better_when_lower():
    x = np.random.default_rng(0).uniform(-3, 3, size=(600, 1))
    data = domi.DomainData(x, 1000 * np.abs(x[:, 0]), np.arange(600) % 5)
    found = domi.compare_learners(data, ["linear", "trees"], metric="rmse", seeds=1)
    assert found.best == "trees" and found.gains["trees"].low > 500
    assert found.worst["trees"] == max(found.by_domain["trees"].values())
    assert "What to do: use trees" in str(found)


def test_samplers_are_set_against_random_domains_at_equal_rows():
    def largest(request, rng):
        return request.candidates[-request.k :]

    options = {"domains": 2, "features": "raw", "seeds": 2, "samplers": [largest]}
    found = domi.compare_learners(with_a_shortcut(6), [LogisticRegression()], **options)
    assert list(found.by_sampler) == ["random", "largest'"]
    cut = [r.comparison["arm"] for r in found.records if "arm" in r.comparison]
    assert cut and found.sampler_gains["largest'"]["LogisticRegression"].margin is not None


@pytest.mark.parametrize(
    ("learners", "options", "message"),
    [
        ([], {}, "names none"),
        (["linear", "linear"], {}, "nothing to compare"),
        ([Column()], {"search": 5}, "nothing to compare"),
        (["linear"], {"domains": 7}, "nothing to compare"),
        (["linear"], {"domains": 2, "samplers": ["random"]}, "nothing to compare"),
        (["linear", "irn"], {}, "unknown learners 'irn'"),
        (["linear", "trees+average"], {}, "no weights to average"),
        (["linear", "trees"], {"samplers": ["auto"]}, "samplers needs domains"),
        (["linear", "trees"], {"test_domains": ["site9"]}, "names the domain 'site9'"),
        (["linear", "trees"], {"test_domains": [f"site0{n}" for n in range(8)]}, "all are named"),
        (["linear", "trees"], {"search": 0}, "search must be"),
        (["linear", "trees"], {"spaces": {"erm": {}}}, "unknown learner in spaces 'erm'"),
        (["linear", "erm"], {"spaces": {"erm": {"eta": (1, 2)}}}, "hyperparameter 'eta'"),
        (["linear", "trees"], {"spaces": {"linear": {"penalty": 3}}}, "must be a tuple"),
        (["linear", "trees"], {"spaces": {"trees": {"leaves": [1]}}, "search": 2}, "at least 2"),
        (["linear", "trees"], {"metric": "worst_domain_accuracy"}, "no honest interval"),
        (["linear", "erm"], {"augment": "domainbed"}, "the rows are vectors"),
    ],
)
def test_refusals_come_before_any_training(
    blobs, monkeypatch, tmp_path, learners, options, message
):
    monkeypatch.delattr(Estimator, "_outcome")
    with pytest.raises(domi.DomiError, match=message):
        domi.compare_learners(blobs(), learners, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_ranges_are_logarithmic_above_zero():
    random = np.random.default_rng(0)
    for values, middle in {(1e-4, 1.0): 1e-2, (0.0, 0.5): 0.25}.items():
        drawn = np.array([draw_value(values, random) for _ in range(1600)])
        assert values[0] <= drawn.min() and drawn.max() <= values[1]
        assert np.mean(drawn < middle) == pytest.approx(0.5, abs=4 * 0.5 / 40)


@pytest.mark.parametrize(("by_seed", "by_rows"), [(1, 0), (0.2, 4), (1, 4)])
def test_the_interval_for_given_test_domains_holds(by_seed, by_rows):
    random, trials = np.random.default_rng(0), 1000

    def table():
        noise = by_seed * random.normal(size=(3, 1)) + by_rows * random.normal(size=16)
        return noise + random.normal(size=(3, 16))

    found = [two_way_estimate([table() + 5, table() - 5, table()]) for _ in range(trials)]
    misses = np.mean([interval.sign != 0 for interval in found])
    assert misses == pytest.approx(0.05, abs=4 * (0.05 * 0.95 / trials) ** 0.5)


def test_two_seeds_that_agree_by_chance_give_no_verdict():
    assert two_way_estimate([np.array([[3.0, -2, 1, 0, 0], [-2, 3, 0, 0, 1]])]).sign == 0


def test_the_calls_run_on_the_frame_that_was_given(voices):
    names = {"domi": domi, "data": voices(10).rename(columns={"domain": "speaker"})}
    options = {"domain_column": "speaker", "domains": 3, "samplers": "auto", "seeds": 1}
    exec(domi.compare_learners(names["data"], ["linear"], **options).commands["linear"], names)
    assert len(names["selection"].domains) == 3


def test_colored_mnist():
    data = domi.colored_mnist("sample")
    colour = data.x[..., 1].any((1, 2))
    assert (colour != data.x[..., 0].any((1, 2))).all()
    for name, share in {"+90%": 0.9, "+80%": 0.8, "-90%": 0.1}.items():
        agrees = (colour == data.y)[data.domain == name]
        assert agrees.mean() == pytest.approx(share, abs=4 * (0.16 / len(agrees)) ** 0.5)


def test_in_a_tie_the_simplest_learner_is_advised():
    x = np.random.default_rng(0).choice([-1.0, 1.0], size=(600, 2))
    learners = {"network": "erm", "trees": "trees", "line": "linear"}

    def advice(y):
        data = domi.DomainData(x, y, np.arange(600) % 3)
        return " ".join(str(domi.compare_learners(data, learners, seeds=2)).split())

    all_are_perfect = advice(x[:, 0] > 0)
    assert "What to do: use line. Of those that tie (network, trees, line)" in all_are_perfect
    assert all_are_perfect.rindex("To train") == all_are_perfect.index("To train line")
    assert "What to do: use trees. Of those that tie (network, trees)" in advice(x[:, 0] == x[:, 1])
