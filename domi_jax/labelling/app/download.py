"""All rows of a campaign as one table, each with a person's label or the model's prediction."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from domi_jax.campaign.identity.values import SourceTable
from domi_jax.campaign.labelled import THE_DATA, LabelledCampaign
from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.data.columns.cells import as_text, is_id_name

_MODEL_COLUMNS = ("confidence", "low", "high", "unfamiliar")


def labels_and_predictions(
    campaign: LabelledCampaign, predictions: Mapping[str, np.ndarray] | None
) -> dict[str, np.ndarray]:
    """Columns with a value for each row of `campaign.data`, as `predictions` has them.

    A row on which people disagree has no label, and one that cannot be labelled has `CANNOT_TELL`.
    """
    data, answered = campaign.data, campaign.answered
    labels, people = np.full((2, len(data)), None, object)
    accepted = data.labelled.copy()
    if predictions is not None:
        labels[~answered] = predictions["prediction"][~answered]
        accepted |= ~answered & ~predictions.get("review", np.array(True))
    labels[answered], people[data.labelled] = CANNOT_TELL, THE_DATA
    labels[campaign.disagreements] = None
    if data.y is not None:
        labels[data.labelled] = data.y[data.labelled]
    if data.task == REGRESSION:
        labels[:] = _without_false_digits(labels)
    for row, annotations in campaign.annotations.items():
        people[row] = ", ".join(dict.fromkeys(annotation.person for annotation in annotations))
        if data.task == REGRESSION and data.labelled[row]:  # with all the digits that were typed
            labels[row] = campaign.labels.values.get(annotations[-1], labels[row])
    columns = {
        "domain": np.array(list(map(as_text, data.domain_names)), object)[data.domain_ids],
        "label": labels,
        "labelled_by": np.where(answered, "person", "" if predictions is None else "model"),
        "accepted": np.where(accepted, "yes", "no"),
        "person": people,
    }
    if predictions is not None:
        names = [name for name in _MODEL_COLUMNS if name in predictions]
        names += [name for name in predictions if name.startswith("probability_")]
        for name in names:
            columns[name] = _without_false_digits(
                np.where(answered, np.array(None), predictions[name])
            )
    return _identifying_columns(campaign) | columns


def _without_false_digits(values: np.ndarray) -> np.ndarray:
    """Labels and predictions are float32, whose 0.1 would be written as 0.10000000149."""
    shortest = (float(str(np.float32(v))) if isinstance(v, float) else v for v in values)
    return np.fromiter(shortest, object, len(values))


def _identifying_columns(campaign: LabelledCampaign) -> dict[str, np.ndarray]:
    """Each row's file if there are several, its path or number there, its IDs and its text."""
    columns = defaultdict[str, np.ndarray](lambda: np.full(len(campaign.data), None, object))
    for target, (data, start) in campaign.parts.items():
        rows, table = slice(start, start + len(data)), SourceTable.of(data)
        if len(campaign.parts) > 1:
            columns["file"][rows] = target.name if target else None
        columns[data.origin_name][rows] = data.origins
        inputs = {data.encoding.source_column, *(data.originals.texts if data.originals else ())}
        if table is not None:
            for name in table.columns:
                if name in inputs or is_id_name(name):
                    columns[name][rows] = table.texts(name)
    return dict(columns)
