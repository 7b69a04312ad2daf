from types import SimpleNamespace

import numpy as np

from lapwave.reproduce import nci1


def test_each_graph_is_tested_once_and_never_in_a_fold_that_learns_from_it(monkeypatch):
    splits = []

    def fit(self, graphs, xs, y, split):
        splits.append(split)
        return SimpleNamespace(summary_={"test": 0.75, "baselines": {"no edges": {"test": 0.5}}})

    monkeypatch.setattr(nci1.GraphClassifier, "fit", fit)
    monkeypatch.setattr(
        nci1, "_loaded", lambda _: SimpleNamespace(graphs=None, features=None, labels=np.arange(200) % 2)
    )
    assert [nci1.fold_scores.__wrapped__("toy", seed) for seed in range(10)] == [{"edges": 75, "no edges": 50}] * 10
    assert all(sorted(np.concatenate(split)) == list(range(200)) for split in splits)
    assert sorted(np.concatenate([test for _, _, test in splits])) == list(range(200))
