"""Graphs in JSON: node-link data (NetworkX, d3, vis.js), NetworkX's adjacency data, and Cytoscape's elements."""

import json
from collections.abc import Iterator
from typing import Any

from lapwave.errors import InputError
from lapwave.io.graph_files.markup.records import Attributes, Edge, Node, Records
from lapwave.tables.formats.typed import cell_text

_Link = tuple[Any, Any, Attributes]


def read_node_link(text: str) -> Records:
    document = json.loads(text)
    parts = _parts(document)
    # Where nothing is said, an edge runs from its source to its target, as in a table.
    directed = bool(document.get("directed", True))
    nodes = [_flat(node if isinstance(node, dict) else {"id": node}) for node in parts.get("nodes", [])]
    has_ids = all("id" in node for node in nodes)
    # Cytoscape's ids are its own serial numbers, which it repeats under SUID.
    are_serial = not has_ids or all("SUID" in node for node in nodes)
    ids = [cell_text(node.pop("id")) if has_ids else str(number) for number, node in enumerate(nodes)]
    if "adjacency" in parts:
        links = list(_from_adjacency(ids, parts["adjacency"], directed))
    else:
        links = [_link(edge) for edge in parts["links" if "links" in parts else "edges"]]
    ends = [end for source, target, _ in links for end in (source, target)]
    meant = _meanings(ends, ids, nodes, has_ids)
    named = [meant.get(end, end) for end in map(cell_text, ends)]
    edges = [
        Edge(source, target, directed, attributes)
        for source, target, (_, _, attributes) in zip(named[::2], named[1::2], links, strict=True)
    ]
    # `value` is d3's word.
    return Records(list(map(Node, ids, nodes)), edges, ("name", "label") if are_serial else (), weight="value")


def _parts(document: Any) -> dict[str, Any]:
    """The object that holds the lists of nodes and edges."""
    parts = document.get("elements", document) if isinstance(document, dict) else None
    if isinstance(parts, list):  # Cytoscape.js may mix them in one list.
        is_edge = [{"source", "target"} <= element["data"].keys() for element in parts]
        return {
            "nodes": [element for element, edge in zip(parts, is_edge, strict=True) if not edge],
            "edges": [element for element, edge in zip(parts, is_edge, strict=True) if edge],
        }
    found = [name for name in ("links", "edges", "adjacency") if isinstance(parts, dict) and name in parts]
    if not parts or not found or not all(isinstance(parts.get(name, []), list) for name in (*found, "nodes")):
        raise InputError('it should be an object with the lists "nodes" and "links" or "edges"')
    return parts


def _flat(record: Attributes) -> Attributes:
    """Cytoscape keeps everything under `data`, beside the state of its drawing."""
    data = record.get("data")
    return data if isinstance(data, dict) and not {"id", "source"} & record.keys() else record


def _link(edge: Any) -> _Link:
    if isinstance(edge, list) and len(edge) == 2:
        return edge[0], edge[1], {}
    attributes = _flat(edge) if isinstance(edge, dict) else {}
    for keys in ("source", "target"), ("from", "to"):
        if all(key in attributes for key in keys):
            source, target = (attributes.pop(key) for key in keys)
            return _end(source), _end(target), attributes
    raise InputError(f'each edge needs a "source" and a "target", but one is {cell_text(edge)[:60]}')


def _end(end: Any) -> Any:
    """A simulation in d3 replaces each end by the whole node."""
    return end.get("id", end.get("index")) if isinstance(end, dict) else end


def _from_adjacency(ids: list[str], adjacency: list[list[Attributes]], directed: bool) -> Iterator[_Link]:
    """An undirected edge is listed at both of its ends."""
    done: set[str] = set()
    for source, neighbors in zip(ids, adjacency, strict=True):
        for attributes in neighbors:
            target = cell_text(attributes.pop("id"))
            if directed or target not in done:
                yield source, target, attributes
        done.add(source)


def _meanings(ends: list[Any], ids: list[str], nodes: list[Attributes], has_ids: bool) -> dict[str, str]:
    """The id that each end stands for, where the ends are not ids: they may be positions, or a node's attribute."""
    wanted = set(map(cell_text, ends))
    if not nodes or wanted <= set(ids):
        return {}
    if all(type(end) is int and 0 <= end < len(ids) for end in ends):
        return {str(position): id for position, id in enumerate(ids)}
    for name in nodes[0]:
        meant = {cell_text(node.get(name)): id for node, id in zip(nodes, ids, strict=True)}
        if len(meant) == len(ids) and wanted <= meant.keys():
            return meant
    if has_ids and 2 * len(wanted & set(ids)) > len(wanted):
        return {}  # They are ids, of which a few are not listed.
    unknown = min(wanted - set(ids))
    raise InputError(f"an edge names {unknown!r}, which is neither the id nor the position of one of its nodes")
