import numpy as np
import pandas as pd
import pytest
from PIL import Image

import domi_jax as domi
from domi_jax.data.costs import read_costs

SAMPLERS = ["dpp", "random", "greedy", "kcenter", "coverage", "proxy", "herding"]


@pytest.fixture(scope="module")
def uneven(blobs):
    data = blobs(domains=12)
    return data.subset(np.arange(len(data)) % 48 < 4 + 4 * data.domain_ids)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_budget_is_kept_and_used_up(uneven, sampler):
    prices = {name: 1 + place % 4 for place, name in enumerate(uneven.domain_names)}
    rows = dict(zip(uneven.domain_names, uneven.domain_sizes, strict=True))
    for budget, costs in ((100, None), (9, prices)):
        options = {"sampler": sampler, "features": "raw", "include": ["site03"], "costs": costs}
        chosen, each = domi.select(uneven, budget=budget, **options), costs or rows
        left = budget - sum(map(each.get, chosen.domains))
        assert 0 <= left < min(each[name] for name in each if name not in chosen.domains)
        assert chosen.order[0] == "site03"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 3}, "budget of 3 rows fits no domain: the cheapest, 'site00', takes 4"),
        ({"budget": 9, "costs": {"site01": -1}}, "cost of domain 'site01' must be .* at least 0"),
        ({"budget": 9, "costs": {"site00": 1}}, "costs lacks the domain 'site01' and 10 more"),
        ({"budget": 9, "costs": {"sight": 1}}, "costs names the domain 'sight'"),
        ({"budget": 9, "include": ["site05"]}, "included domains take 24"),
        ({"budget": 9, "domains": 2}, "only one of them"),
        ({"domains": 2, "costs": {}}, "costs need a budget"),
        ({"domains": 2, "target": np.ones((3, 5))}, r"the target has rows of shape \(5,\)"),
        ({"domains": 2, "target": np.ones((3, 6)), "sampler": "dpp"}, "herding or proxy"),
        ({"domains": 2, "features": "invdann"}, "trained to forget the class"),
    ],
)
def test_refusals(uneven, options, words):
    with pytest.raises(domi.DomiError, match=words):
        domi.select(uneven, **{"sampler": "proxy"} | options)


@pytest.mark.parametrize(
    "text",
    [
        "domain,cost\na,1200.5\nb,3\n",
        "\ufeffSite;Cost\r\na;1.200,50 €\r\nb;3 €\r\nTotal;1.203,50 €\r\n",
        'Prices\n\nnote,COST ,domain\nx,"$1,200.50",a\ny,$3,b\n',
    ],
)
def test_costs_as_people_save_them(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text, "utf-8")
    assert read_costs(tmp_path / "costs.csv") == {"a": 1200.5, "b": 3}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("domain,cost\na,1\nb,-2", "row 3: the cost of 'b', '-2', is no number of at least 0"),
        ("domain,cost\na,1\nb,", "row 3: the cost of 'b'"),
        ("domain,cost\na,1\na,2", "row 3: the domain 'a' stands twice"),
        ("domain,cost\na,1,200\nb,2\nc,3", "row 2: there are more cells"),
        ('domain,cost\na,"1,200"', "without thousands separators"),
        ("a,1\nb,2", "needs the columns 'domain' and 'cost'"),
    ],
)
def test_faulty_costs_are_named(tmp_path, text, words):
    (tmp_path / "costs.csv").write_text(text)
    with pytest.raises(domi.DomiError, match=words):
        read_costs(tmp_path / "costs.csv")


@pytest.mark.parametrize("sampler", ["herding", "proxy"])
def test_a_table_as_the_target_is_matched_by_name(blobs, sampler):
    data, other = blobs(), blobs(seed=1)
    frame = pd.DataFrame(data.x * [1, 1, 1, 3, 0, 0], columns=list("abcdef"))
    target = pd.DataFrame(other.x * [1, 1, 1, 3, 0, 0], columns=list("abcdef"))[-48:]
    data = domi.load(frame.assign(domain=data.domain, label=data.y))
    for rows, expected in ((target, 7), (target.assign(d=target.d - 21), 0)):
        chosen = domi.select(data, 1, sampler=sampler, target=rows.iloc[:, ::-1])
        # The nearest rows need not teach best, so the proxy may take a neighbour.
        assert abs(data.domain_names.index(chosen.domains[0]) - expected) <= (sampler == "proxy")
    with pytest.raises(domi.DomiError, match="no column 'c'"):
        domi.select(data, 1, sampler=sampler, target=target.drop(columns="c"))


def test_images_as_the_target(tmp_path):
    domain = np.repeat(np.arange(6), 10)
    noise = np.random.default_rng(0).integers(30, size=(60, 8, 8, 3))
    pixels = (noise + 40 * domain[:, None, None, None]).astype(np.uint8)
    data = domi.DomainData(pixels, None, domain)
    for number, image in enumerate(pixels[40:45]):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    assert domi.select(data, 1, sampler="herding", target=tmp_path).domains == [4]
    with pytest.raises(domi.DomiError, match=r"the target has rows of shape \(4, 8, 3\)"):
        domi.select(data, 1, sampler="herding", target=pixels[:, :4])


def test_compare_within_a_budget(uneven, tmp_path):
    costs, options = tmp_path / "costs.csv", {"learner": "linear", "seeds": 2, "features": "raw"}
    counts = []
    for price in (2, 3):
        pd.DataFrame({"domain": uneven.domain_names, "cost": price}).to_csv(costs, index=False)
        found = domi.compare(uneven, budget=6, costs=costs, out=tmp_path / "out", **options)
        counts.append({len(r.selection["lists"][0]) for r in found.records if r.arm == "largest"})
    assert counts == [{3}, {2}] and "a budget of 6 bought" in " ".join(str(found).split())


def test_compare_toward_a_target(blobs):
    data, there = blobs(), blobs(seed=1).subset(slice(-48, None))
    options = {"learner": "linear", "seeds": 2, "controls": False}
    found = domi.compare(
        data, 1, target=there.x[:24], test=there.subset(slice(24, None)), **options
    )
    assert list(found.gains) == ["auto", "proxy", "herding"]
    chosen = {r.selection["lists"][0][0] for r in found.records if r.arm == "herding"}
    assert chosen <= {"site06", "site07"}
