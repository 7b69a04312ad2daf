import gzip

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from lapwave.data.dataset import EDGE
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source

pytestmark = pytest.mark.usefixtures("command_words")

# The path 0-1-2 with weights 2 and 3, and an isolated node.
MATRIX = sp.csr_array(np.array([[0, 2, 0, 0], [2, 0, 3, 0], [0, 3, 0, 0], [0, 0, 0, 0.0]]))
WRITERS = {".graphml": nx.write_graphml, ".gexf": nx.write_gexf, ".gml": nx.write_gml}


@pytest.fixture
def read(tmp_path):
    def read(name, nodes=None, rules=None, id=None, **choices):
        if nodes:
            (tmp_path / "nodes.csv").write_text(nodes, encoding="utf-8")
        return read_graph_tables(
            Source(Files(tmp_path / name, nodes and tmp_path / "nodes.csv", id=id), rules or Rules(), **choices)
        )

    return read


def people(kind=nx.Graph):
    graph = kind()
    for name, team, age in ("007", "red", 30), ("<b>", "blue", 45), ("张三", "red", 51), ("zoe", "blue", 22):
        graph.add_node(name, team=team, age=age)
    graph.add_edge("007", "<b>", weight=2.5)
    graph.add_edge("<b>", "张三")
    return graph


def edges(tables):
    weights = (
        np.ones(tables.relations[EDGE].ends.shape[1])
        if tables.relations[EDGE].weights is None
        else tables.relations[EDGE].weights
    )
    return sorted(
        (tables.ids[i], tables.ids[j], w) for (i, j), w in zip(tables.relations[EDGE].ends.T, weights, strict=True)
    )


@pytest.mark.parametrize("kind", WRITERS)
def test_a_graph_file_brings_its_nodes_and_their_attributes(read, tmp_path, kind):
    WRITERS[kind](people(), tmp_path / f"g{kind}")
    tables = read(f"g{kind}", target=["team"])
    assert tables.rows.ids.to_list() == ["007", "<b>", "张三", "zoe"]
    assert tables.cases.labels[tables.rows.numbers].tolist() == ["red", "blue", "red", "blue"]
    assert tables.features[0][tables.rows.numbers].to_dict(as_series=False) == {"age": [30, 45, 51, 22]}
    assert edges(tables) == [("007", "<b>", 2.5), ("<b>", "张三", 1)]
    assert edges(read(f"g{kind}", rules=tables.rules)) == edges(tables)


def test_a_node_table_is_joined_to_the_attributes(read, tmp_path):
    nx.write_graphml(people(), tmp_path / "g.graphml.gz")
    tables = read("g.graphml.gz", "y,who\na,张三\nb,007\n,<b>\na,new\n", target=["y"], ignore=["team"])
    assert tables.features[0][tables.rows.numbers].to_dict(as_series=False) == {"age": [51, 30, 45, None]}
    with pytest.raises(InputError, match=r"g\.graphml\.gz, edge 2: node '张三' is not in"):
        read("g.graphml.gz", "y,who\nb,007\n,<b>\n")


def test_direction_is_used_only_when_asked_for(read, tmp_path):
    nx.write_graphml(people(nx.DiGraph), tmp_path / "directed.graphml")
    nx.write_graphml(people(), tmp_path / "undirected.graphml")
    assert any("only with --directed" in note.text for note in read("directed.graphml").notes)
    assert len(edges(read("directed.graphml", rules=Rules(directed=True)))) == 2
    both = edges(read("undirected.graphml", rules=Rules(directed=True)))
    assert both == [("007", "<b>", 2.5), ("<b>", "007", 2.5), ("<b>", "张三", 1), ("张三", "<b>", 1)]


def test_gml_may_lack_labels_and_repeat_edges(read, tmp_path):
    (tmp_path / "g.gml").write_text("graph [ node [id 4] node [id 5]" + " edge [source 4 target 5]" * 2 + "]")
    assert edges(read("g.gml")) == [("4", "5", 1)] * 2


@pytest.mark.parametrize(
    ("name", "ids"), [("g.mtx", "1234"), ("g.mtx.gz", "1234"), ("g.mat", "1234"), ("g.npz", "0123")]
)
def test_a_matrix_numbers_its_nodes_as_its_format_does(read, tmp_path, name, ids):
    scipy.io.mmwrite(tmp_path / "g.mtx", MATRIX, symmetry="symmetric")
    (tmp_path / "g.mtx.gz").write_bytes(gzip.compress((tmp_path / "g.mtx").read_bytes().replace(b"\n", b"\r\n")))
    scipy.io.savemat(tmp_path / "g.mat", {"Problem": {"A": MATRIX, "title": "A path"}})
    sp.save_npz(tmp_path / "g.npz", MATRIX)
    tables = read(name)
    assert (tables.ids, edges(tables)) == (list(ids), [(ids[0], ids[1], 2), (ids[1], ids[2], 3)])


@pytest.mark.parametrize(
    ("nodes", "note"),
    [
        ("n,y\n3,d\n2,c\n1,b\n0,a\n", "counting from 0"),
        (",n,y\n0,4,d\n1,3,c\n2,2,b\n3,1,a\n", "counting from 1"),
        ("name,y\nzoe,a\nyan,b\nxi,c\nwu,d\n", "in order"),
        ("x,y\n0.5,a\n1,b\n7,c\n0.1,d\n", "in order"),
    ],
)
@pytest.mark.parametrize("name", ["g.mtx", "g.npz"])
def test_a_node_table_beside_a_matrix(read, tmp_path, name, nodes, note):
    scipy.io.mmwrite(tmp_path / "g.mtx", MATRIX)
    sp.save_npz(tmp_path / "g.npz", MATRIX)
    tables = read(name, nodes, target=["y"])
    assert (tables.cases.labels[tables.relations[EDGE].ends.T].tolist(), tables.relations[EDGE].weights.tolist()) == (
        [["a", "b"], ["b", "c"]],
        [2, 3],
    )
    assert note in tables.notes[0].text


@pytest.mark.parametrize("stored", [np.array, sp.csc_array])
def test_a_mat_file_brings_labels_and_features(read, tmp_path, stored):
    flags, features = np.array([[1, 0], [1, 1], [0, 1], [0, 0.0]]), np.arange(12.0).reshape(4, 3)
    scipy.io.savemat(tmp_path / "g.mat", {"network": MATRIX, "group": stored(flags), "X": stored(features)})
    tables = read("g.mat", target=["group"])
    assert (tables.cases.target_type, tables.cases.labels.to_numpy().tolist()) == ("labels", flags.tolist())
    (block,) = tables.features
    assert (block.toarray() if sp.issparse(block) else block.to_numpy()).tolist() == features.tolist()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graphml", "<graphml>\n<graph>", r"g\.graphml as GraphML: .*line 2"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "b">]><graphml>&a;</graphml>', "declares XML entities"),
        ("g.gexf", "<gexf/>", "holds no graph"),
        ("g.gml", "graph [ node [id 1] edge [source 1 target 2] ]", "undefined target 2"),
        ("g.gml", "graph [ node [id 1] ]", "has no edges"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 1 1\n", "is square and real"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 3 1\n", "Line 3"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 -1\n", "edge 1: .*'-1.0', but a weight"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n999999999 999999999 0\n", "more than the limit"),
        ("g.npz", "text", r"Cannot read .*g\.npz"),
        ("g.mat", "text" * 100, r"Cannot read .*g\.mat"),
        ("other.mat", "", r"g\.mat does not exist"),
    ],
)
def test_faults_are_named(read, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(name.replace("other", "g"))


@pytest.mark.parametrize(
    ("path", "target", "nodes", "rows"),
    [
        ("matrix_market/karate.mtx", None, 34, 78),
        ("matrix_market/netscience.mtx", None, 1589, 2742),
        ("graph_formats/football.graphml", "partition", 115, 613),
        ("graph_formats/Power Grid.gml", None, 4941, 6594),
        ("graph_formats/Les Miserables.gexf", "modularity_class", 77, 254),
        ("minnesota/minnesota.mat", None, 2642, 3303),
        ("blogcatalog/blogcatalog.mat", "group", 10312, 333983),
        ("gnn_benchmark/cora.npz", "labels", 2708, 5429),
        ("heterophilous/minesweeper.npz", "node_labels", 10000, 39402),
        ("snap/wiki-Vote.txt", None, 7115, 103689),
    ],
)
def test_published_files(data_dir, path, target, nodes, rows):
    tables = read_graph_tables(Source(Files(data_dir / path), Rules(), target=[target] if target else []))
    assert (len(tables.ids), tables.relations[EDGE].ends.shape[1]) == (nodes, rows)
    assert tables.cases.target_type == (target and ("labels" if target == "group" else "classes"))


def test_a_rank_before_the_ids_is_not_taken_for_them(read, tmp_path):
    nx.write_graphml(nx.path_graph([1, 2, 3, 4]), tmp_path / "g.graphml")
    assert read("g.graphml", "rank,id,size\n1,3,7\n2,1,7\n3,4,8\n4,2,8\n").rules.id == "id"
