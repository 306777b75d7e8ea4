"""From the [graph] section to a network: settle direction, mend edges, choose agents, and set weights."""

from typing import Any

import networkx as nx
import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator import generators, limits
from beliefwire.coordinator.inputs.graph_files import read_graph
from beliefwire.coordinator.inputs.names import Matcher, look_up
from beliefwire.coordinator.network import Network, Sketch, adjacency
from beliefwire.coordinator.randomness import Seed
from beliefwire.coordinator.scenario.schema import Graph
from beliefwire.coordinator.scenario.values import matching
from beliefwire.protocol.errors import InputError, some

REDRAWS = 20  # of a random graph that comes out in pieces


def build_network(options: Graph, seed: Seed, names: list[str] | None = None) -> Network:
    """`names` are for the agents of a generated graph."""
    if (options.kind is None) == (options.file is None):
        raise InputError("graph: give either `kind` or `file`.")
    if options.kind is None and options.n is not None:
        raise InputError("graph.n has no meaning for a graph from a file.")
    sketch = _generated(options, seed, names) if options.kind else read_graph(options)
    if not sketch.names:
        raise InputError("graph.file: the graph has no nodes.")
    limits.within(len(sketch.names), limits.AGENTS, "graph: the number of agents")
    limits.within(len(sketch.sources), 2 * limits.LINKS, "graph: the number of edges")
    if options.nodes is not None:
        from beliefwire.coordinator.inputs.node_tables import join_node_table  # it brings in pandas

        join_node_table(sketch, options)
    if options.reverse:
        sketch.sources, sketch.targets = sketch.targets, sketch.sources
    _mend_edges(sketch, options)
    everyone = sketch.names
    if options.where:
        sketch.keep_agents(matching(options.where, sketch.attributes, len(everyone), "graph.where"))
        sketch.notes.append(f"`where` kept {len(sketch.names):,} of {len(everyone):,} agents")
        if not sketch.names:
            raise InputError("graph.where: no agent has all of these values.")
    components = _settle_components(sketch, options)
    network = _weigh(sketch, options, components)
    if len(everyone) > network.size:
        network.left_out = sorted(set(everyone) - set(network.names))
    if options.communities:
        network.attributes["community"] = _communities(network, options.communities, seed)
    return network


def _generated(options: Graph, seed: Seed, names: list[str] | None) -> Sketch:
    size = len(names) if names else generators.size_of(options)
    if size is None:
        raise InputError("graph.n: this is required, unless a data file names the agents.")
    redraw = options.kind in generators.RANDOM_KINDS and options.component is None and size <= 10_000
    for attempt in range(REDRAWS if redraw else 1):
        sketch = generators.generate(options, size, seed, attempt)
        if not redraw or not _components(sketch).any():
            break
    if attempt:
        sketch.notes.append(f"the random graph was drawn {attempt + 1} times, until it was connected")
    sketch.names = names or sketch.names
    return sketch


def _mend_edges(sketch: Sketch, options: Graph) -> None:
    """Leave one arc for each ordered pair, in both directions if the graph is undirected. Loops stay for now."""
    size, count = len(sketch.names), len(sketch.sources)
    sketch.sources, sketch.targets = sketch.sources.astype(np.intp), sketch.targets.astype(np.intp)
    keys, firsts, which = np.unique(sketch.targets * size + sketch.sources, return_index=True, return_inverse=True)
    averaged = {name: _means(values, which) for name, values in sketch.edge_attributes.items() if values.dtype == float}
    sketch.keep_edges(firsts)
    sketch.edge_attributes.update(averaged)
    if len(keys) < count:
        sketch.notes.append(
            f"merged {count - len(keys):,} repeated edge(s)" + ", averaging their numbers" * bool(averaged)
        )
    mirrored = sketch.sources * size + sketch.targets
    returned = keys[np.minimum(np.searchsorted(keys, mirrored), len(keys) - 1)] == mirrored
    proper = sketch.sources != sketch.targets
    one_way, both_ways = int((~returned).sum()), int((returned & proper).sum()) // 2
    if sketch.directed is None and options.directed is None:
        if one_way and both_ways:
            raise InputError(
                f"graph.directed: the file does not say whether it is directed, and {both_ways:,} pair(s) appear both "
                f"ways while {one_way:,} appear one way. Set directed = true or false."
            )
        sketch.notes.append(
            "the file declares no direction, and was read as undirected; `directed = true` changes that"
        )
    elif sketch.directed and options.directed is False:
        sketch.notes.append("the file is directed, but `directed = false` makes every edge go both ways")
    declared_undirected = sketch.directed is False
    sketch.directed = bool(sketch.directed if options.directed is None else options.directed)
    if declared_undirected or not sketch.directed:
        sketch.add_reverses(~returned)
        sketch.keep_edges(np.argsort(sketch.targets * size + sketch.sources))


def _means(values: Array, groups: Indices) -> Array:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, np.where(known, values, 0.0)) / np.bincount(groups, known)


def _components(sketch: Sketch) -> Indices:
    from scipy.sparse.csgraph import connected_components

    return connected_components(adjacency(len(sketch.names), sketch.sources, sketch.targets), connection="weak")[1]


def _settle_components(sketch: Sketch, options: Graph) -> Indices:
    if options.kind in generators.ALWAYS_CONNECTED and not options.where:
        return np.zeros(len(sketch.names), dtype=np.intp)
    components = _components(sketch)
    sizes = np.bincount(components)
    if len(sizes) == 1 or options.component == "all":
        return components
    largest = components == sizes.argmax()
    if options.component is None:
        outside = some(repr(sketch.names[agent]) for agent in np.flatnonzero(~largest))
        raise InputError(
            f"graph.component: the graph is in {len(sizes):,} pieces (components) that cannot hear one another. "
            f"The largest has {sizes.max():,} of {len(largest):,} agents, and leaves out {outside}. "
            'Set component = "largest" or "all".'
        )
    sketch.keep_agents(largest)
    sketch.notes.append(f"kept the largest of {len(sizes):,} components: {sizes.max():,} of {len(largest):,} agents")
    return np.zeros(len(sketch.names), dtype=np.intp)


def _weigh(sketch: Sketch, options: Graph, components: Indices) -> Network:
    size, directed = len(sketch.names), bool(sketch.directed)
    usual = "file" if sketch.is_weight_matrix else "uniform" if directed else "lazy-metropolis"
    scheme = options.weights or usual
    if directed and "metropolis" in scheme:
        raise InputError(f'graph.weights: {scheme} needs an undirected graph. Use "uniform", or set directed = false.')
    loops = sketch.sources == sketch.targets
    given, own_given = np.ones(len(loops)), np.ones(size)
    if scheme == "file":
        given, own_given = _weights_from_file(sketch, options.weight)
    else:
        if loops.any():
            sketch.notes.append(f"dropped {loops.sum():,} self-loop(s); every agent hears itself anyway")
        if options.file is not None and Matcher(sketch.edge_attributes).find(options.weight) is not None:
            sketch.notes.append('the edges\' weights are not used; `weights = "file"` uses them')
    arcs = ~loops & (given > 0)
    if weightless := int((~loops & ~arcs).sum()):
        sketch.notes.append(f"dropped {weightless:,} arc(s) of weight 0")
    sketch.keep_edges(arcs)
    if weightless:
        directed |= set(zip(sketch.sources, sketch.targets, strict=True)) != set(
            zip(sketch.targets, sketch.sources, strict=True)
        )
        components = _components(sketch)
    return Network(
        sketch.names,
        sketch.sources,
        sketch.targets,
        directed,
        sketch.attributes,
        sketch.edge_attributes,
        components,
        scheme,
        given[arcs],
        own_given,
        sketch.notes,
        left_out=[],
    )


def _weights_from_file(sketch: Sketch, attribute: str) -> tuple[Array, Array]:
    """An agent's own weight is its loop's, or else the mean of those that it gives, so equal weights are `uniform`."""
    size = len(sketch.names)
    cells = sketch.edge_attributes[look_up(attribute, sketch.edge_attributes, "graph.weight: edges have no attribute")]
    given = cells if cells.dtype == float else np.array([_number_or_nan(cell) for cell in cells])
    if not (valid := (given >= 0) & np.isfinite(given)).all():
        edge = valid.argmin()
        ends = f"{sketch.names[sketch.sources[edge]]!r} -> {sketch.names[sketch.targets[edge]]!r}"
        raise InputError(
            f"graph.weights: the edge {ends} has {attribute} {cells[edge]}, and needs a number, 0 or more."
        )
    loops = sketch.sources == sketch.targets
    totals, counts = np.bincount(sketch.targets, given, size), np.bincount(sketch.targets, given > 0, size)
    own = totals / np.maximum(counts, 1)
    if sketch.is_weight_matrix and (loops.any() or np.allclose(totals, 1)):
        own[:] = 0.0  # a matrix spells out its diagonal
    own[sketch.targets[loops]] = given[loops]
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
