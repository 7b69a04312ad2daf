import numpy as np
import pytest

import lapwave as lw
from lapwave.learn.recipes import RECIPES, changed_recipe

Y = np.arange(90) // 30
X = np.eye(3)[Y] + np.random.default_rng(0).normal(0, 0.5, (90, 3))
GRAPH = lw.graph.block_model([30] * 3, 0.01 + 0.2 * np.eye(3))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gcn", {"layers": 4, "residual": "identity", "norm": "pair", "drop_edge": 0.2}),
        ("sage", {"aggregator": "max_pool", "residual": True, "norm": "batch"}),
        ("gat", {"heads": 2, "jumping_knowledge": "concat"}),
        ("gatv2", {"heads": 1, "norm": "layer"}),
        ("gin", {}),
        ("gcnii", {"layers": 4}),
    ],
)
def test_a_model_learns_and_is_saved_with_its_options(name, options, tmp_path):
    training = {"epochs": 40, "learning_rate": 0.01 if name == "sage" else None}  # Pooling's own rate takes longer.
    model = lw.NodeClassifier(name, hidden=16, baselines=False, device="cpu", **training, **options).fit(GRAPH, X, Y)
    assert model.summary_["test"] > 0.8
    model.save(tmp_path)
    loaded = lw.load(tmp_path, device="cpu")
    assert loaded.get_params() == model.get_params()
    assert options.items() <= loaded.ensemble_.networks[0].arguments.items()
    assert np.array_equal(loaded.predict_proba(GRAPH, X), model.predict_proba(GRAPH, X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 2}, "'gcn' has no `heads` to set. These have: gat, gatv2."),
        ({"norm": "group"}, "`norm` must be one of"),
        ({"model": "gat", "heads": 5}, "5 heads must divide 64"),
        ({"drop_edge": 1.5}, "between 0 and 1"),
        ({"dropout": 1.5}, "between 0 and 1"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(lw.InputError, match=message):
        lw.NodeClassifier(**options, device="cpu").fit(GRAPH, X, Y)


def test_the_perceptron_keeps_every_option_that_needs_no_edge():
    recipe = changed_recipe("gat", {"activation": "elu", "heads": 2}, {}, RECIPES)
    options = recipe.perceptron(RECIPES["mlp"]).architecture
    assert options["activation"] == "elu" and "heads" not in options


def test_pooling_has_a_lower_rate_unless_one_is_given():
    """At 0.01, four residual layers that pool scored 13% and 32% on Cora's validation nodes. At 0.003, 76% and 80%."""
    pooling = {"aggregator": "max_pool"}
    assert changed_recipe("sage", pooling, {}, RECIPES).learning_rate == 0.003
    assert changed_recipe("sage", pooling, {"learning_rate": 0.01}, RECIPES).learning_rate == 0.01
