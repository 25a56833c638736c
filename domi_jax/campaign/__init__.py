"""What a labelling campaign stores, and how its labels find their rows again. It imports no JAX.

A campaign is a folder. `campaign.json` records the rows that each round asked for, under a key for
each. People give labels for those keys, in sheets or in the app. Reading them back has three steps:

1. `files` reads the record and all labels, without the data.
2. `match_rows` finds each key's row in the data as it is now, with the help of `identity`.
3. `labelled` merges those labels with the data's own, which gives a `LabelledCampaign`.

`loading.campaigns.apply_campaign` runs the three, and `recording` writes a new round.
"""
