"""Scores, time and memory of the default command on several tables, dated edges and kinds of node.

    python benchmarks/accuracy/tables.py [--seed N] [NAME ...]

LAPWAVE_DATA holds the public sets. `payments-N` and `churn-N` are made up, with N rows in three tables.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

DATA = Path(os.environ.get("LAPWAVE_DATA", "."))
PUBLIC = {
    "f1-dnf": ["--tables", DATA / "f1_ergast", "--labels", DATA / "f1_tasks/driver-dnf.csv", "--target", "target"],
    "f1-position": [
        *("--tables", DATA / "f1_ergast"),
        *("--labels", DATA / "f1_tasks/driver-position.csv", "--target", "target"),
    ],
    "dblp": ["--dataset", DATA / "hgb_dblp/DBLP.zip"],
    "imdb": ["--dataset", DATA / "hgb_imdb/IMDB.zip"],
}


def train(name: str, arguments: list, folder: Path, seed: int) -> pl.DataFrame:
    """Run the command in a process of its own, print its figures, and give its predictions."""
    command = [sys.executable, "-m", "lapwave", "train", *arguments, "--seed", seed, "--out", folder / "run", "--json"]
    started = time.perf_counter()
    with (folder / "said").open("w") as said:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=said)
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "said").read_text())
    summary = json.loads(printed)
    scores = ", ".join(f"{metric} {score:.4f}" for metric, score in summary["scores"]["test"].items() if score)
    effort = f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB"
    effort += f", {len(summary['leaderboard'])} models tried"
    print(f"{name}: {scores}; no graph {summary['baselines']['no graph']['test']:.4f}; {effort}", flush=True)
    return pl.read_csv(folder / "run/predictions.csv")


def bitcoin(folder: Path, seed: int, are_open: bool) -> None:
    """Whether a rating is negative. The last fifth are rated one by one or, if they `are_open`, all at once."""
    columns = ["rater", "rated", "rating", "seconds"]
    ratings = pl.read_csv(DATA / "bitcoin_otc/soc-sign-bitcoinotc.csv.gz", has_header=False, new_columns=columns)
    ratings = ratings.sort("seconds").with_columns(negative=(pl.col("rating") < 0).cast(pl.Int64))
    truth = ratings["negative"].to_numpy()
    first = int(0.8 * len(ratings))
    if are_open:
        ratings = ratings.with_columns(pl.when(pl.int_range(pl.len()) < first).then(pl.col("rating", "negative")))
    ratings.drop("rating").write_csv(folder / "ratings.csv")
    arguments = ["--edges", folder / "ratings.csv", "--target", "negative", "--time", "seconds"]
    ours = train("bitcoin", arguments, folder, seed)["probability_1"].to_numpy()

    # The rival also knows the sizes of the earlier ratings, and learns from the validation rows too.
    x = past_means_and_counts(ratings)
    rival = HistGradientBoostingClassifier(random_state=seed).fit(x[:first], truth[:first]).predict_proba(x)[:, 1]
    ours, rival = (average_precision_score(truth[first:], each[first:]) for each in (ours, rival))
    print(f"  average precision {ours:.4f}; trees on past means and counts {rival:.4f}")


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*PUBLIC, "bitcoin", "bitcoin-open", "payments-1000000"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.names:
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            if name.startswith("bitcoin"):
                bitcoin(folder, options.seed, name.endswith("open"))
            else:
                task, _, rows = name.partition("-")
                train(name, PUBLIC.get(name) or made_up(task, int(rows), folder), folder, options.seed)


if __name__ == "__main__":
    main()
