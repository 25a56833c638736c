"""A command imports only the slow libraries that it needs."""

import pytest

from domi_jax import backbones
from domi_jax.learners import choices
from domi_jax.models import architectures, augmentation, network


@pytest.mark.parametrize(
    ("names", "table"),
    [
        (choices.BACKBONE_NAMES, backbones.BACKBONES),
        (choices.OPTIMISERS, backbones.base.OPTIMISERS),
        (choices.MODELS, architectures.MODELS),
        (choices.PRECISIONS, network.PRECISIONS),
        (choices.AUGMENTATIONS, augmentation.AUGMENTATIONS),
    ],
)
def test_the_options_know_every_name_in_the_tables_of_networks(names, table):
    assert names == tuple(table)
