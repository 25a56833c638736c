"""From what the rows lose without an input to what is reported of it."""

from dataclasses import replace

import numpy as np

from domi_jax.core.groups import RowGroups, means_by
from domi_jax.core.types import Name
from domi_jax.prediction.explain.inputs import Block, Input
from domi_jax.prediction.explain.shortcuts import Units, misled_domains
from domi_jax.prediction.explain.shuffling import Shuffler, Worth, label_table
from domi_jax.report.explanation.findings import DomainFigure, Effect, Finding
from domi_jax.scoring.domain_marks import marks_domain
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.jackknife import jackknife_mean
from domi_jax.scoring.predictions import ScoredPredictions

_MOST_GROUPS, _FEWEST_IN_A_GROUP = 12, 5
_TOO_MANY_FOR_SHORTCUTS = 3
_NEXT_TO_NOTHING = 0.1


def finding_of(
    inputs: list[Input], shuffler: Shuffler, units: Units, tests: int, new_domains: bool
) -> Finding:
    """For stand-ins, the first of them gives the shape of the effect."""
    data, scored, worth = shuffler.data, shuffler.scored, shuffler.worth(inputs)
    present, sizes = np.unique(scored.domains, return_counts=True)
    domains_vary = new_domains and len(present) >= FEWEST_DOMAINS
    is_misled = misled_domains(worth, units, tests)
    is_misled &= data.named_domains[: len(is_misled)] & (new_domains or len(present) > 1)
    is_misled &= inputs[0].kind != "block"  # a whole photo is nothing that could be given up
    gains, groups = units.domain_means(units.means(worth.gains)), inputs[0].groups()
    shares = np.zeros(len(data.domain_names))
    if inputs[0].kind == "flag":
        shares = np.bincount(data.domain_ids, inputs[0].values) / data.domain_sizes
    return Finding(
        names=tuple(each.name for each in inputs),
        members=tuple(name for each in inputs for name in _members(each)),
        noun=inputs[0].noun,
        kind=inputs[0].kind,
        reliance=jackknife_mean(worth.gains, scored, scored.domains if domains_vary else None),
        helps_within=units.clearly_helps(worth.gains_within),
        marks_domain=max(_mark(each, data.domain_ids) for each in inputs),
        tells_label_by_domain=0.0 if groups is None else _told_by_domain(groups, scored),
        domains=[
            DomainFigure(data.domain_names[at], size, gains[at], bool(is_misled[at]), shares[at])
            for at, size in zip(present, sizes.tolist(), strict=True)
        ],
        effect=groups and _effect(groups, shuffler, units, worth, is_misled[scored.domains]),
    )


def without_failing_domains(findings: list[Finding]) -> tuple[list[Finding], list[Name]]:
    """Where every useful input misleads, the labels are more likely at fault than the inputs."""
    useful = [each for each in findings if each.helps_within or each.misled]
    if len(useful) < _TOO_MANY_FOR_SHORTCUTS:
        return findings, []
    failing = set.intersection(*({domain.name for domain in each.misled} for each in useful))

    def excused(domain: DomainFigure) -> DomainFigure:
        return domain._replace(is_misled=domain.is_misled and domain.name not in failing)

    findings = [replace(each, domains=list(map(excused, each.domains))) for each in findings]
    return findings, sorted(failing, key=str)


def label_from_domain(scored: ScoredPredictions) -> float | None:
    """The share of the labels' variance. None for a single domain, or a single row in each."""
    if not 1 < len(np.unique(scored.domains)) < len(scored):
        return None
    labels = label_table(scored)
    return _variance_between(labels, scored.domains) / float(labels.var(0, ddof=1).sum())


def _told_by_domain(groups: RowGroups, scored: ScoredPredictions) -> float:
    """The share of the labels' variance that the groups tell, if they tell none within domains."""
    is_told, labels = groups.ids[scored.rows] >= 0, label_table(scored)
    ids, domains, told = groups.ids[scored.rows][is_told], scored.domains[is_told], labels[is_told]
    if len(np.unique(ids)) >= len(ids):
        return 0.0
    overall = _variance_between(told, ids)
    within = _variance_between(told - means_by(told, domains)[domains], ids)
    return overall / float(labels.var(0).sum()) if within < _NEXT_TO_NOTHING * overall else 0.0


def _variance_between(table: np.ndarray, ids: np.ndarray) -> float:
    """Of the table's rows, between the groups with those `ids`, less what chance gives."""
    within = np.sum((table - means_by(table, ids)[ids]) ** 2) / (len(ids) - len(np.unique(ids)))
    return max(float(table.var(0, ddof=1).sum() - within), 0.0)


def _members(each: Input) -> tuple[str, ...]:
    return each.members if isinstance(each, Block) else (each.name,)


def _mark(each: Input, domains: np.ndarray) -> float:
    """Of a column's ordinary values alone, since its flags have their own."""
    if each.values is None or (groups := each.groups()) is None:
        return 0.0
    return marks_domain(each.values[groups.ids >= 0], domains[groups.ids >= 0])


def _effect(
    groups: RowGroups, shuffler: Shuffler, units: Units, worth: Worth, is_misled: np.ndarray
) -> Effect | None:
    """On the class that it moves most, or of two classes on the second."""
    scored = shuffler.scored
    ids, weights = groups.ids[scored.rows], units.row_weights
    sizes = np.bincount(ids[ids >= 0], minlength=len(groups.names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
    shown = shown[sizes[shown] >= _FEWEST_IN_A_GROUP]
    if len(shown) < 2:
        return None

    def means(table: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """NaN for a group with too few rows."""
        members = (ids == shown[:, None]) & among
        is_enough = members.sum(1, keepdims=True) >= _FEWEST_IN_A_GROUP
        return members * weights @ table / np.where(is_enough, members @ weights[:, None], np.nan)

    changes = means(worth.changes)
    column = -1 if changes.shape[1] <= 2 else int(np.argmax(sizes[shown] @ changes**2))
    return Effect(
        class_name=scored.class_names[column] if scored.class_names else None,
        groups=[groups.names[at] for at in shown],
        changes=changes[:, column],
        labels=means(shuffler.truth, ~is_misled)[:, column],
        labels_where_misled=means(shuffler.truth, is_misled)[:, column],
    )
