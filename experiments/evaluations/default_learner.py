"""Does `train` with no options beat the models that a user of scikit-learn would try?

    python experiments/evaluations/default_learner.py DATA_DIR OUT_DIR [development]

Each seed labels another number of domains, and tests on the others. The peers have their default
settings. Several of these can share OUT_DIR, and one that was stopped goes on.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cases import ALL_SETS, DEVELOPMENT, FIRST_DEVELOPMENT_SEED, at_most, kept, vectors_of
from sklearn import ensemble, linear_model, metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skrub import tabular_pipeline

import domi_jax as domi
from domi_jax.core.seeds import generator
from domi_jax.data.duplicates import with_copies_marked
from domi_jax.loading.new_rows import read_like
from domi_jax.report.tables import MISSING, Table, table_text
from domi_jax.scoring.holdout import keep_apart, spread_over_domains
from domi_jax.study.paper.natural import read_set

LABELLED_DOMAINS = (8, 20, 40)  # for each seed, but at most three in five
FEWEST_ROWS, MOST_ROWS, TEST_ROWS = 5, 100, 3000
TABLES = ("vowels", "phone", "weather", "houses", "stroke")
PEERS = {
    "linear": (partial(linear_model.LogisticRegression, max_iter=1000), linear_model.RidgeCV),
    "boosted": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    "extra": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
}


def split(data, seed):
    """The labelled rows, and those to test on, which are of other domains and no copies."""
    random = generator(seed, "default learner")
    large = random.permutation(np.flatnonzero(data.domain_sizes >= FEWEST_ROWS))
    count = min(LABELLED_DOMAINS[seed % len(LABELLED_DOMAINS)], len(large) * 3 // 5)
    is_labelled = np.isin(data.domain_ids, large[:count])
    trained = at_most(data, np.flatnonzero(is_labelled), MOST_ROWS, random)
    tested = spread_over_domains(data, np.flatnonzero(~is_labelled), TEST_ROWS, seed)
    (marked,) = with_copies_marked(data, among=np.r_[trained, tested])
    return keep_apart(marked, trained, marked, tested, seed=None)


def parts(data, trained, tested):
    training = data.subset(trained).filled_from(np.arange(len(trained)))
    return training, read_like(data.subset(tested), training, labels=True)


def raw_table(name, folder):
    """The input columns of the labelled rows, as pandas reads them."""
    data = read_set(ALL_SETS[name], Path(folder))
    frame = pd.read_csv(Path(folder, "natural", ALL_SETS[name].file))
    return frame.loc[data.labelled, [column.name for column in data.encoding.columns]]


def figures(name, truth, predicted, probabilities, classes):
    if probabilities is None:
        return {"score": float(metrics.r2_score(truth, predicted))}
    probabilities = probabilities.astype(float)
    of_truth = np.sum(probabilities * (np.array(classes) == truth[:, None]), axis=1)
    score = np.mean(predicted == truth)
    if name == "stroke":
        score = metrics.roc_auc_score(truth == classes[1], probabilities[:, 1])
    return {
        "score": score,
        "log_loss": -np.log(np.maximum(of_truth, 1e-3)).mean(),
        "overconfidence": probabilities.max(1).mean() - np.mean(predicted == truth),
    }


def run_peers(name, folder, seed):
    data = vectors_of(name, folder)
    trained, tested = split(data, seed)
    training, test = parts(data, trained, tested)
    x, test_x = training.x[:], test.x[:]
    varying, is_regression = np.ptp(x, axis=0) > 0, not data.class_names
    models = {peer: makers[is_regression]() for peer, makers in PEERS.items()}
    models["linear"] = make_pipeline(StandardScaler(), models["linear"])
    inputs = dict.fromkeys(models, (x[:, varying], test_x[:, varying]))
    if name in TABLES:
        frame = raw_table(name, folder)
        models["skrub"] = tabular_pipeline("regressor" if is_regression else "classifier")
        inputs["skrub"] = frame.iloc[trained], frame.iloc[tested]
    for peer, model in models.items():
        np.random.seed(seed)  # noqa: NPY002 (it also reaches the models inside a pipeline)
        model.fit(inputs[peer][0], training.y)
        new, classes = inputs[peer][1], getattr(model, "classes_", None)
        probabilities = None if is_regression else model.predict_proba(new)
        yield {"learner": peer, **figures(name, test.y, model.predict(new), probabilities, classes)}


def run_default(name, folder, seed):
    data = vectors_of(name, folder)
    training, test = parts(data, *split(data, seed))
    started = time.process_time()
    model = domi.train(training, seed=seed)
    seconds = time.process_time() - started
    probabilities = model.probabilities(test) if model.class_names else None
    scores = figures(name, test.y, model.predict(test), probabilities, model.class_names)
    yield {"learner": model.backbone, "rows": len(training), "seconds": seconds, **scores}


def report(lines):
    means = lines.groupby(["set", "learner"], sort=False).mean().unstack(sort=False)
    scores, learners = 100 * means["score"], [*PEERS, "skrub", "auto"]
    gains = scores["auto"] - scores[list(PEERS)].max(axis=1)

    def cells(figures, form):
        return [MISSING if np.isnan(figure) else format(figure, form) for figure in figures]

    rows = [
        [name, *cells(scores.loc[name, learners], ".1f"), f"{gain:+z.1f}"]
        for name, gain in gains.items()
    ]
    over_skrub = (scores["auto"] - scores["skrub"]).dropna()
    note = (
        "Accuracy, R² for houses and chembl_ca2, and ROC-AUC for stroke. The gain is over the best "
        f"of the first three: {gains.mean():+z.1f} in the mean, and {gains.min():+z.1f} at worst. "
        f"Over skrub it is {over_skrub.mean():+z.1f}, and {over_skrub.min():+z.1f} at worst."
    )
    print(table_text(Table("Scores on new domains (%)", ["Set", *learners, "Gain"], rows, note)))
    rows = [
        [
            name,
            f"{means['rows', 'auto'][name]:,.0f}",
            f"{means['seconds', 'auto'][name]:.0f}",
            *cells([means["log_loss"].loc[name, list(PEERS)].min()], ".3f"),
            *cells([means["log_loss", "auto"][name]], ".3f"),
            *cells([100 * means["overconfidence", "auto"][name]], "+z.1f"),
        ]
        for name in gains.index
    ]
    header = ["Set", "Rows", "CPU seconds", "Best peer's log-loss", "Log-loss", "Too sure by"]
    note = "The last column is the mean confidence less the accuracy, in points."
    print(table_text(Table("The cost and the probabilities of auto", header, rows, note)))


def main(folder, out, development=None):
    first_seed = FIRST_DEVELOPMENT_SEED if development else 0
    lines = [
        {"set": name, **line}
        for name in (DEVELOPMENT if development else ALL_SETS)
        for seed in range(first_seed, first_seed + len(LABELLED_DOMAINS))
        for run in (run_peers, run_default)
        for line in kept(out, f"{name}_{seed}_{run.__name__}", partial(run, name, folder, seed))
    ]
    report(pd.DataFrame(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
