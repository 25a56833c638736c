"""`auto` on domains whose places are known."""

import re

import numpy as np
import pytest
from scipy import stats

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.selection import score_curve
from domi_jax.strategies.direction import LEAST_SIGNAL_TO_NOISE

COUNT = 20


def arrays(seed=0, along_a_line=True, sizes=(40,) * COUNT):
    """Domain i lies at i along columns 2 to 5, and a mean's noise is a tenth of that step."""
    random = np.random.default_rng(seed)
    domain = np.repeat(np.arange(len(sizes)), sizes)
    x = random.normal(size=(len(domain), 6))
    x[:, 2:] += domain[:, None] if along_a_line else random.normal(size=(COUNT, 4))[domain]
    if not along_a_line:
        x = np.hstack([x, random.normal(size=(COUNT, 12))[domain]])
    return x, x[:, 0] + x[:, 1], domain


def line(seed=0, task="classification", **options):
    x, value, domain = arrays(seed, **options)
    return domi.DomainData(x, value if task == "regression" else value > 0, domain, task)


def ends_of(selection):
    return sorted(name for name, why in selection.reasons.items() if "one end" in why)


def auto(data, k=None, **options):
    return domi.select(data, k, sampler="auto", **options)


@pytest.mark.parametrize("k", [2, 3, 6])
@pytest.mark.parametrize(
    ("task", "options"),
    [("classification", {}), ("regression", {}), ("classification", {"labels": False})],
)
def test_it_takes_the_ends_and_the_proxy_chooses_around_them(k, task, options):
    data = line(k, task)
    chosen = auto(data, k, **options)
    assert ends_of(chosen) == [0, COUNT - 1] and sorted(chosen.reasons) == chosen.domains
    around = domi.select(data, k, sampler="proxy", include=chosen.order[:2], **options)
    assert chosen.order == around.order


def test_data_without_any_label_has_ends_too():
    x, _, domain = arrays()
    assert ends_of(auto(domi.DomainData(x, None, domain), 4)) == [0, COUNT - 1]


def test_it_is_the_proxy_for_one_pick_without_a_main_direction_and_toward_a_target():
    target = {"target": line(1).x[400:440]}
    for data, k, options in (
        (line(), 1, {}),
        (line(along_a_line=False), 5, {}),
        (line(), 3, target),
    ):
        chosen = auto(data, k, **options)
        assert chosen.order == domi.select(data, k, sampler="proxy", **options).order
        assert not ends_of(chosen) and len(chosen.reasons) == k
    assert all("the target" in why for why in chosen.reasons.values())


def test_domains_that_differ_by_chance_alone_seldom_have_ends():
    def has_ends(seed):
        x, value, domain = arrays(seed, sizes=(10,) * 60)
        return bool(ends_of(auto(domi.DomainData(x[:, :2], value > 0, domain), 4, labels=False)))

    # The spread of the means over that of chance is then an F ratio.
    each = stats.f.sf(LEAST_SIGNAL_TO_NOISE, 2 * 59, 2 * 60)
    assert sum(map(has_ends, range(10))) <= stats.binom.ppf(0.999, 10, each)


@pytest.mark.parametrize("fault", ["far", "tiny", "wrong labels"])
def test_a_broken_or_tiny_domain_is_no_end(fault, caplog):
    x, value, domain = arrays(sizes=(40,) * (COUNT - 1) + (2 if fault == "tiny" else 40,))
    last = domain == COUNT - 1
    x[last, 2:] += 100 * (fault == "far")
    chosen = auto(domi.DomainData(x, (value > 0) ^ (last & (fault == "wrong labels")), domain), 4)
    assert ends_of(chosen) == [0, COUNT - 2] and COUNT - 1 not in chosen.domains
    assert ("lies far from all others" in caplog.text) == (fault == "far")


def test_a_far_domain_is_still_taken_when_it_is_asked_for():
    x, value, domain = arrays()
    x[domain == 7] += 200
    data = domi.DomainData(x, value > 0, domain)
    assert len(auto(data, COUNT).domains) == COUNT
    assert auto(data, 4, include=[7]).reasons[7] == "you included it"


def test_include_exclude_and_lists():
    data = line()
    assert ends_of(auto(data, 4, exclude=[0, 1, COUNT - 1])) == [2, COUNT - 2]
    assert ends_of(auto(data, 4, include=[0])) == [COUNT - 1]
    assert len(ends_of(auto(data, 3, include=[9, 10]))) == 1
    assert auto(data, 2, include=[9, 10]).order == [9, 10]
    several = auto(data, 4, lists=5)
    assert all({0, COUNT - 1} < set(own) for own in several.lists)
    assert len(set(map(frozenset, several.lists))) == 5
    assert len(set(map(frozenset, auto(data, 2, lists=5).lists))) == 5


def test_an_end_does_not_eat_up_the_budget():
    costs = dict.fromkeys(range(COUNT), 1) | {0: 5}
    chosen = auto(line(), budget=6, costs=costs)
    assert ends_of(chosen) == [1, COUNT - 1] and len(chosen.domains) == 6


def test_the_command_says_why_and_the_file_keeps_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = line()
    np.savez("line.npz", x=data.x, y=data.y, domain=data.domain)
    assert main(["select", "line.npz", "--domains", "4", "--sampler", "auto", "--out", "a"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert re.search(r"- 0: it lies at one end [^.]* lower x\[[2-5]] and lower x\[[2-5]]", printed)
    assert re.search(r"- 19: it lies at one end [^.]* higher x\[[2-5]] and higher", printed)
    assert "main direction" not in printed and "teaches a simple model" in printed
    assert (tmp_path / "a/report.html").read_text("utf-8").count("Chosen because") == 4
    assert domi.Selection.load("a/selection.json").reasons == auto("line.npz", 4).reasons
    assert main(["select", "line.npz", "--domains", "4", "--features", "raw", "--out", "b"]) == 0
    assert domi.Selection.load("b/selection.json").settings["sampler"] == "dpp"
    page = (tmp_path / "b/report.html").read_text("utf-8")
    assert "Chosen because" not in page and main(["report", "b"]) == 0
    assert set(re.findall(r"<td>(x\[\d])", page)) == {"x[2]", "x[3]", "x[4]", "x[5]"}
    assert (tmp_path / "b/report.html").read_text("utf-8") == page


def test_auto_beats_random_domains_on_held_out_rows():
    """A domain varies in one of six groups of columns, and the label needs all six.

    Six random domains of 36 miss two groups on average, whose weights then stay unknown.
    """
    random, domain = np.random.default_rng(0), np.arange(36 * 30) % 36
    x = random.normal(size=(len(domain), 18))
    x *= np.where(np.arange(18) // 3 == domain[:, None] % 6, 1, 0.02)
    data = domi.DomainData(
        x, x @ random.choice([-1, 1], 18) + random.normal(0, 0.3, len(x)), domain
    )
    found = domi.compare(data, 6, samplers=["auto"], learner="linear", seeds=20, controls=False)
    assert found.gains["auto"].verdict == "better"


def test_the_curve_allows_for_a_sampler_s_luck():
    data = line(along_a_line=False)
    assert len(score_curve(data, 4, sampler="auto").draws) == 1
    # A mean of 10 ranks among 30 has a standard deviation of 30/√12/√10 = 2.7, and the 30 add
    # 30/√12/√30 = 1.6. So 4 to 26 is 3.5 of them, where a single draw would reach 0 and 30.
    for seed in range(4):
        assert 4 <= score_curve(data, 4, sampler="random", seed=seed).beaten <= 26
