"""Tables that can be taken for a list of edges but may be something else. Each is refused with the key to set."""

import re
from itertools import combinations

import numpy as np

from beliefwire.coordinator.inputs.tables.cells import are_values
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.protocol.errors import InputError, some

SAMPLE_ROWS = 50_000
SAMPLE_COLUMNS = 8


def refuse_counts(table: Table) -> None:
    """Many programs want the numbers of nodes and edges in the first line."""
    first = [cell for cell in table.row(0) if cell]
    if not 1 <= len(first) <= 4 or len(table) < 3 or not all(cell.isdecimal() for cell in first):
        return
    nodes, *others = map(int, first)
    rest = table.frame.iloc[1:]
    if others and nodes == len(rest) and (rest != "").to_numpy().sum() == 2 * others[0]:
        arcs = {(str(node), cell) for node, row in enumerate(rest.to_numpy(), 1) for cell in row if cell}
        if all((target, source) in arcs for source, target in arcs):  # Line k lists the neighbours of node k.
            raise InputError(f"{table.origin} is a METIS file, which cannot be read here. Save it as a list of edges.")
    if not others or (len(rest) in others[:2] and nodes >= len({*rest[0].unique(), *rest[1].unique()})):
        line = table.frame.index[0]
        raise InputError(
            f"{table.place(0)} could be an edge, or the counts of nodes and edges. "
            f"Set graph.skip = {line} if it holds counts, or {line - 1} if it is an edge."
        )


def refuse_adjacency(table: Table, past_titles: bool) -> None:
    """In an adjacency list each node has one line, and the cells after the second are nodes too.

    Rows of uneven length are enough of a sign, but only once no title is among them.
    """
    if table.width < 3 or not table.text(0).iloc[:SAMPLE_ROWS].is_unique:
        return
    cells = np.column_stack([table.text(column).iloc[:SAMPLE_ROWS] for column in range(min(table.width, 50))])
    lengths, further = (cells != "").sum(axis=1), set(cells[:, 2:].ravel()) - {""}
    is_uneven = lengths.min() < lengths.max()
    nodes = {*table.text(0).tolist(), *(cells[:, 1] if is_uneven else ())}
    fits = {*further, *cells[:, 1]} - {""} <= nodes or (
        past_titles and is_uneven and not any("." in cell for cell in further)
    )
    if further and fits and all(len(set(row) - {""}) == length for row, length in zip(cells, lengths, strict=True)):
        raise InputError(
            f"{table.origin} could be an adjacency list, with a node and all its neighbours on each line. "
            'Set graph.format = "adjacency", or else "edges" or "matrix".'
        )


def refuse_unrelated_ends(table: Table, ends: list[int]) -> None:
    """The two ends of edges draw on the same names, and no other two columns do so far more."""
    columns = {column: table.text(column).iloc[:SAMPLE_ROWS] for column in range(min(table.width, SAMPLE_COLUMNS))}
    distinct = {column: text.drop_duplicates() for column, text in columns.items()}
    names = {column: set(text.tolist()) for column, text in distinct.items()}

    def overlap(one: int, other: int) -> float:
        shared = len(names[one] & names[other])
        return shared / (len(distinct[one]) + len(distinct[other]) - shared)

    def could_be_ends(one: int, other: int) -> bool:
        is_varied = min(len(distinct[one]), len(distinct[other])) > 2
        return is_varied and (columns[one] == columns[other]).mean() < 0.25 and not (distinct[other] == "").any()

    own = overlap(*ends)
    rivals = {pair: overlap(*pair) for pair in combinations(columns, 2) if could_be_ends(*pair)}
    better = max(rivals, key=rivals.__getitem__) if max(rivals.values(), default=0) > max(0.2, 2 * own) else None
    differ_in_kind = len({bool(are_values(distinct[end]).all()) for end in ends}) > 1
    is_star = min(len(distinct[end]) for end in ends) == 1 and not _has_words(table, ends)
    is_tiny = table.width == 2 and len(table) <= 2
    fractions = all(distinct[end].str.fullmatch(r"-?\d*\.\d*[1-9]\d*").any() for end in ends)
    if better or fractions or (not own and (differ_in_kind or not (is_star or is_tiny))):
        sign = "hold fractions" if fractions else f"share {'few' if own else 'no'} names"
        source, target = (table.title(column).replace("'", '"') for column in better or ends)
        shown = (f"{table.title(end)} ({some(distinct[end].iloc[:3])})" for end in ends)
        raise InputError(
            f"{table.origin}: the columns {' and '.join(shown)} {sign}, so they may "
            "not be the ends of edges. Give those columns in graph.source and graph.target, "
            f"as in source = {source} and target = {target}."
        )


def _has_words(table: Table, ends: list[int]) -> bool:
    """Whether a column beside the ends could hold names."""
    return not np.delete(table.holds_values(-1), ends).all()


def refuse_broken_names(table: Table, sources: list[str], targets: list[str]) -> None:
    """A name with half a bracket was cut, as a tuple such as (0, 1) is. One made of other names is a list of them."""
    known = set(sources)
    for name in (*sources[:1000], *targets[:1000]):
        parts = re.split(r"[,;| ]+", name.strip("[]"))
        if name.startswith(("(", "[")) and not {")", "]"} & set(name):
            problem = "is cut short. Put quotes around names"
        elif len(parts) > 1 and name not in known and known.issuperset(parts):
            problem = "is a list of names. Give each edge a row"
        else:
            continue
        raise InputError(f'{table.origin}: {name!r:.60} {problem}, or set graph.format = "edges" if it is one name.')
