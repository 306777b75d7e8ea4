"""Pajek's networks. networkx's reader merges nodes that share a label, and drops the direction of arcs after edges."""

import html
import re
from collections.abc import Iterator

import numpy as np

from beliefwire.coordinator.inputs.graphs.records import TIMES_IGNORED, Attributes, Edge, Malformed, from_records
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.coordinator.scenario.text import File

Line = tuple[int, list[str]]  # its number and its words
_WORD = re.compile(r'"((?:\\"(?!\s|$)|[^"])*)"|(\S+)')
_LINKS = ("*edges", "*arcs", "*edgeslist", "*arcslist")
_OTHER_OBJECTS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")  # of a project file


def read_pajek(file: File, options: GraphFile) -> RawGraph:
    text = file.text(options.encoding)
    nodes: dict[str, Attributes] = {}
    edges: list[Edge] = []
    first_mode, in_network = 0, True
    for (number, (title, *counts)), lines in _sections(text):
        section = title.lower()
        in_network = section == "*network" or (in_network and section not in _OTHER_OBJECTS)
        if not in_network or section == "*network":
            continue
        if section == "*vertices":
            if nodes:
                raise Malformed(f"line {number} starts a second network. Save the one that you want on its own")
            if not counts or not all(count.isdecimal() for count in counts[:2]):
                raise Malformed(f"line {number} does not give the number of vertices")
            limits.within(int(counts[0]), limits.AGENTS, "the number of agents")
            nodes, first_mode = {str(vertex + 1): {} for vertex in range(int(counts[0]))}, int([*counts, "0"][1])
            for number, words in lines:
                nodes[_vertex(words[0], number, nodes)].update(("label", _unescaped(word)) for word in words[1:2])
        elif section in _LINKS:
            edges += (edge for line in lines for edge in _links(section, line, nodes))
        elif section == "*matrix":
            edges += _matrix(number, lines, len(nodes), first_mode)
        else:
            raise Malformed(f"line {number} starts the unknown section {title!r:.60}")
    raw = from_records(nodes, edges, usual_weight=1.0)
    if re.search(r"\s\[\d[\d,*-]*\]", text):
        raw.notes.append(TIMES_IGNORED)
    return raw


def _sections(text: str) -> list[tuple[Line, list[Line]]]:
    sections: list[tuple[Line, list[Line]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        words = [quoted or bare for quoted, bare in _WORD.findall(line)]
        if not words or words[0].startswith(("%", "#")):
            continue
        if words[0].startswith("*"):
            sections.append(((number, words), []))
        elif sections:
            sections[-1][1].append((number, words))
        else:
            raise Malformed(f"line {number} comes before *Vertices")
    return sections


def _unescaped(label: str) -> str:
    return re.sub(r"&#\d+;", lambda reference: html.unescape(reference[0]), label)


def _vertex(word: str, number: int, nodes: dict[str, Attributes]) -> str:
    if (vertex := word.lstrip("0")) not in nodes:
        raise Malformed(f"line {number} names a vertex that was not declared, {word!r:.60}")
    return vertex


def _links(section: str, line: Line, nodes: dict[str, Attributes]) -> Iterator[Edge]:
    number, words = line
    is_list = section.endswith("list")
    if not is_list and len(words) < 2:
        raise Malformed(f"line {number} names only one vertex")
    # A word in the weight's place starts the options for drawing, as in "1 2 c Red", and a bracket starts the times.
    has_weight = not is_list and len(words) > 2 and not re.match(r"(?i)(?!inf|nan)[a-z\[]", words[2])
    weight = {"weight": _weight(words[2], number)} if has_weight else {}
    for target in words[1:] if is_list else words[1:2]:
        yield Edge(_vertex(words[0], number, nodes), _vertex(target, number, nodes), "arcs" in section, weight)


def _matrix(number: int, lines: list[Line], size: int, first_mode: int) -> list[Edge]:
    """Entry (i, j) is an arc i -> j. In a network of two modes, the rows are one mode and the columns the other."""
    weights = np.array([_weight(word, line) for line, words in lines for word in words])
    shape = (first_mode, size - first_mode) if first_mode else (size, size)
    if min(shape) < 0 or len(weights) != shape[0] * shape[1]:
        raise Malformed(f"the matrix after line {number} has {len(weights):,} entries, not {shape[0]} by {shape[1]}")
    matrix = weights.reshape(shape)
    is_one_way = not first_mode and not np.array_equal(matrix, matrix.T)
    return [
        Edge(str(row + 1), str(first_mode + column + 1), is_one_way, {"weight": matrix[row, column]})
        for row, column in np.argwhere(matrix if first_mode or is_one_way else np.triu(matrix))
    ]


def _weight(word: str, number: int) -> float:
    try:
        return float(word)
    except ValueError:
        raise Malformed(f"line {number} has {word!r:.60} for a weight") from None
