"""Tables of node attributes."""

from typing import Any

import numpy as np

from beliefwire.coordinator.inputs.names import NAME_TITLES, Matcher, fold
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.files import read_table
from beliefwire.coordinator.inputs.tables.headers import take_header
from beliefwire.coordinator.scenario.fields import Reads
from beliefwire.coordinator.scenario.graph import Graph
from beliefwire.protocol.errors import InputError, suggest


def join_node_table(raw: RawGraph, options: Graph) -> None:
    """Add the table's columns as attributes. Its column of names is the one that matches the graph's best."""
    table = read_table(options.nodes, Reads(decimal=options.decimal))
    graph = Matcher(raw.names)
    if table.names is None:  # the header is the last row above the first that names an agent
        top = [table.row(row) for row in range(min(len(table), 30))]
        first = next((n for n, row in enumerate(top) if n and any(graph.find(cell) is not None for cell in row)), 1)
        full = max(top[:first], key=lambda row: (sum(map(bool, row)), -top.index(row)))
        take_header(table, lambda: True, [*filter(None, full)] if first > 1 else [], least=2)
    titles = table.names or []

    def fitness(column: int) -> tuple[int, bool, bool]:
        matched = {graph.find(name) for name in table.text(column).iloc[:2000].tolist()} - {None}
        return len(matched), fold(titles[column]) in NAME_TITLES, bool(titles[column])

    key = max(range(table.width), key=fitness)
    names = table.distinct_labels(key)
    found = np.array([-1 if (index := graph.find(name)) is None else index for name in names])
    if (agent := graph.find(titles[key])) is not None and agent not in found:
        raise InputError(f"{table.origin} starts with the agent {titles[key]!r}. Add a header that names the columns.")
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
            cells[found[found >= 0]] = table.attribute(table.column(title, "graph.nodes"))[found >= 0]
            raw.attributes[title] = cells
    raw.notes += table.notes
