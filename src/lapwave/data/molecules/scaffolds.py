"""Which molecules are so alike that a split must keep them together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize
from rdkit.Chem.Scaffolds import MurckoScaffold
from scipy.sparse.csgraph import connected_components

# The first block of an InChIKey is blind to stereochemistry, isotopes, protonation and mobile hydrogens.
_SKELETON_LETTERS = 14


def scaffolds(molecules: Sequence[Any]) -> np.ndarray:
    """A number for each molecule's rings and the links between them (Bemis and Murcko 1996).

    All forms of a compound share a number: its salts, ions, tautomers and stereoisomers. Where their scaffolds differ,
    as for 2-pyridone and 2-hydroxypyridine, those count as one. A molecule without rings has no scaffold.
    """
    with rdBase.BlockLogs():
        parents = _parents(molecules)
        compounds = [_skeleton(each) for each in parents]
        cores = [_skeleton(MurckoScaffold.GetScaffoldForMol(each)) for each in parents]
    cores = [core or compound for core, compound in zip(cores, compounds, strict=True)]
    names, numbers = np.unique([cores, compounds], return_inverse=True)
    links = sp.coo_array((np.ones(len(cores)), numbers.reshape(2, -1)), shape=(len(names), len(names)))
    return connected_components(links, directed=False)[1][links.row].astype(np.int64)


def _parents(molecules: Sequence[Any]) -> list[Any]:
    """The largest organic part of each, without the charges that a proton can take away."""
    chooser = rdMolStandardize.LargestFragmentChooser(preferOrganic=True)
    uncharger = rdMolStandardize.Uncharger()
    return [uncharger.uncharge(chooser.choose(each)) for each in molecules]


def _skeleton(molecule: Any) -> str:
    """InChI has no name for a wildcard atom, or for over 1,024 atoms."""
    return Chem.MolToInchiKey(molecule)[:_SKELETON_LETTERS] or Chem.MolToSmiles(molecule, isomericSmiles=False)
