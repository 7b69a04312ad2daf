import re

import pytest

from benchmarks.accuracy import folder, nodes, output, whole_graphs
from benchmarks.accuracy.node_peers import PEERS
from benchmarks.runner import ROOT
from lapwave.reproduce import nci1


def test_only_the_table_goes_to_stdout(capsys):
    output.print_table(iter([{"Data": "Cora", "Score": "1.5"}, {"Data": "Texas", "Peer": "2.0, GCN"}]))
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [
        "| Data | Score | Peer |",
        "| --- | --: | --- |",
        "| Cora | 1.5 |  |",
        "| Texas |  | 2.0, GCN |",
    ]
    assert "Data: Cora; Score: 1.5" in printed.err


def test_a_missing_data_folder_is_named(monkeypatch):
    monkeypatch.delenv("LAPWAVE_DATA", raising=False)
    with pytest.raises(SystemExit, match="Set LAPWAVE_DATA"):
        folder.data_folder()


def test_the_nodes_table_ends_with_medians_and_coverage():
    def run(name, ours, fresh):
        variants = dict.fromkeys(("all", *nodes.KINDS), ours)
        peers = dict.fromkeys(PEERS, 0.5) | {"GraphSAGE": 0.7}
        return {"name": name, "variants": variants, "peers": peers, "interval": [0.6, 0.8], "fresh": fresh}

    runs = [run("photo", 0.71, 0.7), run("photo", 0.73, 0.9), run("football", 0.69, 0.7), run("roles", 0.8, 0.5)]
    assert [list(row.values()) for row in nodes.table(runs)] == [
        ["Amazon Photo †", "72.0", "70.0, GraphSAGE", "+2.0"],
        ["Football", "69.0", "70.0, GraphSAGE", "-1.0"],
        ["Synthetic: roles †", "80.0", "70.0, GraphSAGE", "+10.0"],
        ["**Median** of 3 graphs", "**+2.0**"],
        ["**Median** of 2 public graphs", "**+0.5**"],
        ["**Median** of 1 graphs without †", "**-1.0**"],
        ["**Median** of 3 graphs, each with the plan chosen on the others", "**+2.0**"],
        ["**Coverage** in public runs", "2 / 3"],
        ["**Coverage** in synthetic runs", "0 / 1"],
    ]


def test_whole_graphs_are_scored_over_ten_folds(monkeypatch):
    monkeypatch.setattr(nci1, "fold_scores", lambda name, seed, device: {"edges": 80 + seed, "no edges": 70})
    assert list(whole_graphs.rows()) == [
        {"Model": "With edges", "Accuracy, %": "84.5 ± 3.0"},
        {"Model": "No edges", "Accuracy, %": "70.0 ± 0.0"},
    ]


def test_each_command_of_the_page_is_a_script_with_a_table():
    text = (ROOT / "docs/accuracy.md").read_text("utf-8")
    scripts = re.findall(r"```sh\npython -m benchmarks\.accuracy\.(\w+).*\n```\n\n\|", text)
    assert len(scripts) == text.count("```sh")
    assert [script for script in scripts if not (ROOT / f"benchmarks/accuracy/{script}.py").exists()] == []
