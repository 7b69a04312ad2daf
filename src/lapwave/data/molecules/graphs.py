"""Each molecule as a graph of its heavy atoms, with columns for atoms and bonds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from rdkit import Chem, rdBase

from lapwave.data.dataset import EDGE, NODE, Cases, Dataset, Nodes, Relation, numbered
from lapwave.data.molecules.descriptors import describe
from lapwave.data.molecules.scaffolds import scaffolds
from lapwave.graph import Graph, GraphBatch

# Several times the largest drugs, such as insulin's 400. Finding rings and descriptors slows down steeply beyond.
MOST_ATOMS = 2000
_SMALL_RINGS = range(3, 9)
_BLANKS = " \t\r\n\xa0\u3000\u200b\ufeff"


def _smallest_ring(part: Any) -> int:
    return next((size for size in _SMALL_RINGS if part.IsInRingSize(size)), 9) if part.IsInRing() else 0


# Saved runs hold these names. Text is a category, and a number is scaled.
_OF_ATOMS: dict[str, Callable[[Any], Any]] = {
    "element": lambda atom: atom.GetSymbol(),
    "charge": lambda atom: f"q{atom.GetFormalCharge()}",
    "hydrogens": lambda atom: f"H{atom.GetTotalNumHs()}",
    "hybridisation": lambda atom: atom.GetHybridization().name,
    "ring": lambda atom: f"r{_smallest_ring(atom)}",
    "chirality": lambda atom: atom.GetProp("_CIPCode") if atom.HasProp("_CIPCode") else "achiral",
    "aromatic": lambda atom: float(atom.GetIsAromatic()),
    "log mass": lambda atom: float(np.log1p(atom.GetMass())),
}
_OF_BONDS: dict[str, Callable[[Any], Any]] = {
    "bond": lambda bond: bond.GetBondType().name,
    "stereo": lambda bond: bond.GetStereo().name,
    "conjugated": lambda bond: float(bond.GetIsConjugated()),
    "in ring": lambda bond: float(bond.IsInRing()),
}
_NUMBERS = ("aromatic", "log mass", "conjugated", "in ring")


def parse(smiles: str | None) -> Any:
    """RDKit's molecule, or None."""
    molecule = _read(smiles) if smiles and len(smiles) < 20 * MOST_ATOMS else None
    return molecule if molecule is not None and 0 < molecule.GetNumAtoms() <= MOST_ATOMS else None


def _read(smiles: str, sanitize: bool = True) -> Any:
    text = smiles.strip(_BLANKS)
    # RDKit would stop at a line break, and drop other such characters at either end.
    if not (text.isascii() and text.isprintable()):
        return None
    options: Any = Chem.SmilesParserParams()
    options.sanitize = sanitize
    options.parseName = False  # Otherwise "No data" would be nobelium, with a name.
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(text, options)


def fault_of(smiles: str | None) -> str:
    """Why `parse` gives no molecule."""
    if not smiles or not smiles.strip():
        return "it is empty"
    if (molecule := _read(smiles[: 20 * MOST_ATOMS], sanitize=False)) is None:
        return "it is no valid SMILES"
    if molecule.GetNumAtoms() > MOST_ATOMS:
        return f"it has more than {MOST_ATOMS:,} atoms"
    with rdBase.BlockLogs():
        problems = Chem.DetectChemistryProblems(molecule)
    return f"RDKit rejects it ({problems[0].Message().rstrip('.')})" if problems else "it is no valid molecule"


def has_parts(molecule: Any) -> bool:
    """Whether it is a salt or a mixture."""
    return len(Chem.GetMolFrags(molecule)) > 1


def as_dataset(molecules: Sequence[Any], cases: Cases) -> Dataset:
    """To be learnt from without a split or groups, the molecules are grouped by scaffold."""
    sizes = np.array([molecule.GetNumAtoms() for molecule in molecules])
    bonds = [list(molecule.GetBonds()) for molecule in molecules]
    every_bond = [bond for each in bonds for bond in each]
    ends = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in every_bond], np.int64).reshape(-1, 2).T
    ends += (sizes.cumsum() - sizes).repeat([len(each) for each in bonds])
    graphs = GraphBatch.from_sizes(Graph.from_edges(ends[0], ends[1], num_nodes=int(sizes.sum())), sizes)
    atoms = _columns(_OF_ATOMS, [atom for molecule in molecules for atom in molecule.GetAtoms()])
    if cases.labels is not None and cases.split is None and cases.groups is None:
        cases = replace(cases, groups=scaffolds(molecules), group_column="scaffold")
    return Dataset(
        graphs,
        {NODE: Nodes(numbered(graphs.num_nodes), (atoms,))},
        {EDGE: Relation(ends=ends, columns=_columns(_OF_BONDS, every_bond))},
        replace(cases, descriptors=describe(molecules)),
    )


def _columns(readers: dict[str, Callable[[Any], Any]], parts: Sequence[Any]) -> pl.DataFrame:
    return pl.DataFrame(
        pl.Series(name, [read(part) for part in parts], pl.Float64 if name in _NUMBERS else pl.String)
        for name, read in readers.items()
    )
