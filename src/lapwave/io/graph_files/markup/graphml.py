"""GraphML, as NetworkX, igraph, Gephi, Cytoscape and yEd write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from lapwave.errors import InputError
from lapwave.io.graph_files.markup.elements import Keys, parse_xml, typed
from lapwave.io.graph_files.markup.records import Attributes, Edge, Node, Records, union

# How igraph, graph-tool and yEd number nodes. In yEd, n2::n0 is the first in the group n2.
_SERIAL_ID = re.compile(r"n\d+(::n\d+)*( of graph \d+)?")


def _keys(root: Element, owner: str) -> Keys:
    keys = Keys()
    # A key that is declared for something else still names the data that use it, but its owner's keys go first.
    for key in sorted(root.iter("key"), key=lambda key: key.get("for") == owner):
        default = key.findtext("default") if key.get("for", "all") in (owner, "all") else None
        keys.declare(key.get("id", ""), key.get("attr.name") or key.get("yfiles.type"), key.get("attr.type"), default)
    return keys


def _attributes(element: Element, keys: Keys) -> Attributes:
    items = element.findall("data")
    drawn = {name: value for data in items if len(data) for name, value in _drawing(data).items()}
    return keys.defaults | drawn | dict(keys.read(data.get("key", ""), data.text) for data in items if not len(data))


def read_graphml(text: str) -> Records:
    root = parse_xml(text)
    if root.find(".//hyperedge") is not None:
        raise InputError("it has hyperedges, and an edge here joins two nodes")
    node_keys = _keys(root, "node")
    edge_keys = _keys(root, "edge")
    graphs = []
    for graph in root.findall("graph"):
        nodes = [Node(node.get("id", ""), _attributes(node, node_keys)) for node in graph.iter("node")]
        graphs.append(Records(nodes, list(_edges(graph, edge_keys, directed=False))))
    records = union(graphs)
    # Cytoscape's ids are its own serial numbers, which it repeats under SUID.
    are_serial = all(_SERIAL_ID.fullmatch(id) or attributes.get("SUID") == id for id, attributes in records.nodes)
    return replace(records, names=("name", "label", "id") if are_serial else ())


def _edges(graph: Element, keys: Keys, directed: bool) -> Iterator[Edge]:
    """The edges of a graph and of those nested in it, which inherit its direction unless they state their own."""
    if "edgedefault" in graph.attrib:
        directed = graph.get("edgedefault") == "directed"
    for edge in graph.findall("edge"):
        own = typed(edge.get("directed"), "boolean")
        is_directed = own if isinstance(own, bool) else directed
        yield Edge(edge.get("source", ""), edge.get("target", ""), is_directed, _attributes(edge, keys))
    for nested in graph.findall("*/graph"):
        yield from _edges(nested, keys, directed)


def _drawing(data: Element) -> Attributes:
    """What yEd keeps in a drawing: the label, and the place and shape under the names that NetworkX gives them."""
    found: Attributes = {}
    for part in data.iter():
        if part.tag in ("NodeLabel", "EdgeLabel", "Label.Text") and (part.text or "").strip():
            found.setdefault("label", part.text)
        elif part.tag == "Geometry":
            found.setdefault("x", part.get("x"))
            found.setdefault("y", part.get("y"))
        elif part.tag in ("Shape", "GenericNode"):
            found["shape_type"] = part.get("type") or part.get("configuration")
    return found
