"""Our defaults on OGB's scaffold splits, beside Chemprop's, and a forest and boosted trees on all that RDKit gives.

    python -m benchmarks.accuracy.molecules [esol lipo bbbp] [--seeds 0 1] [--methods lapwave] [--chemprop COMMAND]

LAPWAVE_DATA holds the public sets. Install Chemprop in an environment of its own, and put its command on the PATH or
name it with --chemprop.

All learn from the training part alone. The validation part chooses our blend, and Chemprop's epoch.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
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
from benchmarks.accuracy.folder import data_folder
from benchmarks.accuracy.output import Row, print_table, progress

PARTS = {"train": "train", "valid": "validation", "test": "test"}
TITLES = {"esol": "ESOL", "lipo": "Lipophilicity", "bbbp": "BBBP"}
HEADINGS = {"lapwave": "lapwave", "chemprop": "Chemprop", "forest": "Random forest", "boosted": "Boosted trees"}
# These also show their spread and their time. The trees share their descriptors, so they have no time of their own.
COMPARED = ("lapwave", "chemprop")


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


def row(name: str, methods: dict[str, Callable[[Molecules, int], np.ndarray]], seeds: list[int]) -> Row:
    data = load(data_folder(), name)
    metric, score = ("ROC AUC", roc_auc_score) if data.kind == "Classifier" else ("RMSE", root_mean_squared_error)
    cells = {"Data": TITLES.get(name, name), "Score": metric}
    times = {}
    for method, predict in methods.items():
        heading = HEADINGS[method]
        started = processor_seconds()
        scores = []
        for seed in seeds:
            scores.append(score(data.y[data.split == "test"], predict(data, seed)))
            progress(f"{name}, {method}, seed {seed}: {scores[-1]:.3f}")
        cells[heading] = f"{np.mean(scores):.3f}"
        if method in COMPARED:
            cells[heading] += f" ± {np.std(scores):.3f}"
            times[f"{heading}, processor seconds"] = f"{(processor_seconds() - started) / len(seeds):.0f}"
    return cells | times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=TITLES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--methods", nargs="+", choices=HEADINGS, default=HEADINGS)
    parser.add_argument("--chemprop", default="chemprop", help="its command")
    given = parser.parse_args()
    if "chemprop" in given.methods and not shutil.which(given.chemprop):
        parser.error(f"There is no command {given.chemprop}. Name it with --chemprop, or leave it out of --methods.")
    methods = {
        "lapwave": ours,
        "chemprop": partial(chemprop, given.chemprop),
        "forest": partial(trees, "RandomForest", n_estimators=300),
        "boosted": partial(trees, "HistGradientBoosting", max_iter=300),
    }
    chosen = {method: methods[method] for method in given.methods}
    print_table(row(name, chosen, given.seeds) for name in given.names)


if __name__ == "__main__":
    main()
