import numpy as np
import polars as pl
import pytest

from lapwave import InputError, read_graph
from lapwave.data.dataset import EDGE
from lapwave.io.reading import read
from lapwave.io.source import Source
from lapwave.io.store import import_tables


def ratings(users=90, items=60, tastes=10):
    """Both count from 1, and users prefer the items whose number leaves the same remainder."""
    chances = np.where(np.subtract.outer(np.arange(users), np.arange(items)) % tastes == 0, 0.6, 0.03)
    return np.array(np.nonzero(np.random.default_rng(0).random((users, items)) < chances)) + 1


def written(tmp_path, ends, header=None):
    frame = pl.DataFrame(list(ends), header or ["a", "b"], orient="col")
    frame.write_csv(tmp_path / "edges.csv", include_header=bool(header))
    return tmp_path / "edges.csv"


def links(data):
    return {(data.ids[start], data.ids[end]) for start, end in zip(*data.graph.edges()[:2], strict=True)}


@pytest.mark.parametrize("unit", ["node", "edge"])
@pytest.mark.parametrize(
    ("header", "kinds"),
    [
        (None, ("user", "item")),
        (["customer_id", "merchant_id"], ("customer", "merchant")),
        (["student", "course"], ("student", "course")),
    ],
)
def test_two_counts_are_two_kinds(tmp_path, header, kinds, unit):
    data = read(Source.of(written(tmp_path, ratings(), header)), unit)
    assert links(data) == {(f"{kinds[0]}:{user}", f"{kinds[1]}:{item}") for user, item in ratings().T}
    # Later rows that show nothing are read as training's were.
    later = read_graph(written(tmp_path, [[1, 2, 2], [1, 1, 2]], header), rules=data.rules.state())
    assert later.graph.num_nodes == 4


def crawl(rng):
    """Only the first third of the nodes have their edges listed, and friendship is mutual."""
    pairs = rng.integers(300, size=(2, 1500))
    pairs = np.hstack([pairs, pairs[::-1]])
    return pairs[:, pairs[0] < 100]


ONE_KIND = {
    "crawl": crawl,
    "random": lambda rng: rng.integers(200, size=(2, 900)),
    "tree": lambda rng: np.stack([np.arange(1, 400), rng.integers(np.arange(1, 400) // 4 + 1)]),
    "sides with a stray": lambda rng: np.hstack([ratings() + np.array([[0], [100]]), [[101], [102]]]),
    "words": lambda rng: np.char.add("n", ratings().astype(str)),
}


@pytest.mark.parametrize("make", ONE_KIND.values(), ids=ONE_KIND)
def test_one_set_of_nodes_stays_one_unasked(tmp_path, make):
    ends = make(np.random.default_rng(0))
    assert read_graph(written(tmp_path, ends)).graph.num_nodes == len(np.unique(ends))


def test_what_the_edges_leave_open_is_asked(tmp_path):
    path = written(tmp_path, [[1, 1, 2, 3], [1, 2, 2, 1]], ["customer_id", "merchant_id"])
    with pytest.raises(InputError, match=r'share 2 ids.*kinds=\("customer", "merchant"\).*kinds=\("node", "node"\)'):
        read_graph(path)
    assert read_graph(path, kinds=("buyer", "shop")).ids == ["buyer:1", "buyer:2", "buyer:3", "shop:1", "shop:2"]
    assert read_graph(path, kinds=("person", "person")).ids == ["1", "2", "3"]
    with pytest.raises(InputError, match="a kind for each end"):
        read_graph(path, kinds="ab")


@pytest.mark.parametrize("side", [0, 1])
def test_a_node_table_describes_its_own_kind(tmp_path, side):
    ends = ratings()
    kind = ["customer", "merchant"][side]
    ids = np.unique(ends[side])[::-1]
    nodes = pl.DataFrame({"id": ids, "size": ids**2 / 7, "closed": np.where(ids % 3, "no", "yes")})
    data = read_graph(written(tmp_path, ends, ["customer_id", "merchant_id"]), nodes, target="closed")
    assert links(data) == {(f"customer:{user}", f"merchant:{item}") for user, item in ends.T}
    found = {id: (size, y) for id, size, y in zip(data.ids, data.x[0]["size"], data.y, strict=True) if y or size}
    assert found == {f"{kind}:{id}": (size, closed) for id, size, closed in nodes.rows()}
    assert [data.ids[node] for node in data.dataset.rows.numbers] == [f"{kind}:{id}" for id in ids]


def test_small_numbers_are_not_taken_for_an_end_beside_two_columns_of_ids():
    merchants, customers = ratings()
    edges = pl.DataFrame({"merchant_id": merchants, "customer_id": customers, "pieces": merchants % 5 + 1})
    for nodes in None, pl.DataFrame({"customer_id": range(1, 61)}):
        assert read_graph(edges, nodes).rules["kinds"] == ("merchant", "customer")


def test_a_store_does_not_merge_two_kinds(tmp_path):
    nodes = pl.DataFrame({"id": range(1, 91), "age": np.arange(90) / 3})
    source = Source.of(written(tmp_path, ratings(), ["customer_id", "merchant_id"]), nodes)
    with pytest.raises(InputError, match="two kinds of node with ids of their own, 'customer', 'merchant'"):
        import_tables(source, tmp_path / "store")


def test_edges_keep_their_rows_with_signs_types_and_times():
    rows = [
        ("a", "b", -2.5, "card", "2024-01-03"),
        ("a", "b", 4.0, "cash", "2024-01-01"),
        ("b", "x", 1.0, "card", None),
    ]
    rows += [("c", "a", -1.0, "cash", "2024-02-01"), ("b", "c", 0.5, "card", "2024-01-02")]
    edges = pl.DataFrame(rows, ["from", "to", "amount", "paid by", "when"], orient="row")
    data = read(Source.of(edges, pl.DataFrame({"id": list("cba")}), unknown_ids="drop", time="when"))
    relation = data.relations[EDGE]
    ends = (np.array(data.ids)[each] for each in relation.ends)
    days = relation.times.astype("datetime64[D]").astype(str)
    assert list(zip(*ends, *relation.columns, days, strict=True)) == rows[:2] + rows[3:]


@pytest.mark.parametrize(
    ("path", "nodes"),
    [
        ("bitcoin_otc/soc-sign-bitcoinotc.csv.gz", 5881),
        ("uci_messages/CollegeMsg.txt", 1899),
        ("linqs_cora/cora.cites", 2708),
    ],
)
def test_public_edge_lists_are_one_kind(data_dir, path, nodes):
    assert read_graph(data_dir / path).graph.num_nodes == nodes
