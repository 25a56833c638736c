"""Data with the labels of a campaign, of this release or an earlier one."""

from dataclasses import replace
from pathlib import Path

from domi_jax.campaign.files import read_campaign_files
from domi_jax.campaign.folder import expand_campaign
from domi_jax.campaign.labelled import LabelledCampaign, merge_labels
from domi_jax.campaign.match_rows import check_lost_labels, match_rows
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.skipping import check_bad_rows, not_skipped, unasked_faults
from domi_jax.campaign.targets import read_parts
from domi_jax.core.data import DomainData
from domi_jax.core.files import user_path
from domi_jax.core.progress import Progress, silent
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.data.sources import read_source
from domi_jax.legacy.campaigns import match_version1_keys
from domi_jax.loading.campaign_columns import with_campaign_columns


def apply_campaign(
    data: DomainData, options: LoadOptions, progress: Progress, unsaved: Campaign | None = None
) -> LabelledCampaign:
    """Read the labels at `options.label_sheets`, and give them to their rows of `data`.

    A row on which people disagree gets no label; `check_agreement` refuses that. An `unsaved`
    record is used in place of the `campaign.json` in its folder.
    """
    paths = [user_path(path) for path in options.label_sheets or ()]
    files = replace(read_campaign_files(paths, unsaved), missing_values=options.missing_values)
    files.check_all_asked(skip_bad=not not_skipped(unasked_faults(files), options, files))
    parts = read_parts(data, files, options, progress)
    check_bad_rows(parts, options, files)
    matches = match_rows(files, parts, options.date_order)
    match_version1_keys(files, data, options.date_order, matches)
    check_lost_labels(files, matches, parts, options)
    return merge_labels(files, parts, matches, options)


def load_campaign(
    folder: Path, progress: Progress = silent, as_read: DomainData | None = None
) -> LabelledCampaign:
    """The campaign in `folder`. Give an earlier result's `as_read` to skip reading the data."""
    source, options = expand_campaign(folder, LoadOptions())
    data = as_read or read_source(source, with_campaign_columns(ReadRequest(options, progress)))
    return apply_campaign(data, options, progress)
