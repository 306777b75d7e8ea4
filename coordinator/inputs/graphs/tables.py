"""Graphs that come as tables, and which kind of table a file is."""

import re
from pathlib import Path

from beliefwire.coordinator.inputs.graphs.edge_lists import from_edges, from_networkx_list
from beliefwire.coordinator.inputs.graphs.matrices import from_matrix, is_matrix
from beliefwire.coordinator.inputs.graphs.positions import from_positions
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.files import from_text, read_table
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import read_text, suffix
from beliefwire.protocol.errors import InputError


def read_graph_table(options: GraphFile) -> RawGraph:
    if (options.source is None) != (options.target is None):
        raise InputError("graph: give both `source` and `target`, or neither.")
    if isinstance(options.file, str) and suffix(Path(options.file)) in (".edgelist", ".edges", ".txt", ".el", ""):
        text = read_text(Path(options.file))
        if re.search(r"^\S+[ \t]+\S+[ \t]+\{.*\} *$", text[:10_000], re.MULTILINE):
            return from_networkx_list(options.file, text)
        table = from_text(options.file, text, options)
    else:
        table = read_table(options.file, options, [*filter(None, (options.source, options.target))])
    form = options.format or ("positions" if options.radius else "matrix" if is_matrix(table) else "edges")
    raw = {"edges": from_edges, "matrix": from_matrix, "positions": from_positions}[form](table, options)
    raw.notes += table.notes
    return raw
