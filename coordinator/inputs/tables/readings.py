"""Recorded observations, from a table in any of the three layouts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.inputs.names import Matcher, fold
from beliefwire.coordinator.inputs.tables.files import read_table
from beliefwire.coordinator.inputs.tables.headers import drop_total_columns, take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.inputs.tables.wide_headers import (
    first_column_has_agents,
    starts_with_agents,
    starts_with_rounds,
)
from beliefwire.coordinator.scenario.observations import Recorded
from beliefwire.protocol.errors import InputError

_CLOCKS = ("round", "step", "time", "timestamp", "date", "day", "month", "year")  # columns that are surely no agent


@dataclass
class Readings:
    """One entry for each observation that is present."""

    table: Table
    names: list[str] | None  # None if the file's streams are known only by their order
    streams: int
    length: int  # in rounds
    missing: int
    agents: Indices
    rounds: Indices  # from 0
    values: Array
    rows: Indices  # of the table, for error messages


def read_readings(options: Recorded, known: Sequence[str], family: str) -> Readings:
    """`known` are the graph's names, if it has any yet."""
    outcomes = family in ("bernoulli", "binomial")  # yes and no are then 1 and 0
    layout = {"long": _long, "columns": _columns, "rows": _rows}[options.layout]
    table, names, agents, rounds, values, rows = layout(options, Matcher(known), outcomes)
    absent = np.isnan(values)
    if (partly := absent.any(axis=1) != absent.all(axis=1)).any():
        raise InputError(f"{table.place(int(rows[partly.argmax()]))}: some counts of the observation are missing.")
    present = ~absent[:, 0]
    if not present.any():
        raise InputError(f"{table.origin} holds no observations.")
    streams, length, missing = int(agents.max()) + 1, int(rounds.max()) + 1, int((~present).sum())
    return Readings(
        table, names, streams, length, missing, agents[present], rounds[present], values[present], rows[present]
    )


Layout = tuple[Table, list[str] | None, Indices, Indices, Array, Indices]


def _long(options: Recorded, known: Matcher, outcomes: bool) -> Layout:
    agent, value = options.agent or "agent", options.value or ["value"]
    wanted = [agent, *value, *(options.round or [])]
    table = read_table(options.file, options, wanted)
    take_header(table, lambda: True, wanted)
    agents, names = table.labels(table.column(agent, "observations.agent"))
    spellings: dict[object, int] = {}  # two spellings of one of the graph's names are one stream
    same = [
        spellings.setdefault(name if known.find(name) is None else known.find(name), len(spellings)) for name in names
    ]
    agents, names = np.array(same)[agents], [names[first] for first in np.unique(same, return_index=True)[1]]
    table.note_lookalikes(names)
    values = table.numbers([table.column(name, "observations.value") for name in value], outcomes)
    rounds = _rounds(table, options, agents)
    return table, names, agents, rounds, values, np.arange(len(table))


def _columns(options: Recorded, known: Matcher, outcomes: bool) -> Layout:
    others = [*options.ignore, *(options.round or [])]
    table = read_table(options.file, options, others)
    take_header(table, lambda: starts_with_agents(table, known, outcomes), others)
    drop_total_columns(table, keep=lambda name: known.find(name) is not None or Matcher(others).find(name) is not None)
    skipped = {table.column(name, "observations.ignore") for name in others}
    columns = [column for column in range(table.width) if column not in skipped]
    names = None
    if table.names:
        for column in columns:
            if not table.names[column] and column and (table.text(column) != "").any():
                raise InputError(f"{table.origin}: column {column + 1} has values but no name.")
        columns = [table.column(table.names[column], "observations") for column in columns if table.names[column]]
        names = [table.names[column] for column in columns]
        if clock := next((name for name in names if fold(name) in _CLOCKS and known.find(name) is None), None):
            raise InputError(f"{table.origin}: list the column {clock!r} in observations.round or observations.ignore.")
    if not columns:
        raise InputError(f"{table.origin} has no column left for agents.")
    values = table.numbers(columns, outcomes)
    rows, agents = np.indices(values.shape).reshape(2, -1)
    rounds = _rounds(table, options, np.zeros(len(table), dtype=np.intp))
    return table, names, agents, rounds[rows], values.reshape(-1, 1), rows


def _rows(options: Recorded, known: Matcher, outcomes: bool) -> Layout:
    others = [*filter(None, [options.agent]), *options.ignore]
    table = read_table(options.file, options, others)
    take_header(table, lambda: starts_with_rounds(table, known, outcomes), others, ragged=True)
    drop_total_columns(table, keep=lambda name: Matcher(others).find(name) is not None)
    skipped = {table.column(name, "observations.ignore") for name in options.ignore}
    name_column = table.column(options.agent, "observations.agent") if options.agent else None
    if name_column is None and 0 not in skipped and first_column_has_agents(table, outcomes):
        name_column = 0
    names = None if name_column is None else table.distinct_labels(name_column)
    columns = [column for column in range(table.width) if column not in {*skipped, name_column}]
    if not columns:
        raise InputError(f"{table.origin} has no column left for observations.")
    values = table.numbers(columns, outcomes)
    agents, rounds = np.indices(values.shape).reshape(2, -1)
    return table, names, agents, rounds, values.reshape(-1, 1), agents


def _rounds(table: Table, options: Recorded, streams: Indices) -> Indices:
    """Each row's round: its rank by the `round` columns, or else its place among the rows of its stream."""
    if not options.round:
        return table.frame.groupby(streams).cumcount().to_numpy()
    ranks = [table.order(table.column(name, "observations.round"), options.day_first) for name in options.round]
    rounds = ranks[0]
    for finer in ranks[1:]:
        rounds = np.unique(rounds * (finer.max() + 1) + finer, return_inverse=True)[1]
    keys = rounds * (streams.max() + 1) + streams
    ordered = np.sort(keys)
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        first, second = np.flatnonzero(keys == twice[0])[:2]
        raise InputError(
            f"{table.place(second)} has the same agent and round as line {table.frame.index[first]}. "
            "Remove one, or leave observations.round out to use file order."
        )
    return rounds
