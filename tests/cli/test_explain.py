import json
import shutil

import pytest

from lapwave.cli import main


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code, *capsys.readouterr()


def write_nodes(path, shift=0, labelled=True):
    rows = [f"{i:03},{(i + shift) % 60 // 30 * 10 + i % 7}" + f",{'ab'[i // 30]}" * labelled for i in range(60)]
    path.write_text("\n".join(["id,size" + ",kind" * labelled, *rows]))


@pytest.fixture
def trained(tmp_path, monkeypatch, capsys):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data")
    (tmp_path / "data/edges.csv").write_text("from,to\n" + "\n".join(f"{i:03},{i + 1:03}" for i in range(59)))
    write_nodes(tmp_path / "data/nodes.csv")
    tables = "--edges", "edges.csv", "--nodes", "nodes.csv", "--target", "kind"
    assert run(capsys, "train", *tables, "--model", "gcn", "--epochs", 30, "--out", tmp_path / "run")[0] == 0
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_run_and_the_id_are_enough(trained, capsys):
    code, out, err = run(capsys, "explain", "run", "007")
    assert code == 0 and err.startswith("Warning: This explains the saved model.") and err.count("\n") == 1
    assert "Node 007: predicted a." in out and "Its 2 neighbours:" in out and "size" in out
    found = json.loads(run(capsys, "explain", "run", "007", "--json")[1])
    assert {(neighbor["id"], neighbor["label"]) for neighbor in found["neighbors"]} == {("006", "a"), ("008", "a")}
    assert "There is no node '7'. The ids are such as '000'" in run(capsys, "explain", "run", "7")[2]


def test_changed_and_moved_tables(trained, capsys):
    write_nodes(trained / "data/nodes.csv", shift=30, labelled=False)
    code, out, err = run(capsys, "explain", "run", "007")
    assert code == 0 and "predicted b" in out and "The data have changed since training" in err

    shutil.move("data/nodes.csv", "moved.csv")
    code, _, err = run(capsys, "explain", "run", "007")
    assert code == 1 and "nodes.csv, which is no longer there. Say where it is with --nodes." in err
    assert run(capsys, "explain", "run", "007", "--nodes", "moved.csv") == (0, out, "")
