"""Labelling campaigns: what to ask for next, how good the labels so far are, and the page to label.

`suggest` is the entry. What a campaign stores is in `domi_jax.campaign`.
"""
