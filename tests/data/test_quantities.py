import json
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest

import lapwave as lw
from lapwave.data.column_types import graph_features, node_features
from lapwave.data.earlier_profiles import with_profiles
from lapwave.data.inputs import Inputs, fit_columns
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.tables.table import Table

VALUES = np.random.default_rng(0).uniform(5, 95, 300).round(1)


def table(cells, separator=","):
    frame = pl.DataFrame({"X": cells}).cast(pl.String)
    return Table("t.csv", frame, pl.int_range(2, len(frame) + 2, eager=True), separator=separator)


def spelt(form, factor=1, values=VALUES):
    return [form.format(value * factor) for value in values]


def learn(cells, separator=",", **given):
    rules = node_features(table(cells, separator), ["X"], Rules(**given))[1]
    return Rules(**json.loads(json.dumps(asdict(rules), allow_nan=False)))


def learn_without_profiles(cells, separator=","):
    frame, rules = node_features(table(cells, separator), ["X"], Rules())
    saved = {name: value for name, value in asdict(rules).items() if "profiles" not in name}
    return Rules(**with_profiles(saved, Inputs(fit_columns(0, frame), 1, False, 1.0)))


def read(rules, cells, separator=",", **changes):
    return node_features(table(cells, separator), (), rules.changed(changes))[0]["x"].to_numpy()


@pytest.mark.parametrize("rows", [1, 3, 300])
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (spelt("{:g}%"), spelt("{:g}", 0.01)),
        (spelt("{:g}%"), spelt("{:g}")),
        (spelt("{:g}"), spelt("{:g} %")),
        (spelt("{:g} km"), spelt("{:.1f} m", 1000)),
        (spelt("{:g} km"), spelt("{:.6f} miles", 1 / 1.609344)),
        (spelt("{:g} km"), spelt("{:g}")),
        (spelt("{:g} h"), spelt("{:g} min", 60)),
        (spelt("${:g}"), spelt("{:g} USD")),
        (spelt("{:g}"), spelt("{:g}K", 0.001)),
    ],
)
def test_a_written_unit_is_converted(first, later, rows):
    assert read(learn(first), later[:rows]) == pytest.approx(VALUES[:rows], rel=1e-5)


def test_shares_and_units_that_only_the_later_table_writes():
    assert read(learn(spelt("{:g}", 0.01)), spelt("{:g}%")) == pytest.approx(VALUES / 100)
    assert read(learn(spelt("{:g}")), spelt("{:g} m", 1000)) == pytest.approx(VALUES)
    assert read(learn(spelt("{:g} km")), spelt("{:g}", 1000)) == pytest.approx(VALUES)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("learner", [learn, learn_without_profiles])
def test_the_decimal_mark_of_a_later_table_follows_the_sizes(learner, rows):
    with_commas = [cell.replace(".", ",") for cell in spelt("{:.1f}")]
    assert read(learner(with_commas, ";"), spelt("{:.3f}")[:rows]) == pytest.approx(VALUES[:rows])
    assert read(learner(spelt("{:.0f}", 1000)), spelt("{:.3f}")[:rows], ";") == pytest.approx(1000 * VALUES[:rows])


def test_a_mark_given_now_is_obeyed_and_one_given_in_training_is_only_learnt():
    rules = learn([cell.replace(".", ",") for cell in spelt("{:.1f}")], ";", decimal=",")
    assert read(rules, ["12.500"]) == [12.5]
    assert read(rules, ["12.500"], decimal=",") == [12500]


@pytest.mark.parametrize("factor", [0.001, 0.01, 60, 100, 1000])
@pytest.mark.parametrize("learner", [learn, learn_without_profiles])
@pytest.mark.usefixtures("command_words")
def test_a_column_that_is_far_off_is_asked_about_and_then_scaled(learner, factor):
    rules, later = learner(spelt("{:g}")), spelt("{:.5f}", factor)
    for rows in 10, 300:
        with pytest.raises(InputError, match=r"t\.csv, line 2: column 'X' .*--scale X=.*--scale X=1 "):
            read(rules, later[:rows])
    assert read(rules, later, scales={"X": 1 / factor}) == pytest.approx(VALUES)
    assert read(rules, later, scales={"x": 1}) == pytest.approx(VALUES * factor)


def test_a_run_without_profiles_converts_by_its_encoders():
    assert read(learn_without_profiles(spelt("{:g} km")), spelt("{:g} m", 1000)) == pytest.approx(VALUES)
    assert read(learn_without_profiles(spelt("{:g}")), spelt("{:g}K")[:2]) == pytest.approx(VALUES[:2])
    assert read(learn_without_profiles(spelt("{:g}")), ["-999", "-999", "20"]).tolist() == [-999, -999, 20]


@pytest.mark.usefixtures("command_words")
def test_units_that_do_not_convert_and_wrong_factors_are_refused():
    rules = learn(spelt("${:g}"))
    with pytest.raises(InputError, match=r"is in €, but was in \$.*--scale X=FACTOR"):
        read(rules, ["€10"])
    assert read(rules, ["€10"], scales={"x": 1.5}) == [15]
    with pytest.raises(InputError, match=r"not 'y'\. Those are 'x'"):
        rules.changed({"scales": {"y": 2}})
    with pytest.raises(InputError, match="other than 0"):
        rules.changed({"scales": {"x": 0}})
    assert not rules.changed({"scales": {"x": 2}}).changed({}).scales


@pytest.mark.parametrize("learner", [learn, learn_without_profiles])
def test_drift_and_a_few_rows_are_not_asked_about(learner):
    rng = np.random.default_rng(1)
    draws = [
        lambda size: rng.normal(0, 1, size),
        lambda size: rng.lognormal(3, 2.5, size),
        lambda size: rng.lognormal(5, 1, size) * (rng.random(size) < 0.1),
        lambda size: np.where(rng.random(size) < 0.5, 1, 5000) * rng.uniform(1, 2, size),
    ]
    for draw in draws:
        rules = learner(draw(500))
        for later in [*(draw(size) for size in (1, 2, 3, 5) * 5), draw(500) * 5, draw(500) / 5]:
            assert read(rules, later) == pytest.approx(later)


def test_the_newest_customers_are_not_asked_about():
    days = np.random.default_rng(0).integers(1, 3000, 3000)
    assert read(learn(days), [2, 3, 5, 8] * 20).max() == 8


def test_codes_in_features_are_gaps_in_training_and_later(notes):
    frame, rules = node_features(table(["-999"] * 30 + spelt("{:g} km")), ["X"], Rules())
    assert frame["x"].to_list() == [None] * 30 + VALUES.tolist()
    assert any("line 2" in note and "code for a missing value" in note for note in notes())
    assert np.isnan(read(rules, ["-999"])).all()
    assert read(rules, ["-999", "5000 m", "7000 m"]) == pytest.approx([np.nan, 5, 7], nan_ok=True)
    assert read(learn(spelt("{:g}")), ["9999", "99", "0"]) == pytest.approx([np.nan, 99, 0], nan_ok=True)


def test_a_table_of_graphs_has_profiles_of_its_own():
    rules = graph_features(table(spelt("{:g} kg")), ["X"], learn(spelt("{:g} km")))[1]
    assert graph_features(table(["500 g"]), (), rules)[0]["x"].to_list() == [0.5]
    assert read(rules, ["500 m"]) == [0.5]


def test_read_graph_names_its_own_argument():
    ids = [f"n{row}" for row in range(len(VALUES))]
    edges = pl.DataFrame({"from": ids[1:], "to": ids[:-1]})
    first = lw.read_graph(edges, pl.DataFrame({"id": ids, "Net worth": VALUES}))
    later = pl.DataFrame({"id": ids, "Net worth": VALUES * 1000})
    with pytest.raises(InputError, match=r'`scale=\{"Net worth": 0\.001\}`'):
        lw.read_graph(edges, later, rules=first.rules)
    again = lw.read_graph(edges, later, rules=first.rules, scale={"Net worth": 0.001})
    assert again.x[0].equals(first.x[0])


def test_later_weights_and_sparse_values_are_compared_too():
    ids = [f"n{row}" for row in range(len(VALUES))]

    def read_graph(weights, values, **options):
        edges = pl.DataFrame({"from": ids, "to": ids[1:] + ids[:1], "weight": weights})
        features = pl.DataFrame({"node": ids, "feature": "share", "value": values})
        return lw.read_graph(edges, features=features, **options)

    first = read_graph(spelt("{:g} km"), spelt("{:g}%"))
    later = read_graph(spelt("{:g} m", 1000), VALUES / 100, rules=first.rules)
    assert later.graph.to_scipy().toarray() == pytest.approx(first.graph.to_scipy().toarray())
    assert later.x[0].toarray() == pytest.approx(first.x[0].toarray())
    with pytest.raises(InputError, match=r'`scale=\{"edges": 0\.001\}`'):
        read_graph(VALUES * 600, VALUES, rules=first.rules)
    scaled = read_graph(VALUES * 600, VALUES, rules=first.rules, scale={"edges": 1 / 600})
    assert scaled.graph.to_scipy().toarray() == pytest.approx(first.graph.to_scipy().toarray())


def test_later_labels_take_the_unit_of_the_target():
    ids = [f"n{row:03}" for row in range(len(VALUES))]
    edges = pl.DataFrame({"from": ids[1:], "to": ids[:-1]})
    first = lw.read_graph(edges, pl.DataFrame({"id": ids, "y": spelt("{:g} km")}), target="y")
    nodes = pl.DataFrame({"id": ids, "y": ["5100 m"] + [None] * (len(ids) - 1)})
    assert lw.read_graph(edges, nodes, target="y", rules=first.rules).y[0] == 5.1


def test_a_letter_in_a_few_rows_means_what_it_did_in_training():
    assert read(learn(["3.9K", "472", "10.8K", "1.2M", "55K"]), ["293K"]) == [293_000]
    assert read(learn(["3.9K", "472", "10.8K", "1.2M", "55K"]), ["1.5m"]) == [1_500_000]
    assert read(learn(["280K", "293.5K", "175K"]), ["165K"]) == [165]
