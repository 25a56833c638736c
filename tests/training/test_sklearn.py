import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.utils.estimator_checks import check_estimator

import domi_jax as domi
from domi_jax.sklearn import DomainSelector, DomiClassifier, DomiRegressor


@pytest.fixture
def sites(blobs):
    data = blobs()
    frame = pd.DataFrame(data.x, columns=list("abcdef"), index=1000 - np.arange(len(data)))
    return frame, pd.Series(data.y, frame.index), data.domain


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        DomainSelector(2, sampler="random", domain_column=0),
        DomiClassifier(backbone=LogisticRegression()),
        DomiRegressor(backbone="linear"),
        # The checks fit about a hundred times.
        pytest.param(DomiClassifier(), marks=pytest.mark.slow),
        pytest.param(DomiRegressor(), marks=pytest.mark.slow),
    ],
    ids=lambda own: type(own).__name__,
)
def test_scikit_learn_s_own_checks(estimator, quick_auto):
    statuses = Counter(check["status"] for check in check_estimator(estimator))  # a failure raises
    assert statuses["passed"] > 10 * statuses["skipped"]


def test_the_selector_is_select_and_gives_a_frame_back(sites):
    X, y, groups = sites
    expected = domi.select(domi.DomainData(X, y, groups), 3, sampler="auto")
    selector = DomainSelector(3)
    kept, labels = selector.fit_resample(X, y, groups=groups)
    assert (selector.ranking_.tolist(), selector.gains_.tolist()) == (
        expected.order,
        expected.gains,
    )
    assert kept.equals(X.iloc[expected.indices]) and labels.index.equals(kept.index)
    whole = X.assign(site=groups)
    for frame in (whole, pl.from_pandas(whole)):
        by_column = DomainSelector(3, domain_column="site")
        assert type(by_column.fit_resample(frame, y)[0]) is type(frame)
        np.testing.assert_array_equal(by_column.sample_indices_, expected.indices)
    assert expected.order[0] in expected._repr_html_()
    with pytest.raises(domi.DomiError, match="give groups, or set domain_column"):
        DomainSelector(3).fit_resample(X, y)


def test_the_selector_in_a_pipeline_and_a_grouped_search(sites):
    X, y, groups = sites
    pipeline = make_pipeline(DomainSelector(), LogisticRegression())
    search = GridSearchCV(pipeline, {"domainselector__domains": [1, 2]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        best = search.fit(X, y, groups=groups).best_estimator_
    assert len(best[0].sample_indices_) == 48 * best[0].domains
    with pytest.raises(domi.DomiError, match="enable_metadata_routing"):
        pipeline.fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["linear", "erm"])
def test_in_joblib_s_workers(sites, backbone):
    X, y, groups = sites
    model = DomiClassifier(2, sampler="random", backbone=backbone)
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            model,
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            n_jobs=2,
            return_estimator=True,
        )
    for fitted in found["estimator"]:
        assert len(fitted.selection_.domains) == 2
        assert (fitted.classes_[fitted.predict_proba(X).argmax(1)] == fitted.predict(X)).all()


def test_without_groups_all_rows_are_used(sites):
    X, _, groups = sites
    model = DomiRegressor(2, backbone="linear").fit(X.assign(ward=groups), X.a)
    assert model.selection_ is None and model.score(X.assign(ward=groups), X.a) > 0.999


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.arange(400)
    visits = pd.DataFrame({"site": rows % 12, "age": rows * 7 % 80, "ward": rows // 12 % 2})
    visits = visits.astype({"ward": "category"}).assign(seen=pd.date_range("2024", periods=400))
    visits["outcome"] = np.where(visits.age > 39, "stayed", "home")
    names = {"visits": visits[:360], "later_visits": visits[:359:-1][["seen", "ward", "age"]]}
    page = Path(__file__).parents[2] / "docs/scikit-learn.md"
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(code, names)
    predicted = names["later_visits"].prediction.sort_index()
    clear = (visits.age[360:] - 39.5).abs() > 5  # the trees' cut lies between the ages they saw
    assert predicted[clear].tolist() == visits.outcome[360:][clear].tolist()
    assert len(names["pipeline"][0].ranking_) == 4
