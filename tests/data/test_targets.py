import numpy as np
import polars as pl
import pytest
import torch
from sklearn import metrics

from lapwave.data.labels import Labels
from lapwave.data.metrics import roc_auc, score_interval
from lapwave.data.targets import Classes, LabelSets, Quantities, Quantity, target_from_state
from lapwave.errors import InputError

RNG = np.random.default_rng(0)
N = 300


@pytest.mark.parametrize("width", [2, 5])
def test_scores_of_classes_are_scikit_learns(width):
    truth, p = RNG.integers(width, size=N), RNG.dirichlet(np.ones(width), N).round(1)
    chosen, scores = p.argmax(1), Classes.fit(truth).scores(p, truth)
    expected = {
        "accuracy": metrics.accuracy_score(truth, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, chosen),
        "macro_f1": metrics.f1_score(truth, chosen, average="macro"),
    }
    if width == 2:
        rarer = np.bincount(truth).argmin()
        expected["roc_auc"] = metrics.roc_auc_score(truth, p[:, 1])
        expected["average_precision"] = metrics.average_precision_score(truth == rarer, p[:, rarer])
    assert scores == pytest.approx(expected)


def test_scores_of_label_sets_and_quantities_are_scikit_learns():
    truth, p = RNG.integers(2, size=(N, 4)).astype(float), RNG.random((N, 4))
    expected = {f"{mean}_f1": metrics.f1_score(truth, p >= 0.5, average=mean) for mean in ("micro", "macro")}
    scores = LabelSets.fit(truth, list("abcd")).scores(p, truth)
    assert scores == pytest.approx(expected | {"roc_auc": metrics.roc_auc_score(truth, p)})
    y = p.sum(1)
    expected = {
        "r2": metrics.r2_score(y, p[:, 0]),
        "rmse": metrics.root_mean_squared_error(y, p[:, 0]),
        "mae": metrics.mean_absolute_error(y, p[:, 0]),
    }
    assert Quantity.fit(y).scores(p[:, :1], y) == pytest.approx(expected)


def test_an_unknown_label_in_a_row_costs_nothing():
    target, truth = LabelSets("micro_f1", ["a", "b"], False), torch.tensor([[1.0, np.nan]])
    assert target.loss(torch.tensor([[0.0, 9.0]]), truth).item() == pytest.approx(np.log(2))
    assert target.score(np.array([[0.9, 0.9]]), truth.numpy()) == 1


@pytest.mark.parametrize(
    "target", [Classes("accuracy", [1, 2], [0.5, 0.5]), LabelSets("micro_f1", [1, 2], True), Quantity("r2", 1e9, 3.0)]
)
def test_outputs_undo_the_activation_and_a_target_survives_saving(target):
    predictions = target.activate(torch.randn(5, target.width, generator=torch.Generator().manual_seed(0)))
    torch.testing.assert_close(target.activate(target.outputs(predictions)), predictions, atol=1e-5, rtol=0)
    assert target_from_state(target.state()) == target


@pytest.mark.parametrize(
    ("counts", "metric"), [([5, 5], "roc_auc"), ([4, 3, 3], "accuracy"), ([80, 10, 10], "macro_f1")]
)
def test_the_metric_suits_the_classes(counts, metric):
    assert Classes.fit(np.repeat(np.arange(len(counts)), counts)).metric == metric


def test_a_rare_class_is_named_although_it_is_never_the_likeliest():
    chance = np.where(np.arange(2000) < 200, 0.4, 0.002)
    truth, p = (RNG.random(2000) < chance).astype(int), np.stack([1 - chance, chance], 1)
    assert not Classes.fit(truth).decide(p).any()
    assert np.array_equal(Classes.fit(truth).tuned(p, truth).decide(p), chance > 0.1)


def test_the_interval_covers_the_truth_95_times_in_100():
    rng, ends = np.random.default_rng(1), []
    for _ in range(60):
        cases = rng.normal(size=100)
        ends.append(score_interval(lambda drawn, cases=cases: cases[drawn].mean(), 100))
    assert 0.88 < np.mean([low < 0 < high for low, high in ends]) < 1
    many = rng.normal(size=80_000)
    assert np.ptp(score_interval(lambda drawn: many[drawn].mean(), len(many))) == pytest.approx(
        3.92 / 80_000**0.5, rel=0.15
    )
    assert roc_auc(np.ones(3), np.ones(3, bool)) is None


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b"], "A quantity is a number"),
        ([1, np.inf], "node 1 is infinite"),
        ([-1.7e308, 1], r"node 0 is infinite or nearly so \(-1.7e\+308\)"),
    ],
)
def test_a_bad_quantity_is_named(y, message):
    with pytest.raises(InputError, match=message):
        Labels.of_quantity(y, 2)


def test_several_quantities_weigh_alike_and_skip_their_gaps():
    truth = RNG.normal(size=(N, 2)) * [1e-3, 1e4] + [0, 1e9]
    truth[::3, 0] = truth[1::2, 1] = np.nan
    target = Quantities.fit(truth, ["a", "b"])
    outputs = torch.randn(N, 2, requires_grad=True)
    errors = outputs.detach().numpy() - (truth - np.nanmean(truth, 0)) / np.nanstd(truth, 0)
    loss = target.loss(outputs, torch.from_numpy(truth))
    loss.backward()
    assert loss.item() == pytest.approx(np.nansum(errors**2) / N, rel=1e-5)
    np.testing.assert_allclose(outputs.grad, 2 * np.nan_to_num(errors) / N, atol=1e-6)
    np.testing.assert_allclose(target.prior(truth[:50]), np.nanmean(truth[:50], 0))
    assert target_from_state(target.state()) == target


def test_several_quantities_go_by_name_and_their_faults_are_named():
    y = pl.DataFrame({"a": [1.0, 2.0, None], "b": [5.0, None, 7.0]})
    target = Labels.of_quantity(y, 3).target(np.arange(3))
    np.testing.assert_array_equal(Labels.of_quantity(y.select("b", "a"), 3).encoded_by(target)[1], y)
    with pytest.raises(InputError, match="lacks the column 'b'"):
        Labels.of_quantity(y.rename({"b": "c"}), 3).encoded_by(target)
    with pytest.raises(InputError, match="predicts 2 for each node, but y gives 1"):
        Labels.of_quantity(y["a"], 3).encoded_by(target)
    with pytest.raises(InputError, match="no two values of the target 'b'"):
        Labels.of_quantity(y, 3).target(np.arange(2))
