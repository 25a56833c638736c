"""`compare_learners`: which learner does best on domains that it has not seen?"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import jax

from domi_jax.core.data import DataLike, Splits
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.options import changed_options, option, options_among, split_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.search_space import SearchSpace, parse_range
from domi_jax.core.types import Names
from domi_jax.data.options import LoadOptions
from domi_jax.learners import LEARNERS
from domi_jax.learners.adapting.choosing import check_can_adapt
from domi_jax.learners.config import TrainConfig, Tuning, with_pretrained_weights
from domi_jax.loading.new_rows import read_splits
from domi_jax.report import LearnerComparison, write_study_report
from domi_jax.report.compare.search_plan import SearchPlan
from domi_jax.scoring.metrics import check_has_interval, metric_for
from domi_jax.selection.arguments import domain_positions, listed_names
from domi_jax.selection.config import SelectConfig, warn_of_unused_options
from domi_jax.strategies import SamplerLike
from domi_jax.study.compare.commands import commands_for
from domi_jax.study.compare.folds import VALIDATIONS, Folds
from domi_jax.study.compare.named_learners import Entrant, LearnersLike, entrants_of
from domi_jax.study.compare.planning import SHARED_OPTIMISER, alike_for_all, plan_of, scorable
from domi_jax.study.compare.samplers import RareCompareKeywords, dataset_name, select_command
from domi_jax.study.compare.search import Search, Try
from domi_jax.study.compare.search_records import record_of_try
from domi_jax.study.sweep.arms import EVERYTHING, Arm, comparison_arms, samplers_by_name
from domi_jax.study.sweep.runner import Sweep, SweepOptions
from domi_jax.study.sweep.specs import Protocol

SEEDS = 3
_SIZES = ("domains", "domain_share", "budget")


@dataclass(frozen=True)
class SearchOptions:
    learners: Any = option(
        (), f"{', '.join(LEARNERS)}; erm+average averages weights", metavar="NAME", many="words"
    )
    search: int = option(1, "settings to try for each learner, the defaults first", int, "N")
    test_domains: Any = option(
        (), "test on these together; by default on all in turn", str, "DOMAIN", many="names"
    )
    validation: Any = option(
        "rows",
        "picks the settings: held-out rows, held-out domains, or data",
        metavar="rows|domains|DATA",
    )
    test: Any = option(None, "in place of held-out domains", metavar="DATA")
    oracle: bool = option(False, "also show what picking by the test labels would score")
    own_recipes: bool = option(False, "give each backbone its paper's optimiser and schedule")
    samplers: Any = option(
        ("dpp",), "with --domains: to set against random domains", metavar="NAME", many="words"
    )
    spaces: Any = option(
        None,
        "such as vrex.penalty_weight=1:1000, or =1,10 for choices",
        parse_range,
        "LEARNER.NAME=LOW:HIGH",
        many="pairs",
    )
    featurizer_model: Any = None


def compare_learners(
    data: DataLike | Splits,
    learners: LearnersLike,
    *,
    search: int = SearchOptions.search,
    spaces: Mapping[str, SearchSpace] | None = None,
    seeds: int = SEEDS,
    seed: int = SweepOptions.seed,
    metric: str | None = None,
    test_domains: Names | None = None,
    validation: DataLike | None = None,
    test: DataLike | None = None,
    oracle: bool = False,
    own_recipes: bool = False,
    domains: int | None = None,
    samplers: SamplerLike | Sequence[SamplerLike] | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RareCompareKeywords],
) -> LearnerComparison:
    """Train each learner without some domains, and score it on those.

    Args:
        data: a `DomainData`, splits with a test set of their own, a path or a data frame.
        learners: all that `train` takes, as a list or by names of your own. "erm+average" is
            "erm" with averaged weights. Gains are against the first.
        search: how many settings to try for each learner. The first are its defaults.
        spaces: by learner, for each hyperparameter a tuple `(low, high)`, a list of choices or
            a SciPy distribution. It replaces the space that the learner declares.
        seeds, seed: how many times to repeat the search, and the first seed.
        test_domains: to test on together. By default each of up to eight domains is the test in
            turn, and more go in five folds. Or give your own `test`.
        validation: picks the setting and the epoch: "rows", the default, holds out a fifth of
            each training domain, and "domains" a fifth of those domains. Or your own data.
        oracle: also show what picking by the test labels would score.
        own_recipes: each backbone has its paper's optimiser and schedule, in place of ERM's.
        domains, samplers: train on so many chosen domains, and on as many random ones.
        out: a folder for the records and the report. The same call goes on from what it holds.
        **options: those of `select`, `train` and `load`; see docs/learners.md.

    Raises:
        DomiError: for an impossible request, before any training.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x = np.random.default_rng(0).normal(size=(600, 2))
        >>> data = domi.DomainData(x, np.abs(x[:, 0]) > 0.7, np.arange(600) % 3)
        >>> found = domi.compare_learners(data, ["linear", "trees"], search=2)
        >>> found.best, found.gains["trees"].verdict
        ('trees', 'better')
    """
    named = options_among(locals(), SearchOptions, SweepOptions) | {"metric": metric}
    named = {name: v for name, v in (named | {"domains": domains}).items() if v is not None}
    return finish_search(*search_sweep(data, out, progress, named | options), progress)


def finish_search(sweep: Sweep, plan: SearchPlan, progress: Progress) -> LearnerComparison:
    writes = sweep.out is not None and jax.process_index() == 0
    if sweep.out is not None and writes:
        plan.save(sweep.out)
    records, note = sweep.run(progress), ""
    if sweep.out is not None and writes and records:
        names = ", ".join(path.name for path in write_study_report(sweep.out))
        note = f"{len(records):,} of {len(sweep.specs):,} runs; in {sweep.out}: {names}"
    return LearnerComparison(plan, records, note)


def search_sweep(
    data: Any, out: PathLike | None, progress: Progress, options: dict[str, Any]
) -> tuple[Sweep, SearchPlan]:
    if "sampler" in options:
        raise DomiError("compare_learners takes samplers, a list, in place of sampler")
    searching, sweeping, training, tuning, selecting, reading = split_options(
        options, SearchOptions, SweepOptions, TrainConfig, Tuning, SelectConfig, LoadOptions
    )
    asked, sweep, start = SearchOptions(**searching), SweepOptions(**sweeping), Tuning(**tuning)
    entrants, loading = entrants_of(asked.learners), LoadOptions(**reading)
    select, arms = _choosing(asked, selecting, "samplers" in searching)
    _check(asked, entrants)
    config = with_pretrained_weights(TrainConfig(**training), start.pretrained)[0]
    check_has_interval(str(config.metric))
    _tell_ignored(entrants, config, asked.own_recipes, [*training, *changed_options(start)])

    spare = asked.validation if isinstance(asked.validation, str) else None
    own_validation = None if spare in VALIDATIONS else asked.validation
    splits = read_splits(data, own_validation, asked.test, loading, progress)
    if own_validation is None and "validation" in searching:  # in place of a format's own
        splits = replace(splits, validation=None)
    if config.adapt:
        check_can_adapt(splits.train)
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    named = domain_positions(splits.train, "test_domains", listed_names(asked.test_domains))
    kept = [at for positions in select.included_and_excluded(splits.train) for at in positions]
    folds = Folds.of(splits, dataset_name(path), named, spare or "rows", kept)
    folds = scorable(folds, metric_for(splits.train, config.metric))

    protocol = Protocol(
        select.with_files_read(splits.train),
        config,
        pretrained=None if start.pretrained is None else os.fspath(start.pretrained),
        image_size=loading.image_size,
        hyperparameters=dict(start.hyperparameters or {}),
    )
    study = Search(
        "learners",
        alike_for_all(protocol, folds, sweep.seed, asked.own_recipes),
        datasets=tuple(folds.datasets),
        backbones=tuple(entrant.learner for entrant in entrants),
        arms=tuple(arms),
        seeds=SEEDS if sweep.seeds is None else sweep.seeds,
        first_seed=sweep.seed,
        kind="search",
        tries=asked.search,
        spaces=asked.spaces or {},
        own_recipes=asked.own_recipes,
    )
    warn_of_unused_options(changed_options(select), study.select_configs(), splits.train)
    record = partial(record_of_try, folds.are_few)
    made = Sweep(study, folds.splits, out, sweep.shard, sweep.at_once, splits.train, record)
    _check_tries(study, made)
    given = {entrant.learner.name: entrant.given for entrant in entrants}
    # Its domains take turns only to give the folds one shape.
    typed = replace(study.protocol.train, domains_per_step=config.domains_per_step)

    def command(spec: Try) -> list[str]:
        choosing = select_command(path, loading, select, splits.train, spec)
        return commands_for(path, loading, given[spec.learner.name], typed, spec, choosing)

    return made, plan_of(made, folds, asked.oracle, command)


def _choosing(
    asked: SearchOptions, selecting: dict[str, Any], names_samplers: bool
) -> tuple[SelectConfig, list[Arm]]:
    """As in the paper's Table 1: random domains, each sampler's, and those after level 2."""
    if not any(selecting.get(size) is not None for size in _SIZES):
        needless = [name for name in selecting if name != "batch_size"]
        if names := [*(["samplers"] if names_samplers else []), *needless]:
            raise DomiError(f"{keyword(names[0])} needs {keyword('domains')}: how many to choose")
        return SelectConfig(domain_share=1.0, **selecting), [replace(EVERYTHING, baselines=())]
    if selecting.get("target") is not None:
        raise DomiError(f"to judge a choice toward a {keyword('target')}, use compare")
    select = SelectConfig(model=asked.featurizer_model, **selecting)
    random, *others = comparison_arms(samplers_by_name(asked.samplers), controls=False)
    random = replace(random, keeps="all")
    arms = [replace(arm, keeps="all", rival=random) for arm in others]
    if select.has_level2:
        arms += [replace(arm, name=f"{arm.name} + level 2", keeps="asked") for arm in arms]
    return select, [random, *arms]


def _check(asked: SearchOptions, entrants: list[Entrant]) -> None:
    if not entrants:
        raise DomiError(f"{keyword('learners')} names none; choose from {', '.join(LEARNERS)}")
    if isinstance(asked.validation, str) and asked.validation in ("auto", "none"):  # as in `train`
        check_choice("validation", asked.validation, VALIDATIONS)
    if asked.test is not None and listed_names(asked.test_domains):
        raise DomiError(f"give either {keyword('test')} or {keyword('test_domains')}")


def _tell_ignored(
    entrants: list[Entrant], config: TrainConfig, own_recipes: bool, given: list[str]
) -> None:
    """Beside a network, it is no news that the others ignore a network's options."""
    networks = [entrant.learner for entrant in entrants if entrant.learner.has_epochs]
    if networks and not own_recipes:
        config, given = (
            replace(config, optimiser=config.optimiser or SHARED_OPTIMISER),
            [*given, "optimiser"],
        )
    for learner in networks or [entrants[0].learner]:
        learner.applicable_options(config, Tuning(), given)


def _check_tries(study: Search, sweep: Sweep) -> None:
    searched = {spec.learner for spec in sweep.specs if isinstance(spec, Try) and spec.number}
    if len(study.learners) == len(study.arms) == 1 and not searched:
        raise DomiError(
            f"{study.learners[0].name} alone leaves nothing to compare; name a second one in "
            f"{keyword('learners')}, or give {keyword('search')} or {keyword('domains')}"
        )
    if study.tries > 1 and (left := [one.name for one in study.learners if one not in searched]):
        notices.warning(
            "There is nothing to search for %s, so only the defaults are tried. %s gives ranges.",
            *(", ".join(left), keyword("spaces")),
        )
    elif study.spaces and study.tries == 1:
        notices.warning("%s has no effect without %s.", keyword("spaces"), keyword("search"))
