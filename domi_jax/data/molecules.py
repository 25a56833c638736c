"""SMILES as Morgan fingerprints, Murcko scaffolds and small drawings, by RDKit."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from domi_jax.core.encoding import Encoding, InputKind
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import notices
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.threads import global_settings_lock
from domi_jax.data.bad_rows import BadRows, Fault
from domi_jax.data.fragments import parse_molecules, without_fragment
from domi_jax.data.reading import ReadRequest

if TYPE_CHECKING:
    from rdkit.Chem import Mol

BITS = 2048
RADIUS = 2
MAX_SMILES_LENGTH = 5000
NO_RING = "(no ring)"
RARE = "(rare scaffolds)"


class FingerprintRows(MoleculeRows):
    """float32 zeros and ones `[n, 2048]`, stored as bits: 256 bytes a molecule, not 8 KB."""

    def __init__(
        self, packed: np.ndarray, smiles: np.ndarray, radius: int, columns: np.ndarray | None = None
    ) -> None:
        self.packed, self.smiles, self._radius = packed, smiles, radius
        self.columns = np.empty((len(packed), 0), np.float32) if columns is None else columns
        self.shape = (len(packed), self.columns.shape[1] + 8 * packed.shape[1])
        self.dtype = np.dtype(np.float32)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.columns[rows], np.unpackbits(self.packed[rows], axis=1)])

    def subset(self, rows: np.ndarray) -> "FingerprintRows":
        packed, smiles, columns = self.packed[rows], self.smiles[rows], self.columns[rows]
        return FingerprintRows(packed, smiles, self._radius, columns)

    def with_columns(self, columns: np.ndarray) -> "FingerprintRows":
        return FingerprintRows(self.packed, self.smiles, self._radius, columns)

    def fingerprint(self, rows: np.ndarray) -> str:
        return hashlib.sha256(self.packed.data).hexdigest()

    def encoding(self) -> Encoding:
        kind: InputKind = "vectors" if self.columns.size else "fingerprints"
        return Encoding(kind, self.shape[1:], fingerprint_radius=self._radius)

    def packed_without(self, masks: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
        """For each fragment, `packed` once it is cut from the molecules in its mask."""
        from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

        morgan = GetMorganGenerator(radius=self._radius, fpSize=8 * self.packed.shape[1])
        molecules = parse_molecules(self.smiles)
        for fragment, mask in masks.items():
            packed = self.packed.copy()
            for row in np.flatnonzero(mask):
                rest = without_fragment(molecules[row], fragment)
                packed[row] = np.packbits(morgan.GetFingerprintAsNumPy(rest))
            yield packed

    def drawing(self, row: int, size: int) -> np.ndarray:
        from rdkit import Chem, rdBase
        from rdkit.Chem.Draw import rdMolDraw2D

        canvas = rdMolDraw2D.MolDraw2DCairo(size, size)
        with global_settings_lock, rdBase.BlockLogs():
            rdMolDraw2D.PrepareAndDrawMolecule(canvas, Chem.MolFromSmiles(self.smiles[row]))
        canvas.FinishDrawing()
        return np.asarray(Image.open(io.BytesIO(canvas.GetDrawingText())).convert("RGB"))


def read_molecules(
    smiles: list[str], bad: BadRows, request: ReadRequest, by_scaffold: bool
) -> tuple[FingerprintRows, np.ndarray | None]:
    """A row for each of `smiles`, and its domain if `by_scaffold`. Faults are added to `bad`."""
    try:
        from rdkit import Chem, rdBase
        from rdkit.Chem import rdFingerprintGenerator
        from rdkit.Chem.Scaffolds import MurckoScaffold
    except ImportError as error:
        raise DomiError(
            f"{bad.place} holds SMILES, which need RDKit: install the [molecules] extra"
        ) from error

    trained, radius, bits = request.encoding, RADIUS, BITS
    if trained is not None and trained.fingerprint_radius is not None:
        radius, bits = trained.fingerprint_radius, trained.shape[0] - trained.width
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=radius, fpSize=bits)
    parsing = Chem.SmilesParserParams()
    parsing.parseName = False  # type: ignore[assignment]  # or "CC O" would be ethane named O
    scaffolds: dict[str, tuple[str, str]] = {}

    @cache
    def fingerprint(text: str) -> np.ndarray | Fault:
        if not text:
            return Fault("the SMILES is empty")
        if len(text) > MAX_SMILES_LENGTH:
            return Fault(f"the SMILES is over the {MAX_SMILES_LENGTH:,} characters allowed")
        molecule = Chem.MolFromSmiles(text, parsing) if text.isascii() else None
        if molecule is None:
            return Fault("the SMILES is not valid", quoted(text))
        if by_scaffold:
            scaffolds[text] = _scaffold_and_frame(MurckoScaffold.GetScaffoldForMol(molecule))
        return np.packbits(morgan.GetFingerprintAsNumPy(molecule))

    packed = np.zeros((len(smiles), bits // 8), np.uint8)
    with global_settings_lock, rdBase.BlockLogs():
        for row, result in enumerate(map(fingerprint, smiles)):
            if isinstance(result, Fault):
                bad.add(row, result.cause, result.example)
            else:
                packed[row] = result
            if row % 1000 == 0 or row + 1 == len(smiles):
                request.progress("fingerprinting molecules", row + 1, len(smiles))
    rows = FingerprintRows(packed, np.array(smiles, object), radius)
    if not by_scaffold:
        return rows, None
    domains = _scaffold_domains(scaffolds, bad.place)
    return rows, np.array([domains.get(text, RARE) for text in smiles], object)


def canonical(smiles: Iterable[str]) -> list[str]:
    """One spelling for each compound. All of `smiles` are valid."""
    from rdkit import Chem, rdBase

    with global_settings_lock, rdBase.BlockLogs():
        return list(map(cache(Chem.CanonSmiles), smiles))


def _scaffold_and_frame(scaffold: "Mol") -> tuple[str, str]:
    """The SMILES of a scaffold, and of its frame: the same graph without atom or bond types."""
    from rdkit import Chem

    frame = Chem.RWMol()
    for _ in range(scaffold.GetNumAtoms()):
        frame.AddAtom(Chem.Atom(0))
    for bond in map(scaffold.GetBondWithIdx, range(scaffold.GetNumBonds())):
        frame.AddBond(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), Chem.BondType.SINGLE)
    return Chem.MolToSmiles(scaffold, isomericSmiles=False), Chem.MolToSmiles(frame)


def _scaffold_domains(scaffolds: dict[str, tuple[str, str]], place: str) -> dict[str, str]:
    """Each molecule's domain, given its scaffold and frame.

    A scaffold with only one molecule is no domain. Such molecules are grouped by their frame, and
    those that are still alone form the domain `RARE`.
    """
    sizes = Counter(scaffold for scaffold, _ in scaffolds.values())
    frames = Counter(frame for scaffold, frame in scaffolds.values() if sizes[scaffold] == 1)

    def domain(scaffold: str, frame: str) -> str:
        if not scaffold or sizes[scaffold] > 1:
            return scaffold or NO_RING
        return frame if frames[frame] > 1 else RARE

    domains = {text: domain(scaffold, frame) for text, (scaffold, frame) in scaffolds.items()}
    counts = Counter(domains.values())
    notices.warning(
        f"{place} has no domain column (see {keyword('domain_column')}), so its domains are "
        f"{len(counts):,} groups by Murcko scaffold; {counts[NO_RING]:,} molecules have no ring, "
        f"and {counts[RARE]:,} share their scaffold's shape with no other"
    )
    return domains
