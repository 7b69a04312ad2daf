"""Every label is learnt from in the end, and no score rests on a label that its model has seen."""

import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.data.splits import Split, further_folds
from lapwave.data.targets import Classes
from lapwave.learn import procedure
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.nodes.memory import Known, Memory
from lapwave.learn.nodes.networks import NodeNetwork
from lapwave.learn.nodes.views import Views
from lapwave.learn.problem import Problem
from lapwave.learn.selection.blending import best_blend, combine
from lapwave.learn.selection.folds import fit_folds
from lapwave.learn.selection.search import search
from lapwave.learn.training import History

# Node i and node i + 100 are twins: they alone share a column, and their class is a coin's. For every other
# pair, the last column tells it.
PAIRS = 100
CLASSES = np.tile(np.random.default_rng(0).integers(2, size=PAIRS), 2)
Y = np.where(np.arange(2 * PAIRS) < PAIRS, CLASSES, -1)
X = np.column_stack([np.tile(np.eye(PAIRS), (2, 1)), (2 * CLASSES - 1) * (np.arange(2 * PAIRS) % 2)])
GRAPH = lw.Graph.from_edges([], [], num_nodes=2 * PAIRS)
GIVEN = np.arange(60), np.arange(60, 80), np.arange(80, 100)


def fit(y=Y, split=None, **options):
    options = {"model": "sgc", "learning_rate": 0.2, "weight_decay": 0.01, "epochs": 40, "baselines": False} | options
    return lw.NodeClassifier(**options).fit(GRAPH, X, y, split=split)


def four_folds():
    split = Split(*GIVEN)
    first = Problem.of(Views(GRAPH, None, [], Classes.fit(CLASSES), None), CLASSES, split)
    return first.with_folds(further_folds(split, CLASSES, np.arange(2 * PAIRS), 0))


def twins_right(model, cases):
    return np.mean(model.predict(GRAPH, X)[cases + PAIRS] == CLASSES[cases])


def test_unlabelled_nodes_and_the_saved_run_draw_on_every_label(tmp_path):
    model = fit()
    model.save(tmp_path)
    summary = model.summary_
    assert (summary["scored_on"], summary["fitted_on"]) == (["train", "validation"], ["train", "validation", "test"])
    assert "has learnt from the test nodes too" in summary["remarks"][0]
    assert all(twins_right(lw.load(tmp_path), part) > 0.9 for part in model.split_)
    untold = [node for node in np.concatenate(model.split_[1:]) if node % 2 == 0]
    assert np.mean(model.predict(GRAPH, X)[untold] == Y[untold]) < 0.75  # Chance, on about 20 nodes.


def test_the_held_out_nodes_keep_the_predictions_that_were_scored_until_the_data_change():
    model = fit(metric="accuracy")
    test = model.split_.test
    np.testing.assert_array_equal(model.predict_proba(GRAPH, X), model.predictions_)
    assert np.mean(model.predict(GRAPH, X)[test] == Y[test]) == model.summary_["test"]
    moved = np.roll(np.arange(2 * PAIRS), 1)
    np.testing.assert_allclose(model.predict_proba(GRAPH, X[moved])[test + 1], model.predictions_[test + PAIRS], 1e-5)


@pytest.mark.parametrize(
    ("split", "scored_on"), [(GIVEN, ["train"]), ((np.arange(80), [], GIVEN[2]), ["train", "validation"])]
)
def test_a_test_of_the_users_own_is_never_learnt_from(split, scored_on):
    model = fit(split=split)
    flipped = np.where(np.isin(np.arange(len(Y)), GIVEN[2]), 1 - Y, Y)
    np.testing.assert_array_equal(fit(flipped, split).predictions_, model.predictions_)
    assert (model.summary_["scored_on"], model.summary_["fitted_on"]) == (scored_on, ["train", "validation"])
    assert twins_right(model, model.split_.validation) > 0.9


def test_ctrl_c_in_a_second_fit_keeps_the_first_and_that_is_said(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(NodeNetwork, "_refit", interrupted)
    summary = fit().summary_
    assert summary["interrupted"] and summary["fitted_on"] == summary["scored_on"] == ["train"]
    assert summary["remarks"][0].startswith("The test score is that of the saved model")


def test_ctrl_c_in_a_member_that_gets_no_weight_leaves_out_the_second_fit_too(monkeypatch):
    def interrupted(plan, problem, *_):
        member = plan.families[0][0].fit(problem, np.inf)
        return [member, Member(member.candidate, None, -member.outputs, History(is_interrupted=True))]

    monkeypatch.setattr(procedure, "search", interrupted)
    monkeypatch.setattr(procedure, "combine", lambda members, problem: combine(members[:1], problem))
    summary = fit(metric="accuracy").summary_
    assert summary["interrupted"] and summary["fitted_on"] == ["train"]


def test_training_by_batches_keeps_no_time_back_for_a_second_fit(monkeypatch):
    limits = []

    def recording(plan, problem, time_limit, deadline):
        limits.append(time_limit)
        return search(plan, problem, time_limit, deadline)

    monkeypatch.setattr(procedure, "search", recording)
    for options in ({}, {"batch_size": 64}):
        fit(model="sage", epochs=1, time_limit=1000, **options)
    assert limits == [750, 1000]


@pytest.mark.parametrize(("split", "untrained"), [(None, []), (GIVEN, [2])])
def test_a_class_that_starts_among_the_validation_nodes_is_learnt_unless_the_user_gave_those(split, untrained):
    y = np.where(np.isin(np.arange(len(Y)), GIVEN[1]), 2, Y)
    model = lw.NodeClassifier("mlp", epochs=1, baselines=False).fit(GRAPH, X, y, split=split, times=np.arange(len(Y)))
    assert 2 not in y[model.split_.train] and model.summary_["untrained_classes"] == untrained


def test_a_score_on_a_training_graph_without_edges_is_said_to_be_too_good(notes):
    lw.NodeClassifier(epochs=1, baselines=False).fit(GRAPH, X[:, -2:], Y).predict(GRAPH, X[:, -2:], y=Y)
    assert "too good" in notes()[-1]


def test_folds_and_later_fits_share_one_copy_of_the_features():
    x = torch.from_numpy(X).float()
    ids = list(map(str, range(len(X))))
    memory = Memory.fit(GRAPH, x, ids, Known(GIVEN[0], Y[GIVEN[0]]), PAIRS, has_features=True, with_position=False)
    views = Views(GRAPH, x, ids, Classes.fit(CLASSES), memory)
    other = views.knowing(GIVEN[1], Y[GIVEN[1]])
    assert other.centered_features is views.centered_features and other.unit_features is views.unit_features


def test_folds_share_a_time_limit(monkeypatch):
    clock = [0.0]

    class Slow(Candidate):
        name = "slow"

        def fit(self, problem, deadline):
            clock.append(min(deadline, clock[-1] + 30 - 5 * len(clock)))
            history = History(is_cut_short=clock[-1] >= deadline)
            return Member(self, None, torch.zeros(len(problem.held_out), 2), history)

    monkeypatch.setattr("lapwave.learn.selection.folds.working_time", lambda: clock[-1])
    member = fit_folds(Slow(), four_folds(), 64)
    assert np.diff(clock).tolist() == [16, 16, 15, 10] and member.history.is_cut_short


def test_folds_hold_out_each_case_once_and_keep_groups_whole():
    split = Split(np.arange(60), np.arange(60, 80), np.arange(80, 100))
    groups = np.arange(100) // 4
    folds = [split, *further_folds(split, CLASSES[:100], groups, 0)]
    assert sorted(np.concatenate([fold.validation for fold in folds])) == list(range(80))
    for fold in folds:
        assert sorted([*fold.train, *fold.validation]) == list(range(80))
        assert not set(groups[fold.train]) & set(groups[fold.validation])


def test_a_cross_validated_member_is_judged_only_on_cases_that_it_did_not_learn():
    class Telltale(Candidate):
        name = "telltale"

        def fit(self, problem, deadline):
            cases = problem.held_out
            return Member(self, None, torch.tensor(np.column_stack([cases, np.isin(cases, problem.split.train)])))

    problem = four_folds()
    cases, was_learnt = fit_folds(Telltale(), problem, np.inf).outputs.T.tolist()
    assert cases == problem.held_out.tolist() and sorted(cases) == list(range(100)) and not any(was_learnt)


def test_independent_evidence_adds_up_in_a_blend():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=4000)
    # Each member sees the class through its own noise, and gives the exact log-odds for that.
    odds = 2 * (2 * truth - 1 + 2 * rng.normal(size=(3, len(truth)))) / 4
    outputs = [torch.tensor(np.column_stack([0 * each, each])).float() for each in odds]
    cases = np.arange(len(truth))
    problem = Problem(Views(GRAPH, None, [], Classes.fit(truth), None), truth, Split(cases[:0], cases, cases[:0]))
    blended = best_blend(outputs, problem).apply(outputs.__getitem__, problem.inputs)
    assert abs(blended[:, 1].numpy() - 1 / (1 + np.exp(-odds.sum(axis=0)))).mean() < 0.03
