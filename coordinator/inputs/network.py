"""The graph, as arrays: a `RawGraph` as it was read or generated, and the `Network` that a run uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, overload

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.agent.weights import arc_weights, own_weights
from beliefwire.coordinator.inputs.names import Matcher
from beliefwire.coordinator.inputs.timeline import Timeline
from beliefwire.protocol.errors import InputError, suggest

Arcs = Mask | Indices | slice  # some of a network's arcs, in their order
Attributes = dict[str, Any]  # an array of numbers or objects for each name


@dataclass
class RawGraph:
    """Edges that may repeat or loop, and whose direction may be undeclared (None)."""

    names: list[str]
    sources: Indices
    targets: Indices
    directed: bool | None
    attributes: Attributes
    edge_attributes: Attributes
    notes: list[str] = field(default_factory=list)
    is_weight_matrix: bool = False
    rounds: Indices | None = None  # of a contact trace: when each edge exists, from 0
    timeline: Timeline | None = None
    is_connected: bool = False  # if that is known

    def keep_edges(self, edges: Mask | Indices) -> None:
        self.sources, self.targets = self.sources[edges], self.targets[edges]
        self.edge_attributes = {name: values[edges] for name, values in self.edge_attributes.items()}
        self.rounds = None if self.rounds is None else self.rounds[edges]

    def add_reverses(self, edges: Mask) -> None:
        count, again = len(self.sources), np.flatnonzero(edges)
        self.keep_edges(np.concatenate([np.arange(count), again]))
        self.sources[count:], self.targets[count:] = self.targets[again], self.sources[again]

    def declare_directions(self, one_way: Mask) -> None:
        """For a file that says of each edge whether it is directed. One such edge makes a directed graph."""
        self.directed = bool(one_way.any())
        if self.directed:
            self.add_reverses(~one_way & (self.sources != self.targets))
        else:
            self.sources, self.targets = np.sort([self.sources, self.targets], axis=0)

    def keep_agents(self, keep: Mask) -> None:
        self.keep_edges(keep[self.sources] & keep[self.targets])
        renumbered = np.cumsum(keep) - 1
        self.sources, self.targets = renumbered[self.sources], renumbered[self.targets]
        self.names = [name for name, kept in zip(self.names, keep, strict=True) if kept]
        self.attributes = {name: values[keep] for name, values in self.attributes.items()}


def from_networkx(graph: Any) -> RawGraph:
    """From a networkx graph."""
    index = {node: number for number, node in enumerate(graph)}
    ends, edges = [], []
    for source, target, data in graph.edges(data=True):
        ends += [index[source], index[target]]
        edges.append(data)
    pairs, nodes = np.array(ends, dtype=np.intp), [data for _, data in graph.nodes(data=True)]
    names = [str(node) for node in graph]
    return RawGraph(names, pairs[0::2], pairs[1::2], graph.is_directed(), by_attribute(nodes), by_attribute(edges))


def by_attribute(records: Sequence[dict[Any, Any]]) -> Attributes:
    attributes = {}
    for name in dict.fromkeys(chain.from_iterable(records)):
        cells = [record.get(name) for record in records]
        if all(map(_fits_a_float, cells)):
            attributes[str(name)] = np.array(cells, dtype=float)
        else:
            attributes[str(name)] = np.fromiter(cells, dtype=object, count=len(cells))
    return attributes


def _fits_a_float(cell: Any) -> bool:
    """A long id would lose its last digits."""
    if isinstance(cell, int | np.integer):
        return not isinstance(cell, bool) and abs(int(cell)) <= 2**53
    return isinstance(cell, float | np.floating | None)


class Contacts(NamedTuple):
    """A graph whose links exist only in their own rounds: arc `arcs[k]` is on in round `rounds[k]`, counted from 1.

    Entries are distinct and sorted by round. An undirected link has an entry for each of its two arcs.
    """

    rounds: Indices
    arcs: Indices


@dataclass
class Network:
    """An arc says that a listener hears a speaker. Arcs are sorted by both in turn. An undirected link is two arcs."""

    names: list[str]
    speakers: Indices
    listeners: Indices
    directed: bool
    attributes: Attributes
    arc_attributes: Attributes
    components: Indices
    scheme: str
    given: Array  # each arc's weight in the file, before rows are scaled to 1
    own_given: Array
    notes: list[str]
    left_out: list[str]  # the file's agents that `where` or `component` removed
    contacts: Contacts | None = None
    timeline: Timeline | None = None  # of the contacts
    first_edges: list[dict[str, Any]] = field(default_factory=list)  # of a file, as they were read

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def links(self) -> int:
        return len(self.speakers) // (1 if self.directed else 2)

    @property
    def reversible(self) -> bool:
        """Whether the weights surely have detailed balance: then removing links changes nobody's influence."""
        return not self.directed and self.scheme != "file"

    @cached_property
    def in_degrees(self) -> Indices:
        return np.bincount(self.listeners, minlength=self.size)

    @cached_property
    def reverse_arcs(self) -> Indices:
        """For each arc of an undirected graph, the one that goes the other way."""
        return np.lexsort((self.listeners, self.speakers))

    @cached_property
    def link_of_arcs(self) -> Indices:
        ends = np.array([self.speakers, self.listeners])
        return np.unique([self.size, 1] @ (ends if self.directed else np.sort(ends, axis=0)), return_inverse=True)[1]

    def arcs_in(self, round_: int) -> Mask:
        """Those that a contact trace has in this round, or else all."""
        on = np.full(len(self.speakers), self.contacts is None)
        if (contacts := self.contacts) is not None:
            on[contacts.arcs[slice(*np.searchsorted(contacts.rounds, [round_, round_ + 1]))]] = True
        return on

    @cached_property
    def weights(self) -> Array:
        return self.weights_of(slice(None))

    def weights_of(self, arcs: Arcs) -> Array:
        """The weights of these arcs when they are the only ones."""
        speakers = self.speakers[arcs]
        degrees = np.bincount(speakers, minlength=self.size).astype(float)
        return arc_weights(self.scheme, self.listeners[arcs], degrees[speakers], self.given[arcs], self.own_given)

    def matrix(self, arcs: Arcs = slice(None), weights: Array | None = None) -> Any:
        """The sparse matrix A whose row i holds the weights that agent i gives."""
        from scipy import sparse

        weights = self.weights[arcs] if weights is None else weights
        listeners, speakers = self.listeners[arcs], self.speakers[arcs]
        # The arcs are in the matrix's own order, so each row only needs its diagonal put among them.
        lengths = 1 + np.bincount(listeners, minlength=self.size)
        places = np.arange(len(listeners)) + listeners + (speakers > listeners)
        values = own_weights(listeners, weights, self.size).repeat(lengths)
        columns, firsts = np.arange(self.size, dtype=np.int32).repeat(lengths), np.zeros(self.size + 1, np.int32)
        values[places], columns[places], firsts[1:] = weights, speakers, lengths.cumsum()
        return sparse.csr_array((values, columns, firsts), (self.size, self.size))

    @cached_property
    def adjacency(self) -> Any:
        return adjacency(self.size, self.listeners, self.speakers)

    @cached_property
    def strongly_connected(self) -> bool:
        """Whether, within each component, every agent's belief can reach every other agent."""
        from scipy.sparse.csgraph import connected_components

        return bool(connected_components(self.adjacency, connection="strong")[0] == self.components.max() + 1)

    @cached_property
    def neighbours(self) -> list[dict[int, list[int | None]]]:
        """For each agent: neighbour -> [the arc from it, the arc to it]. Speakers come in arc order."""
        table: list[dict[int, list[int | None]]] = [{} for _ in self.names]
        arcs = list(enumerate(zip(self.speakers.tolist(), self.listeners.tolist(), strict=True)))
        for arc, (speaker, listener) in arcs:
            table[listener][speaker] = [arc, None]
        for arc, (speaker, listener) in arcs:
            table[speaker].setdefault(listener, [None, None])[1] = arc
        return table

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.names)

    def index_of(self, name: str, key: str) -> int:
        if (index := self.matcher.find(name)) is None:
            raise InputError(f"{key}: there is no agent {name!r}. {suggest(name, self.names[:100_000])}")
        return index


def side_by_side(networks: Sequence[Network]) -> Network:
    """One network with the links and weights of several equally large ones, none of which hears another."""
    first = networks[0]
    if len(networks) == 1:
        return first
    keys = ("speakers", "listeners", "components", "given", "own_given")
    joined: dict[str, Any] = {key: np.concatenate([getattr(each, key) for each in networks]) for key in keys}
    offsets = first.size * np.arange(len(networks))
    for key in ("speakers", "listeners"):
        joined[key] += offsets.repeat([len(each.speakers) for each in networks])
    joined["components"] += offsets.repeat(first.size)
    names = [name for each in networks for name in each.names]
    return replace(first, names=names, attributes={}, arc_attributes={}, contacts=None, **joined)


class ArcNames(Sequence[str]):
    """Arcs as "speaker -> listener", made only when an error message needs one."""

    def __init__(self, network: Network, arcs: Indices) -> None:
        self._network, self._arcs = network, arcs

    def __len__(self) -> int:
        return len(self._arcs)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: Any) -> Any:
        network, arc = self._network, self._arcs[index]
        return f"{network.names[network.speakers[arc]]} -> {network.names[network.listeners[arc]]}"


def adjacency(size: int, rows: Indices, columns: Indices) -> Any:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))), (size, size))
