"""A ridge model that is cheap enough to try out every candidate. See docs/method.md."""
