"""GraphML and GEXF, from the standard library's element tree.

networkx's readers are not used. They refuse mixed directions and most namespaces, and silently leave out default
values and nested nodes.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from beliefwire.coordinator.inputs.graphs.records import TIMES_IGNORED, Attributes, Edge, Malformed, from_records
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import File

_NUMBERS = ("int", "integer", "long", "short", "byte", "float", "double")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class _Key(NamedTuple):
    """The declaration of an attribute."""

    name: str
    kind: str
    default: str | None

    def value(self, text: str | None) -> Any:
        text, kind = (text or "").strip(), self.kind.lower()
        try:
            if not text or kind not in (*_NUMBERS, "boolean"):
                return text or None
            if kind == "boolean":
                return _BOOLEANS[text.lower()]
            # graph-tool writes its floats in hexadecimal.
            return int(text) if text.isdecimal() else float.fromhex(text) if "0x" in text else float(text)
        except (KeyError, ValueError, OverflowError):
            raise Malformed(f"the attribute {self.name!r} is of type {self.kind}, and has {text!r:.60}") from None


def read_graphml(file: File, options: GraphFile) -> RawGraph:
    graph, root = _only_graph(file, options, "graphml")
    if graph.find(".//hyperedge") is not None:
        raise Malformed("it has hyperedges, and a link joins just two agents")
    keys: dict[str, dict[str, _Key]] = {"node": {}, "edge": {}}
    for key in root.iter("key"):
        name = key.get("attr.name") or _required(key, "id")
        for owner, declared in keys.items():
            default = key.findtext("default") if key.get("for", "all") in (owner, "all") else None
            declared[_required(key, "id")] = _Key(name, key.get("attr.type", "string"), default)

    def attributes(element: Element) -> Attributes:
        values = [(_required(data, "key"), data.text) for data in element.findall("data") if not len(data)]
        drawn = {axis: place.get(axis) for place in element.findall("data/*/Geometry") for axis in "xy"}  # by yEd
        label = {"label": element.findtext(f"data/*/{element.tag.title()}Label", "").strip()}
        return _numbers(drawn) | (label if label["label"] else {}) | _attributes(keys[element.tag], values)

    edges = []
    for edge, usual in _graphml_edges(graph, "undirected"):
        is_one_way = _Key("directed", "boolean", None).value(edge.get("directed", str(usual == "directed")))
        edges.append(Edge(_required(edge, "source"), _required(edge, "target"), is_one_way, attributes(edge)))
    return from_records({name: attributes(node) for name, node in _nodes(graph).items()}, edges)


def _graphml_edges(graph: Element, usual: str) -> Iterator[tuple[Element, str]]:
    """Each edge, with the usual direction of the graph or nested graph that holds it."""
    waiting = [(graph, usual)]
    for graph, outer in waiting:
        usual = graph.get("edgedefault", outer).strip().lower()
        yield from ((edge, usual) for edge in graph.findall("edge"))
        waiting += [(nested, usual) for nested in graph.findall("*/graph")]


def read_gexf(file: File, options: GraphFile) -> RawGraph:
    graph, _ = _only_graph(file, options, "gexf")
    keys: dict[str, dict[str, _Key]] = {"node": {}, "edge": {}}
    for group in graph.findall("attributes"):
        for key in group.findall("attribute"):
            name = "weight" if key.get("id") == "weight" else key.get("title") or _required(key, "id")
            declared = _Key(name, key.get("type", "string"), key.findtext("default"))
            keys.setdefault(group.get("class", "node"), {})[_required(key, "id")] = declared
    keys["edge"].setdefault("weight", _Key("weight", "double", None))

    def attributes(element: Element) -> Attributes:
        given = element.findall("attvalues/attvalue")
        values = [(value.get("for") or _required(value, "id"), value.get("value")) for value in given]
        drawn = {axis: place.get(axis) for place in element.findall("position") for axis in "xy"}
        label = {"label": element.get("label")} if element.get("label") else {}
        values = [("weight", element.get("weight"))] * (element.tag == "edge" and "weight" in element.attrib) + values
        return _numbers(drawn) | label | _attributes(keys[element.tag], values)

    edges = []
    for edge in graph.iter("edge"):
        kind = edge.get("type", graph.get("defaultedgetype", "undirected")).strip().lower()
        if kind not in ("directed", "undirected", "mutual"):
            raise Malformed(f"an edge's type is {kind!r:.60}, and must be directed, undirected or mutual")
        edges.append(Edge(_required(edge, "source"), _required(edge, "target"), kind == "directed", attributes(edge)))
    raw = from_records({name: attributes(node) for name, node in _nodes(graph).items()}, edges, usual_weight=1.0)
    if any({"start", "end", "timestamp"} & set(element.keys()) for element in graph.iter() if element is not graph):
        raw.notes.append(TIMES_IGNORED)
    return raw


def _only_graph(file: File, options: GraphFile, form: str) -> tuple[Element, Element]:
    """The graph and the root above it, without namespaces, since each program writes its own."""
    declared = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", file.data[:200], re.IGNORECASE)
    try:
        text = file.text(options.encoding or (declared[1].decode() if declared else None))
        root = fromstring(re.sub(r"^(\s*)<\?xml[^>]*>", r"\1", text))
    except (ParseError, LookupError) as error:
        raise Malformed(error) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != form:
        raise Malformed(f"it starts with <{root.tag}>, and not <{form}>")
    if len(graphs := root.findall("graph")) != 1:
        raise Malformed(f"it holds {len(graphs)} graphs, and needs just one")
    return graphs[0], root


def _nodes(graph: Element) -> dict[str, Element]:
    """Nested nodes are agents too."""
    nodes: dict[str, Element] = {}
    for node in graph.iter("node"):
        if nodes.setdefault(_required(node, "id"), node) is not node:
            raise Malformed(f"two nodes have the id {node.get('id')!r}")
    return nodes


def _attributes(keys: dict[str, _Key], values: list[tuple[str, str | None]]) -> Attributes:
    attributes = {key.name: key.value(key.default) for key in keys.values() if key.default is not None}
    for identifier, text in values:
        key = keys.get(identifier) or _Key(identifier, "string", None)
        attributes[key.name] = key.value(text)
    return attributes


def _numbers(texts: dict[str, str | None]) -> Attributes:
    return {name: _Key(name, "double", None).value(text) for name, text in texts.items() if text}


def _required(element: Element, name: str) -> str:
    if (value := element.get(name)) is None:
        raise Malformed(f"one <{element.tag}> has no `{name}`")
    return value
