"""What surrounds a table's data: titles, the header, units and totals. Each row that is skipped leaves a note."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from beliefwire.coordinator.inputs.names import fold
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.protocol.errors import InputError

TOP_ROWS = 60  # where titles and the header are looked for
_SUMMARY = re.compile(r"(grand )?totals?:?|(sum|mean|average):?")


def find_header(table: Table, wanted: Sequence[str]) -> int | None:
    """The first row that has all of these names."""
    needed = set(map(fold, wanted))
    rows = range(min(len(table), TOP_ROWS) if needed else 0)
    return next((row for row in rows if needed <= set(map(fold, table.row(row)))), None)


def take_header(
    table: Table, looks_like_one: Callable[[], bool], wanted: Sequence[str] = (), least: int = 0, ragged: bool = False
) -> None:
    """Drop any titles, and name the columns if there is a header.

    A row of `least` cells is never a title. Only `ragged` rows may be longer than the header.
    """
    if table.names is not None:
        return
    stated = table.options.header
    found = None if stated is False else find_header(table, wanted)
    _drop_top(table, _count_titles(table, least) if found is None else found)
    if found is not None or (looks_like_one() if stated is None else stated):
        line = "".join(table.top_lines[table.frame.index[0] - 1 :][:1])
        table.names, table.frame = table.row(0), table.frame.iloc[1:]
        if line and not (ragged or table.names[-1] or line.rstrip(" ").endswith(table.separator)):
            raise InputError(
                f"{table.place(int((table.text(table.width - 1) != '').argmax()))} has more cells than the header. "
                f"Name every column, and put quotes around any number or name with {table.separator!r} in it."
            )
        _drop_repeats(table, table.names)
        _drop_units(table)
    if not len(table):
        raise InputError(f"{table.origin} has a header but no rows.")


def drop_totals(table: Table) -> None:
    """Drop last rows that have only numbers beside a word such as Total, which no other row has."""
    while len(table) > 2:
        row = table.row(-1)
        column = next(column for column, cell in enumerate(row) if cell)
        if not (_SUMMARY.fullmatch(fold(row[column])) and table.holds_values(-1)[column + 1 :].all()):
            return
        if (table.text(column) == row[column]).sum() > 1:
            return
        table.notes.append(f"skipped {row[column]!r} in {table.place(-1)}")
        table.frame = table.frame.iloc[:-1]


def drop_total_columns(table: Table, keep: Callable[[str], bool] = lambda _: False) -> None:
    """For a table whose columns are all agents or all rounds."""
    while table.names and table.width > 2 and _SUMMARY.fullmatch(fold(table.names[-1])) and not keep(table.names[-1]):
        table.notes.append(f"skipped the column {table.names.pop()!r} of {Path(table.origin).name}")
        table.frame = table.frame.iloc[:, :-1]


def _count_titles(table: Table, least: int) -> int:
    """A title is a row of words with fewer cells than the data, or a sentence that spaces have split into more."""
    filled = (table.frame.iloc[:TOP_ROWS] != "").sum(axis=1).to_numpy()
    usual = np.median(filled)
    for row in range(len(filled) - 1):
        words_only = table.row(row)[0] and not table.holds_numbers(row).any()
        sparse = filled[row] < (least or usual) or (filled[row] == 1 < filled.max())
        sentence = table.separator == " " and filled[row] > filled[row + 1 :].max() and row + 2 < len(filled)
        if not ((words_only and sparse) or (sentence and not table.holds_values(row)[0])):
            return row
    return len(filled) - 1


def _drop_top(table: Table, rows: int) -> None:
    if rows:
        table.notes.append(f"skipped {rows} title row(s) at the top of {Path(table.origin).name}")
    frame = table.frame.iloc[rows:]
    used = [column for column in frame if (frame[column] != "").any()]
    frame = frame.loc[:, used[0] : used[-1]]
    table.frame = frame.set_axis(range(frame.shape[1]), axis=1)


def _drop_repeats(table: Table, header: list[str]) -> None:
    """Files that were joined end to end repeat their header. One of numbers could be a row of data, and is left."""
    alike = table.frame[table.frame[0] == header[0]]
    repeats = alike.index[(alike == header).all(axis=1)]
    if len(repeats) and not table.holds_values(table.frame.index.get_loc(repeats[0])).all():
        table.notes.append(f"skipped {len(repeats):,} repeat(s) of the header of {Path(table.origin).name}")
        table.frame = table.frame.drop(repeats)


def _drop_units(table: Table) -> None:
    """A row of units has no name in its first cell, no digits but exponents, and words above numbers."""
    if len(table) > 1 and re.fullmatch(r"-?|\[.*\]|\(.*\)", (row := table.row(0))[0]):
        above_numbers = ~table.holds_values(0) & table.holds_numbers(1)
        if above_numbers[1:].any() and not any(re.search(r"(?<![\w^])(?<!\w-)\d", cell) for cell in row):
            table.notes.append(f"skipped the units in {table.place(0)}")
            table.frame = table.frame.iloc[1:]
