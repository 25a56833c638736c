"""Data with the labels of a campaign."""

from pathlib import Path

from domi_jax.campaign.files import read_papers
from domi_jax.campaign.match_rows import locate
from domi_jax.campaign.merging import LabelledCampaign, merge_labels, read_sources
from domi_jax.campaign.record import Campaign
from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions
from domi_jax.legacy.campaigns import match_version1_keys


def with_campaign_labels(data: DomainData, options: LoadOptions, progress: Progress) -> DomainData:
    """With the labels at `options.label_sheets`."""
    opened = apply_campaign(data, options, progress)
    opened.check_agreement()
    return opened.data


def apply_campaign(
    data: DomainData, options: LoadOptions, progress: Progress, current: Campaign | None = None
) -> LabelledCampaign:
    """`current` stands for what its folder has recorded, if that is about to change."""
    papers = read_papers([Path(p).expanduser() for p in options.label_sheets or ()], current)
    parts = read_sources(data, papers, options, progress)
    located = locate(papers, parts, options.date_order)
    match_version1_keys(papers, data, options.date_order, located)
    return merge_labels(papers, parts, located, options)
