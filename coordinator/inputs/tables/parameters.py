"""Tables of each agent's parameter under each hypothesis.

Any of the agent, the hypothesis and the symbol may have a column that names it for each row. The other columns hold
numbers: one for each hypothesis if the rows do not name that, or else one for each part of the parameter. If that
has only one part, there may be one for each agent.
"""

from collections.abc import Sequence

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.inputs.names import NAME_TITLES, Matcher, fold
from beliefwire.coordinator.inputs.parameter_table import KEY, ParameterTable
from beliefwire.coordinator.inputs.tables.files import read_table
from beliefwire.coordinator.inputs.tables.headers import take_commented_header, take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario.parameters import ParameterFile
from beliefwire.protocol.errors import InputError, some, suggest

_INDEX_TITLES = ("", "index", "unnamed: 0")  # as pandas and R save the names of rows


def read_parameters(
    options: ParameterFile, hypotheses: list[str] | None, parts: Sequence[str] | None
) -> ParameterTable:
    """The `hypotheses` and the `parts` of a parameter come out in the order given, where the scenario gives one."""
    wanted = [c for c in (options.agent, options.hypothesis, options.symbol, *(options.value or ())) if c is not None]
    table = read_table(options.file, options, wanted)
    take_header(table, lambda: _has_header(table, hypotheses), wanted)
    take_commented_header(table)
    keys = _naming_columns(table, options, hypotheses)
    columns = [table.column(name, f"{KEY}.value") for name in options.value or ()]
    columns = columns or [c for c in range(table.width) if c not in keys and not _is_index(table, c)]
    titles = [table.names[column] for column in columns] if table.names else None
    if not columns or (len(columns) > 1 and None not in keys[1:]):
        raise InputError(f"{KEY}.value: {table.origin} has {len(columns)} columns of numbers. Name the one to read.")
    of_agents = None
    if keys[1] is None:
        columns, hypotheses = _columns_of_hypotheses(table, columns, titles, hypotheses, bool(options.value))
    elif len(columns) > 1 and titles and parts and not options.value:
        if keys[0] is None and len(parts) == 1 and table.find(parts[0]) is None:
            of_agents = titles
        else:
            columns = _columns_of_parts(table, columns, titles, parts)
    numbers = table.numbers(columns, remedy=f"If the column holds names, set {KEY}.agent or {KEY}.hypothesis.")
    if keys == [None] * 3 and not options.value:
        _refuse_hidden_names(table, columns, numbers)
    if (empty := np.argwhere(np.isnan(numbers))).size:
        raise InputError(f"{table.place(empty[0, 0])}: column {table.title(columns[empty[0, 1]])} has no number.")
    cube, (agents, found, symbols) = _by_names(table, keys, numbers)
    if found is None:
        values = cube[:, 0].swapaxes(1, 2)
    else:
        hypotheses = hypotheses or found
        values = cube.reshape(*cube.shape[:2], -1)[:, _places(table, found, hypotheses, "hypothesis")]
    if of_agents:
        values, agents = values.swapaxes(0, 2), of_agents
    if symbols and parts:
        if len(symbols) > len(parts):
            raise InputError(f"{table.origin} has the symbols {some(symbols)}, and the model only {some(parts)}.")
        values, symbols = values[..., _places(table, symbols, parts, "symbol")], list(parts)
    elif symbols and all(map(str.isdecimal, symbols)):
        order = np.argsort([int(symbol) for symbol in symbols])
        values, symbols = values[..., order], [symbols[place] for place in order]
    assert hypotheses
    return ParameterTable(table.origin, agents, hypotheses, symbols, values, table.notes)


def _has_header(table: Table, hypotheses: list[str] | None) -> bool:
    """A first cell may be an agent's name in any row, so it shows nothing unless it is a title."""
    row = table.row(0)
    is_numbered = hypotheses is not None and row[-len(hypotheses) :] == hypotheses
    return (
        is_numbered or fold(row[0]) in (*NAME_TITLES, "hypothesis", "symbol", "") or not table.holds_values(0)[1:].all()
    )


def _is_index(table: Table, column: int) -> bool:
    return column == 0 and (fold(table.names[0]) in _INDEX_TITLES if table.names else table.first_number == 0)


def _naming_columns(table: Table, options: ParameterFile, hypotheses: list[str] | None) -> list[int | None]:
    """Those of the agents, the hypotheses and the symbols."""
    keys: list[int | None] = []
    for name, titles in (("agent", ("agent", *NAME_TITLES)), ("hypothesis", ["hypothesis"]), ("symbol", ["symbol"])):
        usual = (column for title in titles if (column := table.find(title)) is not None)
        stated = getattr(options, name)
        keys.append(next(usual, None) if stated is None else table.column(stated, f"{KEY}.{name}"))
    if 0 not in keys and (_is_index(table, 0) or table.attribute(0).dtype != float):
        is_of_hypotheses = keys[1] is None and set(table.text(0)) == set(hypotheses or ())
        is_of_hypotheses &= not (table.names and set(hypotheses or ()) <= set(table.names))
        only_counts_rows = keys[1:] != [None, None] and table.text(0).is_unique
        if keys[is_of_hypotheses] is None and not only_counts_rows:
            keys[is_of_hypotheses] = 0
    return keys


def _refuse_hidden_names(table: Table, columns: list[int], numbers: Array) -> None:
    """Rows without names go to the agents in order, which is wrong if some column numbers them otherwise."""
    ordered = np.sort(numbers[:, 0])
    first_counts = len(ordered) > 3 and ordered[0] in (0, 1) and (np.diff(ordered) == 1).all()
    if doubtful := [column for column in range(table.width) if column not in columns] + columns[:1] * bool(
        first_counts
    ):
        raise InputError(
            f"{table.origin}: the column {table.title(doubtful[0])} may name the agents. "
            f"If so, set {KEY}.agent. If not, list the columns to read in {KEY}.value."
        )


def _columns_of_hypotheses(
    table: Table, columns: list[int], titles: list[str] | None, hypotheses: list[str] | None, are_chosen: bool
) -> tuple[list[int], list[str]]:
    """Titles decide. Where there are none, or `value` has chosen columns with other titles, their order does."""
    if titles and not (are_chosen and hypotheses and set(map(fold, titles)).isdisjoint(map(fold, hypotheses))):
        hypotheses = hypotheses or titles
        remedy = f"If the rows name the hypotheses, set {KEY}.hypothesis."
        return [columns[place] for place in _places(table, titles, hypotheses, "column", remedy)], hypotheses
    if len(columns) != len(hypotheses or ()):
        raise InputError(f"model.hypotheses: name one for each of the {len(columns)} columns of {table.origin}.")
    return columns, list(hypotheses or ())


def _columns_of_parts(table: Table, columns: list[int], titles: list[str], parts: Sequence[str]) -> list[int]:
    remedy = f"To choose the columns yourself, list them in {KEY}.value."
    if len(titles) > len(parts):  # A column such as `sd` would seem to have been used.
        raise InputError(f"{table.origin} has the columns {some(titles)}, but the parameter is {some(parts)}. {remedy}")
    return [columns[place] for place in _places(table, titles, parts, "column", remedy)]


def _places(table: Table, found: list[str], wanted: Sequence[str], what: str, remedy: str = "") -> list[int]:
    if len(set(found)) < len(found):
        raise InputError(f"{table.origin} has more than one {what} named {max(found, key=found.count)!r}.")
    known, places = Matcher(found), []
    for name in wanted:
        if (place := known.find(name)) is None:
            raise InputError(f"{table.origin} has no {what} {name!r}. {suggest(name, found)} {remedy}".strip())
        places.append(place)
    if unused := sorted(set(range(len(found))) - set(places)):
        table.notes.append(f"left out {some(repr(found[place]) for place in unused)} of {table.file_name}")
    return places


def _by_names(table: Table, keys: list[int | None], numbers: Array) -> tuple[Array, list[list[str] | None]]:
    """The numbers by agent, hypothesis, symbol and column, and the names along the first three of those axes."""
    codes: list[Indices] = [np.zeros(len(table), dtype=np.intp)] * 3
    names: list[list[str] | None] = [None] * 3
    if keys == [None] * 3:
        codes[0] = np.arange(len(table))
    for axis, column in enumerate(keys):
        if column is not None:
            codes[axis], names[axis] = table.labels(column)
    shape = [int(each.max()) + 1 for each in codes]
    cells, firsts = np.unique(np.ravel_multi_index(codes, shape), return_index=True)

    def described(cell: Sequence[int]) -> str:
        return ", ".join(repr(labels[code]) for labels, code in zip(names, cell, strict=True) if labels)

    if len(cells) < len(table):
        row = int(np.setdiff1d(np.arange(len(table)), firsts)[0])
        raise InputError(
            f"{table.place(row)}: {described([each[row] for each in codes])} has a row already. "
            f"If another column tells the rows apart, name it in {KEY}.agent, .hypothesis or .symbol."
        )
    if len(cells) < np.prod(shape):
        lacking = np.unravel_index(np.setdiff1d(np.arange(len(cells) + 1), cells)[0], shape)
        raise InputError(f"{table.origin} has no row for {described([int(code) for code in lacking])}.")
    return numbers[firsts].reshape(*shape, -1), names
