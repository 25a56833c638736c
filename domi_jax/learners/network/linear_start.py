"""Where fine-tuning starts: the pretrained network under the head that `linear` fits to it.

At a rate that spares pretrained weights, a random head would take thousands of steps to learn, and
its gradients would distort the features meanwhile (Kumar et al. 2022).
"""

from dataclasses import replace

import numpy as np

from domi_jax.backbones import Phase
from domi_jax.core.batches import keep_rows
from domi_jax.core.encoding import Embedding, Encoding
from domi_jax.core.progress import silent
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.estimator import ArrayModel
from domi_jax.learners.linear import Linear
from domi_jax.learners.network.run import NetworkRun
from domi_jax.learners.network.trained import TrainedNetwork
from domi_jax.models.network import Tree
from domi_jax.scoring.domain_mean import picking_score
from domi_jax.scoring.holdout import spread_over_domains
from domi_jax.scoring.metrics import find_metric, scores_for_role
from domi_jax.scoring.predictions import ScoredPredictions

MOST_ROWS = 5000  # from which the head learns
ABSENT_LOGIT = -10.0  # of a class that those rows lack


def with_linear_head(run: NetworkRun) -> NetworkRun:
    """If it is pretrained, the run with a head among its `pretrained` variables."""
    if run.pretrained is None:
        return run
    data, outputs = run.data, len(run.data.class_names) or 1
    width = run.network(Layout.one_run()).width
    kernel, bias = np.zeros((width, outputs)), np.full(outputs, ABSENT_LOGIT)
    rows = spread_over_domains(data, run.selection.indices, MOST_ROWS, run.seed)
    features = np.zeros((len(data), width), np.float32)
    features[rows] = _frozen_network(run, _head(kernel, bias)).embed(data.x, rows)
    encoding = Encoding("vectors", (width,), embedding=Embedding("", None, "", width))
    request = TrainRequest(
        data.with_inputs(features, encoding),
        keep_rows(run.selection, np.isin(np.arange(len(data)), rows)),
        TrainConfig(class_weights=run.config.class_weights, spurious=run.config.spurious),
        run.seed,
    )
    linear = Linear().fit(request, silent, None).model
    places = [data.class_names.index(name) for name in linear.class_names] or [0]
    bias[places] = 0
    if isinstance(linear, ArrayModel):  # and not the model of a single class
        arrays = linear.arrays
        weights = arrays["scale"][:, None] * arrays["weights"]
        places = places[-weights.shape[1] :]  # the first of two classes has the logit 0
        kernel[np.ix_(arrays["columns"], np.array(places))] = weights
        bias[places] = arrays["bias"] - arrays["shift"] @ weights
    if (scale := run.label_scale) is not None:
        kernel, bias = kernel / scale.spread, (bias - scale.mean) / scale.spread
    return replace(run, pretrained=run.pretrained | {"classes": _head(kernel, bias)})


def start_unless_beaten(run: NetworkRun, outcome: Outcome) -> Outcome:
    """The start is epoch 0, and is kept unless the best epoch does better on validation rows."""
    has_own_output = run.backbone.phases[-1].overrides("predict")
    if run.pretrained is None or run.validation is None or has_own_output:
        return outcome
    start, metric = _frozen_network(run, run.pretrained["classes"]), str(run.config.metric)

    def predictions_for(role: str) -> ScoredPredictions:
        data = run.held_out[role]
        return ScoredPredictions.of(start.predict(data), start.class_names, data)

    predictions = {"validation": predictions_for("validation")}
    before, after = (
        picking_score(find_metric(metric), run.for_picking(each["validation"]))
        for each in (predictions, outcome.predictions)
    )
    if find_metric(metric).sign * (after - before) > 0:
        return outcome
    if run.test is not None:
        predictions["test"] = predictions_for("test")
    last = outcome.history[-1]
    row = {"phase": last["phase"], "epoch": 0, "step": 0}
    for role, scored in predictions.items():
        row |= scores_for_role(role, scored, metric)
    if run.minimal_scoring:
        row[f"validation_{metric}"] = before
    first = len(outcome.history) - int(last["epoch"])
    history = [*outcome.history[:first], row, *outcome.history[first:]]
    return Outcome(start, outcome.config, history, 0, predictions)


def _head(kernel: np.ndarray, bias: np.ndarray) -> Tree:
    return {"dense0": {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}}


def _frozen_network(run: NetworkRun, head: Tree) -> TrainedNetwork:
    assert run.pretrained is not None
    return TrainedNetwork(
        config=run.config,
        input_shape=run.input_shape,
        params={"encoder": run.pretrained["params"], "classes": head},
        stats=run.pretrained["stats"],
        scaling=run.scaling,
        class_names=run.data.class_names,
        label_scale=run.label_scale,
        phase=Phase,
        domains=run.domains,
    )
