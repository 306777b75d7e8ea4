"""Graphs that come as tables: edge lists, weight matrices, positions, and tables of node attributes."""

import re
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from beliefwire.coordinator import limits
from beliefwire.coordinator.inputs.names import Matcher, fold
from beliefwire.coordinator.inputs.tables import Table, from_text, read_table
from beliefwire.coordinator.inputs.text import read_text, suffix
from beliefwire.coordinator.network import Sketch, sketch_of
from beliefwire.coordinator.scenario.schema import Graph, Reads
from beliefwire.protocol.errors import InputError, suggest

EARTH_RADIUS_KM = 6371.0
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
_NAME_COLUMNS = ("id", "name", "node", "agent", "label")


def read_graph_table(options: Graph) -> Sketch:
    if (options.source is None) != (options.target is None):
        raise InputError("graph: give both `source` and `target`, or neither.")
    if isinstance(options.file, str) and suffix(Path(options.file)) in (".edgelist", ".edges", ".txt", ".el", ""):
        text = read_text(Path(options.file))
        if re.search(r"^\S+[ \t]+\S+[ \t]+\{.*\} *$", text[:10_000], re.MULTILINE):
            return _networkx_list(options.file, text)
        table = from_text(options.file, text, options)
    else:
        table = read_table(options.file, options, [*filter(None, (options.source, options.target))])
    form = options.format or ("positions" if options.radius else "matrix" if _is_square(table) else "edges")
    sketch = {"edges": _edges, "matrix": _matrix, "positions": _positions}[form](table, options)
    sketch.notes += table.notes
    return sketch


def _networkx_list(origin: str, text: str) -> Sketch:
    try:
        sketch = sketch_of(nx.parse_edgelist(text.split("\n"), create_using=nx.MultiDiGraph))
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{origin} cannot be read as a networkx edge list: {error}") from None
    sketch.directed = None
    return sketch


def _edges(table: Table, options: Graph) -> Sketch:
    usual = [(options.source, options.target)] if options.source and options.target else _ENDS
    ends = next((pair for pair in usual if table.names is None and table.find_header(pair) is not None), ())

    def has_header() -> bool:
        if len(table) < 2 or table.width < 2:
            return False
        if not table.row(0)[0]:  # above pandas' index column
            return True
        words = ~table.holds_values(0)
        rest = table.frame.iloc[1:, :2]
        never_again = words[:2].all() and not rest.isin(table.row(0)[:2]).to_numpy().any()
        return bool(never_again or (words & table.holds_values(1) & (np.arange(table.width) > 1)).any())

    table.take_header(has_header, ends, least=2)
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
    sketch = Sketch(list(distinct), codes[0::2], codes[1::2], _declared(table.comments), {}, attributes)
    table.note_lookalikes(sketch.names)
    if (column := table.find("type")) is not None:  # Gephi
        kinds = table.text(column).str.lower()
        if kinds.isin(["directed", "undirected"]).all():
            sketch.directed = bool((kinds == "directed").any())
            if sketch.directed:
                sketch.add_reverses((kinds == "undirected").to_numpy(bool))
    return sketch


def _whole(names: list[str]) -> list[str]:
    """pandas writes a column of ids as 1.0, 2.0 once it has had a gap."""
    return [name[:-2] for name in names] if all(re.fullmatch(r"\d+\.0", name) for name in names) else names


def _declared(comments: str) -> bool | None:
    """What the comments of a SNAP or KONECT file say."""
    found = re.search(r"^[#%]\s*(undirected|directed|sym|asym)\b", comments, re.IGNORECASE | re.MULTILINE)
    return found[1].lower() in ("directed", "asym") if found else None


def _is_square(table: Table) -> bool:
    """Whether it is a matrix: with the same names along both edges, or all numbers and unlike an edge list."""
    rows = [table.names or [], *map(table.row, range(min(len(table), 8)))]
    rows = [row for row in rows if sum(map(bool, row)) > 1]
    if len(rows) > 2 and len(rows[0]) > 2 and [row[0] for row in rows[1:4]] == rows[0][1:4][: len(rows) - 1]:
        return True
    width = max((len([cell for cell in row if cell]) for row in rows), default=0)
    if 2 < width <= len(table) + 1 <= table.width + 4 and table.holds_values(-1)[1:].all():
        down = [fold(cell) for cell in table.text(0)]
        for corner, *rest in rows[:2]:  # the same names in another order or letter case
            across = {fold(cell) for cell in rest if cell}
            fits = not corner[:1].isdigit() and len(across) < len(table) <= len(across) + 4
            if fits and len(across & set(down[-len(across) :])) > max(1, len(across) / 2):
                return True
        words = ~table.holds_values(0)
        if table.names is None and width - 1 == len(set(down)) == len(table) and words[0] and not words[1:].any():
            return True  # only the rows are named
    if not (width <= len(table) <= width + 3 and table.holds_values(len(table) - 1).all()):
        return False
    fractions = any(re.search(r"[.,]\d*[1-9]", cell) for row in rows[-2:] for cell in row[:2])
    zeros_and_ones = width == 3 == len(table) - (not table.holds_values(0)[:3].any()) and {
        cell for row in rows[-3:] for cell in row
    } <= {"0", "1", ""}
    named = any(table.find_header(pair) is not None or table.find(pair[0]) is not None for pair in _ENDS)
    return not named and (width > 3 or fractions or zeros_and_ones)


def _matrix(table: Table, options: Graph) -> Sketch:
    """Row i holds the weights that agent i gives to the others."""

    def has_header() -> bool:
        words = ~table.holds_values(0)
        return bool(words[1:].any() or not table.row(0)[0] or len(table) == table.width + (not words[0]))

    table.take_header(has_header)
    if table.width > len(table) + 1:
        table.drop_total_columns()
    labelled = table.width == len(table) + 1
    matrix = np.nan_to_num(table.numbers(range(labelled, table.width)))
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{table.origin} is {matrix.shape[0]} by {matrix.shape[1]}, and a weight matrix is square.")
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
    sketch = Sketch(names, speakers, listeners, directed, {}, {"weight": matrix[listeners, speakers]})
    sketch.is_weight_matrix = not np.isin(matrix, (0, 1)).all()
    return sketch


def _positions(table: Table, options: Graph) -> Sketch:
    from scipy.spatial import KDTree

    if options.radius is None:
        raise InputError("graph.radius: a file of positions needs a radius.")
    table.take_header(lambda: not table.holds_values(0)[1:].all(), least=2)
    axes, on_earth = list(range(table.width > 2, table.width)), False
    bare = [re.sub(r"\s*[(\[].*", "", fold(title)) for title in table.names or []]  # without units
    for titles in (("x", "y", "z"), ("lat|latitude", "lon|long|lng|longitude")):
        matches = [[c for c, title in enumerate(bare) if title in spellings.split("|")] for spellings in titles]
        if len(found := [columns[0] for columns in matches if columns]) > 1:
            if max(map(len, matches)) > 1:
                raise InputError(f"{table.origin} has more than one column for {bare[max(matches, key=len)[0]]!r}.")
            axes, on_earth = found, titles[0] != "x"
    points = table.numbers(axes)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise InputError(f"{table.place(int(finite.argmin()))}: the position is missing.")
    if on_earth and (beyond := np.abs(points[:, 0]) > 90).any():
        raise InputError(f"{table.place(int(beyond.argmax()))}: the latitude is not between -90 and 90.")
    others = [column for column in range(table.width) if column not in axes]
    key = next((c for title in _NAME_COLUMNS if (c := table.find(title)) is not None), next(iter(others), None))
    names = table.distinct_labels(key) if key is not None else [str(row) for row in range(len(table))]
    attributes = {title: table.attribute(c) for c, title in enumerate(table.names or []) if title and c != key}
    attributes.update(zip("xyz", points.T[::-1] if on_earth else points.T, strict=False))
    radius = options.radius
    if on_earth:  # the radius is in km along the surface
        north, east = np.radians(points.T)
        points = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
        radius = 2 * np.sin(min(radius / EARTH_RADIUS_KM, np.pi) / 2)
    tree = KDTree(points)
    limits.within((tree.count_neighbors(tree, radius) - len(points)) / 2, limits.LINKS, "the number of links")
    pairs = tree.query_pairs(radius, output_type="ndarray")
    return Sketch(names, pairs[:, 0], pairs[:, 1], False, attributes, {})


def join_node_table(sketch: Sketch, options: Graph) -> None:
    """Add the table's columns as attributes. Its column of names is the one that matches the graph's best."""
    table = read_table(options.nodes, Reads(decimal=options.decimal))
    graph = Matcher(sketch.names)
    if table.names is None:  # the header is the last row above the first that names an agent
        top = [table.row(row) for row in range(min(len(table), 30))]
        first = next((n for n, row in enumerate(top) if n and any(graph.find(cell) is not None for cell in row)), 1)
        full = max(top[:first], key=lambda row: (sum(map(bool, row)), -top.index(row)))
        table.take_header(lambda: True, [*filter(None, full)] if first > 1 else [], least=2)
    titles = table.names or []

    def fitness(column: int) -> tuple[int, bool, bool]:
        matched = {graph.find(name) for name in table.text(column).iloc[:2000].tolist()} - {None}
        return len(matched), fold(titles[column]) in _NAME_COLUMNS, bool(titles[column])

    key = max(range(table.width), key=fitness)
    names = table.distinct_labels(key)
    found = np.array([-1 if (index := graph.find(name)) is None else index for name in names])
    if (agent := graph.find(titles[key])) is not None and agent not in found:
        raise InputError(f"{table.origin} starts with the agent {titles[key]!r}. Add a header that names the columns.")
    if (strangers := np.flatnonzero(found < 0)).size:
        name = names[strangers[0]]
        if options.unmatched == "refuse":
            raise InputError(
                f"{table.place(int(strangers[0]))}: {name!r} is not in the graph. {suggest(name, sketch.names)} "
                f'To skip such rows ({len(strangers):,} in all), set graph.unmatched = "ignore".'
            )
        sketch.notes.append(f"{len(strangers):,} row(s) of the node table name nobody in the graph, such as {name!r}")
    if unlisted := len(sketch.names) - int((found >= 0).sum()):
        sketch.notes.append(f"{unlisted:,} agent(s) have no row in the node table")
    for column, title in enumerate(titles):
        if title and column != key:
            cells: Any = np.full(len(sketch.names), None, dtype=object)
            cells[found[found >= 0]] = table.attribute(table.column(title, "graph.nodes"))[found >= 0]
            sketch.attributes[title] = cells
    sketch.notes += table.notes
