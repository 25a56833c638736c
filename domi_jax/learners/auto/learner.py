"""Fits every kind on each fold and on all rows, and blends the latter by the former's predictions.

The folds are those of the score, so their models are kept for it. Each is then blended by the
predictions of the other folds alone. So the score allows for the blending, at no further cost.
"""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from domi_jax.core.array_trees import tensors_under
from domi_jax.core.batches import keep_rows
from domi_jax.core.progress import Progress, without_notices
from domi_jax.core.threads import one_blas_thread
from domi_jax.learners.auto.dense import last_features
from domi_jax.learners.auto.kinds import KINDS
from domi_jax.learners.auto.plan import Plan, outputs_of, weighted_sample
from domi_jax.learners.auto.weighing import HeldOutOutputs, Recipe, Weighing
from domi_jax.learners.base import Model, Outcome, Refit, TrainRequest
from domi_jax.learners.correction import weights_for
from domi_jax.learners.estimator import (
    ArrayLearner,
    ArrayModel,
    Examples,
    NamedArrays,
    OneClassModel,
)
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.holdout import (
    FEWEST_DOMAINS,
    assign_folds,
    burst_and_copy_ids,
    folds_without_copies,
)

_MOST_HELD_OUT_ROWS, _MOST_HELD_OUT_OUTPUTS = 20_000, 60_000
_STANDARDISING = ("columns", "shift", "scale")


@dataclass(frozen=True, eq=False)
class AutoLearner(ArrayLearner):
    """Its model has each kind's arrays as "KIND.NAME", and these:

    - `bias`, `KIND.weight`: the scores are the bias plus the weighted sum of the kinds' outputs.
    - `plan`, `KIND.candidate`: what it takes to train the model again.

    With a `plan`, it learns every candidate of every kind, as "KIND.NUMBER.NAME".
    """

    plan: Plan | None = None
    name = "auto"
    complexity = 6

    def learn(self, examples: Examples, request: TrainRequest, tune: bool) -> dict[str, np.ndarray]:
        assert self.plan is not None
        return {
            f"{kind}.{number}.{name}": array
            for kind in self.plan.rows_by_kind
            for number, candidate in enumerate(self.plan.candidates(kind, examples))
            for name, array in candidate.items()
        }

    def scores(self, arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
        parts = kinds_in(arrays).items()
        return arrays["bias"] + sum(part["weight"] * outputs_of(k, part, x) for k, part in parts)

    def features(self, arrays: NamedArrays, x: np.ndarray) -> np.ndarray | None:
        return last_features(mlp, x) if (mlp := _part(arrays, "mlp")) else None

    @one_blas_thread
    def learn_from(self, request: TrainRequest, tune: bool, progress: Progress) -> Outcome:
        fits = _Fits(Plan.of(request))
        candidates = fits.candidates(request)
        if not isinstance(candidates, ArrayModel):
            return Outcome(candidates, request.config, [{}], None, {})
        held_out = fits.hold_out(request, candidates, progress)

        @one_blas_thread
        def refit(request: TrainRequest) -> Model:
            weighing = held_out.among(request.selection.indices).weighing()
            return fits.blended(fits.candidates(request), weighing.recipe)

        weighing = held_out.weighing()
        model = fits.blended(candidates, weighing.recipe)
        history = [{f"share_{kind}": float(share) for kind, share in weighing.shares.items()}]
        remarks = _remarks(weighing, candidates.arrays, fits.plan, _has_enough_domains(request))
        return Outcome(model, request.config, history, None, {}, remarks, refit)

    def refitter(self, outcome: Outcome) -> Refit:
        return outcome.refit or super().refitter(outcome)

    @one_blas_thread
    def repeated(self, model: ArrayModel, request: TrainRequest) -> Model:
        parts = kinds_in(model.arrays)
        recipe = Recipe(
            {kind: int(part["candidate"][0]) for kind, part in parts.items()},
            {kind: float(part["weight"][0]) for kind, part in parts.items()},
            dict(zip(model.class_names, model.arrays["bias"].tolist(), strict=False)),
        )
        fits = _Fits(Plan.from_array(model.arrays["plan"]))
        return fits.blended(fits.candidates(request), recipe)


def kinds_in(arrays: NamedArrays) -> dict[str, dict[str, np.ndarray]]:
    """The arrays of each kind that a model of `auto` has."""
    return {kind: part for kind in KINDS if (part := _part(arrays, kind))}


@dataclass(frozen=True, eq=False)
class _Fits:
    """The fits of one plan. Those of the folds are kept, under a digest of their examples."""

    plan: Plan
    _kept: dict[bytes, ArrayModel] = field(default_factory=dict)

    def candidates(self, request: TrainRequest, keep: bool = False) -> Model:
        """A model that holds every candidate, and so cannot predict. Or that of a single class."""
        examples, columns = self.plan.examples(request)
        if len(examples.classes) == 1:
            return OneClassModel(examples.classes)
        digest = hashlib.sha256(repr(examples.classes).encode())
        offsets = () if examples.offsets is None else (examples.offsets,)
        for array in (examples.x, examples.y, columns, *offsets):
            digest.update(np.ascontiguousarray(array).data)
        if (model := self._kept.get(digest.digest())) is None:
            learnt, _ = AutoLearner(self.plan).fit_examples(examples, request, tune=False)
            assert isinstance(learnt, ArrayModel)
            arrays = {**learnt.arrays, "columns": columns[learnt.arrays["columns"]]}
            model = ArrayModel(AutoLearner(), arrays, examples.classes)
        if keep:
            self._kept[digest.digest()] = model
        return model

    def blended(self, candidates: Model, recipe: Recipe) -> Model:
        if not isinstance(candidates, ArrayModel):
            return candidates
        bias = [recipe.bias.get(name, 0.0) for name in candidates.class_names]
        arrays = {name: candidates.arrays[name] for name in _STANDARDISING}
        arrays |= {"bias": np.array(bias or [0.0]), "plan": self.plan.as_array()}
        for kind, number in recipe.candidates.items():
            part = _part(candidates.arrays, f"{kind}.{number}")
            part |= {"candidate": np.array([number]), "weight": np.array([recipe.weights[kind]])}
            arrays |= {f"{kind}.{name}": array for name, array in part.items()}
        return replace(candidates, arrays=arrays)

    def hold_out(
        self, request: TrainRequest, of_all: ArrayModel, progress: Progress
    ) -> HeldOutOutputs:
        """Fits the folds, and predicts a sample of their rows."""
        data, classes, folds = request.data, of_all.class_names, _folds(request)
        width = len(classes) or 1
        rows, weights = weighted_sample(
            request,
            np.sort(np.concatenate([held for held, _ in folds] or [request.selection.indices])),
            min(_MOST_HELD_OUT_ROWS, _MOST_HELD_OUT_OUTPUTS // width),
            self.plan.seed,
        )
        outputs = {
            kind: np.zeros((_candidate_count(of_all.arrays, kind), len(rows), width))
            for kind in self.plan.rows_by_kind
        }
        is_known = np.zeros((len(rows), width), bool)
        for number, (held, trained) in enumerate(folds):
            progress("blending", number, len(folds))
            selection = keep_rows(request.selection, np.isin(np.arange(len(data)), trained))
            fold = replace(request, data=data.filled_from(trained), selection=selection)
            model, at = self.candidates(fold, keep=True), np.flatnonzero(np.isin(rows, held))
            if not (isinstance(model, ArrayModel) and len(at)):
                continue
            with without_notices():
                encoded = read_like(data.subset(rows[at]), fold.data.encoding)
            x = np.vstack(list(model.blocks(encoded.x)))
            cells = np.ix_(at, np.array([classes.index(name) for name in model.class_names] or [0]))
            is_known[cells] = True
            for kind, tables in outputs.items():
                for candidate, table in enumerate(tables):
                    table[cells] = outputs_of(kind, _part(model.arrays, f"{kind}.{candidate}"), x)
        progress("blending", len(folds), len(folds))
        correction = request.correction  # or the blend would favour the kinds that take a shortcut
        if correction.values is None:
            y = np.searchsorted([data.class_names.index(c) for c in classes], data.class_ids[rows])
        else:
            y = correction.values[rows].astype(float)
        fair = weights_for(correction.offsets(rows), data.class_ids[rows], weights)
        fair = np.asarray(fair, float)
        return HeldOutOutputs(rows, y, fair, classes, outputs, is_known, self.plan.logarithm)


def _folds(request: TrainRequest) -> list[tuple[np.ndarray, np.ndarray]]:
    """The held-out and the trained rows, as `cross_validation` draws them to score all labels."""
    data, rows, seed = request.data, request.selection.indices, request.seed
    groups = data.domain_ids if _has_enough_domains(request) else burst_and_copy_ids(data)
    labels = data.class_ids if data.values is None else data.values
    fold_of_row = assign_folds(groups[rows], labels[rows], seed)
    return list(folds_without_copies(groups, data.copies, fold_of_row, rows, rows, seed))


def _has_enough_domains(request: TrainRequest) -> bool:
    return len(np.unique(request.data.domain_ids[request.selection.indices])) >= FEWEST_DOMAINS


def _part(arrays: NamedArrays, prefix: str) -> dict[str, np.ndarray]:
    return tensors_under(f"{prefix}.", arrays)


def _candidate_count(arrays: NamedArrays, kind: str) -> int:
    return len({name.partition(".")[0] for name in _part(arrays, kind)})


def _remarks(
    weighing: Weighing, candidates: NamedArrays, plan: Plan, on_domains: bool
) -> tuple[str, ...]:
    """What was chosen: the kinds with their shares, and then what else there is to know."""

    def listed(kinds: list[str], with_shares: bool = False) -> str:
        *others, last = (
            KINDS[kind].phrase + f" ({weighing.shares[kind]:.0%})" * with_shares for kind in kinds
        )
        return " and ".join(filter(None, [", ".join(others), last]))

    kinds = sorted(weighing.shares, key=lambda kind: -weighing.shares[kind])
    blend = f"auto blends {listed(kinds, with_shares=True)}."
    if not weighing.losses:
        return blend, "The labels are too few to hold any out, so it could not weigh these."
    best = min(weighing.losses, key=weighing.losses.__getitem__)
    held_out = "domains" if on_domains else "rows"
    clauses = [f"It weighed them on held-out {held_out}, where {listed([best])} did best alone"]
    picks = weighing.recipe.candidates
    if of_logarithm := [k for k in kinds if f"{k}.{picks[k]}.highest" in candidates]:
        names = "all" if of_logarithm == kinds else listed(of_logarithm)
        clauses.append(f"{names} learnt the label's logarithm")
    if thinned := [kind for kind in kinds if plan.rows_by_kind[kind] < plan.size.rows]:
        names = "all" if thinned == kinds else listed(thinned)
        clauses.append(f"to save time, {names} learnt from a sample of the rows")
    return blend, f"{'; '.join(clauses)}."
