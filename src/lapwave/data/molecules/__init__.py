"""Molecules from SMILES, by RDKit, which is the extra `chem`."""

import importlib.util

from lapwave.errors import InputError

if importlib.util.find_spec("rdkit") is None:
    raise InputError("Reading SMILES needs RDKit: install `lapwave[chem]`.")
