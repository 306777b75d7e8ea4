"""A graph from the nodes and edges that a file declares one by one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefwire.coordinator.inputs.network import RawGraph, by_attribute

Attributes = dict[str, Any]
TIMES_IGNORED = "the file says when links exist, but all are always on; `round` reads such times from a list of edges"


class Malformed(Exception):
    """A file breaks the rules of its format. The reader's caller adds which file and format."""


class Edge(NamedTuple):
    source: str
    target: str
    is_one_way: bool
    attributes: Attributes


def from_records(nodes: Mapping[str, Attributes], edges: Sequence[Edge], usual_weight: float | None = None) -> RawGraph:
    """If some edges have a weight, the others get the format's `usual_weight`."""
    index = {name: number for number, name in enumerate(nodes)}
    ends = np.array([index.setdefault(end, len(index)) for edge in edges for end in edge[:2]], dtype=np.intp)
    undeclared = list(index)[len(nodes) :]
    attributes = [edge.attributes for edge in edges]
    if usual_weight is not None and any("weight" in given for given in attributes):
        attributes = [{"weight": usual_weight} | given for given in attributes]
    of_nodes = by_attribute([*nodes.values(), *({} for _ in undeclared)])
    raw = RawGraph(list(index), ends[0::2], ends[1::2], None, of_nodes, by_attribute(attributes))
    one_way = np.array([edge.is_one_way for edge in edges], dtype=bool)
    raw.declare_directions(one_way)
    if undeclared:
        raw.notes.append(f"{len(undeclared):,} node(s) appear only in edges, such as {undeclared[0]!r}")
    if one_way.any() and not one_way.all():
        raw.notes.append(f"the graph is directed, and its {(~one_way).sum():,} undirected edge(s) go both ways")
    return raw
