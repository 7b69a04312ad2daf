"""The atoms behind a molecule's prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lapwave.data.targets import Target
from lapwave.errors import InputError
from lapwave.learn.evaluation.effects import check_listed, effects_of

# Each atom takes a molecule's worth of work.
_MOST_ATOMS = 300


@dataclass(frozen=True)
class Atom:
    """An atom by its `number` in the SMILES, from 1. `where` is the SMILES with that atom marked by its number."""

    number: int
    element: str
    where: str
    effect: float
    without: float


@dataclass(frozen=True)
class MoleculeExplanation:
    """What lies behind `value`: the probability of the class or label `explained`, or a predicted quantity.

    `without` is that value once an atom is taken out and hydrogens fill its neighbours' bonds, which opens any ring
    that it is in. The `effect` is the difference: in log-odds, or in the quantity's unit. Effects do not add up.
    """

    smiles: str
    prediction: Any
    explained: Any
    value: float
    atoms: list[Atom]


def explain_molecule(
    smiles: str, estimate: Callable[[list[str]], np.ndarray], target: Target, label: Any, top: int
) -> MoleculeExplanation:
    from lapwave.data.molecules import atoms, graphs  # They need an extra.

    check_listed(top)
    if (molecule := graphs.parse(smiles)) is None:
        raise InputError(f"Give the molecule as SMILES. {smiles!r} will not do, since {graphs.fault_of(smiles)}.")
    if molecule.GetNumAtoms() > _MOST_ATOMS:
        raise InputError(f"Only molecules of up to {_MOST_ATOMS} atoms are explained.")
    rests = {place: atoms.without_atom(molecule, place) for place in range(molecule.GetNumAtoms())}
    places = [place for place, rest in rests.items() if graphs.parse(rest) is not None]
    found = effects_of(target, estimate([smiles, *map(rests.__getitem__, places)]), label)
    named = []
    for change in found.changes[:top]:
        place = places[change.place]
        element = molecule.GetAtomWithIdx(place).GetSymbol()
        named.append(Atom(place + 1, element, atoms.marked(molecule, place), change.effect, change.without))
    return MoleculeExplanation(smiles, found.prediction, found.explained, found.value, named)
