import json

import pytest

from lapwave.cli import main


@pytest.fixture
def inspect(tmp_path, capsys):
    """Two rings of 20 with one edge between them, a self-loop and an isolated node."""
    pairs = [(node, node // 20 * 20 + (node + 1) % 20) for node in range(40)] + [(0, 20), (5, 5)]
    (tmp_path / "e.csv").write_text("from,to,km\n" + "".join(f"n{a},n{b},{1 + a % 3}\n" for a, b in pairs))
    rows = (f"n{node},{'ab'[node // 20]},{node % 2},{node // 20},{node**2 / 7}\n" for node in range(40))
    (tmp_path / "n.csv").write_text("id,ring,odd,second,size\n" + "".join(rows) + "alone,,,,\n")

    def inspect(*arguments, nodes=True):
        files = ["--edges", tmp_path / "e.csv", *(["--nodes", tmp_path / "n.csv"] if nodes else [])]
        printed = []
        for form in [], ["--json"]:
            with pytest.raises(SystemExit, match="0"):
                main(["inspect", *map(str, files), *arguments, *form])
            printed.append(capsys.readouterr().out)
        return printed[0], json.loads(printed[1])

    return inspect


def test_the_facts_of_a_graph_and_its_classes(inspect):
    text, facts = inspect("--target", "ring")
    assert facts["graph"] == {
        "nodes": 41,
        "edges": 42,
        "directed": False,
        "self_loops": 1,
        "isolated_nodes": 1,
        "components": 2,
        "largest_component": 40,
        "degrees": {"min": 0, "median": 2, "mean": 2, "max": 3},
        "weights": None,
    }
    assert facts["columns"] == {"odd": "boolean", "second": "boolean", "size": "number"}
    assert (facts["target"]["classes"], facts["target"]["labelled_edges"]) == ({"a": 20, "b": 20}, 41)
    assert facts["target"]["adjusted_homophily"] == pytest.approx(39 / 41)
    assert "97.6% of those edges stay within a class, against 50.0% by chance" in text and "much alike" in text


def test_other_targets(inspect):
    assert "tend to differ" in inspect("--target", "odd")[0]
    text, facts = inspect("--target", "size")
    assert facts["target"]["assortativity"] > 0.5 and "Assortativity" in text
    text, facts = inspect("--target", "odd", "--target", "second")
    assert facts["target"]["labels"]["second"] == {"nodes": 20, "adjusted_homophily": pytest.approx(39 / 41)}
    assert "'odd': 20 (50.0%), homophily -0.95" in text


def test_edges_alone(inspect):
    text, facts = inspect("--weight", "km", "--directed", nodes=False)
    assert (facts["graph"]["nodes"], facts["graph"]["weights"]["max"], facts["target"]) == (40, 3, None)
    assert "42 directed, of which 1 self-loop" in text


def test_a_store_gives_the_facts_of_its_tables(inspect, tmp_path, capsys):
    expected, tables = inspect("--target", "ring")[1], ["--edges", tmp_path / "e.csv", "--nodes", tmp_path / "n.csv"]
    for command in ["import", *tables, "--target", "ring", "--out"], ["inspect", "--json", "--dataset"]:
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, command), str(tmp_path / "store")])
    facts = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (facts["graph"], facts["target"]) == (expected["graph"], expected["target"])


def test_a_data_set(data_dir, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", "--dataset", "minesweeper", "--json"])
    facts = json.loads(capsys.readouterr().out)
    # As published by Platonov et al. 2023.
    assert [round(facts["target"][f"{kind}_homophily"], 2) for kind in ("edge", "adjusted")] == [0.68, 0.01]
    assert facts["split"] == {"train": 5000, "validation": 2500, "test": 2500}
