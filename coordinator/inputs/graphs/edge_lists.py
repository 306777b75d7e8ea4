"""Graphs from lists of edges."""

import re

import networkx as nx
import numpy as np
import pandas as pd

from beliefwire.coordinator.inputs.network import RawGraph, from_networkx
from beliefwire.coordinator.inputs.tables.headers import find_header, take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.protocol.errors import InputError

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


def from_networkx_list(origin: str, text: str) -> RawGraph:
    try:
        raw = from_networkx(nx.parse_edgelist(text.split("\n"), create_using=nx.MultiDiGraph))
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{origin} cannot be read as a networkx edge list: {error}") from None
    raw.directed = None
    return raw


def from_edges(table: Table, options: GraphFile) -> RawGraph:
    usual = [(options.source, options.target)] if options.source and options.target else _ENDS
    ends = next((pair for pair in usual if table.names is None and find_header(table, pair) is not None), ())

    def has_header() -> bool:
        if len(table) < 2 or table.width < 2:
            return False
        if not table.row(0)[0]:  # above pandas' index column
            return True
        words = ~table.holds_values(0)
        rest = table.frame.iloc[1:, :2]
        never_again = not table.holds_numbers(0).any() and not rest.isin(table.row(0)[:2]).to_numpy().any()
        return bool(never_again or (words & table.holds_values(1))[2:].any())

    take_header(table, has_header, ends, least=2)
    if table.width < 2:
        raise InputError(f"{table.origin} needs two names on each line to be an edge list.")
    pair = next((pair for pair in usual if table.find(pair[0]) is not None), usual[0] if options.source else None)
    columns = [table.column(name, "graph") for name in pair] if pair else [0, 1]
    if table.names and not pair:
        columns = [1, 2] if not table.names[0] and table.width > 2 else columns  # past pandas' index column
        table.notes.append(f"took the columns {' -> '.join(map(table.title, columns))} for the edges")
    (sources, first), (targets, second) = map(table.labels, columns)
    first, second = _whole(first), _whole(second)
    codes, distinct = pd.factorize(
        np.column_stack([np.array(first, object)[sources], np.array(second, object)[targets]]).ravel()
    )
    titles = table.names or ["", "", "weight", *(f"column{number}" for number in range(4, table.width + 1))]
    attributes = {
        title: table.attribute(table.column(title, "graph") if table.names else c)
        for c, title in enumerate(titles[: table.width])
        if c not in columns and title
    }
    raw = RawGraph(list(distinct), codes[0::2], codes[1::2], _declared(table.comments), {}, attributes)
    table.note_lookalikes(raw.names)
    if (column := table.find("type")) is not None:  # Gephi
        kinds = table.text(column).str.lower()
        if kinds.isin(["directed", "undirected"]).all():
            raw.directed = bool((kinds == "directed").any())
            if raw.directed:
                raw.add_reverses((kinds == "undirected").to_numpy(bool))
    return raw


def _whole(names: list[str]) -> list[str]:
    """pandas writes a column of ids as 1.0, 2.0 once it has had a gap."""
    return [name[:-2] for name in names] if all(re.fullmatch(r"\d+\.0", name) for name in names) else names


def _declared(comments: str) -> bool | None:
    """What the comments of a SNAP or KONECT file say."""
    found = re.search(r"^[#%]\s*(undirected|directed|sym|asym)\b", comments, re.IGNORECASE | re.MULTILINE)
    return found[1].lower() in ("directed", "asym") if found else None
