import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.core.words import without_word, words_of
from domi_jax.data import fragments
from domi_jax.data.contents import common_contents, contains


def test_words_are_whole_and_of_any_case_or_script():
    text = "Didn’t HE? #Boston, 結果 नमस्ते 😀"
    assert words_of(text) == {"didn't", "he", "?", "#", "boston", "結", "果", "नमस्ते", "😀"}
    assert without_word("Not so, not at all; nothing", "not") == "so, at all; nothing"


def test_a_word_is_named_with_its_column(refusal):
    texts = {"a:b": ["It is not.", "No way", "nothing"], "Other text": ["yes", "yes", "NOT"]}
    frame = pd.DataFrame({"domain": 0, "label": [0, 1, 0]} | texts)
    data = domi.load(frame, encoder=lambda t: np.ones((len(t), 2)), text_columns=list(texts))
    assert contains(data, "a:b:Not").tolist() == [True, False, False]
    assert contains(data, "a:b:no, not").tolist() == [True, True, False]
    assert contains(data.subset([2, 0]), "other_text:not").tolist() == [True, False]
    assert contains(data, "a:not") is None and contains(data, "a:b") is None
    assert "no row has 'never'" in refusal(contains, data, "a:b:never")
    assert "'no way' is not one word" in refusal(contains, data, "a:b:no way")


def test_a_fragment_is_named_in_words_or_as_smarts(refusal):
    pytest.importorskip("rdkit")
    smiles = ["O=N(=O)c1ccccc1", "CC(=O)[O-]", "C[Se]C(=O)Cc1ccsc1", "CN=C=S"]
    data = domi.load(pd.DataFrame({"domain": 0, "label": 1, "smiles": smiles * 5}))
    for name, row in {"nitro": 0, "Carboxylic acid": 1, "[Se,Te]": 2, "c1ccs:c1": 2}.items():
        assert np.flatnonzero(contains(data, f"smiles:{name}")[:4]).tolist() == [row]
    assert "neither SMARTS nor" in refusal(contains, data, "smiles:nitrous")
    common = common_contents(data, np.arange(20))
    parts = {"nitro", "benzene", "carboxylic-acid", "thiophene", "O=C[Se]", "N=C=S"}
    assert {content.part for content in common} == parts
    assert all((contains(data, content.name) == mask).all() for content, mask in common.items())


def test_a_molecule_without_a_fragment_has_hydrogens_at_the_cuts():
    chem = pytest.importorskip("rdkit.Chem")
    (molecule,) = fragments.parse_molecules(["FC(F)(F)c1cc(F)ccc1C(F)(F)F"])
    rest = fragments.without_fragment(molecule, "trifluoromethyl")
    assert chem.MolToSmiles(rest) == "Fc1ccccc1"
