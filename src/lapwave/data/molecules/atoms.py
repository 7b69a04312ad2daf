"""The SMILES of a molecule with one atom taken out, or marked."""

from typing import Any

from rdkit import Chem


def without_atom(molecule: Any, place: int) -> str:
    """Hydrogens take its place at each neighbour."""
    rest = Chem.RWMol(molecule)
    Chem.Kekulize(rest, clearAromaticFlags=True)
    for bond in rest.GetAtomWithIdx(place).GetBonds():
        neighbor = bond.GetOtherAtom(rest.GetAtomWithIdx(place))
        neighbor.SetNumExplicitHs(neighbor.GetTotalNumHs() + int(bond.GetBondTypeAsDouble()))
        neighbor.SetNoImplicit(True)
    rest.RemoveAtom(place)
    return Chem.MolToSmiles(rest)


def marked(molecule: Any, place: int) -> str:
    """As in CC[OH:3], in the order that the atoms were given."""
    copy = Chem.Mol(molecule)
    copy.GetAtomWithIdx(place).SetAtomMapNum(place + 1)
    return Chem.MolToSmiles(copy, canonical=False)
