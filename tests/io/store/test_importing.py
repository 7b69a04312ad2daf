import gzip
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from lapwave import Graph, InputError, open_store
from lapwave.data.dataset import EDGE
from lapwave.data.inputs import Inputs
from lapwave.data.rules import Rules
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source
from lapwave.io.store import import_tables

CSV = Files(Path("edges.csv"), Path("nodes.csv"))
CPU = torch.device("cpu")


def as_json(value):
    return json.dumps(value, default=np.ndarray.tolist, sort_keys=True)


def dense(values):
    return values if isinstance(values, torch.Tensor) else values.to_dense()


def same_as_in_memory(files=CSV, rules=None, **options):
    """Import, and compare all that the store holds with what the same tables give in memory."""
    rules, options = rules or Rules(), {"target": ["team"], "split": "part"} | options
    import_tables(Source(files, rules, **options), Path("store"), overwrite=True)
    store, tables = open_store("store"), read_graph_tables(Source(files, rules, **options))
    graph = Graph.from_edges(
        *tables.relations[EDGE].ends, tables.relations[EDGE].weights, len(tables.ids), rules.directed
    )
    assert (store.graph.num_edges, store.graph.directed) == (graph.num_edges, graph.directed)
    assert torch.equal(store.graph.incoming().to_dense(), graph.incoming().to_dense())
    assert torch.equal(store.graph.degrees, graph.degrees)
    assert store.ids.to_list() == tables.ids and store.dataset.rows.ids.equals(tables.rows.ids, check_names=True)
    np.testing.assert_array_equal(store.dataset.rows.numbers, tables.rows.numbers)
    np.testing.assert_array_equal(store.labels, tables.cases.labels)
    np.testing.assert_array_equal(store.split, tables.cases.split)
    assert store.target_type == tables.cases.target_type
    assert as_json(asdict(store.dataset.rules)) == as_json(asdict(tables.rules))
    assert sorted(store.notes) == sorted(map(str, tables.notes))
    if tables.features:
        inputs = Inputs.fit(graph, tables.features, tables.ids)
        assert as_json(Inputs.fit(store.graph, store.features, tables.ids).state()) == as_json(inputs.state())
        scaled, x = inputs.transform(graph, tables.features, tables.ids, CPU)
        stored_scaled, stored_x = inputs.transform(store.graph, store.features, tables.ids, CPU)
        assert type(stored_x) is type(x) and torch.equal(dense(stored_x), dense(x))
        assert torch.equal(stored_scaled.incoming().to_dense(), scaled.incoming().to_dense())
        assert len(store.features.names) == x.shape[1]
    return store


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("ignore", [[], ["weight"]])
def test_graph_and_features(tables, directed, ignore):
    store = same_as_in_memory(rules=Rules(directed=directed), ignore=ignore)
    assert (store.features.inputs.weight_unit == 1) == bool(ignore)


@pytest.mark.parametrize("rule", ["add", "drop"])
def test_unknown_ids(tables, rule):
    tables[1].slice(30).write_csv("nodes.csv")
    store = same_as_in_memory(rules=Rules(unknown_ids=rule))
    assert store.graph.num_nodes == {"add": 120, "drop": 90}[rule]


def test_parquet_and_json_lines(tables):
    tables[0].write_parquet("[edges].parquet")
    tables[1].write_parquet("nodes.parquet")
    tables[1].write_ndjson("nodes.jsonl")
    same_as_in_memory(Files(Path("[edges].parquet"), Path("nodes.parquet")))
    same_as_in_memory(replace(CSV, nodes=Path("nodes.jsonl")))


def test_files_as_people_save_them(tables):
    edges, nodes = tables
    lines = edges.write_csv(separator="\t", include_header=False).splitlines()
    lines[300:300] = ["", "# the second day", *[""] * 2000]
    Path("edges.txt.gz").write_bytes(gzip.compress("\r".join(["# friends", *lines]).encode()))
    text = nodes.write_csv(separator=";", decimal_comma=True)
    copies = nodes.head(2).write_csv(separator=";", decimal_comma=True)
    Path("nodes.csv").write_text(f"Members\n\n{text}{copies}1,5;short\nTotal;;;;;;", "utf-16", newline="\r\n")
    store = same_as_in_memory(replace(CSV, edges=Path("edges.txt.gz")), Rules(weight="3"))
    assert json.loads(Path("store/store.json").read_text())["store"]["counts"]["listed"] == 700
    assert store.graph.num_nodes == 121


def test_sparse_features_stay_sparse(tables):
    ids = tables[1]["user"]
    Path("words.json").write_text(json.dumps({node: [row, row // 2] for row, node in enumerate(ids)}))
    store = same_as_in_memory(replace(CSV, features=Path("words.json")))
    assert not isinstance(store.features.values, np.ndarray)
    assert not store.features.matrix.indices.flags.owndata


def test_other_targets_and_no_features(tables):
    assert same_as_in_memory(target=["views"]).target_type == "quantity"
    flags = {"a": pl.col("age") > 40, "b": pl.col("views") > 50}
    tables[1].select("user", **flags).write_csv("nodes.csv")
    store = same_as_in_memory(target=["a", "b"], split=None)
    assert store.labels.columns == ["a", "b"] and store.features is None


def test_order_of_rows_makes_no_difference(tables):
    def checksums():
        import_tables(Source(CSV, Rules(), target=["team"]), Path("store"), overwrite=True)
        return json.loads(Path("store/store.json").read_text())["store"]["files"]

    before = checksums()
    for table, name in zip(tables, ("edges.csv", "nodes.csv"), strict=True):
        table.reverse().write_csv(name)
    assert [name for name, checksum in checksums().items() if checksum != before[name]] == ["ids.parquet"]


@pytest.mark.parametrize(
    ("file", "row", "message"),
    [
        ("edges.csv", b"u1,nobody,1", r"line 702: node 'nobody' is not in nodes.csv \(at least 1 edge"),
        ("edges.csv", b"u1,,1", "line 702: column 'to' is empty"),
        ("edges.csv", b"u1,u2,-1", "line 702: column 'weight' holds '-1'"),
        ("edges.csv", b"u1,u2,1,2", "line 702 has 4 cells, but line 1 has 3"),
        ("edges.csv", b"u1,\xff,1", "line 702 is not utf-8"),
        ("edges.csv", b'u1,"u2,1\n' + b"u1,u2,1\n" * 900, "line 702 opens a quote"),
        ("nodes.csv", b"1,u5,30,,Oslo,red,test", r"column 'user' holds 'u5', as line \d+ does"),
        ("nodes.csv", b"1,,30,,Oslo,red,test", "each node needs an id"),
        ("nodes.csv", b"1,new,30,,Oslo,red,later", "A split holds"),
    ],
    ids=range(9),
)
def test_a_fault_in_a_late_piece_is_named_and_leaves_nothing(tables, file, row, message):
    Path(file).write_bytes(Path(file).read_bytes() + row + b"\n")
    with pytest.raises(InputError, match=message):
        import_tables(Source(CSV, Rules(), target=["team"], split="part"), Path("store"))
    assert not Path("store").exists()


def test_rows_that_differ_only_in_a_feature_are_no_copies(tables):
    pl.concat([tables[1], tables[1].head(1).with_columns(joined=pl.lit("31/03/2024"))]).write_csv("nodes.csv")
    with pytest.raises(InputError, match="Give each node one row"):
        import_tables(Source(CSV), Path("store"))


def test_a_column_that_seemed_to_be_a_margin(tables):
    Path("edges.csv").write_text("from,to,\n" + "u1,u2,\n" * 500 + "u1,u3,7\n")
    with pytest.raises(InputError, match="line 502 has a value in column 3"):
        import_tables(Source(CSV), Path("store"))
