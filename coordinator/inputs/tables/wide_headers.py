"""Where the names are in a table that has a column or a row for each agent. What is in doubt is refused."""

import re

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.inputs.names import Matcher
from beliefwire.coordinator.inputs.tables.cells import OUTCOMES
from beliefwire.coordinator.inputs.tables.headers import commented_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.protocol.errors import InputError

_NAME_TITLES = ("agent", "name", "id")
_SERIAL = re.compile(r"(?i)(^|[\W_])(id|index|no|number|counter|seq|record|row|rownames|sample|epoch|unnamed: 0)\.?$")
_COUNTED_ROWS = 20


def starts_with_agents(table: Table, known: Matcher, outcomes: bool) -> bool:
    """Whether the first row of the `columns` layout is a header."""
    if _has_words(table, slice(None), outcomes):
        return True
    first, above = [cell for cell in table.row(0) if cell], commented_header(table)
    if above and all(known.find(title) is not None for title in above):
        return False
    if len(set(first)) < len(first) or len(first) == 1:
        return False
    in_graph = all(known.find(cell) is not None for cell in first)
    if not all(cell.isdigit() for cell in first):
        return in_graph and any(re.search(r"[.,]\d*[1-9]", cell) for cell in first)
    if in_graph or (_counts_up(first) and not above):
        return True
    if above and all(cell.isdigit() for cell in table.row(min(1, len(table) - 1)) if cell):
        return False
    raise InputError(f"{table.place(0)} could be names or observations. Set observations.header.")


def starts_with_rounds(table: Table, known: Matcher, outcomes: bool) -> bool:
    """Whether the first row of the `rows` layout is a header."""
    corner, *rest = table.row(0)
    is_agent = known.find(corner) is not None
    if corner.lower() in _NAME_TITLES:
        return not is_agent
    if _has_words(table, slice(1, None), outcomes):  # beside a name and numbers, a word is a spoilt observation
        return not (corner and table.holds_numbers(0)[1:].any())
    if is_agent or (corner and table.holds_values(0)[0]):
        return False
    below = table.row(1)[1:] if corner and len(table) > 1 else []
    if below and len(rest) > 1 and _are_years(rest) and rest == sorted(set(rest)):
        in_doubt = _are_years(below)
    elif len(rest) > 2 and _counts_up(rest):
        in_doubt = bool(below) and _counts_up(below)
    else:
        return False
    if in_doubt:
        raise InputError(f"{table.place(0)} could be a header or observations. Set observations.header.")
    return True


def column_of_agents(table: Table, columns: list[int], outcomes: bool) -> int | None:
    """The first of the `rows` layout's columns, if it holds names.

    Its title may tell, as in "station, t1, t2" above whole numbers that all differ, or else its words do.
    """
    column = columns[0]
    if table.names:
        if not table.names[column]:  # pandas' index, which may only number the rows
            may_count = len(columns) > 1 and table.names[columns[1]] and table.text(column).str.isdigit().all()
            return (column_of_agents(table, columns[1:], outcomes) if may_count else None) or column
        if table.names[column].lower() in _NAME_TITLES:
            return column
        if titled := [table.title(other) for other in columns if table.names[other].lower() in _NAME_TITLES]:
            raise InputError(
                f"{table.origin}: the column {titled[0]} may hold names. "
                "Give the names' column in observations.agent, and any others in observations.ignore."
            )
        first, *rest = (re.sub(r"\d", "", table.names[other]) for other in columns)
        titled_apart = len(rest) > 1 and len(set(rest)) == 1 and first != rest[0]
        if titled_apart and table.text(column).is_unique and table.text(column).str.isdigit().all():
            table.notes.append(f"took the column {table.title(column)} for the agents' names")
            return column
    return column if _has_words(table, slice(column, column + 1), outcomes) else None


def refuse_numbered_rows(table: Table, columns: list[int], values: Array, known: Matcher) -> None:
    """Refuse a first column of the `rows` layout whose whole numbers could as well be names."""
    first = table.text(columns[0])
    if len(columns) > 1 and len(table) > 1 and first.is_unique and first.str.isdigit().all():
        in_graph, stands_out = all(known.find(name) is not None for name in first), (values[:, 1:] % 1 > 0).mean() > 0.5
        if in_graph + bool(stands_out) + (len(table) >= 4) >= 2:
            raise InputError(
                f"{table.origin}: the column {table.title(columns[0])} could be names or observations. Set "
                f"observations.agent = {columns[0] + table.first_number}, or list the agents in observations.names."
            )


def refuse_counters(table: Table, columns: list[int], values: Array, known: Matcher) -> None:
    """Refuse a column of the `columns` layout that is a clock or a serial number, unless the graph has its name."""
    steps = np.diff(values[:_COUNTED_ROWS], axis=0)
    rises = np.asarray((steps > 0).all(axis=0) & (len(steps) > 0))
    counts = rises & (steps == steps[:1]).all(axis=0)
    stand_out = counts & (len(values) >= _COUNTED_ROWS and not counts.all())
    for column, is_rising, stands_out in zip(columns, rises, stand_out, strict=True):
        title = table.names[column] if table.names else ""
        if (stands_out or (is_rising and _SERIAL.search(title))) and known.find(title) is None:
            raise InputError(
                f"{table.origin}: the column {table.title(column)} counts up, so it may be no agent. "
                "List it in observations.ignore, or list the agents' columns in observations.columns."
            )


def _has_words(table: Table, part: slice, outcomes: bool) -> bool:
    """Whether this part of the first row has something that is no observation."""
    cells = zip(table.row(0)[part], table.holds_values(0)[part], strict=True)
    return any(not is_value and not (outcomes and cell.lower() in OUTCOMES) for cell, is_value in cells)


def _are_years(cells: list[str]) -> bool:
    return all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)


def _counts_up(cells: list[str]) -> bool:
    return all(cell.isdigit() for cell in cells) and bool((np.diff([int(cell) for cell in cells]) == 1).all())
