"""Finding ids, keys and dates, and reading tables from wherever they are."""

import sqlite3
import tomllib

import duckdb
import numpy as np
import openpyxl
import polars as pl
import pytest
from shop import START, shop, write_shop

import lapwave as lw
from lapwave.io.database.schema import Schema

TABLES, LABELS = shop()
EXPECTED = {
    "customers": {"id": "customer_id", "time": "", "keys": {}, "ignore": []},
    "items": {"id": "", "time": "order_id", "keys": {"order_id": "orders", "sku": "products"}, "ignore": []},
    "orders": {"id": "id", "time": "placed", "keys": {"customer_id": "customers"}, "ignore": []},
    "products": {"id": "code", "time": "", "keys": {}, "ignore": []},
}


def found(labels=LABELS, target="gone", **changes):
    return lw.read_tables(TABLES | changes, labels, target=target).schema["tables"]


def as_text(frame):
    return frame.cast(pl.String).rows()


def write_database(path, connect):
    database = connect(str(path))
    for name, frame in TABLES.items():
        database.execute(f"CREATE TABLE {name} ({', '.join(f'{column} TEXT' for column in frame.columns)})")
        database.execute(f"INSERT INTO {name} VALUES {', '.join(map(str, as_text(frame)))}")
    database.commit()
    database.close()


def write_workbook(path):
    book = openpyxl.Workbook()
    for name, frame in TABLES.items():
        sheet = book.create_sheet(name)
        for row in [frame.columns, *frame.rows()]:
            sheet.append(row)
    book.save(path)


@pytest.mark.parametrize("form", ["shop", "a.xlsx", "a b?.sqlite", "a.duckdb", "pandas"])
def test_every_form_gives_the_same_data(form, tmp_path):
    path = tmp_path / form
    if form == "shop":
        write_shop(tmp_path)
    elif form == "pandas":
        pandas = pytest.importorskip("pandas")
        path = {name: pandas.DataFrame(frame.to_dict(as_series=False)) for name, frame in TABLES.items()}
    elif form == "a.xlsx":
        write_workbook(path)
    else:
        write_database(path, sqlite3.connect if "sqlite" in form else duckdb.connect)
    data = lw.read_tables(path, LABELS, target="gone")
    assert data.schema["tables"] == EXPECTED
    assert data.schema["target"]["keys"] == {"customer_id": "customers"} and data.schema["target"]["time"] == "date"
    orders = data.dataset.nodes["orders"]
    np.testing.assert_array_equal(orders.times, TABLES["orders"]["placed"].to_numpy())
    np.testing.assert_allclose(orders.features[0]["amount"], TABLES["orders"]["amount"])
    dates = TABLES["items"].join(TABLES["orders"], left_on="order_id", right_on="id")["placed"].sort()
    np.testing.assert_array_equal(np.sort(data.dataset.nodes["items"].times), dates.to_numpy())


def test_a_declared_key_needs_no_telling_name_and_names_stay_text(tmp_path):
    name = 'a"; DROP TABLE b; --'
    with sqlite3.connect(tmp_path / "a.db") as database:
        database.execute("CREATE TABLE b (n INTEGER PRIMARY KEY, x)")
        database.execute('CREATE TABLE "a""; DROP TABLE b; --" ("it\'s" REFERENCES B(n), y)')
        database.execute("INSERT INTO b VALUES (1, 2.5), (2, 'n/a'), (3, x'00')")
        database.execute('INSERT INTO "a""; DROP TABLE b; --" VALUES (1, 0), (1, 1)')
    database.close()
    schema = lw.read_tables(tmp_path / "a.db").schema
    assert schema["tables"][name]["keys"] == {"it's": "b"}
    assert tomllib.loads(Schema.from_state(schema).text()) == schema


def test_keys_are_found_by_contents_but_counts_are_no_keys():
    orders = TABLES["orders"].rename({"customer_id": "buyer"}).with_columns(boxes=pl.col("id") % 35 + 1)
    assert found(orders=orders)["orders"]["keys"] == {"buyer": "customers"}


def test_an_id_with_no_table_gives_nodes_and_a_doubtful_one_a_warning():
    orders = TABLES["orders"].with_columns(device_id=pl.format("d{}", pl.col("id") % 99), till_id=pl.col("id") % 9 + 1)
    data = lw.read_tables(TABLES | {"orders": orders}, LABELS, target="gone")
    assert data.schema["tables"]["orders"]["keys"] == {"customer_id": "customers", "device_id": "device_id"}
    assert len(data.dataset.nodes["device_id"].ids) == 99
    assert any("'till_id' of 'orders' could name rows of" in note for note in data.notes)


def test_a_birthday_is_no_event_under_any_name_and_a_later_date_is_left_out():
    last = TABLES["orders"].group_by("customer_id").agg(seen=pl.col("placed").max())
    customers = TABLES["customers"].rename({"born": "naissance"}).join(last, "customer_id", "left")
    assert found(customers=customers)["customers"] == EXPECTED["customers"] | {"ignore": ["seen"]}
    joined = customers.with_columns(joined=pl.Series(START - np.arange(len(customers))))
    assert found(customers=joined)["customers"]["time"] == "joined"
    shipped = TABLES["orders"].select(pl.col("placed").alias("arrived") + pl.duration(days=3), pl.all())
    assert found(orders=shipped)["orders"]["time"] == "placed"


def test_a_target_beside_a_start_date_asks_what_the_date_means():
    customers = TABLES["customers"].with_columns(joined=pl.Series(START - np.arange(60)))
    with pytest.raises(lw.InputError, match=r'long after their .joined.*`time="none"`'):
        found(None, "plan", customers=customers)
    data = lw.read_tables(TABLES | {"customers": customers}, target="customers.plan", time="none")
    assert data.dataset.cases.times is None and any("The labels have no date" in note for note in data.notes)


def test_another_file_of_the_labels_is_no_input():
    assert found(answers=LABELS) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tables", "is not TOML"),
        ("[tables.orders]\nkey = 1", "the entries are 'id', 'time'"),
        ("[tables.orders]\nkeys = ['a']", "must be written like"),
        ("[tables.bills]", "has the table 'bills', but the tables are"),
        ("[tables.orders]\ntime = 'when'", "has no column 'when'"),
        ("[tables.orders]\n[tables.items]\nkeys = {order_id = 'orders'}", "Give that table an id"),
        ("[tables.orders]\nid = 'customer_id'", "as another row does"),
    ],
)
def test_a_faulty_schema_is_named(text, message, tmp_path):
    (tmp_path / "schema.toml").write_text(text)
    with pytest.raises(lw.InputError, match=message):
        lw.read_tables(TABLES, schema=tmp_path / "schema.toml")


def test_formula_one(data_dir):
    schema = lw.read_tables(data_dir / "f1_ergast", data_dir / "f1_tasks/driver-dnf.csv", target="target").schema
    dated = {name: table["time"] for name, table in schema["tables"].items() if table["time"]}
    inherited = ["constructor_results", "constructor_standings", "driver_standings", "qualifying", "results"]
    assert dated == {"races": "date"} | dict.fromkeys(inherited, "raceId")
    assert sum(len(table["keys"]) for table in schema["tables"].values()) == 14


def test_rows_of_units_and_totals_are_no_data():
    orders = TABLES["orders"].cast(pl.String)
    units, totals = ({"amount": "$"}, {"id": "Total", "amount": "9999"})
    orders = pl.concat([pl.DataFrame(units), orders, pl.DataFrame(totals)], how="diagonal").select(orders.columns)
    data = lw.read_tables(TABLES | {"orders": orders}, LABELS, target="gone")
    assert data.schema["tables"] == EXPECTED and len(data.dataset.nodes["orders"].ids) == 900


def test_an_undated_history_is_refused():
    with pytest.raises(lw.InputError, match="'orders' names rows of 'customers' and has no date"):
        found(orders=TABLES["orders"].drop("placed"))


def test_names_in_another_language_do_not_hide_the_keys():
    rng = np.random.default_rng(0)
    post = pl.DataFrame({"Absender": rng.integers(500, size=3000) * 2 + 1, "Länge": rng.integers(1, 400, 3000)})
    tables = lw.read_tables({"Nutzer": pl.DataFrame({"NutzerNr": range(1, 1001)}), "Post": post}).schema["tables"]
    assert (tables["Nutzer"]["id"], tables["Post"]["keys"]) == ("NutzerNr", {"Absender": "Nutzer"})
