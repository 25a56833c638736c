"""docs/explain-media.md, with tiny encoders in place of the pretrained ones."""

import re
import runpy
from pathlib import Path

import pytest

from domi_jax.data.fragments import NAMED_FRAGMENTS

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/explain-media.md").read_text("utf-8")


def test_it_lists_the_named_fragments():
    table = GUIDE.partition("| kind | names |")[2].partition("\n\n")[0]
    assert sorted(re.findall("`(.*?)`", table)) == sorted(NAMED_FRAGMENTS)


@pytest.mark.slow
def test_its_commands_run(domi_says, tiny_bert, tiny_dinov2):
    pytest.importorskip("rdkit")
    runpy.run_path(str(ROOT / "experiments/tools/example_data.py"))["write_examples"](Path())
    guide = GUIDE.replace("minilm", tiny_bert.as_posix())
    guide = guide.replace("timm/resnet18.a1_in1k", tiny_dinov2.as_posix())
    said = map(domi_says, re.findall(r"^(?:    )?domi (.*)", guide, re.MULTILINE))
    _, words, _, _, fragments, _, photos, new_photos = said
    assert "message:mobile" in words and re.search(r"smiles:bromo +16.7% +\+1", fragments)
    assert "confidently wrong" in photos and "holds no training photo" not in new_photos
