"""Pajek's networks (.net), and its projects (.paj) of one network with partitions and vectors.

NetworkX's reader skips lists of neighbours, and all sections after the first of edges.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile

from lapwave.errors import InputError
from lapwave.io.graph_files.markup.records import Attributes, Edge, Node, Records, unescaped
from lapwave.io.graph_files.matrices import check_node_count
from lapwave.notes import note

# Quoted text, or a word. NetworkX does not escape the quotes within a name, so pairs of them are let through.
_TOKEN = re.compile(r'"((?:[^"]|"[^"\s][^"]*")*?)"(?=\s|$)|"(.*?)"(?=\s|$)|(\S+)')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|[-+]?inf", re.IGNORECASE)
# The times at which a vertex or line is present, as in [1-5,7].
_TIMES = re.compile(r"\s\[[-\d,*\s]+\]\s*$")
_LINKS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_COLUMNS = ("*partition", "*vector")
_OTHERS = ("*permutation", "*cluster", "*hierarchy")

_Row = tuple[int, list[str]]  # a line's number and its words


@dataclass(frozen=True)
class _Section:
    keyword: str
    arguments: list[str]
    line: int
    rows: list[_Row] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return [word for _, words in self.rows for word in words]


def read_pajek(text: str) -> Records:
    sections = _sections(text)
    networks = [section for section in sections if section.keyword == "*vertices"]
    if len(networks) != 1:
        raise InputError(f"it should hold one network, under *Vertices, but holds {len(networks)}")
    (vertices,) = networks
    sizes = [int(word) for word in vertices.arguments if word.isdecimal()] or [len(vertices.rows)]
    nodes = _nodes(vertices, sizes[0])
    # NetworkX also accepts an edge between labels.
    ids = {attributes["label"]: id for id, attributes in nodes.items() if "label" in attributes}
    ids |= {id: id for id in nodes}
    edges: list[Edge] = []
    for section in sections:
        if section.keyword in _LINKS:
            edges += _edges(section, ids, sizes)
        elif section.keyword in _COLUMNS and len(section.words) == len(nodes):
            name = " ".join(section.arguments) or section.keyword[1:]
            for attributes, value in zip(nodes.values(), section.words, strict=True):
                attributes[name] = value
        elif section.keyword not in ("*network", "*vertices"):
            note(f"Not used: the section {section.keyword} at line {section.line}.")
    return Records([Node(*node) for node in nodes.items()], edges, names=("label",))


def _sections(text: str) -> list[_Section]:
    sections: list[_Section] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("%"):
            continue
        words = [unescaped("".join(parts)) for parts in _TOKEN.findall(_TIMES.sub("", line))]
        keyword = words[0].lower()
        if not line.startswith("*"):
            if sections:
                sections[-1].rows.append((number, words))
        elif keyword != "*vertices" or not sections or sections[-1].keyword not in (*_COLUMNS, *_OTHERS):
            # Under a partition or the like, *Vertices only says how long that is.
            sections.append(_Section(keyword, words[1:], number))
    return sections


def _nodes(section: _Section, size: int) -> dict[str, Attributes]:
    """A line has a number, a label, and how to draw the vertex: coordinates, a shape, and named values."""
    check_node_count(size)
    listed: dict[str, Attributes] = {}
    for line, (number, *words) in section.rows:
        if not number.isdecimal() or str(int(number)) in listed:
            raise InputError(f"line {line} should start with the number of a new vertex, not {number[:40]!r}")
        rest = list(dropwhile(_NUMBER.fullmatch, words[1:]))
        has_shape = len(rest) % 2
        listed[str(int(number))] = {"label": words[0]} | _named(rest[has_shape:]) if words else {}
    first = 0 if "0" in listed else 1
    return {str(number): {} for number in range(first, first + size)} | listed


def _edges(section: _Section, ids: dict[str, str], sizes: list[int]) -> Iterator[Edge]:
    directed = not section.keyword.startswith("*edges")
    # As in `*Arcs :2 "likes"`.
    is_relation = section.arguments and section.arguments[0].startswith(":")
    relation = {"relation": section.arguments[-1].lstrip(":")} if is_relation else {}
    links = _matrix_entries(section, sizes) if section.keyword == "*matrix" else _listed_links(section)
    for line, source, target, attributes in links:
        found = [ids.get(end) or ids.get(end.lstrip("0")) for end in (source, target)]
        if found[0] is None or found[1] is None:
            raise InputError(f"line {line} names the undefined vertex {target if found[0] else source!r}")
        yield Edge(found[0], found[1], directed, relation | attributes)


def _listed_links(section: _Section) -> Iterator[tuple[int, str, str, Attributes]]:
    for line, words in section.rows:
        # A line may start with its own relation, as in `2: 4 7`.
        relation = {"relation": words.pop(0)[:-1]} if words[0].endswith(":") and words[1:] else {}
        source, *rest = words
        if section.keyword.endswith("list"):
            yield from ((line, source, target, relation) for target in rest)
        elif not rest:
            raise InputError(f"line {line} names one vertex, but an edge needs two")
        else:
            target, *rest = rest
            has_weight = rest and (len(rest) % 2 or _NUMBER.fullmatch(rest[0]))
            weight = {"weight": rest.pop(0)} if has_weight else {}
            yield line, source, target, relation | weight | _named(rest)


def _matrix_entries(section: _Section, sizes: list[int]) -> Iterator[tuple[int, str, str, Attributes]]:
    """In a network of two modes, the rows are the first so many vertices, and the columns are the others."""
    first_mode = sizes[1] if sizes[1:] else 0
    height = first_mode or sizes[0]
    width = sizes[0] - first_mode
    entries = section.words
    if len(entries) != height * width:
        raise InputError(f"the matrix at line {section.line} should have {height:,} × {width:,} numbers")
    for position, entry in enumerate(entries):
        if not _NUMBER.fullmatch(entry) or float(entry):
            row, column = divmod(position, width)
            yield section.line, str(row + 1), str(first_mode + column + 1), {"weight": entry}


def _named(words: list[str]) -> Attributes:
    return dict(zip(words[::2], words[1::2], strict=False))
