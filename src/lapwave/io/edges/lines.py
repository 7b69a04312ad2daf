"""Read the text formats in which a line is not a row of a table.

These are adjacency lists, Cytoscape's SIF, LGL, and what NetworkX writes. Each is known by its contents.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import polars as pl

from lapwave.errors import InputError
from lapwave.io.edges.adjacency_lists import EdgeTable, Line, could_be_list, is_list, list_edges, spread
from lapwave.io.edges.stray_rows import stated_edges
from lapwave.tables.formats.delimited import MARKS, SAMPLE_CHARACTERS, find_separator, is_remark, sample_lines
from lapwave.tables.formats.quotes import split_plainly
from lapwave.tables.layout import is_figure, is_usual_name, names_columns
from lapwave.tables.table import column_names

# Takes the file's name and its text. Gives None if the rest of the text does not bear out its first lines.
Reader = Callable[[str, str], EdgeTable | None]

# The command, the time and the graph's name.
_NETWORKX_TOP = re.compile(r"#.*\n# GMT .*\n#.*\n")
_ATTRIBUTES = r"""^(.*?[^\s,;|])([\s,;|]+)(\{(?:\s*['"].*)?\})\s*$"""
# A key and its value in a dictionary as Python prints it. NumPy prints a number as `np.float64(3.0)`.
_ITEM = r"""['"]([^'"]*)['"]:\s*(?:np\.\w+\(([^)]*)\)|'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(\{[^}]*\}|[^,}]*))"""
_TITLE_LINES = 12
# The first line of its files gives the kind of graph and the kind of weight. They are tables.
KONECT = re.compile(r"\s*%\s*(sym|asym|bip)\s+(\w+)")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def find_reader(text: str, extension: str, has_endpoints: bool) -> Reader | None:
    """The reader for the file that starts with `text`, or None for a table.

    A user who names the ends' columns has a table, unless it is in a format that leaves no doubt.
    """
    top = _NETWORKX_TOP.match(text)
    sample = sample_lines(text[top.end() :] if top else text)
    lines = [line for line in (sample[:-1] if len(text) > SAMPLE_CHARACTERS else sample) if line.strip()]
    data = [line for line in lines if not is_remark(line)]
    if not data:
        return None
    attributed = [match for line in data if (match := re.match(_ATTRIBUTES, line))]
    if attributed and all(line.startswith(MARKS) or re.match(_ATTRIBUTES, line) for line in data):
        separator = attributed[0][2].strip(" ")[:1] or " "
        if separator in attributed[0][1]:
            return partial(_read_attributed, separator)
    if attributed and re.fullmatch(r".*\S[\s,;|]\d+\s*", data[0]):
        return partial(_read_multiline, attributed[0][2].strip(" ")[:1] or " ")
    if _is_lgl(lines, extension):
        return _read_lgl
    if top:
        return partial(_read_list, _list_separator(data), True)
    if has_endpoints or KONECT.match(text):
        return None

    data = [line for line in data if not line.startswith(MARKS)] or data
    blank = "\t" if any("\t" in line.strip() for line in data) else " "
    separator = find_separator(sample)
    widths = {len(row) for row in _rows(data, separator)}
    is_table = separator != " " and len(widths) == 1 and widths != {1}
    if extension != ".sif" and (_has_title(sample, separator) or _has_holes("\n".join(data), separator)):
        return None
    if (extension == ".sif" or separator == blank or not is_table) and _is_sif(_rows(data, blank), extension):
        return partial(_read_sif, blank)
    if is_table:
        return None
    separator = _list_separator(data)
    rows = _rows(data, separator)
    if len(set(map(len, rows))) < 2 or _has_header(rows):
        return None
    if could_be_list(rows) or _has_some_weights(rows):
        return partial(_read_list, separator, False)
    return None


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [cells for _, cells in _lines("\n".join(lines), separator)]


def _lines(text: str, separator: str, may_quote: bool = True) -> Iterator[Line]:
    """The number and the filled cells of each line that is no remark."""
    lines = text.split("\n")
    # A quote with no partner shows that the writer does not quote.
    has_quoting = may_quote and '"' in text and not any(line.count('"') % 2 for line in lines)
    for number, line in enumerate(lines, 1):
        if is_remark(line):
            continue
        cells = _split_quoted(line, separator) if has_quoting else split_plainly(line, separator)
        if cells := [cell for cell in map(str.strip, cells) if cell]:
            yield number, cells


def _split_quoted(line: str, separator: str) -> list[str]:
    """Quotes enclose a name only if they start and end it."""
    mark = r"\s" if separator == " " else re.escape(separator)
    cells = re.findall(rf' *"((?:[^"]|"")*)"(?= *(?:[{mark}]|$))|([^{mark}]+)', line)
    return [plain or quoted.replace('""', '"') for quoted, plain in cells]


def _without_top(text: str) -> str:
    return _NETWORKX_TOP.sub("\n\n\n", text, count=1) if _NETWORKX_TOP.match(text) else text


def _has_header(rows: Sequence[list[str]]) -> bool:
    is_plain_header = len(rows[0]) > 1 and not rows[0][0].endswith(":") and names_columns(rows[0], rows[1:])
    return is_plain_header or any(map(_is_header, rows[:_TITLE_LINES]))


def _has_title(sample: Sequence[str], separator: str) -> bool:
    """Whether the first lines stand above an empty one, and share no cell with the lines below it."""
    rows = [set() if is_remark(line) else set(map(str.strip, split_plainly(line, separator))) - {""} for line in sample]
    start = next(at for at, row in enumerate([*rows, {""}]) if row)
    gap = next((at for at in range(start, min(len(rows), _TITLE_LINES)) if not rows[at]), len(rows))
    title, below = (set().union(*part) for part in (rows[:gap], rows[gap:]))
    return bool(below) and title.isdisjoint(below) and not any(line.startswith(MARKS) for line in sample[:gap])


def _has_holes(text: str, separator: str) -> bool:
    """Whether an empty cell stands before a filled one, as it can only in a table."""
    mark = re.escape(separator)
    return separator != " " and bool(re.search(rf"(?m)(^|{mark}) *{mark} *[^\s{mark}]", text))


def _is_header(row: list[str]) -> bool:
    return sum(map(is_usual_name, row)) > 1


def _list_separator(lines: Sequence[str]) -> str:
    """The separator with which most neighbours have a line of their own, or else that of a table."""

    def listed(separator: str) -> int:
        rows = _rows(lines, separator)
        heads = {row[0] for row in rows}
        return sum(cell in heads for row in rows for cell in row[1:])

    present = [separator for separator in "\t,;| " if any(separator in line.strip() for line in lines)]
    return max([find_separator(list(lines)), *present], key=lambda separator: (listed(separator), separator in present))


def _has_some_weights(rows: Sequence[list[str]]) -> bool:
    """Whether these are edges of which only some have a weight, as `write_weighted_edgelist` leaves them."""
    weights = [row[2] for row in rows if len(row) == 3]
    if set(map(len, rows)) != {2, 3} or not all(map(_NUMBER.fullmatch, weights)):
        return False
    if len(rows[0]) == 2 and len(weights) == len(rows) - 1:
        starts, ends = (pl.Series([row[at] for row in rows[1:]]) for at in (0, 1))
        is_title = not any(map(is_figure, rows[0])) and not any(cell in starts or cell in ends for cell in rows[0])
        if is_title or max(stated_edges(rows[0], starts, ends), default=0) >= len(weights):
            return False
    # One whole number too many is a slip, or a line of counts.
    return len(weights) > 1 or not weights[0].isdecimal()


def _read_list(separator: str, is_certain: bool, file: str, text: str) -> EdgeTable | None:
    lines = list(_lines(_without_top(text), separator, may_quote=not is_certain))
    if is_certain:
        return list_edges(file, lines, may_have_kinds=False)
    lines = _without_remarks(lines)
    if all(cells[0].endswith(":") for _, cells in lines):
        lines = [(number, [cells[0][:-1], *cells[1:]]) for number, cells in lines]
    rows = [cells for _, cells in lines]
    if is_list(rows):
        return list_edges(file, lines, may_have_kinds=True)
    if _has_some_weights(rows) and not _has_holes(text, separator):
        columns = {name: [[*row, "1"][at] for row in rows] for at, name in enumerate(column_names(["", "", ""]))}
        return EdgeTable(file, pl.DataFrame(columns), pl.Series([number for number, _ in lines]), separator=separator)
    return None


def _without_remarks(lines: list[Line]) -> list[Line]:
    """A line such as `#made up` is a remark if no other line names any of its words, unlike a hashtag's."""
    if not any(cells[0].startswith(MARKS) for _, cells in lines):
        return lines
    named = {cell for _, cells in lines if not cells[0].startswith(MARKS) for cell in cells}
    has_marked_ids = any(cell.startswith(MARKS) for cell in named) or not named

    def is_data(cells: list[str]) -> bool:
        return has_marked_ids or not cells[0].startswith(MARKS) or 2 * len(named.intersection(cells)) >= len(cells)

    return [line for line in lines if is_data(line[1])]


def _is_sif(rows: Sequence[list[str]], extension: str) -> bool:
    """Whether each line is a lone node, or a node, a relation and its targets."""
    linked = [row for row in rows if len(row) > 1]
    if not linked or min(map(len, linked)) < 3 or any(map(_is_header, rows[:_TITLE_LINES])):
        return False
    if all(len(row) > 3 for row in linked) and any(_is_fraction(cell) for row in linked for cell in row[3:]):
        return False
    nodes = [cell for row in rows for cell in (row[0], *row[2:])]
    relations = [row[1] for row in linked]
    is_header = len(linked) > 2 and relations.count(relations[0]) == 1 and all(nodes.count(c) < 2 for c in linked[0])
    if extension == ".sif":
        return not (is_header and any(map(is_usual_name, linked[0])))
    is_title = len(rows[0]) == 1 and len(linked) == len(rows) - 1 and set(map(len, linked)) == {3}
    if is_header or is_title or any(map(is_figure, relations)) or set(relations) & set(nodes):
        return False
    starts, targets = {row[0] for row in linked}, {cell for row in linked for cell in row[2:]}
    if all(map(is_figure, targets)) or min(map(len, linked)) == max(map(len, linked)) > 3:
        return False
    # Three columns may be a user, an item and a remark, unless the items are few and the remarks name users.
    is_rare = len(set(relations)) < len(relations)
    is_table = set(map(len, rows)) == {3}
    return is_rare and (bool(starts & targets) or (not is_table and 2 * len(set(relations)) <= len(relations)))


def _is_fraction(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and not cell.isdecimal()


def _read_sif(separator: str, file: str, text: str) -> EdgeTable:
    lines = _without_remarks(list(_lines(text, separator)))
    if short := next((number for number, cells in lines if len(cells) == 2), None):
        raise InputError(
            f"{file}, line {short} has two cells, but a line of SIF has a node, a relation and its targets."
        )
    return spread(file, lines, ["source", "relation", "target"], "SIF")


def _is_lgl(lines: Sequence[str], extension: str) -> bool:
    """Whether lines such as `# ann` each stand above that node's neighbours, which may have weights."""
    rows = [line.split() for line in lines]
    heads = [row[1] for row in rows if len(row) == 2 and row[0] == "#"]
    others = [row for row in rows if len(row) != 2 or row[0] != "#"]
    if rows[0][0] != "#" or len(rows[0]) != 2:
        return False
    if not all(len(row) == 1 or (len(row) == 2 and _NUMBER.fullmatch(row[1])) for row in others):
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
                raise InputError(
                    f"{file}, line {number} is neither `# node` nor a neighbour and its weight, as in LGL."
                )
    return _with_attributes(file, _frame(edges), heads, "LGL")


def _read_multiline(separator: str, file: str, text: str) -> EdgeTable:
    edges: list[tuple[int, str, str, str]] = []
    heads: list[str] = []
    lines = ((number, line) for number, line in enumerate(_without_top(text).split("\n"), 1) if line.strip())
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
    return _with_attributes(file, _frame(edges), heads, "NetworkX's adjacency list of several lines")


def _frame(edges: Iterable[tuple[int, str, str, str]]) -> pl.DataFrame:
    schema = {"line": pl.Int64, "source": pl.String, "target": pl.String, "attributes": pl.String}
    return pl.DataFrame(list(edges), schema, orient="row")


def _read_attributed(separator: str, file: str, text: str) -> EdgeTable:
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
    names = column_names(cells.name for cells in columns)
    frame = pl.DataFrame([cells.alias(name) for cells, name in zip(columns, names, strict=True)])
    return EdgeTable(file, frame, edges["line"], has_names=True, form=form, listed=pl.Series(nodes, dtype=pl.String))
