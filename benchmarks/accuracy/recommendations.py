"""Recall@20 and NDCG@20 of recommenders, with defaults, and the time to fit and to make all users' lists.

    python -m benchmarks.accuracy.recommendations [NAME ...] [--methods lapwave ease als] [--seed 0]
    python -m benchmarks.accuracy.recommendations --scaling

LAPWAVE_DATA holds the public sets. A NAME is one of TITLES, or a file. The files in RATINGS, and any other, have no
header and rows of user, item and rating, as MovieLens's u.data has; a fifth of them, at random, are the test.
No method sees the test, and all lists are scored here. The peers are tuned on a tenth of the training pairs, and
ALS's time is that of the last fit alone. `als` needs `implicit`.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import lapwave as lw
from benchmarks.accuracy.folder import data_folder
from benchmarks.accuracy.output import Row, print_table, progress

TOP = 20
TUNED_USERS = 4000
TITLES = {
    "gowalla": "Gowalla",
    "lastfm": "LastFM",
    "movielens": "MovieLens 100K",
    "filmtrust": "FilmTrust",
    "jester": "Jester, a sample",
}
RATINGS = {"movielens": "movielens_100k/u.data", "filmtrust": "filmtrust/ratings.txt", "jester": "jester/ratings.txt"}
HEADINGS = {"lapwave": "lapwave", "ease": "EASE", "als": "ALS"}
# Tuning EASE inverts 17 dense matrices of items × items.
MOST_EASE_ITEMS = 10_000
SCALING_SIZES = 1200, 12_000
# A method takes the training matrix and some users, and gives their lists.
Method = Callable[[sp.csr_array, np.ndarray], np.ndarray]


def read(data: Path, name: str, seed: int) -> tuple[sp.csr_array, sp.csr_array]:
    """The training and the test pairs. As published, LastFM's validation pairs are unknown; "lastfm-all" knows them."""
    if name == "gowalla":
        train, test = (sp.load_npz(data / f"gowalla/gowalla_{part}.npz") for part in ("train", "test"))
        return sp.csr_array(train), sp.csr_array(test)
    if name.startswith("lastfm"):
        names = "train", "valid", "test"
        train, valid, test = ((data / f"lastfm_lightgcnpp/{part}.txt").read_text().splitlines() for part in names)
        files = train if name == "lastfm" else train + valid, test
        parts = [[(user, item) for user, *items in map(str.split, lines) for item in items] for lines in files]
        train, test = (np.array(pairs, int) for pairs in parts)
        return tuple(sp.csr_array((np.ones(len(each)), each.T), (1885, 17388)) for each in (train, test))
    users, items, ratings = np.loadtxt(
        data / RATINGS[name] if name in RATINGS else name, usecols=(0, 1, 2), unpack=True
    )
    ends = [np.unique(ids, return_inverse=True)[1] for ids in (users, items)]
    # A matrix cannot hold a rating of 0, nor a graph one below it.
    return divide(sp.csr_array((ratings - ratings.min() + 1, ends)), 0.2, seed)


def divide(matrix: sp.csr_array, share: float, seed: int) -> tuple[sp.csr_array, sp.csr_array]:
    pairs = matrix.tocoo()
    is_held = np.random.default_rng([seed, matrix.nnz]).random(pairs.nnz) < share
    parts = ((pairs.data[rows], (pairs.row[rows], pairs.col[rows])) for rows in (~is_held, is_held))
    return tuple(sp.csr_array(part, matrix.shape) for part in parts)


def scores(lists: np.ndarray, wanted: sp.csr_array) -> dict[str, float]:
    gains = 1 / np.log2(np.arange(TOP) + 2)
    found = []
    for items, links in zip(lists, np.split(wanted.indices, wanted.indptr[1:-1]), strict=True):
        if len(links):
            hits = np.isin(items, links)
            found.append((hits.sum() / len(links), gains[hits].sum() / gains[: len(links)].sum()))
    return dict(zip(("recall@20", "ndcg@20"), np.mean(found, axis=0).round(4).tolist(), strict=True))


def lapwave(train: sp.csr_array, users: np.ndarray, seed: int) -> np.ndarray:
    pairs = train.tocoo()
    g = lw.Graph.from_edges(pairs.row, pairs.col + train.shape[0], pairs.data, sum(train.shape))
    model = lw.LinkPredictor(seed=seed, device="cpu").fit(g)
    progress(f"Chose {model.summary_['model']}. {model.summary_['verdict']}")
    return model.predict(g, top=TOP, nodes=users).nodes - train.shape[0]


def ease(train: sp.csr_array, users: np.ndarray, ridge: float) -> np.ndarray:
    """Steck's five lines, in float64."""
    x = (train != 0).astype(float)
    inverse = np.linalg.inv((x.T @ x).toarray() + ridge * np.eye(x.shape[1]))
    found = x[users] @ (np.eye(x.shape[1]) - inverse / inverse.diagonal())
    found[x[users].nonzero()] = -np.inf
    return np.argsort(-found, axis=1)[:, :TOP]


def als(train: sp.csr_array, users: np.ndarray, factors: int, alpha: float, ridge: float) -> np.ndarray:
    from implicit.cpu.als import AlternatingLeastSquares

    x = sp.csr_matrix(train != 0, dtype=np.float32)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    model = AlternatingLeastSquares(factors, ridge, alpha, random_state=0)
    model.fit(x, show_progress=False)
    return model.recommend(users, x[users], TOP)[0]


def tuned(methods: list[Method], train: sp.csr_array, seed: int) -> Method:
    known, hidden = divide(train, 0.1, seed)
    users = np.random.default_rng(seed).permutation(train.shape[0])[:TUNED_USERS]
    return max(methods, key=lambda method: scores(method(known, users), hidden[users])["ndcg@20"])


def choose(name: str, train: sp.csr_array, seed: int) -> partial:
    if name == "ease":
        return tuned([partial(ease, ridge=25 * 2 ** (step / 2)) for step in range(17)], train, seed)
    if name == "als":
        is_dense = train.nnz > 0.005 * np.prod(train.shape)
        sizes, weights = ((32, 128), (1, 3, 10)) if is_dense else ((256,), (20, 60))
        grid = product(sizes, product(weights, (20, 60)))
        return tuned(
            [partial(als, factors=size, alpha=alpha, ridge=ridge) for size, (alpha, ridge) in grid], train, seed
        )
    return partial(lapwave, seed=seed)


def timed(method: Method, train: sp.csr_array) -> tuple[np.ndarray, str]:
    """All users' lists, and the processor seconds that they took."""
    started = time.process_time()
    lists = method(train, np.arange(train.shape[0]))
    seconds = time.process_time() - started
    return lists, f"{seconds:.0f}" if seconds >= 10 else f"{seconds:.1f}"


def tastes(users: int, items: int) -> sp.csr_array:
    """Each user takes about 20 items, mostly from one of 20 genres and by a power law of popularity."""
    rng = np.random.default_rng(0)
    rows = np.arange(users).repeat(20)
    genres = np.where(rng.random(len(rows)) < 0.7, rows % 20, rng.integers(20, size=len(rows)))
    columns = (rng.random(len(rows)) ** 3 * (items // 20)).astype(int) * 20 + genres
    return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), (users, items)).astype(float)


def scaling_rows() -> Iterator[Row]:
    method = partial(lapwave, seed=0)
    timed(method, tastes(200, 200))  # The kernels are compiled.
    for users, items in product(SCALING_SIZES, repeat=2):
        _, seconds = timed(method, tastes(users, items))
        yield {"Users": f"{users:,}", "Items": f"{items:,}", "Processor seconds": seconds}


def row(name: str, methods: list[str], seed: int) -> Row:
    train, test = read(data_folder(), name, seed)
    users, items = train.shape
    cells = {"Data": TITLES.get(name, name), "Users × items": f"{users:,} × {items:,}"}
    times = {}
    for each in methods:
        heading = HEADINGS[each]
        if each == "ease" and items > MOST_EASE_ITEMS:
            cells[heading] = ""
            continue
        method = choose(each, train, seed)
        lists, seconds = timed(method, train)
        cells[heading] = " / ".join(f"{score:.4f}" for score in scores(lists, test).values())
        progress(f"{name}, {each} with {method.keywords}: {cells[heading]} in {seconds} processor s")
        if each != "ease":  # Its time is that of five lines of NumPy, which nobody has tuned.
            times[f"{heading}, processor seconds"] = seconds
    return cells | times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=TITLES)
    parser.add_argument("--methods", nargs="+", choices=HEADINGS, default=HEADINGS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scaling", action="store_true")
    given = parser.parse_args()
    print_table(scaling_rows() if given.scaling else (row(name, given.methods, given.seed) for name in given.names))


if __name__ == "__main__":
    main()
