"""Scores, time and memory of the default command on several tables, dated edges and kinds of node.

    python -m benchmarks.accuracy.tables [--seed N] [NAME ...]

LAPWAVE_DATA holds the public sets. `payments-N` and `churn-N` are made up, with N rows in three tables.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from benchmarks.accuracy.folder import data_folder
from benchmarks.accuracy.output import Row, print_table, progress
from lapwave.data.metrics import format_score, metric_name

# The title, and the score that others report.
PUBLIC = {
    "f1-dnf": ("Formula One: fails to finish", "roc_auc"),
    "f1-position": ("Formula One: position", "mae"),
    "dblp": ("DBLP", "accuracy"),
    "imdb": ("IMDB", "micro_f1"),
}
BITCOIN = {"bitcoin": "Bitcoin OTC, one by one", "bitcoin-open": "Bitcoin OTC, all at once"}


class Run(NamedTuple):
    summary: dict[str, Any]
    processor_seconds: float
    peak_gigabytes: float

    def scores(self, metric: str) -> Row:
        """On the run's own test."""
        blind = self.summary["baselines"]["no graph"]["scores"]["test"][metric]
        return compared(metric, self.summary["scores"]["test"][metric], blind, "no graph")

    def memory(self) -> Row:
        return {"GB": f"{self.peak_gigabytes:.1f}"}

    def costs(self) -> Row:
        return {"Processor seconds": f"{self.processor_seconds:.0f}"} | self.memory()


def compared(metric: str, ours: float, theirs: float, baseline: str) -> Row:
    return {
        "Score": metric_name(metric),
        "lapwave": format_score(metric, ours),
        "Baseline": f"{format_score(metric, theirs)}, {baseline}",
    }


def train(arguments: list, folder: Path, seed: int) -> Run:
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "lapwave", "train", *arguments, "--seed", seed, "--out", folder / "run", "--json"]
    with (folder / "said").open("w") as said:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=said)
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "said").read_text())
    run = Run(json.loads(printed), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)
    progress(f"{len(run.summary['leaderboard'])} models were tried in {run.processor_seconds:.0f} processor s.")
    return run


def public(name: str, data: Path) -> list:
    if name.startswith("f1-"):
        labels = data / f"f1_tasks/driver-{name.removeprefix('f1-')}.csv"
        return ["--tables", data / "f1_ergast", "--labels", labels, "--target", "target"]
    return ["--dataset", data / f"hgb_{name}/{name.upper()}.zip"]


def bitcoin(title: str, folder: Path, seed: int, are_open: bool) -> Iterator[Row]:
    """Whether a rating is negative. The last fifth are rated one by one or, if they `are_open`, all at once."""
    columns = ["rater", "rated", "rating", "seconds"]
    file = data_folder() / "bitcoin_otc/soc-sign-bitcoinotc.csv.gz"
    ratings = pl.read_csv(file, has_header=False, new_columns=columns)
    ratings = ratings.sort("seconds").with_columns(negative=(pl.col("rating") < 0).cast(pl.Int64))
    truth = ratings["negative"].to_numpy()
    first = int(0.8 * len(ratings))
    if are_open:
        ratings = ratings.with_columns(pl.when(pl.int_range(pl.len()) < first).then(pl.col("rating", "negative")))
    ratings.drop("rating").write_csv(folder / "ratings.csv")
    arguments = ["--edges", folder / "ratings.csv", "--target", "negative", "--time", "seconds"]
    run = train(arguments, folder, seed)
    ours = pl.read_csv(folder / "run/predictions.csv")["probability_1"].to_numpy()

    # The rival also knows the sizes of the earlier ratings, and learns from the validation rows too.
    x = past_means_and_counts(ratings)
    rival = HistGradientBoostingClassifier(random_state=seed).fit(x[:first], truth[:first]).predict_proba(x)[:, 1]
    ours, rival = (average_precision_score(truth[first:], each[first:]) for each in (ours, rival))
    yield {"Data": title} | compared("average_precision", ours, rival, "trees") | run.costs()
    if are_open:
        yield {"Data": "The same run, on its own earlier test"} | run.scores("average_precision")


def past_means_and_counts(ratings: pl.DataFrame) -> np.ndarray:
    """For each end of each rating, what that user gave and got before."""
    figures = []
    for role in ("rater", "rated"):
        rows = pl.col("rating").cum_count().over(role)
        means = [(pl.col(name).fill_null(0).cum_sum().over(role) / rows).alias(name) for name in ("rating", "negative")]
        past = ratings.select("seconds", *means, user=role, rows=rows)
        for end in ("rater", "rated"):
            asked = ratings.select("seconds", user=end)
            found = asked.join_asof(past, on="seconds", by="user", allow_exact_matches=False, check_sortedness=False)
            figures.append(found.drop("seconds", "user").to_numpy())
    return np.hstack(figures)


def made_up(task: str, rows: int, folder: Path) -> list:
    """Customers, merchants and payments. Fraud comes in bursts at a merchant, and customers fade before they leave."""
    rng = np.random.default_rng(0)
    customers, merchants = rows // 20, rows // 200
    size = rows - customers - merchants
    start = np.datetime64("2023-01-01", "ms")
    day = np.timedelta64(86_400_000, "ms")
    usual = rng.normal(3, 1, customers)
    leaves = rng.uniform(100, 1500, customers).clip(max=730)
    payer = rng.choice(customers, size, p=leaves / leaves.sum())
    payee = rng.integers(merchants, size=size)
    days = rng.random(size) * leaves[payer]
    is_fraud = rng.random(size) < 0.005 + 0.4 * (abs(days - rng.uniform(0, 730, merchants)[payee]) < 20)
    tables = {
        "customers": {
            "customer_id": np.arange(customers),
            "joined": start - rng.integers(1000, size=customers) * day,
            "plan": rng.choice(["free", "plus", "pro"], customers),
        },
        "merchants": {
            "merchant_id": np.arange(merchants),
            "opened": start - rng.integers(1000, size=merchants) * day,
            "trade": rng.choice(list("abcdefghij"), merchants),
        },
        "payments": {
            "payment_id": np.arange(size),
            "customer_id": payer,
            "merchant_id": payee,
            "paid_at": start + days * day,
            "amount": rng.lognormal(usual[payer] + is_fraud, 0.7).round(2),
            "channel": rng.choice(["web", "app", "till"], size),
            "fraud": is_fraud.astype(int),
        },
    }
    (folder / "tables").mkdir()
    for name, columns in tables.items():
        pl.DataFrame(columns).write_csv(folder / "tables" / f"{name}.csv")
    if task == "payments":
        return ["--tables", folder / "tables", "--target", "fraud"]
    customer = np.tile(np.arange(customers), 5)
    dates = np.arange(270, 631, 90).repeat(customers)
    labels = {"customer_id": customer, "date": start + dates * day, "gone": leaves[customer] < dates + 90}
    pl.DataFrame(labels).write_csv(folder / "labels.csv")
    return ["--tables", folder / "tables", "--labels", folder / "labels.csv", "--target", "gone"]


def measure(name: str, seed: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        if name in BITCOIN:
            yield from bitcoin(BITCOIN[name], folder, seed, name.endswith("open"))
        elif name in PUBLIC:
            title, metric = PUBLIC[name]
            run = train(public(name, data_folder()), folder, seed)
            yield {"Data": title} | run.scores(metric) | run.costs()
        else:
            task, _, rows = name.partition("-")
            run = train(made_up(task, int(rows), folder), folder, seed)
            yield {"Data": f"{task.capitalize()}, {int(rows):,} rows"} | run.scores("roc_auc") | run.memory()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*PUBLIC, *BITCOIN])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_table(row for name in options.names for row in measure(name, options.seed))


if __name__ == "__main__":
    main()
