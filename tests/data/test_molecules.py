import json
import sys

import numpy as np
import pytest

from domi_jax.data import load, load_splits

Chem = pytest.importorskip("rdkit.Chem")
SMILES = ["CCO", "OCC", "c1ccccc1", "CC(=O)Oc1ccccc1C(=O)O"]


def records(*domains):
    return [
        {"smiles": smiles, "reg_label": 5.5, "assay_id": 9, "cls_label": n % 2, "domain_id": domain}
        for n, (smiles, domain) in enumerate(zip(SMILES, domains, strict=False))
    ]


def test_smiles_become_morgan_bits(tmp_path):
    from rdkit.Chem import rdFingerprintGenerator

    path = tmp_path / "a.csv"
    path.write_text("domain,Canonical SMILES,mass\n" + "".join(f"a,{s},1\n" for s in SMILES))
    data = load(path)
    assert (data.kind, data.x.shape, data.x[:].dtype) == ("fingerprints", (4, 2048), np.float32)
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    for smiles, row in zip(SMILES, data.x[:], strict=True):
        bits = morgan.GetFingerprint(Chem.MolFromSmiles(smiles)).GetOnBits()
        assert np.flatnonzero(row).tolist() == list(bits)
    ethanol, again, benzene = (data.subset([row]).fingerprint(np.arange(1)) for row in range(3))
    assert ethanol == again != benzene
    assert load(path, feature_columns=["mass"]).kind == "vectors"


def test_bad_smiles(tmp_path, refusal, capfd, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text(f"domain,mol\na,CCO\na,C1CC\na,\na,CC O\na,{'C' * 5001}\n")
    message = refusal(load, path, smiles_column="mol")
    for words in (
        "not valid in 2 rows (row 3: 'C1CC', row 5: 'CC O')",
        "the SMILES is empty in 1 row (row 4)",
        "5,000 characters",
    ):
        assert words in message
    assert load(path, smiles_column="mol", skip_bad=True).origins.tolist() == [2]
    assert "SMILES Parse Error" not in capfd.readouterr().err
    monkeypatch.setitem(sys.modules, "rdkit", None)
    assert "[molecules] extra" in refusal(load, path, smiles_column="mol")


def test_drugood_splits(tmp_path):
    splits = {"train": records(3, 3, 40, 7), "iid_val": records(3), "iid_test": []}
    splits |= {"ood_val": records(8, 8), "ood_test": records(90, 91, 91)}
    path = tmp_path / "lbap.json"
    path.write_text(json.dumps({"cfg": {"note": "[" * 99 + '"'}, "split": splits}))
    bench = load_splits(path)
    assert (bench.train.domain_names, bench.train.y.tolist()) == ([3, 7, 40], [0, 1, 0, 1])
    assert (bench.validation.domain_names, bench.test.domain_names) == ([8], [90, 91])
    assert load(path, split="iid_val").domain_names == [3]
    assert load(path, domain_column="assay_id").domain_names == [9]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 100_000, "deeper than the 32 levels"),
        ('{"split": ', "not valid JSON"),
        ("[1, 2]", "not DrugOOD's JSON"),
        ('{"split": {"train": []}}', "no split 'train'"),
        ('{"split": {"train": [{"smiles": "C"}]}}', "no column 'domain_id'"),
        (json.dumps({"split": {"train": records(1, None, [2])}}), "is empty in 1 row (record 2)"),
        (
            json.dumps({"split": {"train": records(1, [2])}}),
            "not a single value in 1 row (record 2)",
        ),
    ],
    ids=range(7),
)
def test_drugood_refusals(tmp_path, refusal, text, words):
    (tmp_path / "a.json").write_text(text)
    assert words in refusal(load, tmp_path / "a.json")


def test_a_table_without_domains_gets_them_by_scaffold(table, caplog):
    groups = {
        "c1ccccc1": ["Cc1ccccc1", "Oc1ccccc1"],
        "C1CCCCC1": ["CC1CCCCC1", "OC1CCCCC1"],
        "(no ring)": ["CCO", "CCCl"],
        "*1****1": ["Cc1ccco1", "Cc1cccs1"],
        "(rare scaffolds)": ["CC1CC1", "c1ccc2ccccc2c1"],
    }
    rows = "".join(f"{smiles},1\n" for group in groups.values() for smiles in group)
    data = load(table("smiles,label\n" + rows))
    assert data.domain.tolist() == [name for name in groups for _ in range(2)]
    assert "5 groups by Murcko scaffold" in caplog.text and "alike" not in caplog.text


def test_given_scaffolds_and_long_assay_names(table, caplog):
    assay = "Inhibition of human carbonic anhydrase II, " * 40 + "at pH 7"
    rows = {"Cc1ccccc1": "c1ccccc1", "CC1CCCCC1": "C1CCCCC1", "CCO": ""}
    path = table(
        "smiles,scaffold,assay\n" + "".join(f'{a},{b},"{assay}"\n' for a, b in rows.items())
    )
    assert load(path, domain_column="scaffold").domain_names == [
        "(no ring)",
        "C1CCCCC1",
        "c1ccccc1",
    ]
    assert "alike" not in caplog.text
    assert load(path, domain_column="assay").domain_names == [assay]


def test_a_molecule_can_be_drawn(table):
    rows = load(table("domain,smiles\na,CCC\na,CCO\n")).subset([1, 0]).x
    with_oxygen, without = (rows.drawing(row, 96).astype(int) for row in range(2))
    assert (with_oxygen[..., 0] - with_oxygen[..., 2]).max() > 100
    assert without.min() < 100 and not np.ptp(without, axis=2).any()
