"""From the [graph] section to a network: settle direction, mend edges, choose agents, and set weights."""

from copy import copy
from typing import Any

import networkx as nx
import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.coordinator.inputs.graphs import generators
from beliefwire.coordinator.inputs.graphs.files import read_graph
from beliefwire.coordinator.inputs.names import Matcher, look_up
from beliefwire.coordinator.inputs.network import Contacts, Network, RawGraph, adjacency
from beliefwire.coordinator.inputs.values import as_text, matching
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.fields import refuse_idle
from beliefwire.coordinator.scenario.graph import AnyGraph, AnyKind, Graph, GraphFile, RandomKind
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.protocol.errors import InputError, some

REDRAWS = 20  # of a random graph that comes out in pieces
SHOWN_EDGES = 5
SMALL_GRAPH = 64  # agents, for whose components scipy's set-up would be most of a replicate's time


def build_network(options: AnyGraph, seed: Seed, names: list[str] | None = None) -> Network:
    """`names` are for the agents of a generated graph."""
    raw = read_graph(options) if isinstance(options, GraphFile) else _generated(options, seed, names)
    if not raw.names:
        raise InputError("graph.file: the graph has no nodes.")
    limits.within(len(raw.names), limits.AGENTS, "graph: the number of agents")
    limits.within(len(raw.sources), 2 * limits.LINKS, "graph: the number of edges")
    if options.nodes is not None:
        from beliefwire.coordinator.inputs.graphs.node_tables import join_node_table  # it brings in pandas

        join_node_table(raw, options)
    first_edges = _first_edges(raw, options) if isinstance(options, GraphFile) else []
    if options.reverse:
        raw.sources, raw.targets = raw.targets, raw.sources
    as_read = copy(raw)
    if isinstance(options, GraphFile):
        _mend_edges(raw, options)
    else:
        _sort_arcs(raw, np.full(len(raw.sources), not raw.directed))
    everyone = raw.names
    if options.where:
        raw.keep_agents(matching(options.where, raw.attributes, len(everyone), "graph.where"))
        raw.notes.append(f"`where` kept {len(raw.names):,} of {len(everyone):,} agents")
        if not raw.names:
            raise InputError("graph.where: no agent has all of these values.")
    components = _settle_components(raw, options)
    network = _weigh(raw, options, components)
    network.first_edges = first_edges
    if as_read.rounds is not None:
        both_ways = not raw.directed or as_read.directed is False
        network.contacts, network.timeline = _contacts(as_read, as_read.rounds, network, both_ways), raw.timeline
    if len(everyone) > network.size:
        network.left_out = sorted(set(everyone) - set(network.names))
    if options.communities:
        network.attributes["community"] = _communities(network, options.communities, seed)
    return network


def _generated(options: AnyKind, seed: Seed, names: list[str] | None) -> RawGraph:
    size = len(names) if names else generators.size_of(options)
    if size is None:
        raise InputError("graph.n: this is required, unless a data file names the agents.")
    redraw = isinstance(options, RandomKind) and options.component is None and size <= 10_000
    for attempt in range(REDRAWS if redraw else 1):
        raw = generators.generate(options, size, seed, attempt)
        raw.is_connected = isinstance(options, generators.ALWAYS_CONNECTED) or (redraw and not _components(raw).any())
        if raw.is_connected:
            break
    if attempt:
        raw.notes.append(f"the random graph was drawn {attempt + 1} times, until it was connected")
    raw.names = names or raw.names
    return raw


def _first_edges(raw: RawGraph, options: Graph) -> list[dict[str, Any]]:
    weight = Matcher(raw.edge_attributes).find(str(options.weight))
    weights = None if weight is None else list(raw.edge_attributes.values())[weight]
    return [
        {"source": raw.names[raw.sources[edge]], "target": raw.names[raw.targets[edge]]}
        | ({} if weights is None else {"weight": as_text(weights[edge])})
        | ({} if raw.rounds is None else {"round": int(raw.rounds[edge]) + 1})
        for edge in range(min(len(raw.sources), SHOWN_EDGES))
    ]


def _contacts(trace: RawGraph, rounds: Indices, network: Network, both_ways: bool) -> Contacts:
    """The rounds of each arc that is left once the edges are mended and the agents chosen."""
    kept = {name: agent for agent, name in enumerate(network.names)}
    agents = np.array([kept.get(name, -1) for name in trace.names])
    speakers, listeners = agents[trace.sources], agents[trace.targets]
    if both_ways:
        speakers, listeners, rounds = np.append(speakers, listeners), np.append(listeners, speakers), np.tile(rounds, 2)
    arc_keys = np.append(network.listeners * network.size + network.speakers, network.size**2)
    keys = np.where((speakers < 0) | (listeners < 0), -1, listeners * network.size + speakers)
    arcs = np.searchsorted(arc_keys, keys)
    entries = np.unique((rounds * len(arc_keys) + arcs)[arc_keys[arcs] == keys])
    if not len(entries):
        raise InputError("graph.round: no contact is left between two of the agents.")
    return Contacts(entries // len(arc_keys) + 1, entries % len(arc_keys))


def _mend_edges(raw: RawGraph, options: Graph) -> None:
    """Leave one arc for each ordered pair, in both directions if the graph is undirected. Loops stay for now."""
    size, count = len(raw.names), len(raw.sources)
    raw.sources, raw.targets = raw.sources.astype(np.intp), raw.targets.astype(np.intp)
    keys, firsts, which = np.unique(raw.targets * size + raw.sources, return_index=True, return_inverse=True)
    averaged = {name: _means(values, which) for name, values in raw.edge_attributes.items() if values.dtype == float}
    raw.keep_edges(firsts)
    raw.edge_attributes.update(averaged)
    if len(keys) < count and raw.rounds is None:
        raw.notes.append(
            f"merged {count - len(keys):,} repeated edge(s)"
            + ", averaging their numbers" * bool(averaged)
            + "; if a list says when each link exists, `round` names that column" * (raw.directed is None)
        )
    elif len(keys) < count and averaged:
        raw.notes.append(f"each link has the mean of its contacts' {some(averaged)}")
    mirrored = raw.sources * size + raw.targets
    returned = keys[np.minimum(np.searchsorted(keys, mirrored), len(keys) - 1)] == mirrored
    proper = raw.sources != raw.targets
    one_way, both_ways = int((~returned).sum()), int((returned & proper).sum()) // 2
    if raw.directed is None and options.directed is None:
        if one_way and both_ways:
            raise InputError(
                f"graph.directed: the file does not say whether it is directed, and {both_ways:,} pair(s) appear both "
                f"ways while {one_way:,} appear one way. Set directed = true or false."
            )
        raw.notes.append("the file declares no direction, and was read as undirected; `directed = true` changes that")
    elif raw.directed and options.directed is False:
        raw.notes.append("the file is directed, but `directed = false` makes every edge go both ways")
    declared_undirected = raw.directed is False
    raw.directed = bool(raw.directed if options.directed is None else options.directed)
    if declared_undirected or not raw.directed:
        _sort_arcs(raw, ~returned)


def _sort_arcs(raw: RawGraph, to_reverse: Mask) -> None:
    """By listener, once these edges have been added the other way round too."""
    raw.add_reverses(to_reverse)
    raw.keep_edges(np.argsort(raw.targets * len(raw.names) + raw.sources))


def _means(values: Array, groups: Indices) -> Array:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, np.where(known, values, 0.0)) / np.bincount(groups, known)


def _components(raw: RawGraph) -> Indices:
    if (size := len(raw.names)) <= SMALL_GRAPH:
        reach = np.eye(size, dtype=np.float32)
        reach[raw.sources, raw.targets] = reach[raw.targets, raw.sources] = 1
        for _ in range(size.bit_length()):
            if (reach := np.minimum(reach @ reach, 1))[0].all():
                return np.zeros(size, dtype=np.intp)
        firsts = reach.argmax(axis=1)
        return (np.cumsum(firsts == np.arange(size)) - 1)[firsts]
    from scipy.sparse.csgraph import connected_components

    return connected_components(adjacency(len(raw.names), raw.sources, raw.targets), connection="weak")[1]


def _settle_components(raw: RawGraph, options: Graph) -> Indices:
    if raw.is_connected and not options.where:
        return np.zeros(len(raw.names), dtype=np.intp)
    components = _components(raw)
    sizes = np.bincount(components)
    if len(sizes) == 1 or options.component == "all":
        return components
    largest = components == sizes.argmax()
    if options.component is None:
        outside = some(repr(raw.names[agent]) for agent in np.flatnonzero(~largest))
        raise InputError(
            f"graph.component: the graph is in {len(sizes):,} pieces (components) that cannot hear one another. "
            f"The largest has {sizes.max():,} of {len(largest):,} agents, and leaves out {outside}. "
            'Set component = "largest" or "all".'
        )
    raw.keep_agents(largest)
    raw.notes.append(f"kept the largest of {len(sizes):,} components: {sizes.max():,} of {len(largest):,} agents")
    return np.zeros(len(raw.names), dtype=np.intp)


def _weigh(raw: RawGraph, options: Graph, components: Indices) -> Network:
    size, directed = len(raw.names), bool(raw.directed)
    usual = "file" if raw.is_weight_matrix else "uniform" if directed else "lazy-metropolis"
    scheme = options.weights or usual
    if directed and "metropolis" in scheme:
        raise InputError(f'graph.weights: {scheme} needs an undirected graph. Use "uniform", or set directed = false.')
    loops = raw.sources == raw.targets
    given, own_given = np.ones(len(loops)), np.ones(size)
    if scheme == "file":
        given, own_given = _weights_from_file(raw, str(options.weight), options.own_weight)
    else:
        refuse_idle(options, ["own_weight"], f"{scheme} weights")
        if loops.any():
            raw.notes.append(f"dropped {loops.sum():,} self-loop(s); every agent hears itself anyway")
        if isinstance(options, GraphFile) and Matcher(raw.edge_attributes).find(str(options.weight)) is not None:
            raw.notes.append('the edges\' weights are not used; `weights = "file"` uses them')
    arcs = ~loops & (given > 0)
    if weightless := int((~loops & ~arcs).sum()):
        raw.notes.append(f"dropped {weightless:,} arc(s) of weight 0")
    raw.keep_edges(arcs)
    if weightless:
        directed |= set(zip(raw.sources, raw.targets, strict=True)) != set(zip(raw.targets, raw.sources, strict=True))
        components = _components(raw)
    return Network(
        raw.names,
        raw.sources,
        raw.targets,
        directed,
        raw.attributes,
        raw.edge_attributes,
        components,
        scheme,
        given[arcs],
        own_given,
        raw.notes,
        left_out=[],
    )


def _weights_from_file(raw: RawGraph, attribute: str, own_weight: float | None) -> tuple[Array, Array]:
    """An agent's own weight is its loop's, or else the mean of those that it gives, so equal weights are `uniform`."""
    size = len(raw.names)
    cells = raw.edge_attributes[look_up(attribute, raw.edge_attributes, "graph.weight: edges have no attribute")]
    given = cells if cells.dtype == float else np.array([_number_or_nan(cell) for cell in cells])
    if not (valid := (given >= 0) & np.isfinite(given)).all():
        edge = valid.argmin()
        ends = f"{raw.names[raw.sources[edge]]!r} -> {raw.names[raw.targets[edge]]!r}"
        raise InputError(
            f"graph.weights: the edge {ends} has {attribute} {cells[edge]}, and needs a number, 0 or more."
        )
    loops = raw.sources == raw.targets
    totals, counts = np.bincount(raw.targets, given, size), np.bincount(raw.targets, given > 0, size)
    own = totals / np.maximum(counts, 1)
    if own_weight is not None:
        own[:] = own_weight
    elif raw.is_weight_matrix and (loops.any() or np.allclose(totals, 1)):
        own[:] = 0.0  # a matrix spells out its diagonal
    elif loopless := size - int(loops.sum()):
        raw.notes.append(
            f"{loopless:,} agent(s) have no weight for themselves, and take the mean of those that they give; "
            "`own_weight` sets it, and may be 0"
        )
    own[raw.targets[loops]] = given[loops]
    return given, np.where(totals > 0, own, 1.0)


def _number_or_nan(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def _communities(network: Network, source: str, seed: Seed) -> Any:
    if source.lower() != "louvain":
        return network.attributes[look_up(source, network.attributes, "graph.communities: there is no attribute")]
    graph = nx.empty_graph(network.size)
    graph.add_weighted_edges_from(
        zip(network.speakers.tolist(), network.listeners.tolist(), network.given, strict=True)
    )
    found = nx.community.louvain_communities(graph, seed=Seed(seed.seed, 0).number("louvain"))
    labels = np.zeros(network.size)
    for number, members in enumerate(sorted(found, key=lambda members: (-len(members), min(members)))):
        labels[list(members)] = number
    return labels
