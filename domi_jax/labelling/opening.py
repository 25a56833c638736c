"""A campaign's folder with its data, its labels and what it was last asked for."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.campaign.folder import campaign_folder, expand_campaign, remembered_settings
from domi_jax.campaign.labels.parsing import CLASSES, NUMBERS
from domi_jax.campaign.merging import CampaignLabels, LabelledCampaign
from domi_jax.campaign.record import Campaign
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.options import changed_options
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import is_frame
from domi_jax.data.duplicates import input_codes
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.data.sources import read_source
from domi_jax.data.stored_options import restored, stored
from domi_jax.labelling.options import SIZE_OPTIONS, ScoreOptions, SuggestRequest
from domi_jax.labelling.progress.scores import CampaignScores
from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.loading.api import as_data, check_readable
from domi_jax.loading.campaigns import apply_campaign
from domi_jax.strategies.features import given_embeddings, read_target

_COSTS = ("domain_cost", "row_cost")
_FOR_ONE_CALL = ("classes", "find", "score", "random", "review", "error", "misses")
SETTINGS = tuple(
    f.name for c in (SuggestRequest, ScoreOptions) for f in fields(c) if f.name not in _FOR_ONE_CALL
)


def open_campaign(
    folder: Path, progress: Progress = silent, as_read: DomainData | None = None
) -> LabelledCampaign:
    """Rows on which people disagree have no label. `as_read` spares reading the data again."""
    source, options = expand_campaign(folder, LoadOptions())
    data = as_read or read_source(source, ReadRequest(options, progress))
    return apply_campaign(data, options, progress)


def outlook_of(opened: LabelledCampaign, progress: Progress = silent) -> CampaignSummary:
    """What `suggest` would say of the labels so far, without a new round."""
    folder = opened.papers.campaigns[0].folder
    judged = remembered_settings(folder, *(each.name for each in fields(ScoreOptions)))
    aims = remembered_settings(folder, "target", "features")
    how = ScoreOptions(**judged), aims.get("target"), aims.get("features"), progress
    return CampaignSummary(standing_for(opened.data, opened, *how), opened)


def settings_for(source: Any, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of this round, and those to remember. A campaign's folder adds its own."""
    given = {name: value for name, value in given.items() if value is not None}
    if not isinstance(given.get("exclude", ""), str | int | float):
        given["exclude"] = (
            list(given["exclude"]) if hasattr(given["exclude"], "__iter__") else given["exclude"]
        )
    is_apart = given.get("random") or "review" in given  # from the campaign's usual rounds
    resized = is_apart or not given.keys().isdisjoint(SIZE_OPTIONS)
    kept = remembered_settings(
        source, *(n for n in SETTINGS if not (resized and n in SIZE_OPTIONS)), **given
    )
    idle = () if "budget" in kept else set(_COSTS) - set(given)
    remembered = {n: kept[n] for n in SETTINGS if n in kept}
    if is_apart and (usual := remembered_settings(source, *SIZE_OPTIONS)):
        remembered = {n: v for n, v in remembered.items() if n not in SIZE_OPTIONS} | usual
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
        if folder is not None and campaign_folder(folder) and not campaign_folder(source):
            options = _with_remembered(source, options, Campaign.load(folder))
        source, options = expand_campaign(source, options)
    places = [*(options.label_sheets or ()), *([folder] if folder else [])]
    options = replace(options, label_sheets=places or None)
    if isinstance(source, DomainData):
        return data, options
    return read_source(source, ReadRequest(options, progress)), options


def _with_remembered(source: Any, options: LoadOptions, campaign: Campaign) -> LoadOptions:
    """The same data is read as before, unless an option says otherwise."""
    options = replace(options, task=options.task or campaign.task)
    if is_frame(source) or stored("data", source, campaign.folder) != campaign.data:
        return options
    return LoadOptions(**restored(campaign.options, campaign.folder, changed_options(options)))


def updated_campaign(
    campaign: Campaign,
    data: DomainData,
    options: LoadOptions,
    request: SuggestRequest,
    settings: dict[str, Any],
) -> Campaign:
    """With what this call has said of its data, its options and its classes."""
    folder = campaign.folder
    if request.classes and options.task == NUMBERS != campaign.task:
        raise DomiError(f"{keyword('classes')} does not go with {keyword('task', NUMBERS)}")
    kept = {name: value for name, value in changed_options(options).items() if name != "task"}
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
    opened: LabelledCampaign | None,
    scoring: ScoreOptions,
    target: Any,
    features: Any,
    progress: Progress,
) -> CampaignScores:
    """With the target read, and with the rows of the data that are its own."""
    if target is None or given_embeddings(features, data) is not None:
        return CampaignScores(data, scoring, progress=progress)
    if opened is not None and can_be_labelled(target, None, data):
        path = Path(target).expanduser()
        if path.resolve() in opened.parts:
            rows = opened.rows_of(path)
            return CampaignScores(data, scoring, data.subset(rows), rows, progress)
    read = read_target(target, data, None)
    return CampaignScores(data, scoring, read, own_rows_in(read, data), progress)


def can_be_labelled(target: Any, features: Any, data: DomainData) -> bool:
    """A campaign can find a row again only in a file, and needs it in the data's own encoding."""
    is_file = isinstance(target, str | os.PathLike) and not os.fspath(target).endswith(".npy")
    is_file = is_file and Path(target).expanduser().exists() and campaign_folder(target) is None
    return is_file and given_embeddings(features, data) is None


def own_rows_in(target: DomainData, data: DomainData) -> np.ndarray | None:
    """A mask of the rows of `data` that are the target's, if most of the target is among them."""
    theirs, ours = input_codes(target), input_codes(data)
    return np.isin(ours, theirs) if np.isin(theirs, ours).mean() > 0.5 else None
