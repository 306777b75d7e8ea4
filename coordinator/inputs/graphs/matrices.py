"""Graphs from weight matrices, and telling a matrix from an edge list."""

import numpy as np
import pandas as pd

from beliefwire.coordinator.inputs.graphs.edge_lists import names_its_ends
from beliefwire.coordinator.inputs.names import fold
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.headers import drop_total_columns, take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.protocol.errors import InputError, some

TOP_ROWS = 12
WIDEST_EDGE_LIST = 8  # of those that have only numbers, and as many rows as columns


def is_matrix(table: Table) -> bool:
    only_values = table.holds_values(-1)[1:].all()
    if not only_values and table.holds_numbers(-1)[1:].sum() < 2:
        return False
    top = [table.row(row) for row in range(min(len(table), TOP_ROWS))]
    if any(_names_the_rows(table, header) for header in [table.names or [""], *top[:4]]):
        return True
    if not only_values:
        return False
    width = max(sum(map(bool, row)) for row in top)
    first = next((row for row in range(len(top)) if table.holds_numbers(row).any()), 0)  # past titles and words
    rows, height = [row[:width] for row in top[first:]], len(table) - first
    if width < 2 or abs(height - width) > 1 or names_its_ends(table):
        return False
    if height == width - 1 and not table.names and not table.holds_values(first)[0]:
        return width > 2 and bool(table.text(0).is_unique)  # words name the rows
    numbered = {width: [], width + 1: rows[0], width - 1: [row[0] for row in rows]}[height]
    if len(set(numbered)) < len(numbered) or not table.holds_values(-1)[0]:
        return False
    return width > WIDEST_EDGE_LIST or _holds_weights(table.origin, rows, min(width, height))


def _names_the_rows(table: Table, header: list[str]) -> bool:
    """Whether most of a row's cells come again down the first column, in any order and letter case."""
    corner, *rest = header
    across = {fold(cell) for cell in rest if cell}
    if corner[:1].isdigit() or len(across) < 2 or len(table) > len(across) + 5:
        return False
    down = {fold(cell) for cell in table.text(0).iloc[-len(across) :]}
    return len(across & down) > max(1, len(across) / 2)


def _holds_weights(origin: str, rows: list[list[str]], size: int) -> bool:
    """For a small square of numbers, whose first two columns may as well be the ends of edges."""
    numbers = np.nan_to_num([pd.to_numeric([c.replace(",", ".") for c in row], errors="coerce") for row in rows])
    sources, targets, square = numbers[:, 0], numbers[:, 1], numbers[-size:, -size:]
    if (numbers[:, :2] % 1).any():
        return True  # no agent is named 0.5
    if size < 3:
        return False
    if np.isin(square, (0, 1)).all():
        return True
    signs = sum([(square == square.T).all(), not square.diagonal().any(), (sources == targets).any()])
    if numbers.shape[1] == 3:  # as most edge lists have, so one sign of a matrix is not enough
        return bool(signs > 1)
    if signs:
        return True
    raise InputError(f'{origin} could be a matrix or a list of edges. Set graph.format = "matrix" or "edges".')


def from_matrix(table: Table, options: GraphFile) -> RawGraph:
    """Row i holds the weights that agent i gives to the others."""

    def has_header() -> bool:
        words = ~table.holds_values(0)
        return bool(words[1:].any() or not table.row(0)[0] or len(table) == table.width + (not words[0]))

    take_header(table, has_header, options.ignore or ())
    table.drop_columns({table.column(name, "graph.ignore") for name in options.ignore or []})
    if not table.width:
        raise InputError(f"graph.ignore: {table.origin} has no column left for weights.")
    if table.width > len(table) + 1:
        drop_total_columns(table)
    has_fractions = not table.names and table.text(0).str.fullmatch(r"\d*[.,]\d*[1-9]\d*(e.*)?").any()
    labelled = table.width == len(table) + 1 and not has_fractions
    if table.width - labelled != len(table):
        down = set(map(fold, table.text(0)))
        spare = [title for title in (table.names or [])[1:] if fold(title) not in down]
        raise InputError(
            f"{table.origin} has {len(table):,} rows and {table.width:,} columns, and a weight matrix is square. "
            + f"No row is named {some(map(repr, spare))}. " * (0 < len(spare) < table.width - 1)
            + 'List any column that holds no weights in graph.ignore, or set graph.format = "edges".'
        )
    matrix = table.numbers(range(labelled, table.width), remedy="List a column of words in graph.ignore.")
    if (wrong := np.isinf(matrix) | (matrix < 0)).any():
        row, column = np.argwhere(wrong)[0].tolist()
        raise InputError(
            f"{table.place(row)}, column {table.title(column + labelled)}: the weight is {matrix[row, column]:g}, "
            "and needs to be a number, 0 or more."
        )
    matrix = np.nan_to_num(matrix)
    names = table.names[labelled:] if table.names else [str(row) for row in range(len(matrix))]
    if labelled:
        rows = table.text(0).tolist()
        if table.names:
            matrix = matrix[:, [table.column(name, "graph.file") - 1 for name in rows]]
        names = rows
    if len(set(names)) < len(names) or "" in names:
        raise InputError(f"{table.origin}: each row and column needs a name of its own.")
    listeners, speakers = np.nonzero(matrix)
    directed = bool(((matrix != 0) != (matrix.T != 0)).any())
    raw = RawGraph(names, speakers, listeners, directed, {}, {"weight": matrix[listeners, speakers]})
    raw.is_weight_matrix = not np.isin(matrix, (0, 1)).all()
    return raw
