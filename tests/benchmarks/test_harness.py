import numpy as np
import pytest

from benchmarks import graphs, page, report
from benchmarks.__main__ import choose_cells, choose_sides
from benchmarks.cells import Side
from benchmarks.measure import digest
from benchmarks.runner import Runner, Worker
from benchmarks.suites import CELLS, SWEEP

OUTPUT = np.random.default_rng(1).standard_normal((500, 12)).astype(np.float32)


def measurement(time, memory, output=OUTPUT):
    return {"time": time, "memory": memory, "prepare": 0, "first_call": 0, "digest": digest(output)}


def test_ratios_are_against_the_fastest_and_the_leanest_peer():
    sides = {"lapwave": measurement(1, 1e6), "lean": measurement(9, 2e6), "fast": measurement(3, 8e6)}
    table = report.table({"cell": sides | {"broken": {"error": "out of memory"}}})
    assert "| 3,000 fast | **3.00×** | 1 | 2 lean | 0.50× |" in table
    assert "9,000 lean, broken failed" in table


@pytest.mark.parametrize("wrong", [0.0, np.nan])
def test_one_wrong_entry_withholds_the_speed_up(wrong):
    output = OUTPUT.copy()
    output[123, 4] = wrong
    sides = {"lapwave": measurement(1, 1, output), "peer": measurement(3, 1)}
    assert report.faults(sides) == ["peer disagrees"]
    assert "×" not in report.table({"cell": sides})


def test_a_sweep_has_no_columns_of_memory():
    table = report.table({"cell": {"lapwave": measurement(1, None), "peer": measurement(3, None)}})
    assert "**3.00×**" in table and "MB" not in table


def test_sides_take_turns_and_their_best_calls_are_compared(monkeypatch):
    """The machine is twice as slow at first. One peer is outclassed, and another fails in its second turn."""
    costs, turns = {"lapwave": 0.1, "fast": 0.3, "slow": 0.9, "broken": 0.3}, []

    def ask(worker, request):
        if not request:
            return {"memory": 1}
        turns.append(name := worker.side.name)
        if name == "broken" and turns.count(name) == 2:
            return {"error": "out of memory"}
        return {"times": [costs[name] * (2 if len(turns) <= 2 else 1)]}

    monkeypatch.setattr(Runner, "_worker", lambda runner, side: Worker(side, None))
    monkeypatch.setattr(Worker, "start", lambda worker, cell: {})
    monkeypatch.setattr(Worker, "ask", ask)
    measured = Runner({}, 1.0).measure(CELLS[0], [Side(name, name, "", None) for name in costs])
    assert turns == [*costs, *costs, *["lapwave", "fast"] * 3]
    assert [each.get("time") for each in measured.values()] == [0.1, 0.3, 0.9, None]


@pytest.mark.parametrize("name", ["social-900", "sensor-900", "mesh-900", "star-900", "dense-900"])
def test_generated_graphs_are_simple_and_symmetric(tmp_path, monkeypatch, name):
    monkeypatch.setattr(graphs, "CACHE", tmp_path)
    pairs = list(zip(*np.load(graphs.edges_file(name)).tolist(), strict=True))
    assert pairs == sorted({(b, a) for a, b in pairs if a != b})
    assert {a for a, _ in pairs} == set(range(900))


def test_every_standard_cell_has_us_and_a_peer():
    for cell in [*CELLS, *SWEEP]:
        ours, *peers = choose_sides(cell, None, all_peers=False)
        assert ours.name == "lapwave", cell
        # No peer differentiates a filter: those cells compare our memory at two degrees.
        assert bool(peers) == (cell.task != "filter-gradients"), cell


def test_cells_are_chosen_by_pattern_or_named_in_full():
    cells = choose_cells(["gcn/layer/social/*", "gat/train/social-500/12"], "cpu")
    assert [cell.name for cell in cells] == ["gcn/layer/social/128", "gat/train/social-500/12"]
    with pytest.raises(SystemExit, match="No cell matches"):
        choose_cells(["gcn/train/nowhere/16"], "cpu")


def test_cells_above_a_bound_count_only_in_the_mean():
    results = {f"cell {i}": {"lapwave": measurement(1, 1), "pyg": measurement(4 if i else 0.5, 1)} for i in range(21)}
    _, _, slow, mean = report.table(results, report.BRIEF_COLUMNS, below=1).splitlines()
    assert slow.startswith("| cell 0 |") and "0.50×" in slow
    assert f"{4 * 8 ** (-1 / 21):.2f}×" in mean


def test_a_page_takes_each_table_from_the_command_above_it(tmp_path):
    def text(first, second):
        sections = [
            f"## {title}\n\n```sh\npython -m benchmarks {title}\n```\n\n| {cell} |\n| - |\n\nWhy.\n\n"
            for title, cell in (("One", first), ("Two", second))
        ]
        return "".join(sections) + "| by hand |\n"

    file = tmp_path / "page.md"
    file.write_text(text("old", "old"))
    page.refresh(file, ["two"], lambda arguments: f"| {arguments} |\n| - |\n")
    assert file.read_text() == text("old", "-m benchmarks Two")
