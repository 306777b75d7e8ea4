"""Graphs that come as tables, and which kind of table a file is."""

import re
from pathlib import Path

from beliefwire.coordinator.inputs.edge_lists import from_edges, from_networkx_list
from beliefwire.coordinator.inputs.matrices import from_matrix, is_matrix
from beliefwire.coordinator.inputs.positions import from_positions
from beliefwire.coordinator.inputs.table_files import from_text, read_table
from beliefwire.coordinator.inputs.text import read_text, suffix
from beliefwire.coordinator.network import Sketch
from beliefwire.coordinator.scenario.schema import Graph
from beliefwire.protocol.errors import InputError


def read_graph_table(options: Graph) -> Sketch:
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
    sketch = {"edges": from_edges, "matrix": from_matrix, "positions": from_positions}[form](table, options)
    sketch.notes += table.notes
    return sketch
