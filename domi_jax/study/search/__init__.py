"""`compare_learners`: a sweep over learners, their settings and test domains."""
