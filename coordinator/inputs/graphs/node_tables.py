"""Tables of node attributes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.coordinator.inputs.names import NAME_TITLES, Matcher, fold
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.files import PARQUET, WORKBOOKS, read_table
from beliefwire.coordinator.inputs.tables.headers import commented_header, take_commented_header, take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario.graph import Graph, NodeTable
from beliefwire.protocol.errors import InputError, suggest

_ROW_NUMBERS = ("", "rownames", "row.names", "index", "unnamed: 0", "x", "...1", "#")  # as R and pandas title them


def join_node_table(raw: RawGraph, options: Graph) -> None:
    """Add the table's columns as attributes."""
    reading = options.node_table or NodeTable()
    is_text = isinstance(options.nodes, str) and Path(options.nodes).suffix.lower() not in (*WORKBOOKS, *PARQUET)
    shared = {"decimal": options.decimal, "encoding": getattr(options, "encoding", None) if is_text else None}
    reading = reading.model_copy(update={key: getattr(reading, key) or value for key, value in shared.items()})
    table, graph = read_table(options.nodes, reading), Matcher(raw.names)
    if table.has_margins:
        _take_header(table, graph, reading)
    titles = table.names or [f"column{column + table.first_number}" for column in range(table.width)]
    if reading.names is None:
        key = _column_of_names(table, titles, graph)
    else:
        key = table.column(reading.names, "graph.node_table.names")
    names = table.distinct_labels(key, "graph.node_table.names")
    found = np.array([-1 if (index := graph.find(name)) is None else index for name in names])
    if reading.header is None and (agent := graph.find(titles[key])) is not None and agent not in found:
        raise InputError(
            f"{table.origin} starts with the agent {titles[key]!r}. "
            "Add a header that names the columns, or set graph.node_table.header."
        )
    if (strangers := np.flatnonzero(found < 0)).size:
        name = names[strangers[0]]
        if options.unmatched == "refuse":
            raise InputError(
                f"{table.place(int(strangers[0]))}: {name!r} is not in the graph. {suggest(name, raw.names)} "
                f'To skip such rows ({len(strangers):,} in all), set graph.unmatched = "ignore".'
            )
        raw.notes.append(f"{len(strangers):,} row(s) of the node table name nobody in the graph, such as {name!r}")
    if unlisted := len(raw.names) - int((found >= 0).sum()):
        raw.notes.append(f"{unlisted:,} agent(s) have no row in the node table")
    for column, title in enumerate(titles):
        if title and column != key:
            cells: Any = np.full(len(raw.names), None, dtype=object)
            cells[found[found >= 0]] = table.attribute(table.column(title, "graph.nodes") if table.names else column)[
                found >= 0
            ]
            raw.attributes[title] = cells
    raw.notes += table.notes


def _take_header(table: Table, graph: Matcher, reading: NodeTable) -> None:
    """The header is the last full row above the first that names an agent, or else a comment above that."""
    top = [table.row(row) for row in range(min(len(table), 30))]
    naming = [any(graph.find(cell) is not None for cell in row) for row in top]
    first = next((row for row in range(1, len(top)) if naming[row]), 1)
    full = max(top[:first], key=lambda row: (sum(map(bool, row)), -top.index(row)))
    wanted = [reading.names] if isinstance(reading.names, str) else [*filter(None, full)] if first > 1 else []
    take_header(table, lambda: not (naming[0] and commented_header(table)), wanted, least=2)
    take_commented_header(table)


def _column_of_names(table: Table, titles: list[str], graph: Matcher) -> int:
    """The column that matches the graph's names. Row numbers match numbered agents by chance, so they come last."""
    found = [[graph.find(name) for name in table.text(column).iloc[:2000].tolist()] for column in range(table.width)]
    matched = [len(set(agents) - {None}) for agents in found]
    best = max(range(table.width), key=matched.__getitem__)
    rivals = [c for c in range(table.width) if 2 * matched[c] > matched[best] and table.text(c).is_unique] or [best]

    def fitness(column: int) -> tuple[bool, int, bool]:
        title = fold(titles[column])
        counts_rows = title in _ROW_NUMBERS and (np.diff(pd.to_numeric(table.text(column), errors="coerce")) == 1).all()
        return not counts_rows, matched[column], title in NAME_TITLES

    key = max(rivals, key=fitness)
    for other in rivals:
        if found[other] != found[key] and fitness(other) == fitness(key):
            raise InputError(
                f"{table.origin}: the columns {table.title(key)} and {table.title(other)} both hold the graph's "
                "names, in different orders. Name the right one in graph.node_table.names."
            )
    if any(found[other] != found[key] for other in rivals):
        table.notes.append(
            f"joined {table.file_name} on the column {table.title(key)}; `node_table.names` picks another"
        )
    return key
