"""How often the default search says that the graph helped, on tasks whose edges are random.

    python -m benchmarks.accuracy.verdicts [--first 0] [--tasks 40]

A 95% interval is wrong in that direction once in forty.
"""

import argparse
from collections import Counter

import numpy as np
from sklearn.datasets import load_digits, make_classification, make_friedman1

import lapwave as lw
from benchmarks.accuracy.output import print_table, progress

KINDS = ("product", "digits", "teacher", "sphere", "linear", "clusters", "friedman", "waves")


def make_task(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Features and a target. All but "linear" and "friedman" suit a neural network better than trees."""
    count = int(rng.integers(800, 2000))
    x = rng.normal(size=(count, int(rng.integers(8, 24))))
    a, b = rng.normal(size=(2, x.shape[1])) / np.sqrt(x.shape[1])
    seed = int(rng.integers(2**31))
    match kind:
        case "product":
            return x, (x @ a) * (x @ b) > 0
        case "digits":
            return load_digits(return_X_y=True)
        case "teacher":
            return x, (np.tanh(x @ rng.normal(size=(x.shape[1], 8)) / 2) @ rng.normal(size=(8, 4))).argmax(1)
        case "sphere":
            return x, np.square(x).sum(1) > x.shape[1] - 0.7
        case "linear":
            return x, x @ a + 0.5 * rng.normal(size=count) > 0
        case "clusters":
            return make_classification(count, 20, n_informative=10, n_classes=3, random_state=seed)
        case "friedman":
            return make_friedman1(count, noise=1.0, random_state=seed)
    return x, np.sin(2 * x @ a) + (x @ b) ** 2 + 0.1 * rng.normal(size=count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--tasks", type=int, default=40)
    arguments = parser.parse_args()
    outcomes: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.tasks):
        rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
        x, y = make_task(kind, rng)
        edges = [1, len(x) // 10, len(x), 4 * len(x), 10 * len(x)][seed % 5]
        g = lw.Graph.from_edges(*rng.integers(len(x), size=(2, edges)), num_nodes=len(x))
        estimator = lw.NodeRegressor if y.dtype == float else lw.NodeClassifier
        verdict = estimator(seed=seed).fit(g, x, y).summary_["verdict"]
        outcomes[verdict.partition(":")[0]] += 1
        progress(f"{seed}, {kind}, {len(x)} nodes, {edges} edges. {verdict}")
    print_table({"Verdict": verdict, "Tasks": str(count)} for verdict, count in outcomes.most_common())


if __name__ == "__main__":
    main()
