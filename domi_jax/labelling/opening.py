"""A campaign's folder with its data, its labels and what it was last asked for."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.options import changed
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import is_frame
from domi_jax.data.campaigns import expanded, folder_of, remembered_settings, restored, stored
from domi_jax.data.loading import as_data, check_readable, read_before_sheets
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import Reading
from domi_jax.labelling.meaning import CLASSES, NUMBERS
from domi_jax.labelling.merging import CampaignLabels, Opened, open_over
from domi_jax.labelling.outlook import Outlook
from domi_jax.labelling.record import Campaign
from domi_jax.labelling.request import SIZES, Request, Scoring
from domi_jax.labelling.standing import Standing
from domi_jax.labelling.targets import can_be_labelled, own_rows_in
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies.features import find_features

_COSTS = ("domain_cost", "row_cost")
_FOR_ONE_CALL = ("classes", "find", "score", "random", "review", "error", "misses")
SETTINGS = tuple(
    f.name for c in (Request, Scoring) for f in fields(c) if f.name not in _FOR_ONE_CALL
)


def open_campaign(
    folder: Path, progress: Progress = silent, as_read: DomainData | None = None
) -> Opened:
    """Rows on which people disagree have no label. `as_read` spares reading the data again."""
    source, options = expanded(folder, LoadOptions())
    data = as_read or read_before_sheets(source, Reading(options, progress))
    return open_over(data, options, progress)


def outlook_of(opened: Opened, progress: Progress = silent) -> Outlook:
    """What `suggest` would say of the labels so far, without a new round."""
    folder = opened.papers.campaigns[0].folder
    judged = remembered_settings(folder, *(each.name for each in fields(Scoring)))
    aims = remembered_settings(folder, "target", "features")
    how = Scoring(**judged), aims.get("target"), aims.get("features"), progress
    return Outlook(standing_for(opened.data, opened, *how), opened)


def settings_for(source: Any, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of this round, and those to remember. A campaign's folder adds its own."""
    given = {name: value for name, value in given.items() if value is not None}
    if not isinstance(given.get("exclude", ""), str | int | float):
        given["exclude"] = (
            list(given["exclude"]) if hasattr(given["exclude"], "__iter__") else given["exclude"]
        )
    is_apart = given.get("random") or "review" in given  # from the campaign's usual rounds
    resized = is_apart or not given.keys().isdisjoint(SIZES)
    kept = remembered_settings(
        source, *(n for n in SETTINGS if not (resized and n in SIZES)), **given
    )
    idle = () if "budget" in kept else set(_COSTS) - set(given)
    remembered = {n: kept[n] for n in SETTINGS if n in kept}
    if is_apart and (usual := remembered_settings(source, *SIZES)):
        remembered = {n: v for n, v in remembered.items() if n not in SIZES} | usual
    return {n: v for n, v in kept.items() if n not in idle}, remembered


def read_for_round(
    source: Any, options: LoadOptions, folder: Path | None, progress: Progress
) -> tuple[DomainData, LoadOptions]:
    """The data without any campaign's labels, and how to read those."""
    if isinstance(source, DomainData):
        data, added = as_data(source, options, progress), source.added
        if folder is None:
            return data, options
        if isinstance(added, CampaignLabels):
            data, options = added.as_read or data.without_added_labels(), added.options
        elif data.provenance is not None and data.provenance.call is not None:
            options = replace(data.provenance.call[1].options, label_sheets=None)
    else:
        check_readable(source)
        if folder is not None and folder_of(folder) and not folder_of(source):
            options = _with_remembered(source, options, Campaign.load(folder))
        source, options = expanded(source, options)
    places = [*(options.label_sheets or ()), *([folder] if folder else [])]
    options = replace(options, label_sheets=places or None)
    if isinstance(source, DomainData):
        return data, options
    return read_before_sheets(source, Reading(options, progress)), options


def _with_remembered(source: Any, options: LoadOptions, campaign: Campaign) -> LoadOptions:
    """The same data is read as before, unless an option says otherwise."""
    options = replace(options, task=options.task or campaign.task)
    if is_frame(source) or stored("data", source, campaign.folder) != campaign.data:
        return options
    return LoadOptions(**restored(campaign.options, campaign.folder, changed(options)))


def as_now(
    campaign: Campaign,
    data: DomainData,
    options: LoadOptions,
    request: Request,
    settings: dict[str, Any],
) -> Campaign:
    """With what this call has said of its data, its options and its classes."""
    folder = campaign.folder
    if request.classes and options.task == NUMBERS != campaign.task:
        raise DomiError(f"{keyword('classes')} does not go with {keyword('task', NUMBERS)}")
    kept = {name: value for name, value in changed(options).items() if name != "task"}
    places = [*campaign.earlier_places, *kept.pop("label_sheets")]
    others = dict.fromkeys(Path(place).expanduser().resolve() for place in places)
    others.pop(folder.resolve())
    kept |= {"label_sheets": list(others)} if others else {}
    offered = request.domains is None and can_be_labelled(request.target, request.features, data)
    task = CLASSES if request.classes else options.task or campaign.task
    return replace(
        campaign,
        data=stored("data", _file_of(data), folder),
        options={name: stored(name, value, folder) for name, value in kept.items()},
        settings={name: stored(name, value, folder) for name, value in settings.items()},
        task=task,
        classes=[] if task == NUMBERS else request.classes or campaign.classes,
        target=Path(request.target).expanduser() if offered else None,
    )


def _file_of(data: DomainData) -> Any:
    """The file or folder that gives just this data, or None."""
    source = data.provenance
    if source is None or source.call is None or source.is_part:
        return None
    path, reading, split = source.call
    return None if is_frame(path) or split != "train" or reading.encoding else path


def standing_for(
    data: DomainData,
    opened: Opened | None,
    scoring: Scoring,
    target: Any,
    features: Any,
    progress: Progress,
) -> Standing:
    """With the target read, and with the rows of the data that are its own."""
    if target is None or find_features(features).given(data) is not None:
        return Standing(data, scoring, progress=progress)
    if opened is not None and can_be_labelled(target, None, data):
        path = Path(target).expanduser()
        if path.resolve() in opened.parts:
            rows = opened.rows_of(path)
            return Standing(data, scoring, data.subset(rows), rows, progress)
    read = SelectConfig(1, sampler="proxy", target=target).target_for(data)
    assert read is not None
    return Standing(data, scoring, read, own_rows_in(read, data), progress)
