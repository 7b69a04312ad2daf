import numpy as np
import polars as pl
import pytest

from lapwave import read_graph
from lapwave.data.frames import check_frame
from lapwave.data.inputs import Inputs
from lapwave.graph import ring


def test_ids_are_left_out_and_stray_cells_named():
    rows = range(10)
    columns = {
        "userId": [row**3 for row in rows],
        "row": list(rows),
        "zip": [75001, 69002] * 5,
        "city": ["Lyon", "7"] * 5,
        "age": [str(row**2) for row in rows[:-1]] + ["old"],
        "paid": [True, False] * 5,
    }
    ids, warnings = check_frame(pl.DataFrame(columns))
    assert (ids, len(warnings)) == (["userId", "row"], 3)
    assert "'age' is mostly numbers, but row 9 holds 'old'" in warnings[2]


def encoded(trained, later):
    inputs = Inputs.fit(ring(len(trained)), trained, ())
    inputs = Inputs.from_state(inputs.state())
    return inputs.encode([later])


@pytest.mark.parametrize("form", ["{:.1f}", "{:.1f} km", "${:.2f}"])
def test_numbers_in_text_give_the_inputs_of_those_numbers(form):
    numbers = pl.DataFrame({"size": [None, *np.linspace(20, 58, 20)[1:].round(1)]})
    text = pl.DataFrame({"size": ["ask", *map(form.format, numbers["size"][1:])]})
    np.testing.assert_array_equal(encoded(text, text[:3]), encoded(numbers, numbers[:3]))
    np.testing.assert_array_equal(encoded(text, numbers[:3]), encoded(numbers, numbers[:3]))


def test_later_text_is_read_as_in_training():
    days = [f"{day:02}/03/2024" for day in range(5, 25)]
    trained = pl.DataFrame({"day": days, "way": [f"{day**2} km" for day in range(5, 25)]})
    later = pl.DataFrame({"day": days[:1], "way": ["25000 m"]})
    np.testing.assert_array_equal(encoded(trained, later), encoded(trained, trained[:1]))


def test_declared_categories_stay_categories():
    codes = ["101", "102"] * 9 + ["A3"] * 2
    nodes = pl.DataFrame({"id": range(20), "shopId": codes})
    read = read_graph(pl.DataFrame({"from": [0], "to": [1]}), nodes).x[0]
    for frame in read, pl.DataFrame({"code": ["1", "2", "3", "3"] * 5}):
        assert len(Inputs.fit(ring(20), frame, ()).steps[0].encoder.terms) == 3
