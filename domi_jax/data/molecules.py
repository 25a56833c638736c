"""SMILES as Morgan fingerprints, by RDKit."""

import hashlib
from functools import cache

import numpy as np

from domi_jax.core.data import LazyRows
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress
from domi_jax.data.bad_rows import BadRows, quoted

BITS = 2048
RADIUS = 2
MAX_SMILES_LENGTH = 5000


class FingerprintRows(LazyRows):
    """float32 zeros and ones `[n, 2048]`, stored as bits: 256 bytes a molecule, not 8 KB."""

    def __init__(self, packed: np.ndarray) -> None:
        self._packed = packed
        self.shape = (len(packed), BITS)
        self.dtype = np.dtype(np.float32)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return np.unpackbits(self._packed[rows], axis=1).astype(np.float32)

    def subset(self, rows: np.ndarray) -> "FingerprintRows":
        return FingerprintRows(self._packed[rows])

    def fingerprint(self, rows: np.ndarray) -> str:
        return hashlib.sha256(self._packed.data).hexdigest()


def fingerprints(smiles: list[str], bad: BadRows, progress: Progress) -> FingerprintRows:
    """A row for each of `smiles`, with those that describe no molecule added to `bad`."""
    try:
        from rdkit import Chem, rdBase
        from rdkit.Chem import rdFingerprintGenerator
    except ImportError as error:
        raise DomiError(
            f"{bad.place} holds SMILES, which need RDKit: install the [molecules] extra"
        ) from error

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    parsing = Chem.SmilesParserParams()
    parsing.parseName = False  # type: ignore[assignment]  # or "CC O" would be ethane named O

    @cache
    def bits(text: str) -> np.ndarray | str:
        if not text:
            return "the SMILES is empty"
        if len(text) > MAX_SMILES_LENGTH:
            return f"the SMILES is over the {MAX_SMILES_LENGTH:,} characters allowed"
        molecule = Chem.MolFromSmiles(text, parsing) if text.isascii() else None
        if molecule is None:
            return f"{quoted(text)} is not valid SMILES"
        return np.packbits(morgan.GetFingerprintAsNumPy(molecule))

    packed = np.zeros((len(smiles), BITS // 8), np.uint8)
    with rdBase.BlockLogs():
        for row, result in enumerate(map(bits, smiles)):
            if isinstance(result, str):
                bad.add(row, result)
            else:
                packed[row] = result
            if row % 1000 == 0 or row + 1 == len(smiles):
                progress("fingerprinting molecules", row + 1, len(smiles))
    return FingerprintRows(packed)
