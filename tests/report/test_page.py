import base64
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest

from lapwave.learn.evaluation.summary import blank_summary
from lapwave.learn.training import History, Validation
from lapwave.report import diagnostics
from lapwave.report.page import render
from lapwave.report.section import Section, Table

SUMMARY = blank_summary("node_classification") | {
    "model": "gcn",
    "metric": "accuracy",
    "validation": 0.9,
    "test": 0.875,
    "interval": [0.85, 0.899],
    "scores": {"validation": {"accuracy": 0.9}, "test": {"accuracy": 0.875}},
    "baselines": {"no graph": {"validation": 0.6, "test": 0.612}},
    "leaderboard": [{"model": "gcn", "validation": 0.9, "epochs": 1234, "weight": 1.0}],
    "verdict": "The graph helped.",
    "warnings": [],
}
ODD_NAMES = ["<script>alert(1)</script>", "$x^$", "\"quoted\" & 'so'", "政府", "{{ 7 * 7 }}"]


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def cells(table):
    return [[getattr(cell, "text", cell) for cell in row] for row in table.rows]


def test_the_page_shows_the_summary_and_needs_nothing_else():
    page = Page(render(SUMMARY, ["Read 5 nodes."]))
    assert {"87.5%", "61.2%", "1,234", "The graph helped.", "Read 5 nodes."} <= set(page.texts)
    assert "85.0% to 89.9%" in "".join(page.texts)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)


def test_the_page_repeats_and_leaves_matplotlib_as_it_was():
    before = dict(matplotlib.rcParams.find_all("svg|font"))
    assert render(SUMMARY) == render(SUMMARY)
    assert dict(matplotlib.rcParams.find_all("svg|font")) == before


def test_without_a_test_score_validation_leads_and_is_called_hopeful():
    baselines = {"no graph": {"validation": None, "test": None}}
    text = "".join(Page(render(SUMMARY | {"test": None, "interval": None, "baselines": baselines})).texts)
    assert re.search(r"90.0% validation accuracy\s+The share of cases [^.]+\. There is no test score", text)


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text():
    truth = np.arange(50) % 5
    sections = [
        diagnostics.confusion_matrix(truth, truth, ODD_NAMES),
        diagnostics.embedding_map(np.eye(5)[truth], truth, ODD_NAMES),
        Section(ODD_NAMES[0], ODD_NAMES[0], tables=[Table(ODD_NAMES, [ODD_NAMES], ODD_NAMES[0])]),
    ]
    page = Page(render(SUMMARY | {"warnings": ODD_NAMES, "model": ODD_NAMES[0]}, ["caf\udce9", *ODD_NAMES], sections))
    assert "script" not in page.tags
    assert all(page.texts.count(name) >= 4 for name in ODD_NAMES)


def test_text_in_figures_is_text():
    history = History([2.0, 1.0], [Validation(2.0, 0.5), Validation(1.5, 0.6)], 1)
    page = Page(render(SUMMARY, [], [diagnostics.training_curves({"gcn": history, "never ran": History()})]))
    assert b">epoch</text>" in base64.b64decode(page.addresses[-1].partition(",")[2])


def test_a_curve_has_a_point_for_each_validation_and_a_dot_on_the_kept():
    history = History([6.0, 5, 4, 3, 2, 1], [Validation(loss, 0) for loss in (3, 3, 1, 1, 2, 2)], 2)
    ax = diagnostics.training_curves({"gcn": history}, "Brier score").figures[1].figure.axes[0]
    assert ax.get_ylabel() == "Brier score" and ax.lines[0].get_xydata().tolist() == [[1, 3], [3, 1], [5, 2]]
    assert ax.lines[0].get_markevery() == [False, True, False]


def test_the_confusion_matrix_has_true_classes_in_rows():
    section = diagnostics.confusion_matrix(np.array([0, 1, 1, 1, 0]), np.array([0, 0, 0, 1, -1]), ["a", "b", "c"])
    assert cells(section.tables[0]) == [["a", "1", "2", "0"], ["b", "0", "1", "0"], ["c", "0", "0", "0"]]
    assert cells(section.tables[1]) == [["a", 3, "33%", "100%"], ["b", 1, "100%", "33%"], ["c", 0, None, None]]


def test_many_classes_and_cases_give_a_small_page():
    rng = np.random.default_rng(0)
    truth = rng.integers(3000, size=300_000)
    sections = [
        diagnostics.confusion_matrix(np.where(truth == 7, 9, truth), truth, range(3000)),
        diagnostics.predicted_against_true(truth + rng.normal(size=len(truth)), truth),
    ]
    assert cells(sections[0].tables[0]) == [["7", "9", np.count_nonzero(truth == 7)]]
    assert len(render(SUMMARY, [], sections)) < 500_000


@pytest.mark.parametrize("true_share, gap", [(0.9, "0.0"), (0.6, "30.0")])
def test_calibration_reports_the_gap(true_share, gap):
    truth = (np.arange(100) < 100 * true_share).astype(int)
    assert f"gap is {gap} points" in diagnostics.calibration(np.tile([0.1, 0.9], (100, 1)), truth).text
    assert f"gap is {gap} points" in diagnostics.calibration(np.full(100, 0.9), truth).text


def test_label_scores_count_each_label():
    section = diagnostics.label_scores(np.array([[1, 0], [1, 1]]), np.array([[1, 1], [0, 1]]), ["a", "b"])
    assert cells(section.tables[0]) == [["b", 2, "50%", "100%"], ["a", 1, "100%", "50%"]]


@pytest.mark.filterwarnings("error")
def test_a_single_case_can_be_drawn():
    one = np.array([1])
    sections = [
        diagnostics.calibration(np.array([[0.0, 1.0]]), one),
        diagnostics.predicted_against_true(one + 0.5, one),
        diagnostics.embedding_map(np.ones((1, 4)), one),
    ]
    assert render({**SUMMARY, "baselines": {}}, [], sections).count(b"<img") == 4


@pytest.mark.parametrize(
    ("names", "header"),
    [(list("0123456789"), "0"), ([f"政府机{i}" for i in range(10)], "(1)"), (["no", "政府机关"], "no")],
)
def test_a_confusion_matrix_fits_the_48_letters_of_a_phone(names, header):
    truth = np.arange(200_000) % len(names)
    table = diagnostics.confusion_matrix(truth, truth, names).tables[0]
    assert table.header[1] == header and table.layout == "matrix"
    assert cells(table)[0][1] == ("20k" if len(names) == 10 else "100,000")
