import pytest

from lapwave import InputError
from lapwave.data.rules import Rules
from lapwave.io.source import Files, Source
from lapwave.io.whole_graphs import read_whole_graphs

pytestmark = pytest.mark.usefixtures("command_words")

# Molecule b is a path of three atoms, a is a pair, and c is one atom.
NODES = "mol,atom,kind,toxic\nb,1,C,yes\nb,2,N,yes\nb,3,C,\na,1,N,no\na,2,C,No\nc,1,C,\n"
EDGES = "mol,source,target\nb,1,2\nb,3,2\na,2,1\n"
GLOBAL_NODES = "mol,atom,kind,toxic\nb,3,C,yes\nb,4,N,yes\nb,5,C,\na,1,N,no\na,2,C,No\nc,6,C,\n"
GLOBAL_EDGES = "source,target\n3,4\n5,4\n2,1\n"
GRAPHS = "id,grams,soluble,part\nb,2.5,yes,train\nz,9,no,train\na,1.5,no,test\n"


@pytest.fixture
def read(tmp_path):
    def run(edges=EDGES, nodes=NODES, graphs=None, rules=None, **options):
        paths = {}
        for name, text in {"edges": edges, "nodes": nodes, "graphs": graphs}.items():
            paths[name] = text and tmp_path / f"{name}.csv"
            if text:
                paths[name].write_text(text)
        options.setdefault("target", [] if rules and rules.settled else ["toxic"])
        files = Files(paths["edges"], paths["nodes"])
        return read_whole_graphs(Source(files, rules or Rules(), graphs=paths["graphs"], **options))

    return run


def reversed_rows(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *rows[::-1]])


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        (EDGES, NODES),
        (GLOBAL_EDGES, GLOBAL_NODES),
        ("mol,source,target\nb,3,4\nb,5,4\na,2,1\n", GLOBAL_NODES),
        (reversed_rows(EDGES), reversed_rows(NODES)),
        (EDGES.replace("a,2,1", "mol,source,target\na,2.0,1"), NODES.replace("a,1", "mol,atom,kind,toxic\na,1")),
        (EDGES.replace("mol", "MOL") + "Total,6,5\n", NODES + "Total,10,,\n"),
    ],
)
def test_every_spelling_gives_the_same_graphs(read, edges, nodes):
    data = read(edges, nodes)
    assert data.graph.sizes.tolist() == [2, 3, 1]
    assert data.graph.degrees.tolist() == [1, 1, 1, 2, 1, 0]
    assert data.features[0].to_dict(as_series=False) == {"kind": list("NCCNCC")}
    assert [label and label.lower() for label in data.cases.labels] == ["no", "yes", None]
    assert dict(zip(data.rows.ids, data.rows.numbers, strict=True)) == {"a": 0, "b": 1, "c": 2}
    assert data.rows.ids[0] == nodes.splitlines()[1][0]


def test_a_table_of_graphs_gives_the_target_the_split_and_features(read):
    data = read(graphs=GRAPHS, target=["soluble"], split="part", ignore=["toxic"])
    assert (data.cases.labels.tolist(), data.cases.split.tolist()) == (["no", "yes", None], ["test", "train", None])
    assert data.features[1]["grams"].to_list() == [1.5, 1.5, 2.5, 2.5, 2.5, None]
    assert any("line 3: column 'id' holds 'z', which is no graph with nodes" in note.text for note in data.notes)
    assert any("no row for 1 graph" in note.text for note in data.notes)

    again = read(graphs="mol,grams\nc,7\n", rules=data.rules)
    assert again.cases.labels is None and again.features[1]["grams"].to_list() == [None] * 5 + [7]
    with pytest.raises(InputError, match=r"reads 'grams' from a table of graphs. Pass --graphs"):
        read(rules=data.rules)


@pytest.mark.parametrize("position", ["2", "-2"])
def test_a_position_means_a_column_of_the_file_and_the_target_is_no_feature(read, position):
    graphs = "grams,soluble,mol\n2.5,yes,b\n1.5,no,a\n3.5,yes,c\n"
    data = read(graphs=graphs, target=[position], ignore=["4"])
    assert (data.cases.target, data.cases.labels.tolist()) == (["soluble"], ["no", "yes", "yes"])
    assert [frame.columns for frame in data.features] == [["kind"], ["grams"]]
    assert read(target=["4"], ignore=["3"]).cases.target == ["toxic"]


def test_the_edges_alone_can_name_the_nodes(read):
    data = read(nodes=None, graphs=GRAPHS, target=["grams"], target_type="quantity", ignore=["soluble", "part"])
    assert (data.graph.sizes.tolist(), data.cases.labels.tolist(), data.features) == ([2, 3], [1.5, 2.5], ())
    assert read(nodes=None, rules=data.rules).rows.ids.to_list() == ["b", "a"]


def test_unknown_nodes_join_the_graph_of_their_edge(read):
    data = read(EDGES + "c,1,2\nd,1,2\n", rules=Rules(unknown_ids="add"))
    assert (data.graph.sizes.tolist(), data.rows.ids.to_list()) == ([2, 3, 2, 2], ["b", "a", "c", "d"])


def test_a_name_for_each_graph_is_no_feature(read):
    names = {"m": "title", "a": "water", "b": "salt", "c": "gold"}
    data = read(nodes="\n".join(f"{row},{names[row[0]]}" for row in NODES.splitlines()))
    assert data.features[0].columns == ["kind"] and "Left out (a name for each graph): 'title'." in map(str, data.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": NODES.replace("b,3,C,", "b,3,C,no")}, "line 4: .* 'no', but line 2 gives graph 'b' another value"),
        ({"graphs": GRAPHS + "b,3,yes,train\n"}, "line 5: column 'grams' holds '3', but line 2 gives graph 'b'"),
        ({"edges": EDGES + "a,1,3\n"}, "line 5: node '3' of graph 'a' is not in"),
        ({"nodes": NODES + "a,2,O,no\n"}, "line 8: column 'atom' holds '2' of graph 'a', as line 6 does"),
        ({"edges": EDGES + ",1,2\n"}, "line 5: column 'mol' is empty, but each row must name its graph"),
        ({"nodes": NODES + ",9,C,\n"}, "line 8: column 'mol' is empty"),
        ({"edges": "source,target\n1,2\n3,2\n"}, "repeat between graphs. Give .*edges.csv a column 'mol' too"),
        ({"edges": GLOBAL_EDGES + "1,6\n", "nodes": GLOBAL_NODES}, "node '1' of graph 'a' to node '6' of graph 'c'"),
        ({"edges": "mol,source,target\nx,1,2\n"}, "none of the graphs in .*, such as 'x'"),
        ({"nodes": NODES.replace("mol", "batch")}, "with --graph-id"),
        ({"graph_id": "batch"}, r"no column 'batch' \(the graph's id\)"),
        ({"target": ["mol"]}, "names the graphs"),
        ({"graphs": GRAPHS, "target": ["id"]}, "names the graphs"),
        ({"target": ["colour"]}, "no column 'colour'"),
        ({"nodes": None}, "Pass --graphs or --nodes"),
        ({"graphs": "id,grams\nx,1\ny,2\n"}, "none of the graphs' ids, such as 'a'"),
    ],
)
def test_faults_are_named(read, options, message):
    with pytest.raises(InputError, match=message):
        read(**options)
