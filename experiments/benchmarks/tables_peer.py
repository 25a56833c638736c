"""The peer of `tables.py`: a plain script with pandas and scikit-learn.

python tables_peer.py train linear|trees TABLE MODEL
python tables_peer.py predict MODEL TABLE OUT

Its models have our sizes, and it writes our columns with our digits, but for `unfamiliar`. It
neither calibrates the confidence nor looks for unfamiliar rows.
"""

import sys

import joblib
import pandas as pd

CATEGORIES = ["sex", "arrival", "complaint"]


def read(path: str) -> pd.DataFrame:
    frame = pd.read_csv(path, dtype=dict.fromkeys([*CATEGORIES, "label"], "category"))
    days = pd.to_datetime(frame["admitted"], format="%Y-%m-%d") - pd.Timestamp("2020-01-01")
    return frame.assign(admitted=days.dt.days)


def train(learner: str, table: str, out: str) -> None:
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = read(table)
    x = frame.drop(columns=["domain", "label"])
    if learner == "trees":  # they take categories and missing values as they are
        model = HistGradientBoostingClassifier(learning_rate=0.2, max_iter=50, max_leaf_nodes=15)
    else:
        encoding = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
            remainder=make_pipeline(
                SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
            ),
        )
        model = make_pipeline(encoding, LogisticRegression())
    joblib.dump(model.fit(x, frame["label"]), out)


def predict(fitted: str, table: str, out: str) -> None:
    model, frame = joblib.load(fitted), read(table)
    probabilities = model.predict_proba(frame[model.feature_names_in_])
    columns = {"prediction": model.classes_[probabilities.argmax(1)]}
    for name, column in zip(model.classes_, probabilities.round(6).T, strict=True):
        columns[f"probability_{name}"] = column
    columns |= {"domain": frame["domain"], "confidence": probabilities.max(1).round(4)}
    pd.DataFrame(columns).to_csv(out, index=False)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
