"""The fragments of molecules: functional groups and rings, by their common name or as SMARTS."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.threads import global_settings_lock

if TYPE_CHECKING:
    from rdkit.Chem import Mol

# A pattern matches the group's own atoms only, since those are cut out to measure its effect.
NAMED_FRAGMENTS = {
    "carboxylic-acid": "[CX3](=O)[OX2H1,OX1-]",
    "ester": "[CX3;$(C[#6])](=O)[OX2H0]",
    "amide": "[CX3;$(C[#6])](=O)[NX3]",
    "hydroxamic-acid": "C(=O)N[OX2H1]",
    "urea": "[NX3]C(=O)[NX3]",
    "thiourea": "[NX3]C(=S)[NX3]",
    "carbamate": "[OX2]C(=O)[NX3]",
    "ketone": "[CX3;$(C([#6])[#6])]=O",
    "aldehyde": "[CX3H1;$(C[#6])]=O",
    "alcohol": "[OX2H1;$(O[CX4])]",
    "phenol": "[OX2H1;$(Oc)]",
    "ether": "[OX2;!R;$(O([#6])[#6]);!$(OC=O)]",
    "primary-amine": "[NX3H2;$(N[#6]);!$(NC=*)]",
    "secondary-amine": "[NX3H1;$(N([#6])[#6]);!$(NC=*)]",
    "tertiary-amine": "[NX3H0;$(N([#6])([#6])[#6]);!$(NC=*)]",
    "amidine": "[CX3;!$(C(N)N)](=N)[NX3]",
    "guanidine": "[NX3]C(=N)[NX3]",
    "hydrazone": "C=[NX2][NX3]",
    "oxime": "C=[NX2][OX2]",
    "nitrile": "C#[NX1]",
    "nitro": "[NX3+](=O)[OX1-]",
    "azide": "[NX2]=[NX2+]=[NX1-]",
    "azo": "[NX2;$(N[#6])]=[NX2;$(N[#6])]",
    "thiol": "[SX2H1]",
    "thioether": "[SX2;$(S([#6])[#6])]",
    "disulfide": "[SX2][SX2]",
    "sulfone": "[SX4;$(S([#6])[#6])](=O)=O",
    "sulfonamide": "[SX4;$(S[#6])](=O)(=O)[NX3]",
    "sulfamate": "[OX2][SX4](=O)(=O)[NX3]",
    "sulfonic-acid": "[SX4](=O)(=O)[OX2H1,OX1-]",
    "phosphoryl": "[PX4]=O",
    "boronic-acid": "[BX3]([OX2H1])[OX2H1]",
    "trifluoromethyl": "[CX4](F)(F)F",
    "fluoro": "[F;$(F[#6]);!$(FC(F)F)]",
    "chloro": "[Cl;$(Cl[#6])]",
    "bromo": "[Br;$(Br[#6])]",
    "iodo": "[I;$(I[#6])]",
    "alkene": "C=C",
    "alkyne": "C#C",
    "tert-butyl": "[CX4]([CH3])([CH3])[CH3]",
    "butyl-chain": "[CH2;!R][CH2;!R][CH2;!R][CH2,CH3;!R]",
    "benzene": "c1ccccc1",
    "pyridine": "c1ccncc1",
    "pyrimidine": "c1cncnc1",
    "pyrazine": "c1cnccn1",
    "pyrrole": "c1ccnc1",
    "pyrazole": "c1cnnc1",
    "imidazole": "c1cncn1",
    "triazole": "c1cnnn1",
    "tetrazole": "c1nnnn1",
    "furan": "c1ccoc1",
    "oxazole": "c1cocn1",
    "isoxazole": "c1cnoc1",
    "thiophene": "c1ccsc1",
    "thiazole": "c1cscn1",
    "thiadiazole": "c1nncs1",
    "cyclopropane": "C1CC1",
    "cyclopentane": "C1CCCC1",
    "cyclohexane": "C1CCCCC1",
    "pyrrolidine": "C1CCNC1",
    "piperidine": "C1CCNCC1",
    "piperazine": "C1CNCCN1",
    "morpholine": "C1COCCN1",
    "tetrahydrofuran": "C1CCOC1",
    "tetrahydropyran": "C1CCOCC1",
}
# Outside rings: heteroatoms, and carbons with a multiple bond or with two heteroatoms. Connected,
# they form functional groups, much as in Ertl's algorithm.
_FUNCTIONAL_ATOM = "[!R;!#6,$(*=,#*),$(*(~[!#6])~[!#6])]"
_MOLECULES_SEARCHED, _PIECES_TRIED, _MOST_UNNAMED = 300, 60, 20


def parse_molecules(smiles: Iterable[str]) -> list["Mol"]:
    """All of `smiles` are valid."""
    from rdkit import Chem, rdBase

    with global_settings_lock, rdBase.BlockLogs():
        return list(map(cache(Chem.MolFromSmiles), smiles))


def has_fragment(smiles: Iterable[str], fragment: str) -> np.ndarray:
    """Per molecule, whether it has the `fragment`: one of `NAMED_FRAGMENTS`, or any SMARTS."""
    from rdkit import Chem, rdBase

    pattern = _pattern(fragment)
    matches = cache(lambda text: Chem.MolFromSmiles(text).HasSubstructMatch(pattern))
    with global_settings_lock, rdBase.BlockLogs():
        return np.array(list(map(matches, smiles)), bool)


def rows_by_fragment(molecules: list["Mol"], fragments: Iterable[str]) -> dict[str, np.ndarray]:
    """For each fragment, the positions of the molecules that have it."""
    patterns = {fragment: _pattern(fragment) for fragment in fragments}
    return {
        fragment: np.flatnonzero([molecule.HasSubstructMatch(pattern) for molecule in molecules])
        for fragment, pattern in patterns.items()
    }


def common_fragments(molecules: list["Mol"]) -> list[str]:
    """The named fragments, and then as SMARTS the commonest other groups and rings."""
    sample = molecules[:: -(-len(molecules) // _MOLECULES_SEARCHED)]
    counts = Counter(piece for molecule in sample for piece in sorted(set(_pieces(molecule))))
    # As SMARTS, a piece such as N=O may mostly match a part of a named fragment.
    others = (
        piece
        for piece, count in counts.most_common(_PIECES_TRIED)
        if 2 * count > sum(molecule.HasSubstructMatch(_pattern(piece)) for molecule in sample)
    )
    return [*NAMED_FRAGMENTS, *islice(others, _MOST_UNNAMED)]


def _atoms_of(molecule: "Mol", fragment: str) -> set[int]:
    return {atom for match in molecule.GetSubstructMatches(_pattern(fragment)) for atom in match}


def without_fragment(molecule: "Mol", fragment: str) -> "Mol":
    """With the fragment cut out wherever it occurs, and hydrogens at the cuts."""
    from rdkit import Chem

    rest = Chem.DeleteSubstructs(molecule, _pattern(fragment))
    rest.UpdatePropertyCache(strict=False)
    Chem.FastFindRings(rest)
    return rest


def _pieces(molecule: "Mol") -> Iterator[str]:
    """The SMARTS of those of its rings and functional groups that have no name."""
    from rdkit import Chem

    groups = {atom: {atom} for atom in _atoms_of(molecule, _FUNCTIONAL_ATOM)}
    for first, second in molecule.GetSubstructMatches(_pattern("~".join([_FUNCTIONAL_ATOM] * 2))):
        joined = groups[first] | groups[second]
        groups.update(dict.fromkeys(joined, joined))
    matches = (molecule.GetSubstructMatches(_pattern(name)) for name in NAMED_FRAGMENTS)
    named = {frozenset(match) for each in matches for match in each}
    unnamed_atoms = _atoms_of(molecule, "[!#6]").difference(*named)
    pieces = set(map(frozenset, molecule.GetRingInfo().AtomRings())) - named
    pieces |= {frozenset(group) for group in groups.values() if group & unnamed_atoms}
    for first, *others in pieces:
        if others:
            yield Chem.MolFragmentToSmiles(molecule, [first, *others], isomericSmiles=False)
        else:
            yield f"[{molecule.GetAtomWithIdx(first).GetSymbol()}]"


@cache
def _pattern(fragment: str) -> "Mol":
    from rdkit import Chem, rdBase

    smarts = NAMED_FRAGMENTS.get(fragment.lower().replace(" ", "-"), fragment)
    with global_settings_lock, rdBase.BlockLogs():
        pattern = Chem.MolFromSmarts(smarts) if smarts.isascii() and " " not in smarts else None
    if pattern is None or not pattern.GetNumAtoms():
        raise DomiError(f"{fragment!r} is neither SMARTS nor the name of a fragment, such as nitro")
    return pattern
