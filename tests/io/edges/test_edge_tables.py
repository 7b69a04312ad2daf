"""Each form of edge table gives the right graph, in memory and in a store."""

import io
from pathlib import Path

import igraph
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from lapwave import InputError, open_store, read_graph
from lapwave.data.rules import Rules
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source
from lapwave.io.store import import_tables
from lapwave.tables import pieces


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1500)


def written(text, name="edges.txt"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def weights_of(graph, ids):
    matrix = graph.to_scipy().tocoo()
    return {(ids[a], ids[b]): weight for a, b, weight in zip(matrix.row, matrix.col, matrix.data, strict=True)}


def read(source, nodes=None, directed=True, **options):
    data = read_graph(source, nodes, directed=directed, **options)
    return set(data.ids), weights_of(data.graph, data.ids)


def imported(name, ids, **rules):
    pl.DataFrame({"id": sorted(ids)}).write_csv("nodes.csv", quote_style="always")
    import_tables(
        Source(Files(Path(name), Path("nodes.csv")), Rules(directed=True, **rules)), Path("store"), overwrite=True
    )
    store = open_store("store")
    return set(store.ids), weights_of(store.graph, store.ids.to_list())


def graph(text):
    """From such as "a>b:2 c", an edge of weight 2 and a lone node."""
    items = [(*item.partition(":")[0].split(">"), float(item.partition(":")[2] or 1)) for item in text.split()]
    return {node for item in items for node in item[:-1]}, {item[:2]: item[2] for item in items if len(item) == 3}


CASES = [
    # Totals
    ("source,target,weight\na,b,2\nb,c,3\nTotal,,5\n", "a>b:2 b>c:3"),
    ("source,target,weight\na,b,2\nb,c,3\nTotal,a,5\n", "a>b:2 b>c:3 Total>a:5"),
    # Triples
    ("g1\tpp\tg2\ng2\tpp\tg3\ng3\tpd\tg4\n", "g1>g2 g2>g3 g3>g4"),
    ("g1 pd g2\ng2 pp g3 g4 g5\ng6\ng3 pp g1\n", "g1>g2 g2>g3 g2>g4 g2>g5 g3>g1 g6"),
    ("ann,likes,bob\nbob,knows,cy\ncy,pays,dee\n", "ann>bob bob>cy cy>dee"),
    ("head,relation,tail\nann,likes,bob\nbob,likes,cy\ncy,pays,dee\n", "ann>bob bob>cy cy>dee"),
    ("likes,ann,bob\nlikes,bob,cy\npays,cy,dee\n", "ann>bob bob>cy cy>dee"),
    ("d1\tbinds\tp1\nd2\tbinds\tp2\nd1\tbinds\tp3\n", "d1>p1 d2>p2 d1>p3"),
    ("1 cites 2\n2 cites 3\n1 cites 3\n", "1>2 2>3 1>3"),
    ("a pp b 0.5\nb pp c 0.7\nc pd a 0.1\n", "a>b b>c c>a"),
    ("ann bob friend\nbob cy friend\nann cy boss\n", "ann>bob bob>cy ann>cy"),
    ("ann acme 2024-01-01\nbob acme 2024-01-02\n", "ann>acme bob>acme"),
    ("ann acme ceo\nbob acme cfo\ncy beta cto\n", "ann>acme bob>acme cy>beta"),
    ("ann rock 5\nbob rock 3\ncy jazz 4\n", "ann>rock:5 bob>rock:3 cy>jazz:4"),
    ("Our genes\n\ng1\tpp\tg2\ng2\tpp\tg3\n", "g1>g2 g2>g3"),
    # Matrices
    (",ada,ben,cy\nada,0,2,0\nben,2,0,3\ncy,0,3,0\n", "ada>ben:2 ben>ada:2 ben>cy:3 cy>ben:3"),
    ("who;cy;ada;ben\nada;;;0,5\nben;3;;\ncy;;;\n", "ada>ben:0.5 ben>cy:3"),
    (",30,10,20\n10,0,0,1\n20,0,0,0\n30,0,0,0\n", "10>20 30"),
    ('"cy" "ada" "ben"\n"ada" 0 0 2\n"ben" 3 0 0\n"cy" 0 0 0\n', "ada>ben:2 ben>cy:3"),
    ("cy\tada\tben\nada\t0\t0\t2\nben\t3\t0\t0\ncy\t0\t0\t0\n", "ada>ben:2 ben>cy:3"),
    ('"","V1","V2","V3"\n"1",0,1,0\n"2",0,0,1\n"3",0,0,0\n', "1>2 2>3"),
    ("ada,ben,cy\n0,2,0\n2,0,0\n0,0,0\n", "ada>ben:2 ben>ada:2 cy"),
    ("0,1,2,3\n0,1,0,0\n0,0,1,0\n0,0,0,0\n0,0,0,0\n", "0>1 1>2 3"),
    (",Ann,ann,bo\nAnn,FALSE,TRUE,FALSE\nann,FALSE,FALSE,TRUE\nbo,FALSE,FALSE,FALSE\n", "Ann>ann ann>bo"),
    ("from,b,c,d\na,1,0,0\nb,0,2,0\nc,0,0,1\n", "a>b b>c:2 c>d"),
    (",a,b,All\na,0,4,4\nb,1,0,1\nAll,1,4,5\n", "a>b:4 b>a"),
    (",a,b\na,0,4\nb,1,0\nSum,1,4\n", "a>b:4 b>a"),
    (",a,b\na,0,4\nb,0,0\n", "a>b:4"),
    ("0 1 2\n1 2 3\n2 3 4\n", "0>1:2 1>2:3 2>3:4"),
    ("source,target,weight\n0,1,1\n1,0,1\n1,1,1\n", "0>1 1>0 1>1"),
    # Adjacency lists
    ("a b c d\nb c e f\nc f\n", "a>b a>c a>d b>c b>e b>f c>f"),
    ("a,b\nb,c,d,a\nc\nz\n", "a>b b>c b>d b>a z"),
    ("a,b,c,d\nb,c,,\nd,a,c,\n", "a>b a>c a>d b>c d>a d>c"),
    ("0 1 2 3\n1\n2\n3\n", "0>1 0>2 0>3"),
    ("1: 2 3\n2: 3\n3:\n", "1>2 1>3 2>3"),
    ("a b c\nb c a\nc a b\n", "a>b a>c b>c b>a c>a c>b"),
    ("0 1 3\n1 0 2\n2 1 3\n3 2 0\n", "0>1 0>3 1>0 1>2 2>1 2>3 3>2 3>0"),
    ("a b c\nb d e\nc f g\n", "a>b a>c b>d b>e c>f c>g"),
    ("a\tb c d\nb\tc\nc\td\n", "a>b a>c a>d b>c c>d"),
    ('who,friends\na,"b,c"\nb,c\nc,\nz,\n', "a>b a>c b>c z"),
    ('node,neighbors\n1,"[2, 3]"\n2,[3]\n3,[]\n', "1>2 1>3 2>3"),
    ("employee,manager,mentor\nann,bob,\nbob,cy,ann\ncy,dee,\n", "ann>bob bob>cy cy>dee"),
    ("#my list\na b c d\nb c\n", "a>b a>c a>d b>c"),
    ("# a\nb 2\nc\n# b\nc 0.5\n# z\n", "a>b:2 a>c b>c:0.5 z"),
    # Rows that are no edges
    ("#made up\n1 2\n2 3\n", "1>2 2>3"),
    ("#made up\n#by me\n1 2\n#more edges\n2 3\n#end\n# 5\n#1 3\n", "1>2 2>3"),
    ("#made up by me, today\n%so\nann bob\nbob cy\n#and a few more\ncy ann\n", "ann>bob bob>cy cy>ann"),
    ("#tag ann\nann bob\n#fun bob\nbob #tag\n", "#tag>ann ann>bob #fun>bob bob>#tag"),
    ("ann bob\n#fun bob\nbob cy\n", "ann>bob #fun>bob bob>cy"),
    ("6 6 6\n1 2\n2 3\n3 4\n4 5\n5 6\n6 1\n", "1>2 2>3 3>4 4>5 5>6 6>1"),
    ("4 3\n0 1\n1 2\n1 3\n", "0>1 1>2 1>3"),
    ("3 3 2\n1 2 0.5\n2 3 4\n", "1>2:0.5 2>3:4"),
    ("4 3\n0 1\n1 2\n", "4>3 0>1 1>2"),
    ("source,target,weight\na,b,2\n\ufeffSource,Target,Weight\nb,c,3\n", "a>b:2 b>c:3"),
    ("caller,callee\nann,bob\nbob,cy\ncaller,callee\ncy,dee\n", "ann>bob bob>cy cy>dee"),
    ("source,target\n1,2\nsrc,dst\n2,3\n", "1>2 2>3"),
    ("#made up\nfrom to\na b\n", "a>b"),
    ("3 2\n1 2 0.5\n2 3 4\n", "1>2:0.5 2>3:4"),
    ("p,q\n1,2\np,q\n2,3\n", "1>2 2>3"),
    ("n1 n2\nn3 n4\nn4 n5\n", "n1>n2 n3>n4 n4>n5"),
    ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "a>b b>c"),
    # Weights
    ("a b {'weight': 3}\nb c {}\n", "a>b:3 b>c"),
    ("a,b,{'note': \"'weight': 9, x\", 'weight': np.float64(0.5), 'at': {'weight': 7}}\n", "a>b:0.5"),
    ("a b\nb c 2.5\na c\n", "a>b b>c:2.5 a>c"),
    ("1 2 1082040961\n2 3 1082155839\n1 3 1082414391\n1 2 1082414392\n", "1>2 2>3 1>3"),
    ("1 2 -1\n2 3 1\n", "1>2 2>3"),
    ("% sym posweighted\n% 2 3 3\n1 2 5 \n2 3 0.5 \n", "1>2:5 2>1:5 2>3:0.5 3>2:0.5"),
    ("% asym positive\n1\t2 2 1082040961\n1\t2 1 1082040962\n", "1>2:3"),
    ("%asym unweighted\n1 2 1 1082040961\n1 2 1 1082040962\n", "1>2"),
    ("% asym signed\n1 2 -1\n2 3 1\n", "1>2 2>3"),
    # Neo4j and Gephi
    (
        ':START_ID,role,:END_ID,:TYPE\nkeanu,"Neo",m1,ACTED_IN\nlaurence,"Morpheus",m1,ACTED_IN\n',
        "keanu>m1 laurence>m1",
    ),
    (":END_ID(P),weight:float,:START_ID(P)\n1,0.5,2\n", "2>1:0.5"),
    ("Source,Target,Type,Weight\na,b,Undirected,2\nb,c,Directed,3\nc,c,Undirected,4\n", "a>b:2 b>a:2 b>c:3 c>c:4"),
]


@pytest.mark.parametrize(("text", "expected"), CASES, ids=range(len(CASES)))
def test_the_graph_is_read_in_memory_again_by_its_rules_and_into_a_store(text, expected):
    ids, _ = expected = graph(expected)
    assert read(written(text)) == expected
    assert read("edges.txt", rules=read_graph("edges.txt").rules) == expected
    assert imported("edges.txt", ids) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("New York Boston {}\n", "line 1 does not hold two ids"),
        ("from,to\na,b\nto,from\nc,b\n", "line 3 is a second header, with the columns in another order"),
        (",a,b,c\na,0,-1,0\nb,0,0,1\nc,0,0,0\n", "line 2: column 'weight' holds '-1"),
        (",i1,i2,i3,i4\n" + "".join(f"u{row},0,1,0,1\n" for row in range(9)), "not an adjacency matrix"),
        (":START_ID(Person),:END_ID(Movie)\n1,2\n2,1\n", "'Person' and 'Movie' have ids of their own"),
        (",a,b,c\na,0,1,0\nb,0,0,inf\nc,0,0,0\n", "line 3: column 'c' holds 'inf', but the cells"),
        ("ann,bob,1.5\nbob,cy,2\ncy,,3\n", "line 3: column 'column 2' is empty"),
        (
            "patient,doctor,home,clinic\n" + "".join(f"p{n % 9},d{n % 5},c{n % 3}x,c{n % 4}x\n" for n in range(20)),
            "Name the two",
        ),
        ("1 2\n1 3\n2 3 4\n3 4\n", "line 3 has 3 cells"),
        ("a 2\nb {}\nb 0\n", "line 1 does not give a node and the number"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read(written(text))


def test_options_give_the_columns_as_they_stand():
    assert read(written("a b 2\nb c 3\n"), ignore="weight") == graph("a>b b>c")
    assert read("edges.txt", weight="3") == graph("a>b:2 b>c:3")
    assert read(written("a x b\nb x c\n"), endpoints=("1", "2")) == graph("a>x b>x")
    assert read(written("a b {'cost': 2, 'weight': 5}\n"), weight="cost") == graph("a>b:2")


def test_names_in_sif_may_have_spaces_and_its_relations_may_be_numbers():
    assert read(written("p 53\t-1\tmdm 2\tatm\nlone one\n", "net.sif")) == (
        {"p 53", "mdm 2", "atm", "lone one"},
        {("p 53", "mdm 2"): 1, ("p 53", "atm"): 1},
    )


def test_triples_of_numbers():
    rows = np.random.default_rng(0).integers((60, 4, 60), size=(400, 3))
    np.savetxt("edges.txt", rows, "%d")
    assert read("edges.txt")[1] == {(str(start), str(end)): 1 for start, _, end in rows}


def test_neo4j_nodes_are_known_by_their_marked_column():
    nodes = written("rank:int,personId:ID,:LABEL\n1,2,Actor\n2,1,Movie\n", "nodes.csv")
    data = read_graph(written(":START_ID,role,:END_ID,:TYPE\n2,Neo,1,ACTED_IN\n"), nodes, target=":LABEL")
    assert dict(zip(data.ids, data.y, strict=True)) == {"2": "Actor", "1": "Movie"}


def test_a_matrix_in_a_frame_a_sheet_or_without_labels():
    ring = np.roll(np.eye(30), 1, axis=1) * np.arange(1, 31)
    ring[28:], ring[:, 29] = 0, 0
    expected = set(map(str, range(30))), {(str(row), str(row + 1)): row + 2 for row in range(28)}
    frame = pd.DataFrame(ring)
    book = openpyxl.Workbook()
    for row in [[None, *range(30)], *([at, *row] for at, row in enumerate(ring))]:
        book.active.append(row)
    book.save("ring.xlsx")
    np.savetxt("ring.txt", ring)
    for source in (frame, frame.iloc[::-1], written(frame.to_csv()), "ring.xlsx", "ring.txt"):
        assert read(source) == expected
    assert imported("edges.txt", expected[0]) == expected

    names = [f"node {chr(ord('z') - row)}" for row in range(30)]
    assert read("ring.txt", pl.DataFrame({"name": names}))[1] == {
        (names[at], names[at + 1]): at + 2 for at in range(28)
    }
    with pytest.raises(InputError, match="matrix with no labels"):
        imported("ring.txt", names)


@pytest.mark.parametrize("stated", [900, 901])
def test_counts_headers_and_directions_in_late_pieces(stated):
    rows = [(row, row * 7 % 900) for row in range(900)]
    expected = {(str(a), str(b)): 1 for a, b in rows} | ({} if stated == 900 else {("901", "901"): 1})
    ids = {node for pair in expected for node in pair}
    written(f"{stated} {stated}\n" + "".join(f"{a} {b}\n" for a, b in rows))
    assert read("edges.txt") == imported("edges.txt", ids) == (ids, expected)

    half = "Source,Target,Type\n" + "".join(f"{a},{b},Directed\n" for a, b in rows)
    written(half + half + "#the last\n5,6,Undirected\n")
    assert imported("edges.txt", ids)[1] == {(str(a), str(b)): 1 for a, b in [*rows, (5, 6), (6, 5)]}


def test_lists_of_each_users_items_are_two_kinds_of_node(data_dir):
    path = data_dir / "lastfm_lightgcnpp" / "train.txt"
    data = read_graph(path, directed=True)
    assert (data.rules["endpoints"], data.graph.num_edges) == (("user", "item"), 64_315)


@pytest.mark.parametrize("separator", "\t,;| ")
@pytest.mark.parametrize("ids", ["{}", "n{}x"])
def test_two_stray_quotes_swallow_no_rows(separator, ids):
    texts = {0: '"Big_sale', 890: 'screen_15"', 895: f'"two\nlines{separator} here"'}
    rows = [[ids.format(row), ids.format(row + 1), texts.get(row, "plain")] for row in range(900)]
    written("\n".join(map(separator.join, [["from", "to", "text"], *rows])))
    edges = {(start, end): 1 for start, end, _ in rows}
    nodes = {node for pair in edges for node in pair}
    assert read("edges.txt") == imported("edges.txt", nodes) == (nodes, edges)


PLAIN = ["NA", "007", "7", "#tag", "张三", "é", "O'Neil", '15"', '"Big', "a,b", "a;b", "1e5", "null", "%5"]
WEIGHTS = [2e-05, 1e20, 0, 1, 3, 0.25, 1234]


def random_graph(seed, awkward, weights):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(8, 40))
    names = rng.permutation([*awkward, *(f"n{number}" for number in range(size))]).tolist() if awkward else range(size)
    made = nx.gnm_random_graph(len(names), int(rng.integers(size, 3 * size)), seed, directed=True)
    made = nx.relabel_nodes(made, dict(enumerate(map(str, names))))
    for edge in made.edges if weights else ():
        made.edges[edge]["weight"] = weights[rng.integers(len(weights))]
    return made


def by_networkx(writer, **options):
    def write(made):
        writer(made, stream := io.BytesIO(), **options)
        Path("edges.txt").write_bytes(stream.getvalue())

    return write


def by_igraph(form):
    def write(made):
        copy = igraph.Graph.from_networkx(made, vertex_attr_hashable="name")
        has_names = form in ("ncol", "lgl")
        options = {"weights": "weight" if nx.is_weighted(made) else None} if has_names else {}
        copy.write("edges.txt", form, **options)

    return write


def by_pandas(convert, **options):
    return lambda made: convert(made).to_csv("edges.txt", **options)


ASCII = [word for word in PLAIN if word.isascii()]
SPACED = [*PLAIN, "New York", 'say "hi"']
# The writer, the names that its format can hold, and whether it keeps weights and lone nodes.
WRITERS = {
    "edgelist": (by_networkx(nx.write_edgelist), PLAIN, True, False),
    "edgelist with tabs": (by_networkx(nx.write_edgelist, delimiter="\t"), SPACED, True, False),
    "bare edgelist": (by_networkx(nx.write_edgelist, data=False), PLAIN, False, False),
    "weighted edgelist": (by_networkx(nx.write_weighted_edgelist), PLAIN, True, False),
    "adjlist": (by_networkx(nx.write_adjlist), PLAIN, False, True),
    "adjlist with tabs": (by_networkx(nx.write_adjlist, delimiter="\t"), SPACED, False, True),
    "multiline adjlist": (by_networkx(nx.write_multiline_adjlist), SPACED, True, True),
    "ncol": (by_igraph("ncol"), ASCII, True, False),
    "lgl": (by_igraph("lgl"), [word for word in ASCII if "#" not in word], True, True),
    "igraph edgelist": (by_igraph("edgelist"), [], False, False),
    "frame": (by_pandas(nx.to_pandas_edgelist), SPACED, True, False),
    "frame with tabs": (by_pandas(nx.to_pandas_edgelist, sep="\t", index=False), SPACED, True, False),
    "frame with no header": (by_pandas(nx.to_pandas_edgelist, header=False, index=False), SPACED, True, False),
    "matrix": (by_pandas(nx.to_pandas_adjacency), SPACED, True, True),
}


@pytest.mark.parametrize("form", WRITERS)
def test_round_trip(form, seeds=range(6)):
    write, awkward, has_weights, has_lone_nodes = WRITERS[form]
    for seed in seeds:
        weights = [WEIGHTS, [1, 2, 3, 10], None][seed % 3] if has_weights else None
        write(made := random_graph(seed, awkward if seed % 2 else [], weights))
        nodes = {node for node in made if has_lone_nodes or made.degree(node)}
        edges = {(a, b): weight for a, b, weight in made.edges(data="weight", default=1) if weight}
        ids, found = read("edges.txt")
        assert ids == nodes, seed
        assert {pair: weight for pair, weight in found.items() if weight} == pytest.approx(edges, rel=1e-6), seed


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("text", ['007 "Big\nx 12\nann 007\nbob 15"\n', 'x 12\n12 "Big\nann 007\nx bob\n15" x\n7 x\n'])
def test_stray_quotes_among_ids_of_all_kinds_swallow_no_rows(text, separator):
    _, edges = read(written(text.replace(" ", separator), "edges.ncol"))
    assert set(edges) == {tuple(line.split()) for line in text.splitlines()}


@pytest.mark.parametrize(
    ("top", "is_doubtful"), [("dan,eve", True), ("source,target", False), ("gene1,gene2", False), ("ann,eve", False)]
)
def test_a_header_that_could_be_an_edge_is_named(top, is_doubtful):
    notes = read_graph(written(f"{top}\nann,bob\nbob,cy\n")).notes
    assert any("Took line 1 of edges.txt for the header" in str(note) for note in notes) == is_doubtful


def test_a_first_row_of_addresses_is_an_edge():
    ids, _ = read(written("dan@x.org,eve@y.org\nann@x.org,bob@z.org\nbob@z.org,cy@x.org\n"))
    assert "dan@x.org" in ids


def test_the_sides_of_a_bipartite_konect_file_are_numbered_apart():
    files = Files(Path(written("% bip unweighted\n% 5 3 3\n1 1\n1 2\n2 1\n3 2\n3 3\n")))
    data = read_graph_tables(Source(files), "edge")
    assert data.graph.num_nodes == 6 and data.graph.to_scipy().nnz == 10
    # A run that took the numbers for one kind of node reads a later file as it did.
    earlier = Rules(endpoints=("column 1", "column 2"), columns={})
    assert read_graph_tables(Source(files, earlier), "edge").graph.num_nodes == 3
