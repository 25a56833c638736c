"""A command imports only the slow libraries that it needs."""

import numpy as np
import pytest

import domi_jax as domi
from domi_jax import backbones
from domi_jax.learners import choices
from domi_jax.models import architectures, augmentation, network

PREDICTING = """
import sys
from domi_jax.cli.main import main
assert main(sys.argv[1:]) == 0
print({"jax", "flax", "sklearn", "pandas", "matplotlib"}.intersection(sys.modules))
import jax
print(jax.config.jax_compilation_cache_dir)
"""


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


def test_predicting_a_table_needs_no_slow_library(tmp_path, python):
    """Should a network or an encoder import JAX later, its programs are still cached."""
    random, table = np.random.default_rng(0), tmp_path / "table.csv"
    lines = (
        f"site {at % 5},2020-01-{at % 28 + 1:02},{'ab'[at % 2]},{x:.3f},{'yes' if x > 0 else 'no'}"
        for at, x in enumerate(random.normal(size=100))
    )
    table.write_text("\n".join(["domain,day,ward,dose,label", *lines]))
    domi.train(table, backbone="trees", out=tmp_path / "model")
    words = ["predict", tmp_path / "model", table, "--out", tmp_path / "p.csv", "--coverage", 0.8]
    process = python(
        "-c", PREDICTING, *words, XDG_CACHE_HOME=str(tmp_path), JAX_COMPILATION_CACHE_DIR=""
    )
    printed, errors = process.communicate()
    assert printed.splitlines()[-2:] == ["set()", str(tmp_path / "domi-jax" / "xla")], errors
