import json
from dataclasses import replace

import igraph
import pytest

from lapwave.data.dataset import EDGE
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.graph_files.graph_file import is_graph_file
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, nodes=None, rules=None, encoding="utf-8", **choices):
        if content is not None:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        if nodes:
            (tmp_path / "nodes.csv").write_text(nodes, "utf-8")
        files = Files(tmp_path / name, nodes and tmp_path / "nodes.csv")
        return read_graph_tables(Source(files, rules or Rules(directed=True), **choices))

    return read


def arcs(tables):
    """The weight of each arc, by the ids at its ends."""
    matrix = tables.graph.to_scipy().todok()
    return {f"{tables.ids[i]}>{tables.ids[j]}": pytest.approx(float(weight)) for (i, j), weight in matrix.items()}


def column(tables, name):
    return tables.features[0][name].gather(tables.rows.numbers).to_list()


def labels(tables):
    return dict(zip(tables.ids, tables.cases.labels.tolist(), strict=True))


def gml(*values):
    nodes = 'node [id 0 label "a"] node [id 1 label "b"] node [id 2 label "c"]'
    edges = "".join(f"edge [source {i} target {i + 1} {value}]" for i, value in enumerate(values))
    return f'Creator "x graph [" # a comment\ngraph [ directed 1 {nodes} {edges} ]'


def test_gml_values_are_weights(read):
    assert arcs(read("g.gml", gml("value 2.5", ""))) == {"a>b": 2.5, "b>c": 1}
    assert read("g.gml", ignore=["value"]).relations[EDGE].weights is None
    assert read("g.gml", rules=Rules(weight="value")).relations[EDGE].weights.tolist() == [2.5, 1]
    assert arcs(read("g.gml", gml("value 9 weight 2e-05", "weight 3"))) == {"a>b": 2e-05, "b>c": 3}


@pytest.mark.parametrize("value", ["-1", '"friend"'])
def test_a_sign_or_a_kind_is_no_weight(read, value):
    assert read("g.gml", gml("value 1", f"value {value}")).relations[EDGE].weights is None


def test_gml_with_repeated_labels_and_a_direction_for_each_edge(read):
    nodes = 'node [id 1 label "R&amp;D"] node [id 2 label "R&amp;D"] node [id 3 label "&#233;&copy=1" graphics [x 1]]'
    edges = "edge [source 1 target 2 directed 1] edge [source 2 target 3]"
    tables = read("g.gml", f"graph [{nodes} {edges}]", target=["label"])
    assert labels(tables) == {"1": "R&D", "2": "R&D", "3": "é&copy=1"}
    assert arcs(tables) == {"1>2": 1, "2>3": 1, "3>2": 1}


def test_nested_and_several_graphs(read):
    text = """<graphml><graph edgedefault="directed">
        <node id="a"><graph><node id="a1"/><node id="a2"/><edge source="a1" target="a2"/></graph></node>
        <node id="b"><graph edgedefault="undirected"><node id="b1"/><edge source="b" target="b1"/></graph></node>
        <edge source="a2" target="b1"/>
    </graph><graph edgedefault="directed"><node id="b"/><node id="c"/><edge source="b" target="c"/></graph></graphml>"""
    tables = read("g.graphml", text)
    assert tables.rows.ids.to_list() == ["a", "a1", "a2", "b", "b1", "c"]
    assert set(arcs(tables)) == {"a1>a2", "b>b1", "b1>b", "a2>b1", "b>c"}


def test_graphs_that_each_number_their_own_nodes_stay_apart(read):
    graph = """<graph edgedefault="directed"><node id="n0"><data key="name">{}</data></node>
        <node id="n1"><data key="name">{}</data></node><edge source="n0" target="n1"/></graph>"""
    assert set(arcs(read("g.graphml", f"<graphml>{graph.format(*'ab')}{graph.format(*'cd')}</graphml>"))) == {
        "a>b",
        "c>d",
    }


def test_odd_graphml(read):
    text = """<?xml version="1.0" encoding="ISO-8859-1"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">
    <key id="t" attr.name="team"><default>red</default></key>
    <key id="v" for="node" attr.name="vip" attr.type="boolean"/>
    <key id="n" for="node" attr.name="age" attr.type="int"/>
    <key id="w" for="edge" attr.name="Weight" attr.type="double"/>
    <graph edgedefault="undirected">
      <node id="é"><data key="t">blue</data><data key="v"> true </data><data key="n">NA</data></node>
      <node id="b"><data key="v">0</data><data key="n">30.0</data><data key="height">1.5</data></node>
      <node id="c"><data key="v"/><data key="n">7</data><data key="height">2.5</data></node>
      <edge source="é" target="b" directed="true"><data key="w">2.5</data></edge>
      <edge source="b" target="c"/>
    </graph></graphml>"""
    # Many programs declare one encoding and write UTF-8.
    for encoding in "latin-1", "utf-8", "utf-16":
        tables = read("g.graphml", text, encoding=encoding, target=["team"])
        assert labels(tables) == {"é": "blue", "b": "red", "c": "red"}
    assert [column(tables, name) for name in ("vip", "age", "height")] == [
        [1, 0, None],
        [None, 30, 7],
        [None, 1.5, 2.5],
    ]
    assert arcs(tables) == {"é>b": 2.5, "b>c": 1, "c>b": 1}


def test_yed_labels_are_the_ids(read):
    node = '<node id="{}"><data key="d6"><y:ShapeNode><y:NodeLabel/><y:NodeLabel>{}<y:LabelModel/></y:NodeLabel>'
    nodes = "".join(f"{node.format(*pair)}</y:ShapeNode></data></node>" for pair in [("n0", "Ann"), ("n1", "Bob")])
    text = f"""<graphml xmlns:y="http://www.yworks.com/xml/graphml">
        <key for="node" id="d6" yfiles.type="nodegraphics"/>
        <graph edgedefault="directed">{nodes}<edge source="n1" target="n0"/></graph></graphml>"""
    assert arcs(read("g.xml", text)) == {"Bob>Ann": 1}


@pytest.mark.parametrize("namespace", ["http://gexf.net/1.2", "http://www.gephi.org/gexf", ""])
def test_gexf(read, namespace):
    text = f"""<gexf xmlns="{namespace}"><graph defaultedgetype="directed">
    <attributes class="node"><attribute id="0" title="team"><default>red</default></attribute></attributes>
    <nodes>
      <node id="a"><nodes><node id="b"><attvalues><attvalue for="0" value="blue"/></attvalues></node></nodes></node>
      <node id="c"/>
    </nodes><edges>
      <edge source="a" target="b" weight="2e-05"/>
      <edge source="b" target="c" type="mutual" weight="3"/>
      <edge source="c" target="a" type="undirected"/>
    </edges></graph></gexf>"""
    tables = read("g.gexf", text, target=["team"])
    assert labels(tables) == {"a": "red", "b": "blue", "c": "red"}
    assert arcs(tables) == {"a>b": 2e-05, "b>c": 3, "c>b": 3, "c>a": 1, "a>c": 1}


@pytest.mark.parametrize(("name", "serial"), [("g.graphml", "n0"), ("g.gml", "0")])
def test_igraphs_names(read, tmp_path, name, serial):
    graph = igraph.Graph(
        [(0, 1), (1, 2)], directed=True, vertex_attrs={"name": ["ann", "bob", "eve"], "age": [9, 4, 7]}
    )
    graph.write(str(tmp_path / name))
    alone = read(name)
    assert (set(arcs(alone)), alone.features[0].columns) == ({"ann>bob", "bob>eve"}, ["age"])
    assert arcs(read(name, rules=alone.rules)) == arcs(alone)
    # A run that knows the nodes by the file's numbers keeps them.
    assert read(name, rules=replace(alone.rules, id="id")).rows.ids[0] == serial
    assert read(name, target=["name"]).rows.ids[0] == serial
    # The ranks hold all of GML's ids by chance.
    joined = read(name, nodes="rank,who,y\n0,eve,p\n1,ann,q\n2,bob,q\n", target=["y"])
    assert (set(arcs(joined)), column(joined, "age")) == ({"ann>bob", "bob>eve"}, [7, 9, 4])


@pytest.mark.parametrize(
    "document",
    [
        {"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0, "value": 2}]},
        {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 1, "target": 0, "value": 2}]},
        {"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": "b", "target": "a", "value": 2}]},
        {"nodes": ["a", "b"], "links": [{"source": {"id": "b"}, "target": {"id": "a"}, "value": 2}]},
        {"nodes": [{"id": "a"}, {"id": "b"}], "edges": [{"from": "b", "to": "a", "weight": 2}]},
        {"links": [{"source": "b", "target": "a", "weight": 2}]},
        {
            "elements": [
                {"data": {"id": "61", "SUID": 61, "name": "a"}, "position": {"x": 1}},
                {"data": {"id": "62", "SUID": 62, "name": "b"}},
                {"data": {"id": "63", "source": "62", "target": "61", "weight": 2}},
            ]
        },
    ],
)
def test_json(read, document):
    assert arcs(read("g.json", document)) == {"b>a": 2}


def test_numbers_in_json_are_ids_before_they_are_positions(read):
    document = {"nodes": [{"id": 2}, {"id": 0}, {"id": 1}], "links": [{"source": 0, "target": 1}]}
    assert arcs(read("g.json", document)) == {"0>1": 1}
    document["links"].append({"source": 0, "target": 9})
    assert arcs(read("g.json", document)) == {"0>1": 1, "0>9": 1}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('*Arcs :1 "likes"\n1 2 2.5 c Blue\n*Edges\n2 3 c Red', {"a b>c": 2.5, "c>d": 1, "d>c": 1}),
        ("*Arcs\n*Arcslist\n1 2 3\n*Edgeslist\n2 3\n3", {"a b>c": 1, "a b>d": 1, "c>d": 1, "d>c": 1}),
        ("*Matrix\n0 2 0\n0 0.0 0\n3 0 0", {"a b>c": 2, "d>a b": 3}),
    ],
)
def test_pajek(read, lines, expected):
    vertices = '% made up\n*Network x\n*Vertices 3\n1 "a b" 0.1 0.2 0.5 box ic Red\n2 c [1-3]\n3 "d"\n'
    tables = read("g.paj", f"{vertices}{lines}\n*Partition team\n*Vertices 3\n1\n1\n2\n", target=["team"])
    assert (arcs(tables), labels(tables)) == (expected, {"a b": "1", "c": "1", "d": "2"})


def test_pajek_with_two_modes_and_no_labels(read):
    tables = read("g.net", "*Vertices 5 2\n*Matrix\n1 0 0\n0 4 0\n")
    assert (tables.ids, arcs(tables)) == (list("12345"), {"1>3": 1, "2>4": 4})


def test_other_files_with_these_extensions_are_left_to_the_table_reader(read, tmp_path):
    assert set(arcs(read("g.net", "1 2\n2 3\n"))) == {"1>2", "2>3"}
    (tmp_path / "g.json").write_text('{"source": 1, "target": 2}\n')
    assert not is_graph_file(tmp_path / "g.json")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.graphml", "<graphml><graph><hyperedge/></graph></graphml>", "hyperedges"),
        ("g.graphml", '<graphml><graph><edge source="a"/></graph></graphml>', "edge 1 lacks a source or a target"),
        ("g.gexf", '<!DOCTYPE g [<!ENTITY a "b">]><gexf>&a;</gexf>', "declares XML entities"),
        ("g.gml", "graph [ node [id 1 x 1] node [id 1 x 2] ]", "two different nodes have the id '1'"),
        ("g.gml", 'graph [\nnode [id 1 label "a] ]', "line 2 has '\"' where a value is due"),
        ("g.gml", "graph [ node [id 1] edge [source 1 target 1]", "ends in the middle of 'graph'"),
        ("g.gml", gml('weight "heavy"'), "edge 1: .*'heavy', but a weight"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "line 3 names the undefined vertex '3'"),
        ("g.net", "*Vertices 2\n*Matrix\n0 1\n1\n", "should have 2 × 2 numbers"),
        ("g.paj", "*Vertices 2\n*Edges\n1 2\n" * 2, "one network"),
        ("g.json", {"nodes": [{"id": 1}], "links": [{"source": 1, "target": 5}]}, "names '5'"),
        ("g.json", {"nodes": [], "links": [{"a": 1}]}, 'needs a "source"'),
    ],
)
def test_faults_are_named(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)
