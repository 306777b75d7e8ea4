"""Recorded observations, from a table in any of the three layouts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.inputs.names import Matcher, fold
from beliefwire.coordinator.inputs.tables import Table, read_table
from beliefwire.coordinator.scenario.schema import Observations
from beliefwire.protocol.errors import InputError

_NAME_TITLES = ("agent", "name", "id")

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


def read_readings(options: Observations, known: Sequence[str], family: str) -> Readings:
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


def _long(options: Observations, known: Matcher, outcomes: bool) -> Layout:
    agent, value = options.agent or "agent", options.value or ["value"]
    wanted = [agent, *value, *(options.round or [])]
    table = read_table(options.file, options, wanted)
    table.take_header(lambda: True, wanted)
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


def _columns(options: Observations, known: Matcher, outcomes: bool) -> Layout:
    others = [*options.ignore, *(options.round or [])]
    table = read_table(options.file, options, others)

    def has_header() -> bool:
        first = [cell for cell in table.row(0) if cell]
        if _has_words(table, slice(None), outcomes):
            return True
        if len(set(first)) < len(first) or not all(cell.isdigit() for cell in first) or len(first) == 1:
            return False
        if not _counts_up(first) and not all(known.find(cell) is not None for cell in first):
            raise InputError(f"{table.place(0)} could be names or observations. Set observations.header.")
        return True

    table.take_header(has_header, others)
    table.drop_total_columns(keep=lambda name: known.find(name) is not None or Matcher(others).find(name) is not None)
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


def _rows(options: Observations, known: Matcher, outcomes: bool) -> Layout:
    others = [*filter(None, [options.agent]), *options.ignore]
    table = read_table(options.file, options, others)

    def has_header() -> bool:
        corner, *rest = table.row(0)
        if corner.lower() in _NAME_TITLES:
            return known.find(corner) is None
        years = _are_years(rest) and rest == sorted(set(rest))
        if years and len(rest) > 1 and len(table) > 1 and not table.holds_values(0)[0] and known.find(corner) is None:
            if _are_years(table.row(1)[1:]):
                raise InputError(f"{table.place(0)} could be a header or observations. Set observations.header.")
            return True
        numbered = _counts_up(rest) and len(rest) > 2 and (not corner or not table.holds_values(0)[0])
        if numbered and corner and known.find(corner) is None and len(table) > 1 and _counts_up(table.row(1)[1:]):
            raise InputError(f"{table.place(0)} could be a header or observations. Set observations.header.")
        spoilt = corner and any(cell and value for cell, value in zip(rest, table.holds_values(0)[1:], strict=True))
        return (_has_words(table, slice(1, None), outcomes) and not spoilt) or (numbered and known.find(corner) is None)

    table.take_header(has_header, others, ragged=True)
    table.drop_total_columns(keep=lambda name: Matcher(others).find(name) is not None)
    skipped = {table.column(name, "observations.ignore") for name in options.ignore}
    name_column = table.column(options.agent, "observations.agent") if options.agent else None
    if name_column is None and 0 not in skipped and (_first_is_label(table) or _has_words(table, slice(1), outcomes)):
        name_column = 0
    names = None if name_column is None else table.distinct_labels(name_column)
    columns = [column for column in range(table.width) if column not in {*skipped, name_column}]
    if not columns:
        raise InputError(f"{table.origin} has no column left for observations.")
    values = table.numbers(columns, outcomes)
    agents, rounds = np.indices(values.shape).reshape(2, -1)
    return table, names, agents, rounds, values.reshape(-1, 1), agents


def _first_is_label(table: Table) -> bool:
    """By its title, or as in "station, t1, t2" above whole numbers that all differ."""
    if not table.names:
        return False
    if table.names[0].lower() in ("", *_NAME_TITLES):
        return True
    first, *rest = (re.sub(r"\d", "", title) for title in table.names)
    apart = len(rest) > 1 and len(set(rest)) == 1 and first != rest[0]
    if found := apart and table.text(0).is_unique and bool(table.text(0).str.isdigit().all()):
        table.notes.append(f"took the column {table.title(0)} for the agents' names")
    return found


def _has_words(table: Table, part: slice, outcomes: bool) -> bool:
    """Whether this part of the first row has something that is no observation."""
    cells = zip(table.row(0)[part], table.holds_values(0)[part], strict=True)
    return any(not is_value and not (outcomes and cell.lower() in "ynft") for cell, is_value in cells)


def _are_years(cells: list[str]) -> bool:
    return all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)


def _counts_up(cells: list[str]) -> bool:
    return all(cell.isdigit() for cell in cells) and bool((np.diff([int(cell) for cell in cells]) == 1).all())


def _rounds(table: Table, options: Observations, streams: Indices) -> Indices:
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
