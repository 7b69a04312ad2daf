"""A row of numbers for each molecule: RDKit's descriptors, and counts of its substructures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import rdkit.Chem.Descriptors
from rdkit import rdBase
from rdkit.Chem import rdFingerprintGenerator

from lapwave.data.dataset import Descriptors

# Saved runs rely on this list and its order. It leaves out RDKit's slowest descriptors and those that overflow.
_SINGLE = """
MolWt HeavyAtomCount NumValenceElectrons MolLogP MolMR TPSA LabuteASA FractionCSP3 HallKierAlpha Kappa1 Kappa2
Chi0v Chi1v Chi2v MaxEStateIndex MinEStateIndex MaxPartialCharge MinPartialCharge NHOHCount NOCount NumHAcceptors
NumHDonors NumHeteroatoms NumRotatableBonds RingCount NumAromaticRings NumAromaticHeterocycles NumAliphaticRings
NumSaturatedRings NumSaturatedHeterocycles fr_COO fr_NH0 fr_NH1 fr_NH2 fr_Ar_N fr_Ar_NH fr_Al_OH fr_Ar_OH fr_amide
fr_ester fr_ether fr_ketone fr_halogen fr_nitro fr_nitrile fr_sulfonamd fr_aniline fr_quatN fr_guanido fr_urea
"""
_SURFACES = {"SlogP_VSA": 12, "SMR_VSA": 10, "PEOE_VSA": 14, "EState_VSA": 11, "VSA_EState": 10}
NAMES = [*_SINGLE.split(), *(f"{name}{k + 1}" for name, count in _SURFACES.items() for k in range(count))]
_RADIUS = 2
_WIDTH = 2048
# Trees take time for each column, so they get the first fingerprint in half its width.
_FOLDS = 2


def describe(molecules: Sequence[Any]) -> Descriptors:
    """A descriptor that RDKit cannot work out is 0."""
    functions = [getattr(rdkit.Chem.Descriptors, name) for name in NAMES]
    generators = _generators()
    rows = np.empty((len(molecules), len(NAMES) + _WIDTH // _FOLDS), np.float32)
    fingerprints = np.empty((len(molecules), len(generators), _WIDTH), np.uint8)
    with rdBase.BlockLogs():
        for row, own, molecule in zip(rows, fingerprints, molecules, strict=True):
            counts = [generator.GetCountFingerprintAsNumPy(molecule) for generator in generators]
            row[: len(NAMES)] = [function(molecule) for function in functions]
            row[len(NAMES) :] = counts[0].reshape(_FOLDS, -1).sum(axis=0)
            own[:] = np.minimum(counts, 255)
    return Descriptors(np.nan_to_num(rows, copy=False, posinf=0.0, neginf=0.0), len(NAMES), fingerprints)


def _generators() -> list[Any]:
    """Circular substructures by element (ECFP4) and by pharmacophore (FCFP4), and pairs of atoms by their distance."""
    roles = rdFingerprintGenerator.GetMorganFeatureAtomInvGen()
    return [
        rdFingerprintGenerator.GetMorganGenerator(radius=_RADIUS, fpSize=_WIDTH),
        rdFingerprintGenerator.GetMorganGenerator(radius=_RADIUS, fpSize=_WIDTH, atomInvariantsGenerator=roles),
        rdFingerprintGenerator.GetAtomPairGenerator(fpSize=_WIDTH),
    ]
