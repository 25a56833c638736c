"""The plain model and the model of centred rows, joined into one that adapts to a domain."""

from dataclasses import asdict, replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.files import JsonObject
from domi_jax.learners.adapting.blend import NO_DOMAIN, Blend
from domi_jax.learners.adapting.centring import Centring
from domi_jax.learners.base import Encode, Model, StoredModel
from domi_jax.scoring.predictions import ModelOutput


class CentredModel(Model):
    """A model that was trained on centred rows. It centres new rows before it predicts."""

    def __init__(self, model: Model, centring: Centring) -> None:
        self.model, self.centring, self.class_names = model, centring, model.class_names

    def predict(self, data: DomainData) -> ModelOutput:
        return self.model.predict(self.centring(data))


class AdaptedModel(Model):
    """Blends both models. For a domain that it must not adapt to, the plain model predicts."""

    def __init__(self, plain: Model, centred: CentredModel, blend: Blend) -> None:
        self._plain, self.centred, self.blend = plain, centred, blend
        self.class_names, self.estimator = plain.class_names, plain.estimator

    @property
    def plain(self) -> Model:
        return self._plain

    @property
    def unguarded(self) -> Model:
        blend = replace(self.blend, limits=[np.inf] * len(self.blend.limits))
        return AdaptedModel(self._plain, self.centred, blend)

    def predict_at(
        self, data: DomainData, rows: np.ndarray, encode: Encode | None = None
    ) -> ModelOutput:
        whole_domains = np.flatnonzero(np.isin(data.domain_ids, data.domain_ids[rows]))
        output = super().predict_at(data, whole_domains, encode)
        return output.only(np.searchsorted(whole_domains, rows))

    def predict(self, data: DomainData) -> ModelOutput:
        plain, is_named = self._plain.predict(data), data.named_domains
        if not is_named.any():
            return plain._replace(unadapted=np.full(len(data), NO_DOMAIN))
        centred = self.centred.predict(data)
        blended, refusals = self.blend(
            plain.table(self.class_names, self.blend.classes),
            centred.table(self.centred.class_names, self.blend.classes),
            data.domain_ids,
        )
        unadapted = np.where(is_named, refusals, NO_DOMAIN)[data.domain_ids]
        if not self.class_names:
            return ModelOutput(np.where(unadapted, plain.best, blended[:, 0]), unadapted=unadapted)

        blended = ModelOutput.of(blended).table(self.blend.classes, self.class_names)
        blended /= blended.sum(1, keepdims=True)
        best = np.where(unadapted, plain.best, blended.argmax(1))
        stays_plain = unadapted[:, None] > 0
        probabilities = ranks = None
        if plain.probabilities is not None:
            probabilities = ranks = np.where(stays_plain, plain.probabilities, blended)
        elif plain.ranks is not None and centred.ranks is not None:
            ranks = np.where(stays_plain, plain.ranks, centred.ranks)
        return ModelOutput(best, probabilities, ranks, unadapted)

    def stored(self) -> StoredModel:
        plain, centred = self._plain.stored(), self.centred.model.stored()
        centring = self.centred.centring
        arrays = {
            "centred": centred.arrays,
            "centring": {"columns": centring.columns, "usual": centring.usual},
        }
        description: JsonObject = {
            "form": centring.form,
            "table_width": centring.table_width,
            "blend": asdict(self.blend),
            "centred": centred.description,
        }
        return StoredModel(plain.arrays | arrays, plain.description | {"adapted": description})
