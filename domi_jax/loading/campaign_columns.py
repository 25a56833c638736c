"""Reading a table with the inputs that it had when its campaign began."""

from dataclasses import replace

from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.record import Campaign
from domi_jax.data.reading import ReadRequest


def with_campaign_columns(request: ReadRequest) -> ReadRequest:
    """`request` with the columns of the campaigns in its `label_sheets`."""
    folders = filter(None, map(campaign_folder, request.options.label_sheets or ()))
    columns = [name for folder in folders for name in first_columns(Campaign.load(folder))]
    return replace(request, first_columns=tuple(columns))


def first_columns(campaign: Campaign) -> list[str]:
    """Before version 3, only the record of its first rows tells them."""
    tables = (old.rows.cells for old in campaign.asked if old.rows.layout and not old.target)
    return campaign.columns or campaign.key_columns or list(next(tables, ()))
