"""Our defaults on OGB's scaffold splits, beside Chemprop's, and a forest and boosted trees on all that RDKit gives.

Run as `python -m benchmarks.accuracy.molecules DATA_FOLDER [esol lipo bbbp] [--seeds 0 1] [--methods lapwave]`.
For Chemprop, install it in an environment of its own, and add `--methods chemprop --chemprop ENVIRONMENT/bin/chemprop`.

All learn from the training part alone. The validation part chooses our blend, and Chemprop's epoch.
"""

import argparse
import os
import subprocess
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from sklearn import ensemble
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import lapwave as lw

PARTS = {"train": "train", "valid": "validation", "test": "test"}


class Molecules(NamedTuple):
    smiles: tuple[str, ...]
    y: np.ndarray
    split: np.ndarray

    @property
    def kind(self) -> str:
        return "Classifier" if len(np.unique(self.y)) == 2 else "Regressor"


def load(folder: Path, name: str) -> Molecules:
    if name == "lipo":
        table = pl.read_csv(folder / "moleculenet_lipo/Lipophilicity.csv")
        parts = pl.read_csv(folder / "moleculenet_lipo/scaffold.csv").sort("row")["split"].replace(PARTS)
        return Molecules(tuple(table["smiles"]), table["exp"].to_numpy(), parts.to_numpy())
    root = folder / f"ogbg_mol{name}"
    table = pl.read_csv(next(root.rglob("mol.csv*")))
    split = np.empty(len(table), object)
    for file, part in PARTS.items():
        split[pl.read_csv(next(root.rglob(f"scaffold/{file}.csv*")), has_header=False).to_series()] = part
    return Molecules(tuple(table["smiles"].str.strip_chars()), table.to_series().to_numpy(), split)


@cache
def rdkit_rows(smiles: tuple[str, ...]) -> np.ndarray:
    counts = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    with rdBase.BlockLogs():
        molecules = [Chem.MolFromSmiles(each) for each in smiles]
        rows = [[*Descriptors.CalcMolDescriptors(m).values(), *counts.GetCountFingerprintAsNumPy(m)] for m in molecules]
    return np.nan_to_num(np.array(rows, float)).clip(-1e30, 1e30)


def trees(family: str, data: Molecules, seed: int, **options: int) -> np.ndarray:
    rows = rdkit_rows(data.smiles)
    is_test = data.split == "test"
    model = getattr(ensemble, family + data.kind)(max_features=0.3, random_state=seed, **options)
    model.fit(rows[data.split == "train"], data.y[data.split == "train"])
    return model.predict_proba(rows[is_test])[:, 1] if data.kind == "Classifier" else model.predict(rows[is_test])


def chemprop(command: str, data: Molecules, seed: int) -> np.ndarray:
    task = "classification" if data.kind == "Classifier" else "regression"
    parts = pl.Series(data.split.tolist()).replace("validation", "val")
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame({"smiles": data.smiles, "y": data.y, "part": parts}).write_csv(f"{folder}/data.csv")
        options = f"-i data.csv -o run -t {task} --target-columns y --splits-column part --pytorch-seed {seed}"
        subprocess.run([command, "train", *options.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return pl.read_csv(f"{folder}/run/model_0/test_predictions.csv")["y"].to_numpy()


def ours(data: Molecules, seed: int) -> np.ndarray:
    model = getattr(lw, f"Graph{data.kind}")(seed=seed).fit(data.smiles, data.y, split=data.split)
    return model.predictions_[data.split == "test", -1]


def processor_seconds() -> float:
    """Of this process and its children."""
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["esol", "lipo", "bbbp"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--methods", nargs="+", default=["lapwave", "forest", "boosted"])
    parser.add_argument("--chemprop", default="chemprop", help="its command")
    given = parser.parse_args()
    methods = {
        "lapwave": ours,
        "forest": partial(trees, "RandomForest", n_estimators=300),
        "boosted": partial(trees, "HistGradientBoosting", max_iter=300),
        "chemprop": partial(chemprop, given.chemprop),
    }
    for name in given.names:
        data = load(given.folder, name)
        score = roc_auc_score if data.kind == "Classifier" else root_mean_squared_error
        for method in given.methods:
            scores = []
            for seed in given.seeds:
                started = time.perf_counter()
                spent = processor_seconds()
                scores.append(score(data.y[data.split == "test"], methods[method](data, seed)))
                times = f"{time.perf_counter() - started:.0f} s, {processor_seconds() - spent:.0f} s of processor time"
                print(f"{name}, {method}, seed {seed}: {scores[-1]:.3f} in {times}", flush=True)
            print(f"{name}, {method}: {np.mean(scores):.3f} ± {np.std(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
