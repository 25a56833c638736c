"""The user's own inputs in which domains differ: columns, words, fragments, or how photos look."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.formatting import joined
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.seeds import generator
from domi_jax.core.types import Name
from domi_jax.data.contents import common_contents, most_marking
from domi_jax.data.fragments import parse_molecules
from domi_jax.data.images.looks import looks_of
from domi_jax.data.named_inputs import NamedValues, column_names_of, groups_of, named_values
from domi_jax.scoring.domain_marks import Difference, marks_domain, most_shifted
from domi_jax.scoring.holdout import first_of_each_domain

_LEAST_MARK = 0.05  # above the best that any input reaches when the rows are dealt at random
_SHORT_LIST, _MOST_DIFFERENCES, _MOST_CONTRASTS = 40, 8, 2
_ROWS_PER_DOMAIN = 10  # at least, so that of very many domains only some are read
_MOST_NUMBERS = 20_000_000


def domain_differences(data: DomainData, seed: int = 0) -> list[Difference]:
    """The inputs that clearly tell the domains apart, the clearest first, from a sample of rows."""
    random = generator(seed, "differences")
    sample, differences = data.subset(_rows_of_all_domains(data, random)), []
    ids, names = sample.domain_ids, sample.domain_names
    for mark, named in _clear_marks(sample, ids, random)[:_MOST_DIFFERENCES]:
        name, values = _plainest(named, ids)
        levels = _levels(values, ids)
        ends = (
            _end(names, levels == level, level, is_share=values.dtype == bool)
            for level in (np.nanmin(levels), np.nanmax(levels))
        )
        differences.append(Difference(name, round(mark, 4), *ends))
    return differences


def marks_of_looks(data: DomainData, seed: int) -> dict[str, float]:
    """How well brightness and the like tell the domain of a photo, from a sample."""
    assert data.photos is not None
    rows = _rows_of_all_domains(data, generator(seed, "differences"))
    looks = looks_of(data.photos, rows).items()
    return {name: marks_domain(values, data.domain_ids[rows]) for name, values in looks}


def contrasts(data: DomainData, own: Sequence[int], others: np.ndarray, seed: int) -> list[str]:
    """What the domains `own` clearly have, against `others`, such as "higher age"."""
    random, most = generator(seed, "contrasts"), _affordable_rows(data) // 10
    sides = [_sample(data, np.array(domains), most, random) for domains in (own, others)]
    side, phrases = np.repeat([0, 1], list(map(len, sides))), []
    for _, named in _clear_marks(data.subset(np.concatenate(sides)), side, random):
        name, values = _plainest(named, side)
        mine, theirs = _levels(values, side)
        if mine < theirs or mine > theirs:
            more = (
                ("fewer rows where", "more rows where")
                if values.dtype == bool
                else ("lower", "higher")
            )
            phrases.append(f"{more[bool(mine > theirs)]} {name}")
    return phrases[:_MOST_CONTRASTS]


def _affordable_rows(data: DomainData) -> int:
    if data.photos is not None:
        return 600
    if isinstance(data.x, MoleculeRows):
        return 2000
    return int(np.clip(_MOST_NUMBERS // data.x.shape[1], 200, 10_000))


def _rows_of_all_domains(data: DomainData, random: np.random.Generator) -> np.ndarray:
    """Or of a random few, if there are very many. Those of a single row come last."""
    most, sizes = _affordable_rows(data), data.domain_sizes
    domains = np.lexsort([random.random(len(sizes)), sizes < 2])[: most // _ROWS_PER_DOMAIN]
    return _sample(data, domains, most, random)


def _sample(
    data: DomainData, domains: np.ndarray, most: int, random: np.random.Generator
) -> np.ndarray:
    """At `most` so many rows of the `domains`, of which the largest lose rows first."""
    rows = random.permutation(np.flatnonzero(np.isin(data.domain_ids, domains)))
    return first_of_each_domain(data, rows, most)


def _clear_marks(
    data: DomainData, groups: np.ndarray, random: np.random.Generator
) -> list[tuple[float, NamedValues]]:
    inputs = _likely_inputs(data, groups)
    # Chance reaches furthest among few rows, where deals also cost least.
    deals = [random.permutation(groups) for _ in range(np.clip(10_000 // len(data), 1, 20))]
    chance = max((marks_domain(each.values, deal) for each in inputs for deal in deals), default=0)
    marks = [(marks_domain(named.values, groups), named) for named in inputs]
    return sorted((pair for pair in marks if pair[0] > chance + _LEAST_MARK), key=lambda p: -p[0])


def _likely_inputs(data: DomainData, groups: np.ndarray) -> list[NamedValues]:
    """Where there are very many, only those whose mean differs most between the `groups`."""
    encoding, rows = data.encoding, np.arange(len(data))
    names = [column.name for column in encoding.columns]
    if len(names) > _SHORT_LIST:
        owners = np.repeat(names, [column.width + column.flagged for column in encoding.columns])
        names = list(dict.fromkeys(owners[most_shifted(data.column_values, groups, _SHORT_LIST)]))
    numbers = {}
    if data.photos is not None:
        names, numbers = column_names_of(data), looks_of(data.photos, rows)
    elif isinstance(data.x, MoleculeRows):
        sizes = [molecule.GetNumHeavyAtoms() for molecule in parse_molecules(data.x.smiles)]
        numbers = {"number of heavy atoms": np.array(sizes, float)}
    elif data.originals:
        texts = data.originals.texts.items()
        numbers = {f"length of {n}": np.array(list(map(len, cells)), float) for n, cells in texts}
    elif not names:
        x, offsets = np.asarray(data.x), encoding.offsets
        shifted = most_shifted(x, groups, _SHORT_LIST).tolist()
        numbers = {f"x[{at}]": x[:, at] + np.float64(offsets.get(at, 0)) for at in shifted}
    contents = common_contents(data, rows)
    return [
        *(named for name in names for named in named_values(data, str(name))),
        *(NamedValues(name, values, "number") for name, values in numbers.items()),
        *(
            NamedValues(content.name, contents[content], "flag", content.group_names)
            for content in most_marking(contents, groups, _MOST_DIFFERENCES)
        ),
    ]


def _plainest(named: NamedValues, groups: np.ndarray) -> tuple[str, np.ndarray]:
    """A number as it is. Else, or if its empty cells tell more, its most telling group of rows."""
    if named.kind == "flag":
        return named.flag_names[1], named.values
    if named.kind == "number":
        known = ~named.is_empty
        by_value = marks_domain(named.values[known], groups[known]) * known.mean()
        if by_value >= marks_domain(known, groups):
            return named.name, named.values
    split = groups_of(named)
    common = np.argsort(-np.bincount(split.ids), kind="stable")[:_SHORT_LIST]
    best = common[most_shifted(split.ids[:, None] == common, groups, 1)[0]]
    return split.names[best], split.ids == best


def _levels(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's median, or of a few distinct values their mean. NaN if it has few rows."""
    known = ~np.isnan(values)
    parts = [values[known & (groups == group)] for group in range(groups.max() + 1)]
    fewest = min(_ROWS_PER_DOMAIN, max(map(len, parts)) / 2)
    summary = np.mean if len(np.unique(values[known])) <= 10 else np.median
    return np.array([summary(part) if len(part) >= fewest else np.nan for part in parts])


def _end(names: list[Name], is_there: np.ndarray, level: float, is_share: bool) -> str:
    """Such as "north and 3 more (0%)"."""
    written = (
        f"{level:.0%}" if is_share else f"{level:,.0f}" if abs(level) >= 100 else f"{level:.3g}"
    )
    return f"{joined([str(name) for name in compress(names, is_there)], 1)} ({written})"
