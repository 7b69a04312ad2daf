from pathlib import Path

import numpy as np
import pytest

from lapwave import Graph, NodeClassifier, open_store
from lapwave.data.dataset import EDGE
from lapwave.data.rules import Rules
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source
from lapwave.io.store import import_tables


@pytest.mark.parametrize("ignore", [[], ["weight"]])
def test_sampled_training_derives_nothing_the_size_of_the_edges(tables, ignore):
    files, options = Files(Path("edges.csv"), Path("nodes.csv")), {"target": ["team"], "ignore": ignore}
    import_tables(Source(files, Rules(), **options), Path("store"))
    store, read = open_store("store"), read_graph_tables(Source(files, Rules(), **options))
    model = NodeClassifier("sage", hidden=16, epochs=1, batch_size=32, device="cpu")
    stored = model.fit(store.graph, store.features, store.labels, ids=store.ids).predict_proba(
        store.graph, store.features
    )

    scaled = store.features.scaled_graph
    for owner in scaled, scaled.incoming(), scaled.incoming().pattern:
        for value in owner._derived.values():
            assert isinstance(value, float | None) or value.numel() <= scaled.num_nodes
    graph = Graph.from_edges(*read.relations[EDGE].ends, read.relations[EDGE].weights, len(read.ids))
    direct = model.fit(graph, read.features, read.cases.labels).predict_proba(graph, read.features)
    np.testing.assert_allclose(stored, direct, atol=1e-5)


def test_a_write_to_the_features_is_refused(tables):
    import_tables(Source(Files(Path("edges.csv"), Path("nodes.csv"))), Path("store"))
    features = open_store("store").features.values
    with pytest.raises(ValueError, match="read-only"):
        features *= 2
