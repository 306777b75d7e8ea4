"""Graphs from lists of edges."""

import re

import numpy as np
import pandas as pd

from beliefwire.coordinator.inputs.graphs import lookalikes
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.headers import find_header, has_titles, take_header
from beliefwire.coordinator.inputs.tables.rounds import read_rounds
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.protocol.errors import InputError, some

_ENDS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("sender", "receiver"),
    ("speaker", "listener"),
    ("node1", "node2"),
    ("node_1", "node_2"),
    ("fromnodeid", "tonodeid"),
]


def names_its_ends(table: Table) -> bool:
    """Whether it has one of the usual headers of an edge list."""
    return any(find_header(table, pair) is not None or table.find(pair[0]) is not None for pair in _ENDS)


def from_edges(table: Table, options: GraphFile) -> RawGraph:
    columns = _ends(table, options)
    (sources, first), (targets, second) = (table.labels(column, "Each edge needs two names.") for column in columns)
    first, second = _whole(first), _whole(second)
    declared = re.search(r"^[#%]\s*(undirected|directed|sym|asym|bip)\b", table.comments, re.IGNORECASE | re.MULTILINE)
    kind = declared and declared[1].lower()  # as the comments of a SNAP or KONECT file give it
    if kind == "bip":
        first, second = [f"left {name}" for name in first], [f"right {name}" for name in second]
        table.notes.append(
            'the graph is bipartite and each side has its own numbers, so agents are "left 1", "right 1"'
        )
    codes, distinct = pd.factorize(
        np.column_stack([np.array(first, object)[sources], np.array(second, object)[targets]]).ravel()
    )
    times = [table.column(name, "graph.round") for name in options.round or []]
    if len({*columns, *times}) < len(columns) + len(times):
        raise InputError(
            f"graph: the ends of the edges are the columns {' and '.join(map(table.title, columns))} of "
            f"{table.origin}. `source`, `target` and `round` each need a column of their own."
        )
    titles = table.names or ["", "", "weight", *(f"column{number}" for number in range(4, table.width + 1))]
    if not table.names and sorted(columns) != [0, 1]:
        titles = [f"column{column + table.first_number}" for column in range(table.width)]
    attributes = {
        title: table.attribute(table.column(title, "graph") if table.names else c)
        for c, title in enumerate(titles[: table.width])
        if c not in (*columns, *times) and title
    }
    if isinstance(options.weight, int):
        attributes[str(options.weight)] = table.attribute(table.column(options.weight, "graph.weight"))
    raw = RawGraph(
        list(distinct), codes[0::2], codes[1::2], kind in ("directed", "asym") if kind else None, {}, attributes
    )
    if options.separator is None and options.format is None:
        lookalikes.refuse_broken_names(table, first, second)
    table.note_lookalikes(raw.names)
    if times:
        raw.rounds, _, raw.timeline = read_rounds(table, options, "graph")
    if (column := table.find("type")) is not None:  # Gephi
        kinds = table.text(column).str.lower()
        if kinds.isin(["directed", "undirected"]).all():
            raw.declare_directions((kinds == "directed").to_numpy(bool))
    return raw


def _ends(table: Table, options: GraphFile) -> list[int]:
    """Take the header, and find the columns of sources and targets."""
    given = [name for name in (options.source, options.target) if name is not None]
    usual = (
        pair
        for pair in _ENDS
        if find_header(table, pair) is not None or any(has_titles(row, pair) for row in table.commented_rows)
    )
    wanted = [name for name in [*given, *(options.round or [])] if isinstance(name, str)]
    is_titled = bool(wanted)
    wanted += next(usual, ()) if table.has_margins and not any(isinstance(name, str) for name in given) else ()
    numbered = [name - table.first_number for name in given if isinstance(name, int)]
    take_header(table, lambda: is_titled or _has_header(table, numbered), wanted, least=2)
    if table.width < 2:
        raise InputError(f"{table.origin} needs two names on each line to be an edge list. Check graph.separator.")
    if table.separator and not table.names and options.skip is None:
        lookalikes.refuse_counts(table)
    if table.has_margins and table.names and options.header is None and not has_titles(table.names, wanted):
        table.notes.append(f"took {some(table.names)} for a header; `header = false` makes it an edge")
    titled = (pair for pair in _ENDS if table.find(pair[0]) is not None)
    if pair := given or [*next(titled, ())]:
        return [table.column(name, f"graph.{key}") for name, key in zip(pair, ("source", "target"), strict=True)]
    times = [table.column(name, "graph.round") for name in options.round or []]
    columns = [column for column in range(table.width) if column not in times]
    if (table.first_number < 1 or (table.names and not table.names[0])) and len(columns) > 2:  # past pandas' index
        columns = columns[1:]
    if len(columns) < 2:
        raise InputError(f"{table.origin} needs two names on each line, besides graph.round.")
    if table.separator and not (options.format or times or table.names):
        lookalikes.refuse_adjacency(table, past_titles=True)
    if "bip" not in table.comments.split()[:2]:
        lookalikes.refuse_unrelated_ends(table, columns[:2])
    if table.names:
        table.notes.append(f"took the columns {' -> '.join(map(table.title, columns[:2]))} for the edges")
    return columns[:2]


def _has_header(table: Table, numbered: list[int]) -> bool:
    """Whether the first row has words above numbers, or names that never come again."""
    if len(table) < 2 or table.width < 2:
        return False
    if not table.row(0)[0]:  # above pandas' index column
        return True
    ends = [column for column in numbered if 0 <= column < table.width] or [0, 1]
    first = [table.row(0)[end] for end in ends]
    comes_again = table.frame.iloc[1:, ends].isin(first).to_numpy().any()
    has_digits = table.holds_numbers(0).any() or any(re.match(r"\d+[-/:.]\d", cell) for cell in table.row(0))
    above_numbers = np.delete(~table.holds_values(0) & table.holds_numbers(1), ends).any()
    return bool(above_numbers or not (comes_again or has_digits))


def _whole(names: list[str]) -> list[str]:
    """pandas writes a column of ids as 1.0, 2.0 once it has had a gap."""
    return [name[:-2] for name in names] if all(re.fullmatch(r"\d+\.0", name) for name in names) else names
