"""GEXF, Gephi's format, in any version."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self
from xml.etree.ElementTree import Element

from lapwave.io.graph_files.markup.elements import parse_xml, typed
from lapwave.io.graph_files.markup.records import Attributes, Edge, Node, Records, gathered, union
from lapwave.notes import note

_STRUCTURE = ("id", "source", "target", "type")


@dataclass(frozen=True)
class _Columns:
    """The declared attributes of nodes, or of edges."""

    declared: dict[str, tuple[str, str | None]]  # the title and type of each id
    defaults: Attributes

    @classmethod
    def of(cls, graph: Element, owner: str) -> Self:
        columns = cls({}, {})
        for attribute in graph.findall(f"attributes[@class='{owner}']/attribute"):
            title = attribute.get("title") or attribute.get("id", "")
            columns.declared[attribute.get("id", "")] = title, attribute.get("type")
            if default := attribute.findtext("default"):
                columns.defaults[title] = typed(default, attribute.get("type"))
        return columns

    def read(self, element: Element) -> Attributes:
        """An attribute that takes several values over time is a list of them."""
        values = []
        for value in element.findall("attvalues/attvalue"):
            key = value.get("for") or value.get("id", "")  # Version 1.0 says `id`.
            title, kind = self.declared.get(key, (key, None))
            values.append((title, typed(value.get("value"), kind)))
        built_in = {name: value for name, value in element.items() if name not in _STRUCTURE}
        attributes = self.defaults | built_in | gathered(dict.fromkeys(values))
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
    columns = _Columns.of(graph, "edge")
    default = graph.get("defaultedgetype", "undirected")
    edges = [
        # A mutual edge runs both ways, as an undirected one does.
        Edge(
            edge.get("source", ""), edge.get("target", ""), edge.get("type", default) == "directed", columns.read(edge)
        )
        for edge in graph.iter("edge")
    ]
    return Records(list(_nodes(graph, _Columns.of(graph, "node"))), edges)


def _nodes(holder: Element, columns: _Columns) -> Iterator[Node]:
    """A nested node has its parent under `pid`, as if the file had named it so."""
    inherited = {"pid": holder.get("id")} if holder.tag == "node" else {}
    for node in holder.findall("nodes/node"):
        attributes = inherited | columns.read(node)
        if parents := [parent.get("for") for parent in node.findall("parents/parent")]:
            attributes["parents"] = parents
        yield Node(node.get("id", ""), attributes)
        yield from _nodes(node, columns)
