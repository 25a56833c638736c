"""Labelling campaigns: what to ask for, the sheets, and how good the labels so far are."""
