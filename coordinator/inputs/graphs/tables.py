"""Graphs that come as tables, and which kind of table a file is."""

from collections.abc import Callable
from typing import Any

from beliefwire.coordinator.inputs.graphs.edge_lists import from_edges
from beliefwire.coordinator.inputs.graphs.lookalikes import refuse_adjacency
from beliefwire.coordinator.inputs.graphs.matrices import from_matrix, is_matrix
from beliefwire.coordinator.inputs.graphs.networkx_formats import EDGE_WITH_DATA, read_edges_with_data
from beliefwire.coordinator.inputs.graphs.positions import from_positions
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.files import JSON_LINES, read_table
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario.fields import refuse_idle
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import File


def read_graph_table(source: Any, options: GraphFile, check_keys: Callable[[str, str], None]) -> RawGraph:
    """`check_keys` is told the format and the file's name, once the format is known."""
    if isinstance(source, File) and source.suffix not in JSON_LINES and _has_networkx_data(source):
        check_keys("edges", source.origin)
        idle = ("source", "round", "header", "separator", "sheet")
        refuse_idle(options, idle, f"{source.origin}, a networkx edge list without columns")
        return read_edges_with_data(source, options)
    table = read_table(source, options, [*filter(None, (options.source, options.target))])
    form = options.format or _kind_of(table, options)
    check_keys(form, table.origin)
    raw = {"edges": from_edges, "matrix": from_matrix, "positions": from_positions}[form](table, options)
    raw.notes += table.notes
    return raw


def _has_networkx_data(file: File) -> bool:
    top = file.data[:10_000].replace(b"\0", b"").decode("ascii", "replace").replace("\r", "\n")
    return not file.data.startswith((b"PK\x03\x04", b"PAR1")) and any(
        not line.startswith("{") and EDGE_WITH_DATA.match(line) for line in top.split("\n")
    )


def _kind_of(table: Table, options: GraphFile) -> str:
    if options.radius or options.position or options.latitude is not None:
        return "positions"
    if options.source is not None or options.round:
        return "edges"
    if table.separator and not options.header:
        refuse_adjacency(table, past_titles=False)
    return "matrix" if options.ignore or is_matrix(table) else "edges"
