"""What can be told of whole graphs without their edges."""

from collections.abc import Mapping

import numpy as np

from lapwave.learn.candidates import tabular
from lapwave.learn.graphs.networks import Problem, choose_members, fit_members, mean_prediction
from lapwave.learn.recipes import Recipe

_MOST_BOOSTED_OUTPUTS = 200


def without_edges(
    problem: Problem, recipes: Mapping[str, Recipe], seed: int, deadline: float, progress: bool
) -> np.ndarray:
    """The predictions of whichever validates best on a `problem` whose graphs have no edges.

    A constant, a linear model and boosted trees see each graph's size and the sums and means of its features. Those
    miss what a network finds in single nodes, so the `recipes` are trained and averaged too, as they are for the model.
    """
    split = problem.split
    target = problem.target
    truth = problem.truth.numpy(force=True)
    x = problem.collection.without_edges()
    candidates = [tabular.constant(x, truth, split, target), tabular.linear(x, truth, split, target)]
    if target.width <= _MOST_BOOSTED_OUTPUTS:
        candidates.append(tabular.trees(tabular.narrowed(x, seed)[0], truth, split, target, seed))
    if recipes:
        chosen = choose_members(fit_members(recipes, problem, deadline, progress), problem)
        predictions = mean_prediction([member.network for member in chosen], problem.collection, target)
        candidates.append(tabular.Fit(predictions, []))
    return tabular.best_of(candidates, truth, split, target).predictions
