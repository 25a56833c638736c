"""The report of `compare_learners`: its tables, verdict, commands, plot and rows of the CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from domi_jax.core.formatting import counted, joined
from domi_jax.core.types import Name
from domi_jax.report.compare.ranking import Picks, Ranking
from domi_jax.report.drawing import Plot
from domi_jax.report.gains import PairedGain, ScoreFormat, gain_plot, gain_table, gain_verdict
from domi_jax.report.parts import CsvRow, ReportPart
from domi_jax.report.score import format_number, format_score
from domi_jax.report.tables import Section, Table, plain
from domi_jax.scoring.interval import Interval


def learner_part(ranking: Ranking) -> ReportPart:
    plan, title = ranking.plan, f"Learners on {ranking.plan.name}"
    largest_score = max((score.mean for score in ranking.scores.values()), default=1)
    score_format = ScoreFormat(ranking.metric, largest_score)
    gains = [_learner_gain(ranking, learner) for learner in plan.learners]
    measured = [gain for gain in gains if gain.interval]

    tables = []
    if len(plan.arms) > 1:
        tables += [_scores_by_sampler(ranking), _sampler_gains_table(ranking, score_format)]
    tables.append(_learners_table(ranking, gains, score_format))
    if plan.oracle:
        tables.append(_oracle_table(ranking))
    if any(run.setting_number for run in plan.runs):
        tables.append(_settings_table(ranking))

    def draw_plots() -> list[Plot]:
        return [gain_plot(title, plan.learners[0], measured, score_format)] if measured else []

    verdict = _verdict(ranking, measured, score_format)
    section = Section(title, _about(ranking), tables, verdict, _commands(ranking))
    return ReportPart(section, _csv_rows(ranking), draw_plots, verdict, plan.subject)


def _about(ranking: Ranking) -> str:
    plan = ranking.plan
    domains = counted(sum(map(len, plan.folds)), "test domain")
    settings = 1 + max(run.setting_number for run in plan.runs)
    diverged = sum(record.failure is not None for record in ranking.finished.values())
    sentences = [
        f"{domains} in {counted(len(plan.folds), 'fold')}, and {counted(len(plan.seeds), 'seed')}.",
        f"Up to {settings} settings for each learner." if settings > 1 else "The default settings.",
        f"Settings and epochs are picked on {plan.picked_on}.",
        plan.schedule,
        *plan.remarks,
        f"{counted(len(ranking.finished), 'run')}, {diverged or 'none'} diverged.",
    ]
    return " ".join(filter(None, sentences))


def _in_points(ranking: Ranking, gain: Interval | None) -> Interval | None:
    """A gain as reports show it: a share in points, and an error as it is."""
    scale = ranking.metric.scale
    return gain and replace(
        gain, mean=scale * gain.mean, low=scale * gain.low, high=scale * gain.high
    )


def _learner_gain(ranking: Ranking, learner: str) -> PairedGain:
    return PairedGain(
        name=learner,
        baseline=ranking.plan.learners[0],
        interval=_in_points(ranking, ranking.gains.get(learner)),
        basis=counted(len(ranking.plan.seeds), "seed"),
        cells_before=[learner, *_score_cells(ranking, ranking.picks(learner))],
    )


def _sampler_gain(ranking: Ranking, arm: str, learners: Sequence[str]) -> PairedGain:
    return PairedGain(
        name=arm,
        baseline="random domains",
        interval=_in_points(ranking, ranking.sampler_gain(arm, learners)),
        basis=f"{counted(len(ranking.plan.seeds), 'seed')} at equal rows",
        cells_before=[arm, "pooled" if len(learners) > 1 else learners[0]],
    )


def _domain_columns(ranking: Ranking) -> list[Name]:
    plan = ranking.plan
    return [name for fold in plan.folds for name in fold] if plan.has_columns else []


def _score_header(ranking: Ranking) -> list[Name]:
    return ["Learner", *_domain_columns(ranking), "Mean", "Worst"]


def _score_cells(ranking: Ranking, picks: Picks | None) -> list[str]:
    by_domain = ranking.by_domain(picks)
    scores = [
        *map(by_domain.get, _domain_columns(ranking)),
        ranking.mean(picks),
        ranking.worst(picks),
    ]
    return [format_number(ranking.metric, score) for score in scores]


def _scores_title(ranking: Ranking) -> str:
    heading = ranking.metric.heading
    return f"{heading[0].upper()}{heading[1:]} on the test domains"


def _scope_of_intervals(ranking: Ranking, comparisons: int) -> str:
    scope = "new domains like these" if ranking.plan.domains_vary else "these test domains alone"
    several = f", and allow for the {comparisons} comparisons" if comparisons > 1 else ""
    return f"The intervals speak of {scope}{several}."


def _learners_table(ranking: Ranking, gains: list[PairedGain], score_format: ScoreFormat) -> Table:
    plan, title, header = ranking.plan, _scores_title(ranking), _score_header(ranking)
    if len(plan.arms) > 1:
        title += f", trained on the choice of {plan.main_arm}"
    note = "Every domain counts the same in the mean."
    if len(gains) == 1:
        return Table(title, header, [gains[0].cells_before], note)
    note += (
        f" A gain is against {plan.learners[0]}, in {score_format.unit}, and above 0 is better. "
        + _scope_of_intervals(ranking, len(gains) - 1)
    )
    return gain_table(title, [*header, "Gain", "Verdict"], gains, score_format, note)


def _oracle_table(ranking: Ranking) -> Table:
    rows = [
        [f"{learner} (oracle)", *_score_cells(ranking, ranking.picks(learner, by="test"))]
        for learner in ranking.plan.learners
    ]
    title = f"Oracle: {ranking.metric.heading} with the settings picked by the test labels"
    note = f"{ranking.plan.oracle_rule} No one has the labels of a new domain to pick by."
    return Table(title, _score_header(ranking), rows, note)


def _scores_by_sampler(ranking: Ranking) -> Table:
    plan, rows = ranking.plan, []
    for arm in plan.arms:
        means = [ranking.mean(ranking.picks(learner, arm)) for learner in plan.learners]
        rows.append([arm, *(format_number(ranking.metric, mean) for mean in means)])
    title = f"{_scores_title(ranking)}, by way of choosing"
    return Table(title, ["Chosen by", *plan.learners], rows, "With all the rows that were chosen.")


def _sampler_gains_table(ranking: Ranking, score_format: ScoreFormat) -> Table:
    learners, samplers = ranking.plan.learners, ranking.plan.arms[1:]
    pools = [[learner] for learner in learners] + ([learners] if len(learners) > 1 else [])
    return gain_table(
        f"Gain over random domains at equal rows ({score_format.unit})",
        ["Chosen by", "Learner", "Gain", "Verdict"],
        [_sampler_gain(ranking, arm, pool) for arm in samplers for pool in pools],
        score_format,
        _scope_of_intervals(ranking, len(samplers) * len(learners)),
    )


def _settings_table(ranking: Ranking) -> Table:
    rows = []
    for learner, setting in ranking.best_settings.items():
        values = [f"{name}={plain(value)}" for name, value in setting.hyperparameters.items()]
        rows.append([learner, ", ".join(values) or "the defaults"])
    note = "For a model of all domains: the best on the validation rows of all folds together."
    return Table("Chosen settings", ["Learner", "Settings"], rows, note)


def _verdict(ranking: Ranking, gains: list[PairedGain], score_format: ScoreFormat) -> list[str]:
    plan, metric = ranking.plan, ranking.metric
    if not ranking.is_complete:
        return [
            f"There is no verdict yet: {len(ranking.finished):,} of the {len(plan.runs):,} runs "
            "are done. The same command, without a shard, does the rest."
        ]
    sentences = []
    if (best := ranking.best) is not None:
        score = format_score(metric, ranking.scores[best].mean)
        has = "has the best" if len(plan.learners) > 1 else "has a"
        sentences.append(f"{best} {has} mean {metric.label} on the test domains: {score}.")
    if unscored := [learner for learner in plan.learners if learner not in ranking.scores]:
        sentences.append(f"No score for {joined(unscored)}: in some fold every setting diverged.")
    pooled = [_sampler_gain(ranking, arm, plan.learners) for arm in plan.arms[1:]]
    sentences += gain_verdict([*gains, *pooled], score_format)
    return [*sentences, _advice(ranking)] if gains else sentences


def _advice(ranking: Ranking) -> str:
    advised = ranking.advised
    action = f"stay with {advised}" if advised == ranking.plan.learners[0] else f"use {advised}"
    if len(ranking.tied) == 1 or not ranking.plan.complexities:
        return f"What to do: {action}."
    return f"What to do: {action}. Of those that tie ({joined(ranking.tied)}), none is simpler."


def _commands(ranking: Ranking) -> dict[str, list[str]]:
    """By what they do. The advised learner's comes last, where a terminal shows it."""
    if not ranking.is_complete:
        return {}
    advised, settings = ranking.advised, ranking.best_settings
    learners = sorted(settings, key=lambda learner: learner == advised)
    return {f"To train {learner}:": settings[learner].commands for learner in learners}


def _csv_rows(ranking: Ranking) -> Iterator[CsvRow]:
    plan = ranking.plan
    shared: CsvRow = {"experiment": "learners", "dataset": plan.name, "metric": plan.metric}
    scores = {arm: ranking.scores_on(arm) for arm in plan.arms}

    def rows_of(learner: str) -> Iterator[CsvRow]:
        for arm in plan.arms:
            yield _csv_figure(ranking, "test", scores[arm].get(learner)) | {"arm": arm}
        for arm in plan.arms[1:]:
            gain = ranking.sampler_gain(arm, [learner])
            yield _csv_figure(ranking, "sampler_gain", gain, plan.arms[0]) | {"arm": arm}
        if learner in ranking.gains:
            yield _csv_figure(ranking, "gain", ranking.gains[learner], plan.learners[0])
        picks_by_prefix = {"": ranking.picks(learner)}
        if plan.oracle:
            picks_by_prefix["oracle_"] = ranking.picks(learner, by="test")
            yield _csv_figure(ranking, "oracle_test", ranking.mean(picks_by_prefix["oracle_"]))
        for prefix, picks in picks_by_prefix.items():
            yield _csv_figure(ranking, f"{prefix}worst_domain", ranking.worst(picks))
            for domain, score in ranking.by_domain(picks).items():
                yield _csv_figure(ranking, f"{prefix}domain", score) | {"column": domain}
        for (fold, seed), pick in (picks_by_prefix[""] or {}).items():
            place = f"fold {fold + 1}, seed {seed}"
            for name, value in ranking.finished[pick.run].settings["hyperparameters"].items():
                yield {"quantity": "setting", "row": place, "column": name, "value": value}

    for learner in plan.learners:
        for row in rows_of(learner):
            yield shared | {"backbone": learner, "arm": plan.main_arm} | row


def _csv_figure(
    ranking: Ranking, quantity: str, figure: Interval | float | None, baseline: str | None = None
) -> CsvRow:
    """In percent or points, as in the CSV of any study. A gain names its `baseline`."""

    def scaled(value: float) -> float:
        return float(f"{ranking.metric.scale * value:.6g}")

    row: CsvRow = {"quantity": quantity, "baseline": baseline}
    if not isinstance(figure, Interval):
        return row | {"value": None if figure is None else scaled(figure)}
    row |= {"value": scaled(figure.mean), "count": figure.count}
    if figure.margin is not None:
        row |= {"low": scaled(figure.low), "high": scaled(figure.high)}
    return row | {"verdict": None if baseline is None else figure.verdict}
