"""What the text formats have in common: nodes and edges, each with named attributes."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lapwave.errors import InputError
from lapwave.notes import note

Attributes = dict[str, Any]


class Node(NamedTuple):
    id: str
    attributes: Attributes


class Edge(NamedTuple):
    source: str
    target: str
    directed: bool
    attributes: Attributes


@dataclass(frozen=True)
class Records:
    """An edge may name a node that is not listed."""

    nodes: list[Node]
    edges: list[Edge]
    # Where the ids are the writer's own numbering: the attributes in which it may have put the user's names.
    names: Sequence[str] = ()
    weight: str | None = None  # the format's own word for it, where that is not "weight"


def gathered(pairs: Iterable[tuple[str, Any]]) -> Attributes:
    """The value of each name, or the list of its values if it has several."""
    values: dict[str, list[Any]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def unescaped(text: str) -> str:
    """The text with characters for entities such as `&amp;` and `&#34;`. HTML would also expand `&copy` in a URL."""
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def union(graphs: Sequence[Records]) -> Records:
    """A file's graphs as one. They share a node whose id recurs, unless they disagree about some such node."""
    if not graphs:
        raise InputError("it holds no graph")
    if len(graphs) == 1:
        return graphs[0]
    text = f"Read the file's {len(graphs):,} graphs as one"
    nodes = [node for graph in graphs for node in graph.nodes]
    if (disputed := disputed_node(nodes)) is not None:
        text += f". They describe node {disputed!r} differently, so each keeps nodes of its own"
        graphs = [_with_suffix(graph, f" of graph {number}") for number, graph in enumerate(graphs, 1)]
    elif len({node.id for node in nodes}) < len(nodes):
        text += ", in which an id that recurs is the same node"
    note(f"{text}.")
    nodes = [node for graph in graphs for node in graph.nodes]
    return replace(graphs[0], nodes=nodes, edges=[edge for graph in graphs for edge in graph.edges])


def disputed_node(nodes: Iterable[Node]) -> str | None:
    """The first id that is listed twice, with two values for one attribute."""
    seen: dict[str, Attributes] = {}
    for id, attributes in nodes:
        earlier = seen.get(id)
        if earlier and any(earlier.get(name, value) != value for name, value in attributes.items()):
            return id
        seen[id] = earlier | attributes if earlier else attributes
    return None


def _with_suffix(graph: Records, suffix: str) -> Records:
    nodes = [node._replace(id=node.id + suffix) for node in graph.nodes]
    edges = [edge._replace(source=edge.source + suffix, target=edge.target + suffix) for edge in graph.edges]
    return replace(graph, nodes=nodes, edges=edges)
