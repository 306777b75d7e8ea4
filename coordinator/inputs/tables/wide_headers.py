"""Where the names are in a table that has a column or a row for each agent. What is in doubt is refused."""

import re

import numpy as np

from beliefwire.coordinator.inputs.names import Matcher
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.protocol.errors import InputError

_NAME_TITLES = ("agent", "name", "id")


def starts_with_agents(table: Table, known: Matcher, outcomes: bool) -> bool:
    """Whether the first row of the `columns` layout is a header."""
    if _has_words(table, slice(None), outcomes):
        return True
    first = [cell for cell in table.row(0) if cell]
    if len(set(first)) < len(first) or len(first) == 1:
        return False
    in_graph = all(known.find(cell) is not None for cell in first)
    if not all(cell.isdigit() for cell in first):
        return in_graph and any(re.search(r"[.,]\d*[1-9]", cell) for cell in first)
    if in_graph or _counts_up(first):
        return True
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


def first_column_has_agents(table: Table, outcomes: bool) -> bool:
    """By its title, as in "station, t1, t2" above whole numbers that all differ, or by its words."""
    if table.names:
        if table.names[0].lower() in ("", *_NAME_TITLES):
            return True
        first, *rest = (re.sub(r"\d", "", title) for title in table.names)
        titled_apart = len(rest) > 1 and len(set(rest)) == 1 and first != rest[0]
        if titled_apart and table.text(0).is_unique and table.text(0).str.isdigit().all():
            table.notes.append(f"took the column {table.title(0)} for the agents' names")
            return True
    return _has_words(table, slice(1), outcomes)


def _has_words(table: Table, part: slice, outcomes: bool) -> bool:
    """Whether this part of the first row has something that is no observation."""
    cells = zip(table.row(0)[part], table.holds_values(0)[part], strict=True)
    return any(not is_value and not (outcomes and cell.lower() in "ynft") for cell, is_value in cells)


def _are_years(cells: list[str]) -> bool:
    return all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)


def _counts_up(cells: list[str]) -> bool:
    return all(cell.isdigit() for cell in cells) and bool((np.diff([int(cell) for cell in cells]) == 1).all())
