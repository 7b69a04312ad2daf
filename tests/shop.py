"""A small shop's tables, in which customers who have bought little of late stop buying."""

import numpy as np
import polars as pl

START = np.datetime64("2023-01-01", "D")


def shop(customers=60, orders=900, seed=0):
    """The tables by name, and labels at five dates."""
    rng = np.random.default_rng(seed)
    buyer = rng.choice(customers, orders, p=rng.dirichlet(np.full(customers, 2.0)))
    day = rng.integers(400, size=orders)
    order = rng.integers(orders, size=2 * orders)
    product = rng.integers(40, size=2 * orders)
    tables = {
        "customers": pl.DataFrame(
            {
                "customer_id": np.arange(customers) + 1,
                "born": np.datetime64("1960-01-01") + rng.integers(12000, size=customers),
                "Plan": rng.choice(["free", "pro"], customers),
            }
        ),
        "orders": pl.DataFrame(
            {
                "id": np.arange(orders) + 1,
                "customer_id": buyer + 1,
                "placed": START + day,
                "amount": rng.lognormal(3, 1, orders).round(2),
            }
        ),
        "items": pl.DataFrame(
            {"order_id": order + 1, "sku": [f"P{each}" for each in product], "quantity": rng.integers(1, 5, 2 * orders)}
        ),
        "products": pl.DataFrame({"code": [f"P{each}" for each in range(40)], "aisle": ["toys", "food"] * 20}),
    }
    rows = []
    for when in range(200, 401, 50):
        recent = np.bincount(buyer[(when - 60 <= day) & (day < when)], minlength=customers)
        gone = recent + 0.5 * rng.normal(size=customers) < np.median(recent)
        dates = np.full(customers, START + when)
        rows.append(pl.DataFrame({"customer_id": np.arange(customers) + 1, "date": dates, "gone": gone.astype(int)}))
    return tables, pl.concat(rows)


def write_shop(folder, **sizes):
    tables, labels = shop(**sizes)
    (folder / "shop").mkdir()
    for name, frame in tables.items():
        frame.write_csv(folder / "shop" / f"{name}.csv")
    labels.write_csv(folder / "labels.csv")
    return tables, labels
