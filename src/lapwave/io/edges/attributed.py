"""Read the line formats that give each edge named attributes: NetworkX's two, and LGL with its weights."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import polars as pl

from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable
from lapwave.tables.formats.delimited import MARKS, is_remark
from lapwave.tables.layout import NUMBER
from lapwave.tables.table import named_frame

# The command, the time and the graph's name.
NETWORKX_TOP = re.compile(r"#.*\n# GMT .*\n#.*\n")
_ATTRIBUTES = r"""^(.*?[^\s,;|])([\s,;|]+)(\{(?:\s*['"].*)?\})\s*$"""
# A key and its value in a dictionary as Python prints it. NumPy prints a number as `np.float64(3.0)`.
_ITEM = r"""['"]([^'"]*)['"]:\s*(?:np\.\w+\(([^)]*)\)|'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(\{[^}]*\}|[^,}]*))"""
_SCHEMA = {"line": pl.Int64, "source": pl.String, "target": pl.String, "attributes": pl.String}


def find_attributed_reader(
    lines: Sequence[str], data: Sequence[str], extension: str
) -> Callable[[str, str], EdgeTable] | None:
    """The reader for a file that starts with these filled `lines`, of which `data` are no remarks."""
    matches = [re.match(_ATTRIBUTES, line) for line in data]
    if first := next(filter(None, matches), None):
        separator = first[2].strip(" ")[:1] or " "
        are_edges = all(match or line.startswith(MARKS) for match, line in zip(matches, data, strict=True))
        if are_edges and separator in first[1]:
            return partial(_read_edge_list, separator)
        if re.fullmatch(r".*\S[\s,;|]\d+\s*", data[0]):
            return partial(_read_multiline, separator)
    return _read_lgl if _is_lgl(lines, extension) else None


def without_top(text: str) -> str:
    return NETWORKX_TOP.sub("\n\n\n", text, count=1) if NETWORKX_TOP.match(text) else text


def _is_lgl(lines: Sequence[str], extension: str) -> bool:
    """Whether lines such as `# ann` each stand above that node's neighbours, which may have weights."""
    rows = [line.split() for line in lines]
    heads = [row[1] for row in rows if len(row) == 2 and row[0] == "#"]
    others = [row for row in rows if len(row) != 2 or row[0] != "#"]
    if rows[0][0] != "#" or len(rows[0]) != 2:
        return False
    if not all(len(row) == 1 or (len(row) == 2 and NUMBER.fullmatch(row[1])) for row in others):
        return False
    are_lone = all(len(row) == 1 and not set(row[0]) & set(",;|") for row in others)
    return extension == ".lgl" or are_lone or (len(heads) > 1 and bool(set(heads) & {row[0] for row in others}))


def _read_lgl(file: str, text: str) -> EdgeTable:
    edges: list[tuple[int, str, str, str]] = []
    heads: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        match line.split():
            case ["#", name]:
                heads.append(name)
            case [name]:
                edges.append((number, heads[-1], name, "{}"))
            case [name, weight]:
                edges.append((number, heads[-1], name, f"{{'weight': {weight}}}"))
            case [_, *_]:
                raise InputError(f"{file}, line {number} is neither `# node` nor a neighbour and its weight (LGL).")
    return _with_attributes(file, pl.DataFrame(edges, _SCHEMA, orient="row"), heads, "LGL")


def _read_multiline(separator: str, file: str, text: str) -> EdgeTable:
    edges: list[tuple[int, str, str, str]] = []
    heads: list[str] = []
    lines = ((number, line) for number, line in enumerate(without_top(text).split("\n"), 1) if line.strip())
    for number, line in lines:
        if is_remark(line):
            continue
        head, _, degree = line.rstrip().rpartition(separator)
        neighbors = list(islice(lines, int(degree))) if degree.isdecimal() else []
        matches = [(at, match) for at, neighbor in neighbors if (match := re.match(_ATTRIBUTES, neighbor))]
        if not head or degree != str(len(matches)):
            raise InputError(f"{file}, line {number} does not give a node and the number of its lines that follow.")
        heads.append(head.strip())
        edges += [(at, heads[-1], match[1].strip(), match[3]) for at, match in matches]
    frame = pl.DataFrame(edges, _SCHEMA, orient="row")
    return _with_attributes(file, frame, heads, "NetworkX's adjacency list of several lines")


def _read_edge_list(separator: str, file: str, text: str) -> EdgeTable:
    lines = pl.Series("text", [text]).str.split("\n").explode().to_frame().with_row_index("line", 1)
    parts = pl.col("text").str.extract_groups(_ATTRIBUTES)
    ends = parts.struct[0].str.extract_all(r"\S+") if separator == " " else parts.struct[0].str.split(separator)
    edges = lines.with_columns(ends=ends, attributes=parts.struct[2])
    is_skipped = pl.col("text").str.contains(r"^\s*$|^[#%]") & pl.col("attributes").is_null()
    edges = edges.filter(~is_skipped & ~pl.col("text").str.contains(r"^[#%] "))
    if len(faulty := edges.filter(pl.col("ends").list.len().ne_missing(2))):
        raise InputError(
            f"{file}, line {faulty['line'][0]} does not hold two ids and their attributes, as NetworkX writes them. "
            'If ids contain spaces, write the file with delimiter="\\t".'
        )
    source, target = (pl.col("ends").list.get(at).str.strip_chars() for at in (0, 1))
    edges = edges.select(pl.col("line").cast(pl.Int64), "attributes", source=source, target=target)
    return _with_attributes(file, edges, [], "NetworkX's edge list")


def _with_attributes(file: str, edges: pl.DataFrame, nodes: list[str], form: str) -> EdgeTable:
    """Give each key of the dictionaries a column. They are matched as text, and never evaluated."""
    item = pl.col("attributes").str.extract_groups(_ITEM)
    items = edges.select(pl.col("attributes").str.extract_all(_ITEM)).with_row_index("row").explode("attributes")
    value = pl.coalesce(item.struct[group] for group in range(1, 5)).str.strip_chars()
    items = items.drop_nulls().select("row", key=item.struct[0], value=value)
    columns = [edges["source"], edges["target"]]
    for (key,), found in items.group_by("key", maintain_order=True):
        # NetworkX and igraph count an edge with no weight as 1.
        cells = pl.repeat("1" if key == "weight" else None, len(edges), dtype=pl.String, eager=True)
        columns.append(cells.scatter(found["row"], found["value"]).alias(str(key)))
    frame = named_frame((cells.name for cells in columns), columns)
    return EdgeTable(file, frame, edges["line"], has_names=True, form=form, listed=pl.Series(nodes, dtype=pl.String))
