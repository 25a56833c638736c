"""The presets of `domi study`, their data sets, and the paper's two small studies."""
