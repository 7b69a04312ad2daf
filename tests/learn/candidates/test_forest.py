import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from lapwave.learn.candidates.forest import Forest


@pytest.mark.parametrize(("classes", "places", "given"), [(0, [1], [1]), (2, [0, 2], [2]), (3, [0, 1, 3], [0, 1, 3])])
def test_copied_trees_give_scikit_learns_outputs(classes, places, given):
    x = np.random.default_rng(0).normal(size=(3001, 4)).astype(np.float32)
    y = x[:, 0] * x[:, 1] + x[:, 2]
    if classes:
        model = HistGradientBoostingClassifier(max_iter=6).fit(x, np.digitize(y, [0, 1][: classes - 1]))
    else:
        model = HistGradientBoostingRegressor(max_iter=6).fit(x, y)
    forest = Forest(np.full(4, 7.0))
    forest.add(model, places)
    expected = np.full((len(x), 4), 7.0)
    expected[:, places] = 0
    expected[:, given] = (model.decision_function if classes else model.predict)(x).reshape(len(x), -1)
    np.testing.assert_allclose(forest.stage()(torch.from_numpy(x)), expected, atol=1e-5)
