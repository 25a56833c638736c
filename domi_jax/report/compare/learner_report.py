"""The tables of a search, its lines of the CSV, and its plot."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from domi_jax.core.formatting import counted
from domi_jax.report.compare.ranking import Picks, Ranking
from domi_jax.report.compare.wording import commands, difference, figure, unit, verdict
from domi_jax.report.drawing import GREEN, GREY, INK, RED, Plot, draw, margins, short_label
from domi_jax.report.tables import MISSING, Section, Table, plain
from domi_jax.scoring.interval import Interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def search_section(found: Ranking) -> Section:
    plan, tables = found.plan, []
    if len(plan.arms) > 1:
        tables += [_by_sampler(found), _sampler_gains(found)]
    tables += [_learners(found), *([_oracle(found)] if plan.oracle else [])]
    if any(run.number for run in plan.runs):
        tables.append(_settings(found))
    tries = 1 + max(run.number for run in plan.runs)
    domains, folds = (
        counted(sum(map(len, plan.folds)), "test domain"),
        counted(len(plan.folds), "fold"),
    )
    settings = f"Up to {tries} settings for each learner" if tries > 1 else "The default settings"
    sentences = [
        f"{domains} in {folds}, and {counted(len(plan.seeds), 'seed')}.",
        f"{settings}.",
        f"Settings and epochs are picked on {plan.picked_on}.",
        plan.schedule,
        f"{counted(len(found.finished), 'run')}, {found.diverged or 'none'} diverged.",
    ]
    about = " ".join(filter(None, sentences))
    return Section(f"Learners on {plan.name}", about, tables, verdict(found), commands(found))


def _columns(found: Ranking) -> list[Any]:
    return [name for fold in found.plan.folds for name in fold] if found.plan.has_columns else []


def _domain_cells(found: Ranking, picks: Picks | None) -> list[str]:
    scores = found.by_domain(picks)
    return [figure(found, scores.get(name)) for name in _columns(found)]


def _learners(found: Ranking) -> Table:
    plan, rows = found.plan, []
    for learner in plan.learners:
        picks, gain = found.picks(learner), found.gains.get(learner)
        scores = [figure(found, found.mean(picks)), figure(found, found.worst(picks))]
        gains = [difference(found, gain), gain.verdict if gain else MISSING]
        rows.append([learner, *_domain_cells(found, picks), *scores, *gains])
    header = ["Learner", *_columns(found), "Mean", "Worst", "Gain", "Verdict"]
    title = f"{_heading(found)} on the test domains"
    title += f", trained on the choice of {plan.main_arm}" if len(plan.arms) > 1 else ""
    note = "Every domain counts the same in the mean."
    if len(plan.learners) == 1:
        return Table(title, header[:-2], [row[:-2] for row in rows], note)
    note += f" A gain is against {plan.learners[0]}, in {unit(found)}, and above 0 is better."
    return Table(title, header, rows, f"{note} {_intervals(found, len(plan.learners) - 1)}")


def _heading(found: Ranking) -> str:
    return found.metric.heading[0].upper() + found.metric.heading[1:]


def _intervals(found: Ranking, tries: int) -> str:
    scope = "new domains like these" if found.plan.domains_vary else "these test domains alone"
    several = f", and allow for the {tries} comparisons" if tries > 1 else ""
    return f"The 95% intervals speak of {scope}{several}."


def _oracle(found: Ranking) -> Table:
    rows = []
    for learner in found.plan.learners:
        picks = found.oracle_picks(learner)
        scores = [figure(found, found.mean(picks)), figure(found, found.worst(picks))]
        rows.append([f"{learner} (oracle)", *_domain_cells(found, picks), *scores])
    return Table(
        f"Oracle: {found.metric.heading} with the settings picked by the test labels",
        ["Learner", *_columns(found), "Mean", "Worst"],
        rows,
        "These figures flatter, since no one has the labels of a new domain to pick by.",
    )


def _by_sampler(found: Ranking) -> Table:
    plan = found.plan
    rows = [
        [arm, *(figure(found, found.mean(found.picks(learner, arm))) for learner in plan.learners)]
        for arm in plan.arms
    ]
    title = f"{_heading(found)} on the test domains, by way of choosing"
    return Table(title, ["Chosen by", *plan.learners], rows, "With all the rows that were chosen.")


def _sampler_gains(found: Ranking) -> Table:
    plan = found.plan
    columns = {learner: [learner] for learner in plan.learners}
    columns |= {"pooled": plan.learners} if len(plan.learners) > 1 else {}
    rows = [
        [arm, *(difference(found, found.sampler_gain(arm, some)) for some in columns.values())]
        for arm in plan.arms[1:]
    ]
    title = f"Gain over random domains at equal rows ({unit(found)})"
    note = _intervals(found, len(rows) * len(plan.learners))
    return Table(title, ["Chosen by", *columns], rows, note)


def _settings(found: Ranking) -> Table:
    rows = []
    for learner in found.plan.learners:
        if setting := found.setting(learner):
            spelt = ", ".join(f"{name}={plain(value)}" for name, value in setting.values.items())
            rows.append([learner, spelt or "the defaults"])
    note = "For a model of all domains: the best on the validation rows of all folds together."
    return Table("Chosen settings", ["Learner", "Settings"], rows, note)


def search_lines(found: Ranking) -> Iterator[dict[str, Any]]:
    """Figures are in percent or points, as in the CSV of any study."""
    plan, scale = found.plan, found.metric.scale

    def line(quantity: str, value: Interval | float | None, **more: Any) -> dict[str, Any]:
        figures = {"value": value.mean if isinstance(value, Interval) else value}
        if isinstance(value, Interval) and value.margin is not None:
            figures |= {"low": value.low, "high": value.high}
        if isinstance(value, Interval):
            more |= {"count": value.count, "verdict": value.verdict if "baseline" in more else None}
        scaled = {k: float(f"{scale * v:.6g}") for k, v in figures.items() if v is not None}
        shared = {"experiment": "learners", "dataset": plan.name, "metric": plan.metric}
        return (
            shared
            | {"quantity": quantity, "backbone": learner, "arm": plan.main_arm}
            | scaled
            | more
        )

    for learner in plan.learners:
        for arm in plan.arms:
            yield line("test", found.score(found.picks(learner, arm)), arm=arm)
        for arm in plan.arms[1:]:
            yield line(
                "sampler_gain", found.sampler_gain(arm, [learner]), arm=arm, baseline=plan.arms[0]
            )
        if learner in found.gains:
            yield line("gain", found.gains[learner], baseline=plan.learners[0])
        ways = {"": found.picks(learner)}
        if plan.oracle:
            ways["oracle_"] = found.oracle_picks(learner)
            yield line("oracle_test", found.mean(ways["oracle_"]))
        for prefix, picks in ways.items():
            yield line(f"{prefix}worst_domain", found.worst(picks))
            for name, score in found.by_domain(picks).items():
                yield line(f"{prefix}domain", score, column=name)
        for (fold, seed), pick in (ways[""] or {}).items():
            for name, value in found.finished[pick["run"]].settings["hyperparameters"].items():
                place = {"row": f"fold {fold + 1}, seed {seed}", "column": name}
                yield line("setting", None, **place) | {"value": value}


def search_plots(found: Ranking) -> list[Plot]:
    gains, scale = found.gains, found.metric.scale

    def paint(canvas: "Figure") -> None:
        axes = canvas.subplots(gridspec_kw=margins(canvas, left=2.0, top=0.45))
        axes.axvline(0, color=INK, linewidth=1)
        for place, gain in enumerate(gains.values()):
            colour, margin = {1: GREEN, -1: RED, 0: GREY}[gain.sign], gain.margin
            axes.errorbar(
                scale * gain.mean, place, None, margin and scale * margin, "o", color=colour
            )
        axes.set_yticks(range(len(gains)), [short_label(name) for name in gains])
        axes.set_title(short_label(f"Learners on {found.plan.name}", 80))
        against = short_label(found.plan.learners[0])
        axes.set(xlabel=f"gain over {against} ({unit(found)})", ylim=(len(gains) - 0.4, -0.6))
        axes.grid(axis="x")

    caption = "Gains and their 95% intervals: green is better, red worse, and grey unresolved."
    return [Plot(draw(paint, (8, 1.3 + 0.32 * len(gains))), caption)] if gains else []
