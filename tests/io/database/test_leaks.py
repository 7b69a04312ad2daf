"""Dates and keys as exports spell them, and tables that would show a case its future."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from shop import START, shop

import lapwave as lw

TABLES, LABELS = shop(orders=300)
TABLES["customers"] = TABLES["customers"].with_columns(joined=pl.Series(START - 5 * np.arange(60)))
CUSTOMERS = TABLES["customers"]
ORDERS = TABLES["orders"]
ID = pl.col("customer_id")
CANCELLED = LABELS.filter(gone=1).select(ID, reason=pl.lit("price"))
ASKS = "has no date, so each case sees all of its rows"


def read(labels=LABELS, options=None, **changes):
    return lw.read_tables(TABLES | changes, labels, **{"target": "gone"} | (options or {}))


@cache
def plain():
    return read()


def times(data):
    return {name: part["time"] for name, part in data.schema["tables"].items()}


def buyers(data):
    return data.dataset.relations["orders.customer_id"].ends


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("created_at", "%s"),
        ("created", "%s000"),
        ("ORDERDATE", "%Y%m%d"),
        ("order_dt", "%Y%m%d%H%M%S"),
        ("placed", "%Y-%m"),
        ("placed", "%d%b%Y"),
        ("placed", "%d%b%Y:%H:%M:%S"),
        ("placed", "%A, %B %d, %Y"),
        ("placed", "%a %b %e %H:%M:%S %Y"),
        ("placed", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_a_date_is_found_by_its_contents(name, form):
    written = pl.col("placed").cast(pl.Datetime).dt.strftime(form).alias(name)
    data = read(orders=ORDERS.select(pl.exclude("placed"), written))
    assert times(data) == {"customers": "joined", "items": "order_id", "orders": name, "products": ""}
    expected = ORDERS["placed"].dt.truncate("1mo" if form == "%Y-%m" else "1d")
    np.testing.assert_array_equal(data.dataset.nodes["orders"].times, expected.to_numpy())


def test_large_numbers_are_no_dates():
    products = TABLES["products"].with_columns(bytes=10**9 + 10**6 * (pl.int_range(40) ** 2 % 97))
    orders = ORDERS.with_columns(phone=1_600_000_000 + 300_007 * pl.col("id"))
    assert times(read(products=products, orders=orders)) == times(plain())


def test_events_with_no_date_are_in_no_history_and_a_rare_date_dates_nothing():
    orders = ORDERS.with_columns(pl.when(pl.col("id") % 4 > 0).then("placed"))
    items = TABLES["items"].with_columns(returned=pl.when(pl.col("order_id") % 9 == 0).then(START.item()))
    data = read(orders=orders, items=items)
    assert times(data) == times(plain())
    assert np.isnan(data.dataset.nodes["orders"].times).sum() == 75


@pytest.mark.parametrize("empty", [15, 45])
def test_a_later_date_is_left_out_whatever_its_gaps(empty):
    last = ORDERS.filter(empty < ID).group_by(ID).agg(last_order=pl.col("placed").max())
    part = read(customers=CUSTOMERS.join(last, "customer_id", "left")).schema["tables"]["customers"]
    assert (part["time"], part["ignore"]) == ("joined", ["last_order"])


@pytest.mark.parametrize("labels", [LABELS, LABELS.head(60)], ids=["five dates", "one date"])
def test_undated_events_are_refused(labels):
    with pytest.raises(lw.InputError, match=f"'orders' names rows of 'customers' and {ASKS}"):
        read(labels, orders=ORDERS.with_columns(pl.col("placed").dt.strftime("%G-W%V")))


def test_each_way_out_for_an_undated_table():
    with pytest.raises(lw.InputError, match=r'time="cancelled.none".*ignore="cancelled"'):
        read(cancelled=CANCELLED)
    assert times(read(options={"ignore": "cancelled"}, cancelled=CANCELLED)) == times(plain())
    schema = read(options={"time": "cancelled.none"}, cancelled=CANCELLED).schema
    assert schema["tables"]["cancelled"]["time"] == "none"
    assert read(options={"schema": schema}, cancelled=CANCELLED).dataset.nodes["cancelled"].times is None
    schema["tables"]["cancelled"]["time"] = ""
    with pytest.raises(lw.InputError, match=ASKS):
        read(options={"schema": schema}, cancelled=CANCELLED)
    rare = CANCELLED.with_columns(on=pl.when(ID % 3 == 0).then(START.item() + pl.duration(days=ID)))
    assert times(read(options={"schema": schema, "time": "cancelled.on"}, cancelled=rare))["cancelled"] == "on"
    assert not times(read(LABELS.head(60).drop("date"), cancelled=CANCELLED))["cancelled"]


def test_lookup_tables_and_the_items_of_an_order_need_no_option():
    accounts = pl.DataFrame({"account_id": np.arange(120), "customer_id": np.arange(120) // 2 + 1})
    orders = ORDERS.with_columns(account_id=2 * ID - 1 - pl.col("id") % 2)
    steps = pl.concat(ORDERS.select(order_id="id", at=pl.col("placed") + pl.duration(days=n)) for n in (2, 3, 9))
    details = CUSTOMERS.select(ID, size=ID % 3)
    found = times(read(accounts=accounts, orders=orders, steps=steps, details=details))
    assert found == times(plain()) | {"accounts": "", "details": "", "steps": "at"}
    lists = pl.DataFrame({"list_id": [1, 2], "title": ["new", "old"]})
    listed = TABLES["products"].select(sku="code", list_id=pl.int_range(40) % 2 + 1).head(30)
    assert not times(read(None, {"target": "quantity"}, lists=lists, listed=listed))["listed"]


def test_a_key_is_never_joined_to_another_table_than_its_namesake():
    with pytest.raises(lw.InputError, match=r"'customer_id' holds '?1'?, as another row does"):
        read(customers=pl.concat([CUSTOMERS, CUSTOMERS.head(3).with_columns(Plan=pl.lit("old"))]))
    with pytest.raises(lw.InputError, match="few or none of its values are in 'customer_id' of 'customers'"):
        read(customers=CUSTOMERS.with_columns(customer_id=pl.format("C-{}", ID)))


def test_letter_case_and_leading_zeros_count_only_where_they_tell_ids_apart():
    padded = read(customers=CUSTOMERS.with_columns(ID.cast(pl.String).str.zfill(5)))
    assert padded.schema == plain().schema
    np.testing.assert_array_equal(buyers(padded), buyers(plain()))
    upper = pl.format("C{}", ID).alias("customer_id")
    orders = ORDERS.with_columns(upper.str.to_lowercase())
    labels = LABELS.with_columns(upper)
    cased = read(labels, customers=CUSTOMERS.with_columns(upper), orders=orders)
    np.testing.assert_array_equal(buyers(cased), buyers(plain()))
    assert any("was taken for 'C" in note for note in cased.notes)
    assert len(lw.read_tables({"orders": orders}, labels, target="gone").dataset.nodes["customer_id"].ids) == 60
    both = pl.concat([CUSTOMERS.with_columns(upper), CUSTOMERS.with_columns(upper.str.to_lowercase())])
    data = read(labels, customers=both, orders=orders)
    assert data.dataset.nodes["customers"].ids.gather(buyers(data)[1]).str.starts_with("c").all()


def test_what_a_schema_ignores_is_left_out_or_named():
    schema = read(None, {"target": "amount"}).schema
    orders = ORDERS.with_columns(refund=pl.col("amount") / 2)
    for target in (schema["target"] | {"ignore": ["refund"]}, {"ignore": ["refund"]}):
        data = read(None, {"target": "amount", "schema": schema | {"target": target}}, orders=orders)
        assert data.schema["tables"]["orders"]["ignore"] == ["refund"] and not data.dataset.nodes["orders"].features
    lw.read_tables(TABLES, rules=data.dataset.rules.state())
    schema["tables"]["orders"]["ignore"] = ["refunds"]
    with pytest.raises(lw.InputError, match=r"no column 'refunds' \(to ignore\)"):
        read(None, {"target": "amount", "schema": schema}, orders=orders)


def test_a_later_export_in_which_no_key_matches_is_refused():
    rules = plain().dataset.rules.state()
    with pytest.raises(lw.InputError, match="no row of 'orders' names one of 'customers'"):
        lw.read_tables(TABLES | {"orders": ORDERS.with_columns(ID + 1000)}, LABELS, rules=rules)


def test_with_no_table_of_customers_the_labels_do_not_name_orders():
    schema = lw.read_tables({"orders": ORDERS}, LABELS, target="gone").schema
    assert schema["target"]["keys"] == schema["tables"]["orders"]["keys"] == {"customer_id": "customer_id"}


def test_customers_are_not_dated_by_the_hiring_of_their_agent():
    agents = pl.DataFrame({"agent_id": [1, 2, 3], "hired": START - np.array([400, 700, 900])})
    customers = CUSTOMERS.drop("joined").with_columns(agent_id=ID % 3 + 1)
    assert times(read(customers=customers, agents=agents)) == times(plain()) | {"customers": "", "agents": "hired"}


def test_a_table_of_pairs_names_both_tables_although_one_key_is_its_id():
    codes = [f"T{number}" for number in range(60)]
    pairs = pl.DataFrame({"customer_id": CUSTOMERS["customer_id"].gather(np.arange(60) // 2), "territory_id": codes})
    territories = pl.DataFrame({"territory_id": codes, "size": range(60)})
    data = read(options={"time": "customer_territories.none"}, customer_territories=pairs, territories=territories)
    assert data.schema["tables"]["customer_territories"]["keys"]["territory_id"] == "territories"
    assert "No keys lead" not in " ".join(map(str, data.dataset.notes))


def test_a_table_that_no_keys_lead_to_is_named():
    data = read(shippers=pl.DataFrame({"shipper_id": [1, 2, 3], "fleet": [5.5, 7.5, 9.5]}))
    assert "No keys lead from the target to 'shippers'." in " ".join(map(str, data.dataset.notes))
