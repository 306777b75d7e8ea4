"""Which format a graph file has, and what its agents are named."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from beliefwire.coordinator.inputs.formats import first_lines
from beliefwire.coordinator.inputs.graphs import networkx_formats, xml_formats
from beliefwire.coordinator.inputs.graphs.matrix_market import read_matrix_market
from beliefwire.coordinator.inputs.graphs.pajek import read_pajek
from beliefwire.coordinator.inputs.graphs.records import Malformed
from beliefwire.coordinator.inputs.names import look_up
from beliefwire.coordinator.inputs.network import RawGraph, from_networkx
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.scenario.fields import Reads, Timed, refuse_idle
from beliefwire.coordinator.scenario.graph import Graph, GraphFile
from beliefwire.coordinator.scenario.text import File, open_file
from beliefwire.protocol.errors import InputError

_READERS: dict[str, Callable[[File, GraphFile], RawGraph]] = {
    "gml": networkx_formats.read_gml,
    "graphml": xml_formats.read_graphml,
    "gexf": xml_formats.read_gexf,
    "pajek": read_pajek,
    "matrix-market": read_matrix_market,
    "node-link": networkx_formats.read_node_link,
    "adjacency": networkx_formats.read_adjacency,
}
# A file's own first words decide before its name does. Archives give .mtx, .net and .edges to files of other formats.
_BY_START = {
    "matrix-market": r"%+matrixmarket",
    "graphml": r"<(?s:.*)<(\w+:)?graphml\b|<(\w+:)?graphml\b",
    "gexf": r"<(?s:.*)<(\w+:)?gexf\b|<(\w+:)?gexf\b",
    "node-link": r'\{(?s:.*)"nodes"\s*:\s*\[\s*\{',
    "pajek": r"\*(vertices|network)\b",
    "gml": r'(\w+\s+("[^"]*"|[\d.]+)\s+)*graph\s*\[',
}
_BY_SUFFIX = {
    ".gml": "gml",
    ".graphml": "graphml",
    ".gexf": "gexf",
    ".paj": "pajek",
    ".json": "node-link",
    ".adjlist": "adjacency",
}
_TEXT = ("member", "encoding")
_KEYS = {  # that each format takes, besides those of every graph
    **dict.fromkeys(("gml", "graphml", "gexf", "pajek", "node-link"), (*_TEXT, "names")),
    "networkx": ("names",),
    "matrix-market": _TEXT,
    "adjacency": (*_TEXT, "skip", "comment", "separator", "header"),
    "edges": (*Reads.model_fields, *Timed.model_fields, "source", "target"),
    "matrix": (*Reads.model_fields, "ignore"),
    "positions": (*Reads.model_fields, "names", "radius", "position", "latitude", "longitude"),
}


def read_graph(options: GraphFile) -> RawGraph:
    source = open_file(Path(options.file), options.member) if isinstance(options.file, str) else options.file
    if not isinstance(source, File) and not hasattr(source, "columns"):
        _refuse_other_keys(options, "networkx", "the graph")
        return _named(from_networkx(source), options.names or "id")
    form = options.format or (_format_of(source) if isinstance(source, File) else None)
    if form not in _READERS:
        from beliefwire.coordinator.inputs.graphs.tables import read_graph_table  # it brings in pandas

        return read_graph_table(source, options, lambda form, origin: _refuse_other_keys(options, form, origin))
    if not isinstance(source, File):
        raise InputError('graph.format: a DataFrame or an array holds "edges", a "matrix" or "positions".')
    _refuse_other_keys(options, form, source.origin)
    try:
        return _named(_READERS[form](source, options), options.names)
    except Malformed as error:
        raise InputError(f"{source.origin} cannot be read as {form}: {error}.") from None


def _format_of(file: File) -> str | None:
    start = first_lines(file)
    declared = next((form for form, pattern in _BY_START.items() if re.match(pattern, start)), None)
    return declared or _BY_SUFFIX.get(file.suffix) or ("pajek" if re.search(r"(?m)^\*vertices\b", start) else None)


def _refuse_other_keys(options: GraphFile, form: str, origin: str) -> None:
    taken = {*Graph.model_fields, "file", "format", *_KEYS[form]}
    refuse_idle(options, [key for key in GraphFile.model_fields if key not in taken], f"{origin}, read as {form}")


def _named(raw: RawGraph, attribute: int | str | None) -> RawGraph:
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
