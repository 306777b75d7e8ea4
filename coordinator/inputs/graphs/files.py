"""Graph files that declare their own structure: GML, GraphML, GEXF, Pajek and Matrix Market."""

import io
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from beliefwire.coordinator.inputs.names import look_up
from beliefwire.coordinator.inputs.network import RawGraph, from_networkx
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import read_text, suffix
from beliefwire.protocol.errors import InputError

_BY_SUFFIX = {
    ".gml": "gml",
    ".graphml": "graphml",
    ".xml": "graphml",
    ".gexf": "gexf",
    ".net": "pajek",
    ".paj": "pajek",
    ".mtx": "matrix-market",
}


def read_graph(options: GraphFile) -> RawGraph:
    if hasattr(options.file, "edges") and not hasattr(options.file, "columns"):
        return _named(from_networkx(options.file), options.names or "id")
    path = Path(options.file if isinstance(options.file, str) else "")
    form = options.format or _BY_SUFFIX.get(suffix(path), "")
    if form not in _BY_SUFFIX.values():
        from beliefwire.coordinator.inputs.graphs.tables import read_graph_table  # it brings in pandas

        return read_graph_table(options)
    text = read_text(path)
    try:
        if form == "matrix-market":
            return _matrix_market(text)
        raw = from_networkx({"gml": _gml, "graphml": _graphml, "gexf": _gexf, "pajek": _pajek}[form](text))
    except InputError:
        raise
    except Exception as error:  # networkx passes on whatever its parsers meet
        raise InputError(f"{path} cannot be read as {form}: {error}") from None
    return _named(raw, options.names)


def _gml(text: str) -> Any:
    # networkx takes only ASCII, and refuses a repeated edge unless the file calls itself a multigraph.
    text = re.sub(r"\bmultigraph\s+[01]", "", text.encode("ascii", "xmlcharrefreplace").decode())
    return nx.parse_gml(re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1), label=None)


def _xml(text: str) -> io.StringIO:
    return io.StringIO(re.sub(r"^\s*<\?xml[^>]*>", "", text))  # its encoding no longer applies


def _graphml(text: str) -> Any:
    return nx.parse_graphml(_xml(text).getvalue(), force_multigraph=True)


def _gexf(text: str) -> Any:
    if re.search(r'<edge [^>]*type="directed"', text):  # Gephi may declare direction only on the edges
        text = re.sub(r"<graph\b", '<graph defaultedgetype="directed"', re.sub(r'defaultedgetype="\w+"', "", text))
    return nx.read_gexf(_xml(text))


def _pajek(text: str) -> Any:
    """networkx's reader merges nodes that share a label, and drops the direction of arcs that follow edges."""
    graph = nx.MultiDiGraph() if re.search(r"^\*arcs\w*.*\n\s*\d", text, re.I | re.M) else nx.MultiGraph()
    section = ""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("%"):
            continue
        words = shlex.split(line.replace("\\", "\\\\")) if '"' in line else line.split()
        if words[0].startswith("*"):
            section = words[0].lower()
            if section == "*vertices" and not graph:
                limits.within(int(words[1]), limits.AGENTS, "the number of agents")
                graph.add_nodes_from(map(str, range(1, int(words[1]) + 1)))
            elif section in ("*partition", "*vector"):
                break
        elif section == "*vertices" and words[0] in graph:
            graph.nodes[words[0]].update(zip(["label"], words[1:], strict=False))
        elif section.startswith(("*edges", "*arcs")) and len(words) > (not section.endswith("list")):
            listed = section.endswith("list")
            weight = {"weight": float(words[2])} if len(words) > 2 and not listed else {}
            for target in words[1:] if listed else words[1:2]:
                if words[0] not in graph or target not in graph:
                    raise ValueError(f"line {number} names a vertex that was not declared")
                graph.add_edge(words[0], target, **weight)
                if graph.is_directed() and section.startswith("*edges"):
                    graph.add_edge(target, words[0], **weight)
        else:
            raise ValueError(f"line {number} is not a vertex, an edge or an arc")
    return graph


def _matrix_market(text: str) -> RawGraph:
    from scipy import io as matrix_io
    from scipy import sparse

    data = text.lstrip().encode()
    rows, columns, entries, *_ = matrix_io.mminfo(io.BytesIO(data))
    limits.within(rows, limits.AGENTS, "the number of agents")
    limits.within(entries, 2 * limits.LINKS, "the number of entries")
    if rows != columns:
        raise ValueError(f"the matrix is {rows} by {columns}, and a graph's is square")
    matrix = sparse.coo_array(matrix_io.mmread(io.BytesIO(data)))
    matrix.eliminate_zeros()
    directed = bool(((matrix != 0) != (matrix.T != 0)).nnz)
    names = [str(row + 1) for row in range(rows)]
    return RawGraph(names, matrix.row, matrix.col, directed, {}, {"weight": matrix.data.astype(float)})


def _named(raw: RawGraph, attribute: str | None) -> RawGraph:
    """Name agents by their labels where the ids are mere serial numbers, and mend missing or repeated names."""
    ids = raw.names
    if attribute is None and all(re.fullmatch(r"n?\d+", name) for name in ids):
        attribute = next((name for name in ("label", "Label", "name") if name in raw.attributes), None)
    labels = ids
    if attribute not in (None, "id"):
        cells = raw.attributes[look_up(str(attribute), raw.attributes, "graph.names: there is no attribute")]
        labels = [as_text(cell) for cell in cells]
        raw.attributes.setdefault("id", np.array(ids, dtype=object))
    if unlabelled := labels.count(""):
        raw.notes.append(f"{unlabelled:,} node(s) have no label, and are named by their id")
    names = [name or id_ or "unnamed" for name, id_ in zip(labels, ids, strict=True)]
    taken, repeated = set(names), Counter[str]()
    for index, name in enumerate(names if len(taken) < len(names) else []):
        repeated[name] += 1
        while repeated[name] > 1 and names[index] in taken:
            names[index] = f"{names[index]} ({repeated[name]})"
        taken.add(names[index])
    if renamed := repeated.total() - len(repeated):
        raw.notes.append(f'{renamed:,} node(s) repeat a label, and are told apart as "label (2)"')
    raw.names = names
    return raw
