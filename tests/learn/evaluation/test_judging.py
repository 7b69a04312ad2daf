import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import lapwave as lw
from lapwave.data.metrics import roc_auc
from lapwave.data.splits import Split
from lapwave.data.targets import Classes
from lapwave.jobs.reporting import describe_scores
from lapwave.learn.evaluation.judging import assess, graph_verdict, obstacle_to_comparing
from lapwave.learn.evaluation.remarks import describe_decisions
from lapwave.learn.evaluation.summary import blank_summary
from lapwave.report import held_out
from lapwave.report.page import render
from lapwave.report.summary import summary_sections

SPLIT = Split(np.arange(0), np.arange(290), np.arange(290, 580))
PARTS = Split(*map(np.sort, np.split(np.random.default_rng(0).permutation(600), [360, 480])))
ARCS = np.arange(600) // 50 % 3


def judge(predictions, baselines, truth, split, target):
    summary = blank_summary("node_classification") | {"nodes": split.sizes}
    rows = np.concatenate([split.validation, split.test])
    obstacle = obstacle_to_comparing(target, predictions[split.test], truth[split.test], "node")
    held_out = {name: each[rows] for name, each in baselines.items()}
    assess(summary, predictions[rows], held_out, truth[rows], len(split.test), target, not obstacle)
    describe_decisions(summary, target, predictions[split.test], truth[split.test], "test nodes")
    return summary | {"verdict": obstacle or (graph_verdict(summary) if baselines else "")}


def two_columns(chances):
    return np.column_stack([1 - chances, chances])


def test_ties_count_half_in_the_area_under_the_curve():
    scores, truth = np.random.default_rng(0).integers([[5], [2]], size=(2, 200))
    assert roc_auc(scores, truth == 1) == pytest.approx(roc_auc_score(truth, scores))


@pytest.mark.parametrize("names", [["no", "yes"], ["yes", "zero"]])
def test_a_rare_class_has_its_count_its_cutoff_and_its_own_calibration(names):
    is_yes = np.arange(580) % 290 < 18
    chances = np.random.default_rng(0).uniform(0, 0.15, 580) + 0.1 * is_yes
    order = slice(None, None, 1 if names[1] == "yes" else -1)
    predictions, truth = two_columns(chances)[:, order], (is_yes == (names[1] == "yes")).astype(int)
    target = Classes("roc_auc", names, [0.94, 0.06][order], balance=0.75)
    summary = judge(predictions, {}, truth, SPLIT, target)

    ranked = is_yes[290:][np.argsort(-chances[290:])]
    assert summary["rare_class"] == {
        "name": "yes",
        "cases": 18,
        "among": 290,
        "average_precision": pytest.approx(np.mean(np.arange(1, 19) / (np.flatnonzero(ranked) + 1))),
        "precision_at": {str(k): ranked[:k].mean() for k in (10, 18, 100)},
    }
    np.testing.assert_array_equal(target.decide(predictions) == "yes", chances > summary["cutoff"])
    for text in " ".join(describe_scores(summary)), render(summary).decode():
        assert "cut-off of 11.3%" in text and "18 of the 290" in text and "below the 93.8% of always answering" in text
    (chart,) = list(held_out.quality(target, predictions, truth))[1].figures
    assert "'yes'" in chart.caption and chart.figure.axes[0].lines[0].get_xdata().max() < 0.25


def test_even_classes_get_no_remark():
    truth = np.arange(580) % 2
    summary = judge(two_columns(0.2 + 0.6 * truth), {}, truth, SPLIT, Classes.fit(truth))
    assert (summary["remarks"], summary["rare_class"], summary["cutoff"]) == ([], None, 0.5)


def test_chart_and_verdict_agree_where_the_baseline_lies_within_the_models_interval():
    truth = np.arange(580) % 2
    wrong_on = lambda count: two_columns(np.where(np.arange(580) % 290 < count, 1.0 - truth, truth))  # noqa: E731
    summary = judge(wrong_on(60), {"no edges": wrong_on(70)}, truth, SPLIT, Classes.fit(truth).led_by("accuracy"))
    assert summary["interval"][0] < summary["baselines"]["no edges"]["test"]
    assert summary["verdict"].startswith("The graph helped")

    (comparison,) = summary["comparisons"]
    assert comparison["difference"] == pytest.approx(10 / 290)
    assert comparison["interval"] == pytest.approx([4 / 290, 16.5 / 290], abs=0.005)  # of a binomial count
    section = next(summary_sections(summary))
    (bar,) = section.figures[0].figure.axes[0].collections[0].get_segments()
    assert bar[:, 0].tolist() == comparison["interval"] and section.tables[0].rows[1][-1] == "clearly better"


def test_a_model_of_several_labels_has_one_validation_score():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4))
    model = lw.NodeClassifier("sage", epochs=15, baselines=False).fit(
        lw.graph.ring(300), x, x + rng.normal(size=x.shape) > 1.5
    )
    assert model.summary_["cutoff"] < 0.5
    assert model.summary_["leaderboard"][0]["validation"] == model.summary_["validation"]


def right_on(count):
    guesses = (ARCS + 1) % 3
    guesses[PARTS.test[:count]] = ARCS[PARTS.test[:count]]
    return np.eye(3)[guesses]


@pytest.mark.parametrize(
    "model, plain, trees, sentence",
    [
        (108, 96, 60, "The graph helped: test accuracy is 90.0% with it and 80.0% without."),
        (97, 96, 60, "The graph made no clear difference: test accuracy is 80.8% with it and 80.0% without."),
        (84, 96, 60, "The graph hurt: test accuracy is 70.0% with it and 80.0% without."),
        (84, 96, 120, "100.0% for boosted trees, 70.0% for this model and 80.0% without the graph."),
        (108, 96, 120, "without; boosted trees did clearly better at 100.0%."),
        (108, 96, 109, "without; boosted trees did better, though within noise, at 90.8%."),
    ],
)
def test_the_verdict_compares_node_by_node(model, plain, trees, sentence):
    rivals = {"no graph": right_on(plain), "boosted trees": right_on(trees)}
    assert judge(right_on(model), rivals, ARCS, PARTS, Classes.fit(ARCS))["verdict"].endswith(sentence)


def test_a_few_test_nodes_give_no_verdict():
    few = PARTS._replace(test=PARTS.test[:3])
    assert "this has 3" in judge(right_on(3), {"no graph": right_on(0)}, ARCS, few, Classes.fit(ARCS))["verdict"]


def test_one_lucky_node_of_a_rare_class_gives_no_verdict():
    truth = np.isin(np.arange(len(ARCS)), [PARTS.train[0], PARTS.test[0]]).astype(int)
    said = judge(np.eye(2)[truth], {"no graph": np.full((len(truth), 2), 0.5)}, truth, PARTS, Classes.fit(truth))[
        "verdict"
    ]
    assert "5 test nodes outside the commonest class" in said and said.endswith("this has 1.")


@pytest.mark.parametrize("directed", [False, True])
def test_a_graph_that_hardly_reaches_the_test_nodes_gets_no_credit(directed):
    x = np.random.default_rng(0).normal(size=(300, 2))
    split = np.arange(100), np.arange(100, 200), np.arange(200, 300)

    def summary(senders):
        g = lw.Graph.from_edges(senders, senders - 200, num_nodes=300, directed=directed)
        return lw.NodeClassifier("sage", epochs=3).fit(g, x, x[:, 0] > 0, split=split).summary_

    few = summary(np.arange(200, 203))
    assert few["verdict"] == "The graph made no clear difference: its edges reach 3 of the 100 test nodes."
    assert not few["comparisons"] and summary(np.arange(200, 230))["comparisons"]
