import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import lapwave as lw
from lapwave.data.metrics import roc_auc
from lapwave.data.splits import Split
from lapwave.data.targets import Classes
from lapwave.jobs.reporting import describe_scores
from lapwave.learn.evaluation.judging import judge
from lapwave.report import held_out
from lapwave.report.page import render
from lapwave.report.summary import summary_sections

SPLIT = Split(np.arange(0), np.arange(290), np.arange(290, 580))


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
    summary = judge(predictions, {}, truth, SPLIT, target) | {"task": "t", "model": "m", "warnings": []}

    assert summary["rare_class"] == {"name": "yes", "cases": 18, "among": 290}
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
