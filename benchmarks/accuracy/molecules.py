"""Our defaults on the scaffold splits of OGB, beside a forest and boosted trees on all that RDKit gives.

Run as `python -m benchmarks.accuracy.molecules DATA_FOLDER [esol lipo bbbp] [--seeds 0 1]`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from sklearn import ensemble
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import lapwave as lw

PARTS = {"train": "train", "valid": "validation", "test": "test"}


def load(folder: Path, name: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """SMILES, targets and parts."""
    if name == "lipo":
        table = pl.read_csv(folder / "moleculenet_lipo/Lipophilicity.csv")
        parts = pl.read_csv(folder / "moleculenet_lipo/scaffold.csv").sort("row")["split"].replace(PARTS)
        return table["smiles"].to_list(), table["exp"].to_numpy(), parts.to_numpy()
    root = folder / f"ogbg_mol{name}"
    table = pl.read_csv(next(root.rglob("mol.csv*")))
    split = np.empty(len(table), object)
    for file, part in PARTS.items():
        split[pl.read_csv(next(root.rglob(f"scaffold/{file}.csv*")), has_header=False).to_series()] = part
    return table["smiles"].to_list(), table.to_series().to_numpy(), split


def rdkit_rows(smiles: list[str]) -> np.ndarray:
    counts = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    with rdBase.BlockLogs():
        molecules = [Chem.MolFromSmiles(each.strip()) for each in smiles]
        rows = [[*Descriptors.CalcMolDescriptors(m).values(), *counts.GetCountFingerprintAsNumPy(m)] for m in molecules]
    return np.nan_to_num(np.array(rows, float)).clip(-1e30, 1e30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["esol", "lipo", "bbbp"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--peers-only", action="store_true")
    given = parser.parse_args()
    for name in given.names:
        smiles, y, split = load(given.folder, name)
        rows, train, test = rdkit_rows(smiles), split == "train", split == "test"
        kind, score = ("Classifier", roc_auc_score) if name == "bbbp" else ("Regressor", root_mean_squared_error)
        for seed in given.seeds:
            scores = {}
            for family, options in ("RandomForest", {"n_estimators": 300}), ("HistGradientBoosting", {"max_iter": 300}):
                model = getattr(ensemble, family + kind)(max_features=0.3, random_state=seed, **options)
                model.fit(rows[train], y[train])
                guesses = model.predict_proba(rows[test])[:, 1] if name == "bbbp" else model.predict(rows[test])
                scores[family] = score(y[test], guesses)
            started = time.process_time()
            if not given.peers_only:
                ours = getattr(lw, f"Graph{kind}")(seed=seed).fit(smiles, y, split=split)
                scores["lapwave"] = score(y[test], ours.predictions_[test, -1])
            figures = ", ".join(f"{method} {value:.3f}" for method, value in scores.items())
            print(
                f"{name}, seed {seed}: {figures}; {time.process_time() - started:.0f} s of processor time", flush=True
            )


if __name__ == "__main__":
    main()
