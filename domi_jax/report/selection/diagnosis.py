"""What a selection keeps, what it loses, and whether anything in it looks broken."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from domi_jax.core import geometry
from domi_jax.core.data import DomainData, name_finder, to_numpy
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject, PathLike, parse_document, read_bytes, write_document
from domi_jax.core.formatting import counted
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.core.types import ArrayLike, Name
from domi_jax.legacy.documents import upgraded_diagnosis
from domi_jax.report.pages import subject_of
from domi_jax.report.selection.thumbnails import (
    IMAGES_PER_DOMAIN,
    TEXTS_PER_DOMAIN,
    excerpts,
    thumbnails,
)
from domi_jax.report.tables import listed, paragraph, plain
from domi_jax.scoring.curve import Curve
from domi_jax.scoring.domain_marks import Difference

FILE_NAME = "diagnosis.json"
FORMAT_VERSION = 4
_MOST_DOMAINS_SHOWN = 60
_DIFFERENCES_SAID = 3


@dataclass(frozen=True, repr=False, kw_only=True)
class Diagnosis:
    """All that the selection's page shows. Domains are referred to by their position in `names`.

    The names of the fields are the keys of diagnosis.json.

    Attributes:
        names, rows, kept_rows: per domain, its name, its size and the rows that were kept.
        places: per domain, its two coordinates on the map, in [-1, 1]; zero for `far` ones.
        variance_shown: the share of the features' variance that the map shows.
        stand_ins, distances: per domain, the nearest chosen domain and how far that is.
        chosen: the chosen domains.
        far: the domains, chosen or not, that lie far from the rest, the farthest first.
        thumbnails: (domain, base64 JPEG) for the first of `chosen`, outliers first.
        coverage: the mean and 95th percentile of the distance to the nearest chosen domain.
        random_coverage: the same, for each of many random choices of as many domains.
        class_names, class_rows, kept_class_rows: per class; empty without labels.
        order, gains: as in the `Selection`.
        reasons: (domain, why it was picked), where the sampler says.
        texts: (domain, a few of its texts), for the same domains as `thumbnails`.
        curve: the score against the number of domains, if it was measured.
        subject: the file, its domain and its label, in words.
        differences: the inputs in which the domains differ, the clearest first, if any were sought.
    """

    names: list[Name]
    rows: list[int]
    kept_rows: list[int]
    places: list[list[float]]
    variance_shown: float
    stand_ins: list[int]
    distances: list[float]
    chosen: list[int]
    far: list[int]
    thumbnails: list[tuple[int, str]]
    coverage: list[float]
    random_coverage: list[list[float]]
    class_names: list[Name]
    class_rows: list[int]
    kept_class_rows: list[int]
    settings: dict[str, Any]
    details: JsonObject
    order: list[int]
    gains: list[float]
    curve: Curve | None = None
    reasons: list[tuple[int, str]]
    texts: list[tuple[int, list[str]]]
    subject: str
    differences: list[Difference] | None = None

    def __repr__(self) -> str:
        return f"Diagnosis({len(self.chosen)} of {len(self.names)} domains)"

    @property
    def outliers(self) -> list[int]:
        """The chosen domains that lie far from the rest."""
        return [domain for domain in self.far if self.kept_rows[domain]]

    @property
    def included(self) -> list[int]:
        """The chosen domains that the user asked for."""
        positions = map(name_finder(self.names), self.settings.get("include") or ())
        return [domain for domain in positions if domain is not None]

    @property
    def lost_classes(self) -> list[Name]:
        kept = zip(self.class_names, self.kept_class_rows, strict=True)
        return [name for name, rows in kept if rows == 0]

    @property
    def random_rows(self) -> int:
        """The rows that as many random domains hold, on average."""
        return round(sum(self.rows) * len(self.chosen) / len(self.names))

    @property
    def random_choices_beaten(self) -> list[int]:
        """For each of the two `coverage` figures, the random choices that leave it larger."""
        return (np.array(self.random_coverage) > self.coverage).sum(axis=0).tolist()

    def warnings(self) -> list[str]:
        """What to look at before training on the selection, one line each."""
        warnings = []
        if lost := self.lost_classes:
            warnings.append(
                f"Classes lost ({len(lost):,} of {len(self.class_names):,}): {listed(lost)}. "
                "The selection keeps no row of these, so a model cannot learn them; choose more "
                "domains, or include one that has them."
            )
        if outliers := self.outliers:
            verb, others = "lies" if len(outliers) == 1 else "lie", len(self.far) - len(outliers)
            names = [
                f"{plain(self.names[domain])} ({counted(self.rows[domain], 'row')})"
                for domain in outliers
            ]
            warnings.append(
                f"{counted(len(names), 'chosen domain')} {verb} far from the rest and may be "
                f"broken: {listed(names)}. Look at the data; if it is faulty, exclude it."
                + (f" domains.csv marks {others:,} more that were not chosen." if others else "")
            )
        return warnings

    def explanations(self) -> list[str]:
        """A sentence for each reason, with the domains that were picked for it."""
        names_by_reason = defaultdict(list)
        for domain, reason in self.reasons:
            names_by_reason[reason].append(self.names[domain])
        return [
            f"{listed(names, 20)}: {'for each, ' if len(names) > 1 else ''}{reason}."
            for reason, names in names_by_reason.items()
        ]

    def how_domains_differ(self) -> str:
        """A sentence, or nothing if no `differences` were sought."""
        if self.differences:
            names = [difference.name for difference in self.differences[:_DIFFERENCES_SAID]]
            return f"The domains differ most in: {'; '.join(names)}."
        return (
            "" if self.differences is None else "No single input clearly tells the domains apart."
        )

    def summary(self) -> str:
        """A few lines for the terminal, without the warnings."""
        kept, total = sum(self.kept_rows), sum(self.rows)
        lines = [
            f"Chose {len(self.chosen):,} of {counted(len(self.names), 'domain')}: "
            f"{listed([self.names[domain] for domain in self.order or self.chosen], 20)}.",
            f"Kept {kept:,} of {counted(total, 'row')} ({kept / total:.1%}); as many random "
            f"domains hold {self.random_rows:,} on average.",
        ]
        if self.class_names:
            classes = len(self.class_names)
            lines.append(
                f"Kept {classes - len(self.lost_classes):,} of {counted(classes, 'class')}."
            )
        if len(self.chosen) < len(self.names):
            lines.append(
                f"Covers the domains better than {self.random_choices_beaten[0]} of "
                f"{len(self.random_coverage)} random choices, by the mean distance to the nearest "
                "chosen domain."
            )
        lines.append(self.how_domains_differ())
        return "\n".join(paragraph(line, "  ") for line in lines if line)

    def save(self, path: PathLike) -> None:
        body = vars(self) | {"curve": self.curve and asdict(self.curve)}
        write_document(path, "diagnosis", FORMAT_VERSION, body)

    @classmethod
    def load(cls, path: PathLike) -> "Diagnosis":
        body, version = parse_document(read_bytes(path), "diagnosis", FORMAT_VERSION, path)
        body = upgraded_diagnosis(body, version)
        try:
            body["curve"] = body.get("curve") and Curve(**body["curve"])
            for name in body.keys() & {"thumbnails", "reasons", "texts"}:  # JSON has no tuples
                body[name] = [(domain, value) for domain, value in body[name]]
            if stored := body.get("differences"):
                body["differences"] = [Difference(n, float(m), *ends) for n, m, *ends in stored]
            diagnosis = cls(**body)
            diagnosis._check()
        except (TypeError, ValueError) as error:
            raise DomiError(f"{path} is a damaged diagnosis: {error}; select again") from error
        return diagnosis

    def _check(self) -> None:
        count, classes = len(self.names), len(self.class_names)
        shapes = {
            **dict.fromkeys(["rows", "kept_rows", "stand_ins", "distances"], (count,)),
            **dict.fromkeys(["class_rows", "kept_class_rows"], (classes,)),
            "places": (count, 2),
            "coverage": (2,),
            "random_coverage": (len(self.random_coverage), 2),
        }
        for name, shape in shapes.items():
            if np.array(getattr(self, name), float).shape != shape:
                raise ValueError(f"its {name} has the wrong length")
        domains, chosen = set(range(count)), set(self.chosen)
        if not (set(self.stand_ins) == chosen and chosen | set(self.far) <= domains):
            raise ValueError("it refers to domains that it does not hold")
        if not set(self.order) <= chosen or len(self.gains) not in (0, len(self.order)):
            raise ValueError("its order and gains disagree")
        if not dict(self.reasons).keys() <= chosen:
            raise ValueError("it gives reasons for domains that were not chosen")


def diagnose(
    data: DomainData,
    selection: Selection,
    features: ArrayLike,
    seed: int = 0,
    curve: Curve | None = None,
    differences: list[Difference] | None = None,
) -> Diagnosis:
    """Judge `selection` by `features`, `[domains, d]` in the order of `data.domain_names`.

    Distances are Euclidean. Of the rows, only the few that become thumbnails are read.
    """
    count = len(data.domain_names)
    chosen, kept = _chosen_domains(data, selection), selection.indices
    rng = generator(seed, "diagnosis")
    space = geometry.DomainSpace.of(_checked_features(features, data), rng)
    stand_ins, distances = space.nearest(np.arange(count), chosen)
    stand_ins[chosen] = chosen  # even one that has a chosen twin
    isolation = geometry.isolation(space)
    far = np.argsort(-isolation, kind="stable")[: np.sum(isolation > 1)]
    places, variance_shown = geometry.principal_plane(space, far)
    coverage = _rounded(geometry.coverage(space, chosen, rng)).tolist()

    position_of = dict(zip(selection.domains, chosen.tolist(), strict=True))
    order, strips, texts = [position_of[name] for name in selection.order], [], []
    if data.photos is not None or data.originals or isinstance(data.x, MoleculeRows):
        shown = domains_to_show(far[np.isin(far, chosen)].tolist(), order or chosen.tolist())
        kept_domains = data.domain_ids[kept]
        samples = [
            np.sort(rng.permutation(kept[kept_domains == domain])[:IMAGES_PER_DOMAIN])
            for domain in shown
        ]
        if data.originals and data.originals.texts:
            texts = [
                (domain, excerpts(data, rows[:TEXTS_PER_DOMAIN]))
                for domain, rows in zip(shown, samples, strict=True)
            ]
        else:
            strips = list(zip(shown, thumbnails(data, samples), strict=True))
    classes, class_ids = len(data.class_names), data.class_ids + 1  # 0 for a row without a label
    return Diagnosis(
        names=list(data.domain_names),
        rows=data.domain_sizes.tolist(),
        kept_rows=np.bincount(data.domain_ids[kept], minlength=count).tolist(),
        places=places.round(4).tolist(),
        variance_shown=round(min(float(variance_shown.sum()), 1.0), 4),
        stand_ins=stand_ins.tolist(),
        distances=_rounded(distances).tolist(),
        chosen=chosen.tolist(),
        far=far.tolist(),
        thumbnails=strips,
        coverage=coverage[0],
        random_coverage=coverage[1:],
        class_names=list(data.class_names),
        class_rows=np.bincount(class_ids)[1 : classes + 1].tolist(),
        kept_class_rows=np.bincount(class_ids[kept], minlength=classes + 1)[
            1 : classes + 1
        ].tolist(),
        settings=selection.settings,
        details=selection.details,
        order=order,
        gains=selection.gains,
        curve=curve,
        texts=texts,
        subject=subject_of(data),
        differences=differences,
        reasons=[(position_of[name], reason) for name, reason in selection.reasons.items()],
    )


def domains_to_show(outliers: list[int], chosen: list[int]) -> list[int]:
    """The domains that get a card on the page, the outliers first."""
    return list(dict.fromkeys([*outliers, *chosen]))[:_MOST_DOMAINS_SHOWN]


def _chosen_domains(data: DomainData, selection: Selection) -> np.ndarray:
    # `Selection.check` would open every kept image; the rows' domains tell enough here.
    rows = selection.indices
    chosen = np.unique(data.domain_ids[rows[rows < len(data)]])
    names = [data.domain_names[domain] for domain in chosen]
    if rows[-1] >= len(data) or names != selection.domains:
        raise DomiError("the selection was made on different data: its rows and domains disagree")
    return chosen


def _checked_features(features: ArrayLike, data: DomainData) -> np.ndarray:
    array, count = to_numpy(features), len(data.domain_names)
    if array.dtype.kind not in "biuf" or array.ndim != 2 or len(array) != count or not array.size:
        raise DomiError(
            f"features must be numbers of shape [{count}, d], one row per domain, not "
            f"{array.dtype} of shape {array.shape}"
        )
    finite = np.isfinite(array).all(axis=1)
    if not finite.all():
        name = data.domain_names[np.argmin(finite)]
        raise DomiError(f"the features of domain {name!r} are NaN or infinite; all must be finite")
    return array


def _rounded(values: np.ndarray) -> np.ndarray:
    """Six significant digits, which keeps the file small at any scale of the features."""
    return np.char.mod("%.6g", values).astype(float)
