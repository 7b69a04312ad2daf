"""GML: lists of keys and values, in brackets.

NetworkX's reader takes `2e-05` for 2, and refuses repeated edges and other things that published files have.
"""

import re
from typing import Any

from lapwave.errors import InputError
from lapwave.io.graph_files.markup.records import Attributes, Edge, Node, Records, gathered, unescaped, union

# A comment, a string, a word or a number, or else a bracket or a stray quote.
_TOKEN = re.compile(r'#.*|"[^"]*"|[^\s\[\]"]+|\S')
_KEY = re.compile(r"[^\W\d]\S*")
# NetworkX puts this before the only item of a list.
_LIST_MARK = "_networkx_list_start"


def read_gml(text: str) -> Records:
    return union([_read_graph(graph) for graph in _lists(_parse(text), "graph")])


def _read_graph(graph: Attributes) -> Records:
    nodes = [Node(_take(node, "id"), node) for node in _lists(graph, "node")]
    default = graph.get("directed", "0")
    edges = [
        # Gephi states the direction of each edge.
        Edge(_take(edge, "source"), _take(edge, "target"), edge.pop("directed", default) == "1", edge)
        for edge in _lists(graph, "edge")
    ]
    ids = {node.id for node in nodes}
    for number, edge in enumerate(edges, 1):
        for role, end in ("source", edge.source), ("target", edge.target):
            if end and end not in ids:
                raise InputError(f"edge {number} has the undefined {role} {end}")
    # `value` is the word of Newman's collection and of Gephi, and `name` is igraph's.
    return Records(nodes, edges, names=("label", "name"), weight="value")


def _parse(text: str) -> Attributes:
    """The outermost list. An inner one is a dict, and a key that recurs has a list of values."""
    levels: list[list[tuple[str, Any]]] = [[]]
    keys: list[str] = []  # of the open lists, and then of the value that is due
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token[0] == "#":
            continue
        is_value_due = len(keys) == len(levels)
        if is_value_due and token == "[":
            levels.append([])
        elif is_value_due and token not in ("]", '"'):
            levels[-1].append((keys.pop(), _value(token)))
        elif not is_value_due and token == "]" and keys:
            closed = gathered(levels.pop())
            levels[-1].append((keys.pop(), closed))
        elif not is_value_due and _KEY.fullmatch(token):
            keys.append(token)
        else:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"line {line} has {token[:40]!r} where a {'value' if is_value_due else 'key'} is due")
    if keys:
        raise InputError(f"it ends in the middle of {keys[-1]!r}")
    return gathered(levels[0])


def _value(token: str) -> str:
    """A string may be wrapped over several lines."""
    text = token.strip('"')
    return unescaped(" ".join(map(str.strip, text.split("\n"))))


def _lists(holder: Attributes, key: str) -> list[Attributes]:
    found = holder.get(key, [])
    lists = found if isinstance(found, list) else [found]
    if not all(isinstance(one, dict) for one in lists):
        raise InputError(f"each {key} should be a list in brackets")
    for one in lists:
        one.update({name: value[1:] for name, value in one.items() if type(value) is list and value[0] == _LIST_MARK})
    return lists


def _take(attributes: Attributes, key: str) -> str:
    value = attributes.pop(key, "")
    if not isinstance(value, str):
        raise InputError(f"a node or edge has more than one {key}")
    return value.strip()
