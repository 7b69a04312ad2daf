import numpy as np
import polars as pl
import pytest

from lapwave.data.dataset import EDGE
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source

pytestmark = pytest.mark.usefixtures("command_words")

NODES = "id,y\n10,a\n20,b\n30,\n"
EDGES = "from,to\n10,20\n30,20\n"


@pytest.fixture
def read(tmp_path):
    def read(edges=EDGES, nodes=NODES, features=None, rules=None, id=None, target=("-1",), **choices):
        paths = [tmp_path / "edges.csv", tmp_path / "nodes.csv"]
        if features:
            paths.append(tmp_path / ("features.json" if features[0] in "{[" else "features.csv"))
        for path, text in zip(paths, (edges, nodes, features), strict=False):
            path.write_text(text, encoding="utf-8")
        return read_graph_tables(Source(Files(*paths, id=id), rules or Rules(), target=target, **choices))

    return read


def named_edges(tables):
    return [(tables.ids[source], tables.ids[target]) for source, target in tables.relations[EDGE].ends.T]


def test_ids_stay_as_typed(read):
    ids = ["007", "7", "NA", "1234567890123456789", "1234567890123456788", "张三", "12.0"]
    edges = "a,b\n007,NA\n1234567890123456788,张三\n12,7.0\n"
    tables = read(edges, "id,y\n" + "".join(f"{name},{index}\n" for index, name in enumerate(ids)))
    assert tables.rows.ids.to_list() == ids
    assert named_edges(tables) == [("007", "NA"), ("1234567890123456788", "张三"), ("12", "7")]
    assert tables.cases.labels[tables.rows.numbers].tolist() == list("0123456")


@pytest.mark.parametrize(
    "edges",
    [
        "to,from\n20,10\n20,30\n",
        "Node 2,Node 1\n20,10\n20,30\n",
        "10 20\n30 20\n",
        "10 20 1700000000\n30 20 1700000001\n",
        "call,caller,callee,remark\n1,10,20,x\n2,30,20,\n",
    ],
)
def test_the_ends_of_edges_are_found(read, edges):
    assert named_edges(read(edges)) == [("10", "20"), ("30", "20")]


def test_a_first_row_of_text_is_data_if_the_other_table_names_it(read):
    tables = read("ann,bob\ncy,dee\n", "ann,p\nbob,q\ncy,r\ndee,s\n")
    assert named_edges(tables) == [("ann", "bob"), ("cy", "dee")]
    assert len(read("caller,callee\ncy,dee\n", "who,team\ncy,p\ndee,q\n").ids) == 2
    assert len(named_edges(read("a,b\n10,20\n"))) == 1


@pytest.mark.parametrize("edges", ["from,to\nb,12.0\n12,aa\n", "b 12\n12 aa\n", ",who,whom\n0,b,12\n1,12,aa\n"])
def test_with_no_node_table_the_nodes_are_those_of_the_edges(tmp_path, edges):
    (tmp_path / "e.csv").write_text(edges)
    tables = read_graph_tables(Source(Files(tmp_path / "e.csv")))
    assert (tables.ids, named_edges(tables)) == (["b", "12", "aa"], [("b", "12"), ("12", "aa")])
    assert read_graph_tables(Source(Files(tmp_path / "e.csv"), tables.rules)).ids == tables.ids
    with pytest.raises(InputError, match=r"'y' must come from a node table.*with --nodes"):
        read_graph_tables(Source(Files(tmp_path / "e.csv"), Rules(), target=["y"]))


def test_every_type_of_target_follows_the_nodes(read):
    nodes, edges, adding = (
        "id,a,b,c\n20,1,no,0.5\n10,0,,1.5\n30,1,yes,2.5\n",
        EDGES + "30,40\n",
        Rules(unknown_ids="add"),
    )
    flags = read(edges, nodes, rules=adding, target=["a", "B"])
    assert flags.cases.labels.rows() == [(0, None), (1, 0), (1, 1), (None, None)]
    assert (flags.cases.target_type, list(flags.rules.columns)) == ("labels", ["c"])
    np.testing.assert_array_equal(read(edges, nodes, rules=adding, target=["c"]).cases.labels, [1.5, 0.5, 2.5, np.nan])


def test_typed_ids_match_text(tmp_path):
    pl.DataFrame({"source": [10.0], "target": [20]}).write_parquet(tmp_path / "e.parquet")
    (tmp_path / "n.csv").write_text(NODES)
    assert named_edges(read_graph_tables(Source(Files(tmp_path / "e.parquet", tmp_path / "n.csv")))) == [("10", "20")]


def test_the_id_column_is_found_by_overlap_or_asked_for(read):
    tables = read(nodes="id,new_id,y\n991,10,a\n992,20,b\n993,30,a\n")
    assert (tables.rules.id, tables.features) == ("new_id", ())
    rivals = "id,other,y\n10,30,a\n20,10,b\n30,20,a\n"
    with pytest.raises(InputError, match=r"'id', 'other' match the ids in the edges equally well.*--id"):
        read(nodes=rivals)
    assert read(nodes=rivals, id="Other").cases.labels.tolist() == ["b", "a", "a"]


def test_a_first_edge_is_not_taken_for_a_header(read):
    nodes = "id,y\nnode1,a\nnode2,b\nnode3,a\nnode4,b\n"
    assert len(named_edges(read("node1,node2\nnode3,node4\n", nodes))) == 2
    assert len(named_edges(read("zed,node2\nnode3,zed\n", nodes, rules=Rules(unknown_ids="add")))) == 2


def test_a_header_is_known_by_the_name_of_the_target(read):
    edges, nodes = "from,to\nann,bob\n", "user,fraud\nann,fraud\nuser,fraud\nbob,ok\n"
    tables = read(edges, nodes, target=["fraud"])
    assert (tables.ids, tables.cases.labels.tolist()) == (["ann", "bob"], ["fraud", "ok"])
    assert read(edges, nodes, rules=tables.rules, target=()).ids == ["ann", "bob"]


def test_a_feature_that_holds_the_ids_of_a_few_edges_is_no_rival(read):
    assert read("a,b\n0,1\n", "id,x,y\n0,1,a\n1,0,b\n2,0,a\n").rules.id == "id"


def test_the_index_of_a_frame_is_no_id_feature_end_or_value(read):
    with pytest.raises(InputError, match="node '2' is not in"):
        read("a,b\n0,1\n2,3\n", ",id,y\n0,0,a\n1,1,b\n2,3,a\n3,4,b\n")
    nodes = ",id,y\n5,0,a\n9,1,b\n40,2,b\n"
    tables = read(",user,friend\n0,1,2\n1,2,0\n", nodes, ",user,tag\n0,1,x\n1,1,y\n2,2,x\n")
    assert named_edges(tables) == [("1", "2"), ("2", "0")]
    assert [block.toarray().tolist() for block in tables.features] == [[[0, 0], [1, 1], [1, 0]]]
    assert read("a,b\n0,1\n", ",x,y\n0,7,a\n1,9,b\n").rules.id == "column 1"


def test_a_later_table_keeps_the_decimal_mark_and_the_order_of_dates(read):
    first = read(nodes="id;x;day;y\n10;1.234,5;1/31/2024;a\n20;7;2/3/2024;b\n30;9;2/4/2024;a\n")
    later = read(nodes="id;x;day;y\n10;1.234;1/2/2024;\n20;2.500;1/3/2024;\n30;;;\n", rules=first.rules)
    number, day = later.features[0].select("x", "day").row(0)
    assert (number, day.month) == (1234, 1)


def test_unknown_ids_are_refused_added_or_dropped(read):
    edges, nodes = "from,to,weight\n10,20,1\n20,25,2\n", "id,x,y\n10,1,a\n20,5,b\n"
    with pytest.raises(InputError, match=r"edges\.csv, line 3: node '25' is not in .*nodes\.csv.*--unknown-ids"):
        read(edges, nodes)
    dropped = read(edges, nodes, rules=Rules(unknown_ids="drop"))
    assert (named_edges(dropped), dropped.relations[EDGE].weights.tolist()) == ([("10", "20")], [1])
    added = read(edges, nodes, rules=Rules(unknown_ids="add"))
    assert named_edges(added) == [("10", "20"), ("20", "25")]
    assert (added.cases.labels.tolist(), added.features[0]["x"].to_list()) == (["a", "b", None], [1, 5, None])


def test_weights_are_used_unless_ignored_and_as_in_training(read):
    edges = "from;to;Weight\n10;20;0,5\n30;20;2\n"
    weighted, plain = read(edges), read(edges, ignore=["weight"])
    assert (weighted.relations[EDGE].weights.tolist(), plain.relations[EDGE].weights) == ([0.5, 2], None)
    assert read(edges, rules=plain.rules).relations[EDGE].weights is None
    with pytest.raises(InputError, match=r"no column 'Weight' \(the edge weight\)"):
        read(rules=weighted.rules)


def test_totals_and_copied_rows_are_skipped_and_said(read):
    tables = read(nodes=NODES + "20,b\nTotal,3\n")
    assert tables.ids == ["10", "20", "30"]
    assert sum("skipped" in note.text for note in tables.notes) == 2


@pytest.mark.parametrize(
    "features",
    [
        '{"30": [7, 7], "10": [2, 7], "99": [2]}',
        "node,feature,value\n30,7,1\n10,2,1\n10,7,1.0\n30,7,1\n",
        "value,feature_id,node_id,remark\n1,7,30,x\n1,2,10,\n1,7,10,\n",
        "30 7\n10 2\n10 7\n",
        ",node,feature\n0,30,7\n1,10,2\n2,10,7\n",
        ",user,item\n0,30,7\n1,10,2\n2,10,7\n",
    ],
)
def test_sparse_features(read, features):
    tables = read(features=features)
    assert tables.features[0].toarray().tolist() == [[1, 1], [0, 0], [0, 1]]
    later = read(features='{"20": [7, 8]}', rules=tables.rules)
    assert later.features[0].toarray().tolist() == [[0, 0], [0, 1], [0, 0]]
    with pytest.raises(InputError, match="trained with a file of sparse features"):
        read(rules=tables.rules)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": "from,to\n10,20\n10,\n"}, "line 3: column 'to' is empty, but an edge needs two ends"),
        ({"edges": "from,to,weight\n10,20,-2\n"}, "line 2: column 'weight' holds '-2', but a weight"),
        ({"edges": "from,to\n10,020\n"}, "node '020' is not in .*, though '20' is"),
        ({"edges": "x,y,z\n10,20,30\n"}, "--endpoints"),
        ({"edges": "0,1,0,1,0,x\n" * 6}, "is square, but does not hold the weights of an adjacency matrix"),
        ({"edges": "from\n10\n"}, "needs two columns of node ids"),
        ({"edges": "from,to\n1,2\n"}, "No column of .* holds the ids that the edges use"),
        ({"nodes": NODES + "20.0,a\n"}, "line 5: column 'id' holds '20.0', as line 3 does"),
        ({"nodes": NODES + ",a\n"}, "line 5: column 'id' is empty"),
        ({"ignore": ["colour"]}, "no column 'colour'"),
        ({"id": "y"}, "both the id and the target"),
        ({"features": '{"1": [2]}'}, "describes none of the nodes"),
        ({"features": '{"10": [0.5, 1.5], "20": [0.1, 2.5]}'}, "vectors, not index lists"),
        ({"features": "[[1], [2]]"}, "not a JSON object"),
        ({"features": "id,a,b,c\n10,1,2,3\n"}, "sparse features need node, feature"),
        (
            {"features": "id,age,height\n10,31,170\n20,45,181\n30,22,165\n"},
            "sparse features need node, feature",
        ),
        ({"features": "node,feature,value\n10,1,x\n"}, "line 2: column 'value' holds 'x', not a number"),
    ],
)
def test_faults_are_named(read, arguments, message):
    with pytest.raises(InputError, match=message):
        read(**arguments)
