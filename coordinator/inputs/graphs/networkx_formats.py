"""The formats that come through networkx: GML, node-link JSON, adjacency lists and its own edge lists."""

import ast
import csv
import json
import re

import networkx as nx

from beliefwire.coordinator.inputs.graphs.records import Malformed
from beliefwire.coordinator.inputs.lines import without_comments
from beliefwire.coordinator.inputs.network import RawGraph, from_networkx
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import File
from beliefwire.protocol.errors import InputError

_NODE = r"(\([^()]*\)|\S+)"  # A grid's nodes are tuples, which networkx writes with spaces.
EDGE_WITH_DATA = re.compile(rf"^[ \t]*(?![#%]){_NODE}[ \t]+{_NODE}[ \t]+(\{{.*\}})[ \t]*$", re.MULTILINE)
_GML_TOKEN = re.compile(
    r'(?P<string>"[^"]*")|#.*|(?P<graph>\bgraph\s*\[)|(?P<multigraph>\bmultigraph\s+[01])'
    r"|(?<=\s)(?P<whole>[+-]?\d+)(?=[eE][+-]?\d)|(?<=\s)(?P<special>[+-]?(?:NaN|Inf|nan|inf))(?=\s*(?:[\]#]|\s[A-Za-z]))"
)


def read_gml(file: File, options: GraphFile) -> RawGraph:
    text = _GML_TOKEN.sub(_for_networkx, file.text(options.encoding).encode("ascii", "xmlcharrefreplace").decode())
    try:
        return from_networkx(nx.parse_gml(text, label=None))
    except nx.NetworkXError as error:
        raise Malformed(re.sub(r"at \((\d+), \d+\)", r"in line \1", str(error))) from None
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise Malformed("a graph needs lists `node [ id ... ]` and `edge [ source ... target ... ]`") from None


def _for_networkx(token: re.Match[str]) -> str:
    """networkx takes 1e-05 for a 1, knows only NAN and INF, and refuses a repeated edge outside a multigraph."""
    match token.lastgroup:
        case "string":
            return token[0].replace("\n", " ") + "\n" * token[0].count("\n")
        case "graph":
            return f"{token[0]} multigraph 1 "
        case "whole":
            return f"{token[0]}.0"
        case "special":
            return token[0].upper()
    return ""


def read_node_link(file: File, options: GraphFile) -> RawGraph:
    """As networkx and D3 write it."""
    try:
        data = json.loads(file.text(options.encoding))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Malformed(f"it is not valid JSON: {error}") from None
    try:
        edges = "links" if "links" in data else "edges"
        plain = {"nodes": data["nodes"], "edges": [{**edge, "key": None} for edge in data[edges]]}
        graph = nx.node_link_graph(plain, directed=data.get("directed") is not False, edges="edges")
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Malformed(
            "JSON needs a list `nodes`, and a list `edges` or `links` in which each has a `source` and a `target`"
        ) from None
    if len(graph) > len(data["nodes"]):
        raise Malformed(f"an edge ends at {list(graph)[-1]!r:.60}, which is no node's `id`")
    if len(graph) < len(data["nodes"]):
        raise Malformed("two nodes have the same `id`")
    if not isinstance(data.get("directed"), bool | None):
        raise Malformed("`directed` must be true or false")
    raw = from_networkx(graph)
    raw.directed = data.get("directed")
    return raw


def read_adjacency(file: File, options: GraphFile) -> RawGraph:
    """Each line has a node, and then the nodes that its edges lead to."""
    marked = options if options.comment is not None else options.model_copy(update={"comment": "#"})
    text = without_comments(file.text(options.encoding), marked)[0]
    separator = options.separator or next((mark for mark in "\t;," if mark in text), " ")
    reader = csv.reader(text.split("\n"), delimiter=separator, skipinitialspace=True)
    graph = nx.MultiDiGraph()
    try:
        rows = ([name.strip() for name in row if name.strip()] for row in reader)
        for number, (node, *others) in enumerate(filter(None, rows)):
            if any(name.startswith(("{", "(", "[")) for name in (node, *others)) or ": " in node:
                raise Malformed(f"line {reader.line_num} has more than plain names with {separator!r} between them")
            if number or not options.header:
                nx.add_star(graph, [node.removesuffix(":"), *others])
    except csv.Error as error:
        raise Malformed(f"line {reader.line_num}: {error}") from None
    raw = from_networkx(graph)
    raw.directed = None
    return raw


def read_edges_with_data(file: File, options: GraphFile) -> RawGraph:
    """Lines such as `a b {'weight': 0.5}`."""
    text = without_comments(file.text(options.encoding), options)[0]
    text = re.sub(r"\bnp\.(?:\w+\(([^()]*)\)|(True|False)_)", r"\1\2", text)  # NumPy 2 prints np.float64(0.5).
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    graph, number = nx.MultiDiGraph(), 0
    try:
        for number, line in lines:  # noqa: B007
            source, target, data = (EDGE_WITH_DATA.findall(line) or [(*line.split(), "{}")])[0]
            graph.add_edges_from([(source, target, None, dict(ast.literal_eval(data)))])
    except (SyntaxError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"{file.origin}, line {number} is not two names and a Python dict, as in a networkx edge list."
        ) from None
    raw = from_networkx(graph)
    raw.directed = None
    return raw
