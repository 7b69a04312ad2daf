"""What an edge table says of each edge besides its ends: its weight, its time, its group and its other columns."""

from dataclasses import replace

from lapwave.data.column_types import edge_features
from lapwave.data.dataset import Relation
from lapwave.data.rules import Rules
from lapwave.io.dating import dated_by, edge_dates, with_date_order
from lapwave.io.edges.edge_list import EdgeList
from lapwave.notes import collecting
from lapwave.tables.ids import group_numbers


def read_relation(
    edges: EdgeList, rules: Rules, group: str | None, *, finds_time: bool, with_columns: bool
) -> tuple[Relation, Rules]:
    """A row for each of the `edges`, with the ends left open. A later table may lack columns that training had."""
    table = edges.table
    time = table.find(rules.edge_time) if rules.edge_time else None
    times = None
    if time:
        time, times = dated_by(table, time, rules, "edge")
    elif finds_time and not rules.settled:
        time, times = edge_dates(table, edges.others, edges.ends, rules)
    if not rules.settled:
        rules = replace(with_date_order(rules, table, time), edge_time=time)
    others = [column for column in edges.others if column not in (time, group)]
    edges.describe_unused(others, rules)
    columns = None
    if with_columns and others:
        with collecting():  # Only a task that uses them has anything to say of them.
            frame, rules = edge_features(table, others, rules)
        columns = frame if frame.width else None
    relation = Relation(columns=columns, times=times, groups=group_numbers(table[group]) if group else None)
    relation = replace(relation, table=table).take(edges.rows)
    return replace(relation, weights=edges.weights), rules
