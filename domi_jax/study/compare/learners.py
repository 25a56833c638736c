"""The sweep of `compare_learners`: which learner does best on domains that it has not seen?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from domi_jax.core.data import DataLike, Splits
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.fingerprints import describe_value
from domi_jax.core.options import changed_options, option
from domi_jax.core.progress import Progress, notices
from domi_jax.core.search_space import SearchSpace, parse_range
from domi_jax.core.types import Names
from domi_jax.learners import LEARNERS, Learner, LearnerLike
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.report import LearnerComparison
from domi_jax.report.compare.search_plan import PlannedRun, PlannedSetting, SearchPlan, main_arm_of
from domi_jax.report.pages import subject_of
from domi_jax.scoring.metrics import check_has_interval, find_metric, metric_for
from domi_jax.selection.config import SelectConfig, domain_positions, listed_names
from domi_jax.study.compare.commands import RemakeCommands
from domi_jax.study.compare.folds import VALIDATIONS, Folds
from domi_jax.study.compare.named_learners import LearnersLike, named_learners
from domi_jax.study.compare.request import ComparisonRequest
from domi_jax.study.compare.search import (
    SHARED_OPTIMISER,
    SearchRunSpec,
    SearchStudy,
    with_shared_schedule,
)
from domi_jax.study.compare.search_scores import scorable_folds, search_record
from domi_jax.study.sweep.arms import (
    ALL_DOMAINS,
    Arm,
    SamplersLike,
    comparison_arms,
    samplers_by_name,
)
from domi_jax.study.sweep.runner import Sweep

LEARNER_SEEDS = 3
_ORACLE_RULE = (
    "A fifth of each test domain picks among the settings' last epochs, and the rest is scored."
)


@dataclass(frozen=True)
class SearchOptions:
    """The options that only `compare_learners` has."""

    learners: LearnersLike = option(
        (), f"{', '.join(LEARNERS)}; erm+average averages weights", metavar="NAME", many="words"
    )
    search: int = option(1, "settings to try for each learner, the defaults first", int, "N")
    test_domains: Names = option(
        (), "test on these together; by default on all in turn", str, "DOMAIN", many="names"
    )
    validation: DataLike = option(
        "rows",
        "picks the settings: held-out rows, held-out domains, or data",
        metavar="rows|domains|DATA",
    )
    oracle: bool = option(False, "also show what picking by some test labels would score")
    own_recipes: bool = option(False, "give each backbone its paper's optimiser and schedule")
    samplers: SamplersLike = option(
        ("dpp",), "with --domains: to set against random domains", metavar="NAME", many="words"
    )
    spaces: Mapping[str, SearchSpace] | None = option(
        None,
        "such as vrex.penalty_weight=1:1000, or =1,10 for choices",
        parse_range,
        "LEARNER.NAME=LOW:HIGH",
        many="pairs",
    )

    @property
    def held_out_unit(self) -> str | None:
        """What `validation` holds out, or None if it is the user's own data."""
        given = self.validation
        return given if isinstance(given, str) and given in VALIDATIONS else None


def learner_sweep(
    data: DataLike | Splits,
    out: PathLike | None,
    progress: Progress,
    keywords: Mapping[str, object],
) -> tuple[Sweep, SearchPlan]:
    """Checks the call's `keywords`, reads the data, and plans the runs. It trains nothing."""
    request = ComparisonRequest("compare_learners", SearchOptions, data, out, progress, keywords)
    options, seeds = SearchOptions(**request.own_keywords), request.sweep_options.seeds
    as_given = named_learners(options.learners)
    learners = list(as_given)
    select, arms = _selection_and_arms(request, options)
    _check_options(request, options, learners)
    protocol = request.protocol(select, TrainConfig(**request.train_keywords), request.tuning)
    train, first_seed = protocol.train, request.sweep_options.seed
    check_has_interval(str(train.metric))
    given_options = [*request.train_keywords, *changed_options(request.tuning)]
    _warn_of_ignored_options(learners, train, options.own_recipes, given_options)

    folds, remarks = _read_folds(request, options, select, train)
    user_data = folds.given.train
    protocol = replace(protocol, select=select.with_files_read(user_data))
    study = SearchStudy(
        "learners",
        with_shared_schedule(protocol, folds, first_seed, options.own_recipes),
        datasets=tuple(folds.datasets),
        backbones=tuple(learners),
        arms=tuple(arms),
        seeds=LEARNER_SEEDS if seeds is None else seeds,
        first_seed=first_seed,
        kind="search",
        settings_per_learner=options.search,
        spaces=options.spaces or {},
        own_recipes=options.own_recipes,
    )
    sweep = request.sweep(study, select, user_data, folds.splits, partial(search_record, folds))
    specs = [spec for spec in sweep.specs if isinstance(spec, SearchRunSpec)]
    _check_search(study, specs)

    validation = "auto" if options.held_out_unit else options.validation
    remake = RemakeCommands(request, select, user_data, validation)
    return sweep, _plan(specs, folds, options.oracle, remarks, remake, as_given)


def run_search(sweep: Sweep, plan: SearchPlan, progress: Progress) -> LearnerComparison:
    if (folder := sweep.report_folder) is not None:
        plan.save(folder)
    report = sweep.run_and_report(progress)
    return LearnerComparison(plan, report.records, report.note)


def _selection_and_arms(
    request: ComparisonRequest, options: SearchOptions
) -> tuple[SelectConfig, list[Arm]]:
    """Without a size, one arm with all domains.

    With one, the arms of the paper's Table 1: random domains, each sampler's, and any level 2.
    """
    given = request.select_keywords
    if all(given.get(size) is None for size in ("domains", "domain_share", "budget")):
        needless = ["samplers"] if "samplers" in request.own_keywords else []
        if needless := needless + [name for name in given if name != "batch_size"]:
            raise DomiError(
                f"{keyword(needless[0])} needs {keyword('domains')}: how many to choose"
            )
        return SelectConfig(domain_share=1.0, **given), [replace(ALL_DOMAINS, baselines=())]
    if given.get("target") is not None:
        raise DomiError(f"to judge a choice toward a {keyword('target')}, use compare")
    select = request.select_config()
    random, *samplers = comparison_arms(samplers_by_name(options.samplers), controls=False)
    random = replace(random, keeps="all")
    arms = [replace(arm, keeps="all", rival=random) for arm in samplers]
    if select.has_level2:
        arms += [replace(arm, name=f"{arm.name} + level 2", keeps="asked") for arm in arms]
    return select, [random, *arms]


def _check_options(
    request: ComparisonRequest, options: SearchOptions, learners: list[Learner]
) -> None:
    if not learners:
        raise DomiError(f"{keyword('learners')} names none; choose from {', '.join(LEARNERS)}")
    # `train` knows these two words, so a user does not mean them as paths.
    if isinstance(options.validation, str) and options.validation in ("auto", "none"):
        check_choice("validation", options.validation, VALIDATIONS)
    if request.shared.test is not None and listed_names(options.test_domains):
        raise DomiError(f"give either {keyword('test')} or {keyword('test_domains')}")


def _warn_of_ignored_options(
    learners: list[Learner], train: TrainConfig, own_recipes: bool, given: list[str]
) -> None:
    """If there are networks, the options are for them, and other learners need no notice."""
    networks = [learner for learner in learners if learner.has_epochs]
    if networks and not own_recipes:
        train = replace(train, optimiser=train.optimiser or SHARED_OPTIMISER)
        given = [*given, "optimiser"]
    for learner in networks or learners[:1]:
        learner.applicable_options(train, Tuning(), given)


def _read_folds(
    request: ComparisonRequest, options: SearchOptions, select: SelectConfig, train: TrainConfig
) -> tuple[Folds, list[str]]:
    """The folds, and the remarks on their data."""
    unit = options.held_out_unit
    splits, scorable, remarks = request.read_data(None if unit else options.validation, train)
    if unit and "validation" in request.own_keywords:  # it replaces a format's own validation rows
        splits = replace(splits, validation=None)
    test_domains = domain_positions(splits.train, "test_domains", options.test_domains)
    included, excluded = select.included_and_excluded(splits.train)
    name, never_held_out = request.dataset_name, included + excluded
    folds = Folds.of(splits, scorable, name, test_domains, unit or "rows", never_held_out)
    metric = find_metric(metric_for(splits.train, train.metric))
    return scorable_folds(folds, metric, request.sweep_options.seed), remarks


def _check_search(study: SearchStudy, specs: list[SearchRunSpec]) -> None:
    searched = {spec.learner for spec in specs if spec.setting_number}
    if len(study.learners) == len(study.arms) == 1 and not searched:
        raise DomiError(
            f"{study.learners[0].name} alone leaves nothing to compare; name a second one in "
            f"{keyword('learners')}, or give {keyword('search')} or {keyword('domains')}"
        )
    unsearched = [learner.name for learner in study.learners if learner not in searched]
    if study.settings_per_learner > 1 and unsearched:
        notices.warning(
            "There is nothing to search for %s, so only the defaults are tried. %s gives ranges.",
            ", ".join(unsearched),
            keyword("spaces"),
        )
    elif study.settings_per_learner == 1 and study.spaces:
        notices.warning("%s has no effect without %s.", keyword("spaces"), keyword("search"))


def _plan(
    specs: list[SearchRunSpec],
    folds: Folds,
    oracle: bool,
    remarks: list[str],
    remake: RemakeCommands,
    as_given: Mapping[Learner, LearnerLike],
) -> SearchPlan:
    study, datasets, train = specs[0].study, list(folds.datasets), specs[0].protocol.train
    arms = list(dict.fromkeys(spec.arm.name for spec in specs))
    domain_names = folds.test_data.domain_names
    runs, settings, for_train = [], [], {}
    for spec in specs:
        learner, arm, fold = spec.learner.name, spec.arm.name, datasets.index(spec.dataset)
        seed, number = spec.seed, spec.setting_number
        runs.append(PlannedRun(spec.identity.name, learner, arm, fold, seed, number))
        if fold == 0 and arm == main_arm_of(arms):  # all folds and arms try the same settings
            drawn = {name: describe_value(value) for name, value in spec.drawn.items()}
            commands = remake.for_model(spec, as_given[spec.learner])
            settings.append(PlannedSetting(learner, seed, number, drawn, commands))
            for_train[learner, seed, number] = remake.settings(spec)
    if not any(learner.has_epochs for learner in study.learners):
        schedule = ""
    elif study.own_recipes:
        schedule = "Each backbone has its paper's optimiser and schedule."
    else:
        epochs = "epochs" if train.epochs is None else f"{train.epochs} epochs"
        schedule = (
            f"The networks share the model {train.model_name}, the optimiser {train.optimiser} "
            f"and {epochs} of {train.steps_per_epoch} steps."
        )
        schedule += " Each trains until it stops improving." if train.epochs is None else ""
    return SearchPlan(
        name=folds.name,
        subject=subject_of(folds.given.train),
        metric=specs[0].identity.metric,
        picked_on=folds.picked_on,
        schedule=schedule,
        learners=[learner.name for learner in study.learners],
        arms=arms,
        folds=[[domain_names[domain] for domain in fold] for fold in folds.test_domains],
        has_columns=folds.has_few_domains,
        domains_vary=folds.domains_vary,
        oracle=oracle,
        runs=runs,
        tries=settings,
        remarks=remarks,
        oracle_rule=_ORACLE_RULE,
        complexities=[learner.complexity for learner in study.learners],
        for_train=for_train,
    )
