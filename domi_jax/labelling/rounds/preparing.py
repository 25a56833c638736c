"""What a round starts from: the data, its labels, and the record with this call's options."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from domi_jax.campaign.folder import campaign_folder, expand_campaign
from domi_jax.campaign.identity.values import SourceTable
from domi_jax.campaign.labelled import CampaignLabels, LabelledCampaign
from domi_jax.campaign.labels.parsing import CLASSIFICATION, REGRESSION
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.targets import target_path
from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.options import changed_options
from domi_jax.core.progress import Progress
from domi_jax.core.types import Frame, is_frame
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.data.sources import read_source
from domi_jax.data.stored_options import restore_options, store_option, store_options
from domi_jax.data.tables.later_columns import varying_columns
from domi_jax.labelling.options import SuggestRequest
from domi_jax.loading.api import as_data, check_readable
from domi_jax.loading.campaign_columns import first_columns, with_campaign_columns
from domi_jax.loading.campaigns import apply_campaign
from domi_jax.strategies.features import given_embeddings


def read_for_round(
    source: DataLike, options: LoadOptions, folder: Path | None, progress: Progress
) -> tuple[DomainData, LoadOptions]:
    """The data without any campaign's labels, and options whose `label_sheets` lead to those."""
    if isinstance(source, DomainData):
        data = as_data(source, options, progress)
        if folder is None:
            return data, options
        if isinstance(added := data.added, CampaignLabels):
            data, options = added.as_read or data.without_added_labels(), added.options
        elif data.provenance is not None and data.provenance.call is not None:
            _, request, _ = data.provenance.call
            options = replace(request.options, label_sheets=None)
        return data, _with_labels_of(folder, options)
    check_readable(source)
    if folder is not None and campaign_folder(folder) and not campaign_folder(source):
        options = _with_remembered_options(source, options, Campaign.load(folder))
    source, options = expand_campaign(source, options)
    options = _with_labels_of(folder, options)
    return read_source(source, with_campaign_columns(ReadRequest(options, progress))), options


def _with_labels_of(folder: Path | None, options: LoadOptions) -> LoadOptions:
    paths = [*(options.label_sheets or ()), *([folder] if folder else [])]
    return replace(options, label_sheets=paths or None)


def _with_remembered_options(
    source: PathLike | Frame, options: LoadOptions, campaign: Campaign
) -> LoadOptions:
    """If `source` is the campaign's data, read it as before, but for the options that are given."""
    options = replace(options, task=options.task or campaign.task)
    if is_frame(source) or store_option("data", source, campaign.folder) != campaign.data:
        return options
    overrides = changed_options(options)
    return LoadOptions(**restore_options(campaign.options, campaign.folder, overrides))


def updated_campaign(
    campaign: Campaign,
    data: DomainData,
    options: LoadOptions,
    request: SuggestRequest,
    settings: Mapping[str, object],
) -> Campaign:
    """The record with this call's data, options, classes and target. It is not saved yet."""
    folder = campaign.folder
    if request.classes and options.task == REGRESSION != campaign.task:
        raise DomiError(f"{keyword('classes')} does not go with {keyword('task', REGRESSION)}")
    load_options = changed_options(options)
    load_options.pop("task", None)  # it has a field of its own
    paths = [*campaign.linked_paths, *load_options.pop("label_sheets")]
    linked_paths = dict.fromkeys(user_path(path).resolve() for path in paths)
    del linked_paths[folder.resolve()]
    if linked_paths:
        load_options["label_sheets"] = list(linked_paths)
    if isinstance(skipped := campaign.options.get("skip_bad"), list):
        load_options.setdefault("skip_bad", skipped)
    target = target_path(request.target) if request.domains is None else None
    if target is not None and given_embeddings(request.features, data) is not None:
        target = None  # it is then embeddings too, which cannot be labelled
    task = CLASSIFICATION if request.classes else options.task or campaign.task
    table = SourceTable.of(data)
    columns = first_columns(campaign) or (
        varying_columns(table.cells, table.columns) if table else []
    )
    return replace(
        campaign,
        columns=columns,
        data=store_option("data", _path_of(data), folder),
        options=store_options(load_options, folder),
        settings=store_options(settings, folder),
        task=task,
        classes=[] if task == REGRESSION else request.classes or campaign.classes,
        target=target,
    )


def _path_of(data: DomainData) -> PathLike | None:
    """The file or folder from which `load` would give just this data again, or None."""
    provenance = data.provenance
    if provenance is None or provenance.call is None or provenance.is_part:
        return None
    source, request, split = provenance.call
    return None if is_frame(source) or split != "train" or request.encoding else source


def apply_for_round(
    record: Campaign, data: DomainData, options: LoadOptions, withdraw: bool, progress: Progress
) -> LabelledCampaign:
    """Apply the campaign. Withdraw an untouched last round if asked to, or if its sheet is gone."""
    options = replace(options, task=record.task)
    campaign = apply_campaign(data, options, progress, unsaved=record)
    last = campaign.last_round
    if last.is_untouched and (withdraw or last.sheet is None):
        record = record.with_round_withdrawn(last.number)
        return apply_campaign(data, options, progress, unsaved=record)
    return campaign
