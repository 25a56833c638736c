"""The resumable sweep: the runs of a study, their training, and their records."""
