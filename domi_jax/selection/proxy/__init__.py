"""The proxy: a ridge model, cheap enough to try out every candidate. See docs/choosing.md."""
