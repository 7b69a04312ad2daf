"""GEXF, Gephi's format, in any version."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from lapwave.io.graph_files.markup.elements import Keys, parse_xml
from lapwave.io.graph_files.markup.records import Attributes, Edge, Node, Records, gathered, union
from lapwave.notes import note

_STRUCTURE = ("id", "source", "target", "type")


def _keys(graph: Element, owner: str) -> Keys:
    keys = Keys()
    for key in graph.findall(f"attributes[@class='{owner}']/attribute"):
        keys.declare(key.get("id", ""), key.get("title"), key.get("type"), key.findtext("default"))
    return keys


def _attributes(element: Element, keys: Keys) -> Attributes:
    """An attribute that takes several values over time is a list of them."""
    # Version 1.0 says `id`.
    values = [keys.read(v.get("for") or v.get("id", ""), v.get("value")) for v in element.findall("attvalues/attvalue")]
    built_in = {name: value for name, value in element.items() if name not in _STRUCTURE}
    attributes = keys.defaults | built_in | gathered(dict.fromkeys(values))
    attributes.pop("networkx_key", None)
    if "weight" in built_in:
        attributes["weight"] = built_in["weight"]
    return attributes


def read_gexf(text: str) -> Records:
    graphs = parse_xml(text).findall("graph")
    records = union([_read_graph(graph) for graph in graphs])
    if any(graph.get("mode") == "dynamic" for graph in graphs):
        note("The graph changes over time; its edges of all times are read.")
    return records


def _read_graph(graph: Element) -> Records:
    keys = _keys(graph, "edge")
    default = graph.get("defaultedgetype", "undirected")
    edges = []
    for edge in graph.iter("edge"):
        # A mutual edge runs both ways, as an undirected one does.
        is_directed = edge.get("type", default) == "directed"
        edges.append(Edge(edge.get("source", ""), edge.get("target", ""), is_directed, _attributes(edge, keys)))
    return Records(list(_nodes(graph, _keys(graph, "node"))), edges)


def _nodes(holder: Element, keys: Keys) -> Iterator[Node]:
    """A nested node has its parent under `pid`, as if the file had named it so."""
    inherited = {"pid": holder.get("id")} if holder.tag == "node" else {}
    for node in holder.findall("nodes/node"):
        attributes = inherited | _attributes(node, keys)
        if parents := [parent.get("for") for parent in node.findall("parents/parent")]:
            attributes["parents"] = parents
        yield Node(node.get("id", ""), attributes)
        yield from _nodes(node, keys)
