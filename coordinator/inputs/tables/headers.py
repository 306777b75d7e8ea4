"""What surrounds a table's data: titles, the header, units and totals. Each row that is skipped leaves a note."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from beliefwire.coordinator.inputs.names import fold
from beliefwire.coordinator.inputs.tables.table import Table, fold_title
from beliefwire.protocol.errors import InputError

TOP_ROWS = 60  # where titles and the header are looked for
_SUMMARY = re.compile(r"(grand )?totals?:?|(sum|mean|average):?")


def find_header(table: Table, wanted: Sequence[int | str]) -> int | None:
    """The first row that has all of these names."""
    rows = range(min(len(table), TOP_ROWS) if any(isinstance(name, str) for name in wanted) else 0)
    return next((row for row in rows if has_titles(table.row(row), wanted)), None)


def has_titles(cells: Sequence[str], wanted: Sequence[int | str]) -> bool:
    needed = {fold_title(name) for name in wanted if isinstance(name, str)}
    return bool(needed) and needed <= set(map(fold_title, cells))


def take_header(
    table: Table,
    looks_like_one: Callable[[], bool],
    wanted: Sequence[int | str] = (),
    least: int = 0,
    ragged: bool = False,
) -> None:
    """Drop any titles, and name the columns if there is a header.

    A row of `least` cells is never a title. Only `ragged` rows may be longer than the header.
    """
    if not table.has_margins:
        return
    stated = table.options.header
    found = None if stated is False else find_header(table, wanted)
    _drop_top(table, _count_titles(table, least) if found is None else found)
    if found is None and wanted and commented_header(table, wanted):
        take_commented_header(table, wanted)
    elif found is not None or (looks_like_one() if stated is None else stated):
        line = table.top_lines.get(table.frame.index[0], "")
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
    _refuse_doubtful_comments(table)


def commented_header(table: Table, wanted: Sequence[int | str] = ()) -> list[str]:
    """A comment with a title for each column, as numpy.savetxt writes: one that has the names wanted, or the last."""
    rows = [row for row in table.commented_rows if has_titles(row, wanted)] if wanted else table.commented_rows[:1]
    fitting = (row for row in rows if len(set(row)) == len(row) == table.width)
    return [] if table.options.header is False else next(fitting, [])


def take_commented_header(table: Table, wanted: Sequence[int | str] = ()) -> None:
    if table.names is None and (titles := commented_header(table, wanted)):
        table.names = titles
        table.notes.append(f"took a comment for the header of {table.file_name}; `header = false` leaves it a comment")


def _refuse_doubtful_comments(table: Table) -> None:
    """A line such as "#3 4" may be a row that was commented out, or one whose name starts with the mark."""
    if table.may_have_comments and table.first_number == 1:
        first = table.text(0)
        marked = (first.str.match("[#%]") & (first.str.lower() != "#n/a")).to_numpy(bool)
        if marked.any() and not marked.all():
            mark = first.iloc[marked.argmax()][0]
            raise InputError(
                f'{table.place(int(marked.argmax()))} could be a comment or a row. Set comment = "{mark}" or "".'
            )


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
        table.notes.append(f"skipped the column {table.names.pop()!r} of {table.file_name}")
        table.frame = table.frame.iloc[:, :-1]


def _count_titles(table: Table, least: int) -> int:
    """A title is a row of words with fewer cells than the data, or a sentence that spaces have split into more."""
    if isinstance(table.options.skip, int):
        return 0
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
        table.notes.append(f"skipped {rows} title row(s) at the top of {table.file_name}")
    frame = table.frame.iloc[rows:]
    used = [column for column in frame if (frame[column] != "").any()]
    frame = frame.loc[:, used[0] : used[-1]]
    table.first_number += used[0]
    table.frame = frame.set_axis(range(frame.shape[1]), axis=1)


def _drop_repeats(table: Table, header: list[str]) -> None:
    """Files that were joined end to end repeat their header. One of numbers could be a row of data, and is left."""
    alike = table.frame[table.frame[0] == header[0]]
    repeats = alike.index[(alike == header).all(axis=1)]
    if len(repeats) and not table.holds_values(table.frame.index.get_loc(repeats[0])).all():
        table.notes.append(f"skipped {len(repeats):,} repeat(s) of the header of {table.file_name}")
        table.frame = table.frame.drop(repeats)


def _drop_units(table: Table) -> None:
    """A row of units has no name in its first cell, no digits but exponents, and words above numbers."""
    if len(table) and table.separator == "\t" and all(re.fullmatch(r"\d+[sdn]", cell) for cell in table.row(0)):
        table.notes.append(f"skipped the field widths in {table.place(0)}")  # The RDB format always has this row.
        table.frame = table.frame.iloc[1:]
    elif len(table) > 1 and re.fullmatch(r"-?|\[.*\]|\(.*\)", (row := table.row(0))[0]):
        above_numbers = ~table.holds_values(0) & table.holds_numbers(1)
        if above_numbers[1:].any() and not any(re.search(r"(?<![\w^])(?<!\w-)\d", cell) for cell in row):
            table.notes.append(f"skipped the units in {table.place(0)}")
            table.frame = table.frame.iloc[1:]
