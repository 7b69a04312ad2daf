import zipfile

import pytest

from lapwave import InputError
from lapwave.io.datasets import holds_graphs, load_graphs

# The nodes of graphs 1 and 2 alternate, and graph 3 is one node.
FILES = {
    "A": "1, 3\n3, 1\n3, 1\n2,4\r\n",
    "graph_indicator": "1\n2\n1\n2\n3\n",
    "graph_labels": "\ufeff1\n-1\n1\n\n",
    "node_labels": "7\n8\n9\n7\n7\n",
    "node_attributes": "0.5, 1\n1.5, 2\n2.5, 3\n3.5, 4\n4.5, 5\n",
    "edge_labels": "0\n0\n0\n1\n",
}


def write(folder, **changes):
    for part, text in (FILES | changes).items():
        if text is not None:
            (folder / f"TOY_{part}.txt").write_bytes(text.encode())
    return folder


@pytest.mark.parametrize("zipped", [False, True])
def test_reads_a_folder_and_an_archive(tmp_path, zipped):
    source = write(tmp_path)
    if zipped:
        source = tmp_path / "toy.zip"
        with zipfile.ZipFile(source, "w") as archive:
            for part, text in FILES.items():
                archive.writestr(f"TOY//TOY_{part}.txt", text)
                archive.writestr(f"__MACOSX/TOY/._TOY_{part}.txt", "\0")
    data = load_graphs(source)
    assert holds_graphs(source)
    assert data.graphs.sizes.tolist() == [2, 2, 1]
    assert [part.tolist() for part in data.graphs.edges()] == [[0, 2], [1, 3], [1, 1]]
    assert data.features.rows()[:3] == [("7", 0.5, 1), ("9", 2.5, 3), ("8", 1.5, 2)]
    assert (data.labels.tolist(), data.labels.dtype.kind, data.unused) == ([1, -1, 1], "i", [])
    assert data.edge_features.to_dict(as_series=False) == {"label 1": ["0", "0", "0", "1"]}


def test_each_graph_is_paired_with_its_own_rows(tmp_path):
    pairs = load_graphs(write(tmp_path)).pairs
    assert [(graph.num_edges, rows[:, 1].to_list()) for graph, rows in pairs] == [
        (1, [0.5, 2.5]),
        (1, [1.5, 3.5]),
        (0, [4.5]),
    ]


def test_a_gap_among_classes_leaves_them_classes(tmp_path):
    data = load_graphs(write(tmp_path, graph_labels="1\nnan\n2\n"))
    assert (data.target_type, data.labels.tolist()) == ("classes", [1, None, 2])


def test_attributes_are_a_quantity_and_the_rest_is_optional(tmp_path):
    absent = dict.fromkeys(["graph_labels", "node_labels", "node_attributes", "edge_labels"])
    assert load_graphs(write(tmp_path, A="", **absent)).labels is None
    data = load_graphs(write(tmp_path, A="", graph_attributes="1, 9\n2, 9\n3, 9\n", **absent))
    assert (data.labels.tolist(), data.labels.dtype.kind, data.features) == ([1, 2, 3], "f", None)
    assert (data.graphs.num_edges, data.unused) == (0, ["graph attributes after the first column"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": None}, "There is no TOY_A.txt"),
        ({"graph_indicator": None}, "no file named like NAME_graph_indicator.txt"),
        ({"A": "1, 3\n0, 2\n"}, "TOY_A.txt in .*, line 2: there is no node 0. They count from 1 to 5"),
        ({"A": "1, 3\n4, 5\n"}, "line 2: the edge joins graphs 2 and 3"),
        ({"A": "1, 3, 1\n"}, "2 numbers on each line"),
        ({"A": "1; 3\n"}, "should hold numbers, separated by commas"),
        ({"graph_labels": "1\n2\n"}, "line 5: there is no graph 3"),
        ({"graph_labels": "1\n2\n1\n1\n"}, "has 4 lines, but there are 3 graphs"),
        ({"node_labels": "1\n"}, "has 1 line, but there are 5 nodes"),
    ],
)
def test_faults_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_graphs(write(tmp_path, **changes))


def test_other_sources_are_refused(tmp_path):
    assert holds_graphs("NCI1") and not holds_graphs("cora") and not holds_graphs(tmp_path)
    with pytest.raises(InputError, match=r"'cora' is not a collection of graphs. These are: mutag"):
        load_graphs("cora")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match="damaged or not a zip archive"):
        load_graphs(tmp_path / "cut.zip")
    (write(tmp_path) / "OTHER_graph_indicator.txt").touch()
    with pytest.raises(InputError, match="several data sets: 'OTHER', 'TOY'"):
        load_graphs(tmp_path)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("mutag", (188, 3371, 3721)), ("enzymes", (600, 19580, 37282)), ("imdb-binary", (1000, 19773, 96531))],
)
def test_published_counts(data_dir, name, counts):
    graphs = load_graphs(name).graphs
    assert (graphs.num_graphs, graphs.num_nodes, graphs.num_edges) == counts
