"""Which rows may speak for which.

`draws` lays what each round could draw from over the data as it is now, and
`standing` says what each label then stands for.
"""

from domi_jax.campaign.sample.standing import LabelSample, label_sample

__all__ = ["LabelSample", "label_sample"]
