import io
import sys
import time
from pathlib import Path

import pytest

from lapwave.cli import output
from lapwave.jobs.nodes import NodeJob

STORED = Path(__file__).parent / "stored_runs/v2"
TRAIN = "train", "--edges", STORED / "edges.csv", "--nodes", STORED / "nodes.csv", "--target", "city", "--out", "run"


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal

    def lines(self):
        """What is left to see, once each carriage return has let the next text cover the line."""
        for line in self.getvalue().split("\n"):
            shown = ""
            for text in line.split("\r"):
                shown = text + shown[len(text) :]
            yield shown.rstrip()


@pytest.fixture(autouse=True)
def _drawn_often(monkeypatch):
    monkeypatch.setattr(output, "_SECONDS_BETWEEN_DRAWS", 0.005)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_sees_the_steps_and_a_log_does_not(lapwave, monkeypatch, is_terminal):
    monkeypatch.setattr(NodeJob, "sections", lambda _: time.sleep(0.2) or [])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", screen := Screen(is_terminal))
        said = lapwave(*TRAIN, "--model", "gcn", "--epochs", 1, "--no-baselines")
    assert "Saved the run" in said and "\r" not in said
    assert " Writing the report" in screen.getvalue() if is_terminal else not screen.getvalue()


def test_the_status_line_leaves_no_trace_among_the_lines(monkeypatch):
    screen = Screen(is_terminal=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", screen)
        patch.setattr(sys, "stderr", screen)
        with output.STATUS.shown():
            for step in ("A step with a long name", "Short"):
                output.STATUS.announce(step)
                while step not in screen.getvalue():
                    time.sleep(0.005)
                output.say("done")
    assert list(screen.lines()) == ["done", "done", ""]
