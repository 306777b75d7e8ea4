"""Generated graphs."""

from contextlib import suppress
from math import isqrt, log, pi, prod, sqrt
from typing import Any, assert_never

import networkx as nx
import numpy as np

from beliefwire.coordinator.inputs.network import RawGraph, from_networkx
from beliefwire.coordinator.scenario import graph as schema
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.graph import AnyKind
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.protocol.errors import InputError

ALWAYS_CONNECTED = (schema.Fixed, schema.Lattice, schema.ScaleFree)
_MAY_BE_DIRECTED = ("complete", "cycle", "path", "erdos-renyi", "sbm")


def size_of(options: AnyKind) -> int | None:
    """The number of agents, if the section settles it."""
    size = 34 if options.kind == "karate" else options.n
    if isinstance(options, schema.BlockModel | schema.Lattice) and options.sizes:
        size = prod(options.sizes) if options.kind == "grid" else sum(options.sizes)
    if options.n not in (None, size):
        raise InputError(f"graph.n: this {options.kind} graph has {size:,} agents, not {options.n:,}.")
    return size


def generate(options: AnyKind, n: int, seed: Seed, attempt: int) -> RawGraph:
    kind, directed = options.kind, bool(options.directed)
    if directed and kind not in _MAY_BE_DIRECTED:
        raise InputError(f"graph.directed: only {', '.join(_MAY_BE_DIRECTED)} can be directed.")
    limits.within(n, limits.AGENTS, "graph: the number of agents")
    try:
        graph = _generate(options, n, nx.DiGraph if directed else nx.Graph, seed.number("graph", attempt))
    except (nx.NetworkXException, TypeError) as error:
        raise InputError(f"graph: {error}") from None
    graph.remove_edges_from(list(nx.selfloop_edges(graph)) if n == 1 else [])
    raw = from_networkx(graph)
    raw.names = [str(index) for index in range(n)]
    if "block" in raw.attributes:
        raw.attributes = {"community": raw.attributes["block"]}
    if "pos" in raw.attributes or kind == "grid":
        points = np.array(list(raw.attributes.get("pos", graph)), dtype=float)
        raw.attributes = dict(zip("xy", points.T, strict=False))
    return raw


def _generate(options: AnyKind, n: int, container: Any, seed: int) -> Any:
    def expect_links(count: float) -> None:
        limits.within(count, limits.LINKS, "graph: the number of links")

    pairs = n * (n - 1) / (1 if options.directed else 2)
    match options:
        case schema.Fixed():
            expect_links(pairs if options.kind == "complete" else n)
            if options.kind in ("star", "karate"):
                return nx.star_graph(n - 1) if options.kind == "star" else nx.karate_club_graph()
            return getattr(nx, f"{options.kind}_graph")(n, container)
        case schema.Lattice():
            rows = max(divisor for divisor in range(1, isqrt(n) + 1) if n % divisor == 0)
            return nx.grid_2d_graph(*(options.sizes or (rows, n // rows)))
        case schema.ErdosRenyi():
            chance = min(1.0, 2 * log(n + 1) / n) if options.p is None else options.p
            expect_links(chance * pairs)
            return nx.fast_gnp_random_graph(n, chance, seed, bool(options.directed))
        case schema.BlockModel():
            chances = _block_chances(options.p, len(options.sizes))
            expect_links(options.sizes @ chances @ options.sizes * pairs / n**2)
            return nx.stochastic_block_model(
                options.sizes, chances.tolist(), seed=seed, directed=bool(options.directed)
            )
        case schema.SmallWorld():
            expect_links(n * (options.k or 4) / 2)
            return nx.watts_strogatz_graph(n, options.k or min(4, n), options.p, seed)
        case schema.ScaleFree():
            expect_links(n * (options.m or 2))
            return nx.barabasi_albert_graph(n, options.m or min(2, n - 1), seed)
        case schema.Geometric():
            radius = options.radius or sqrt(2.5 * log(n + 1) / (pi * n))
            expect_links(min(1.0, pi * radius**2) * pairs)
            return nx.random_geometric_graph(n, radius, seed=seed)
    assert_never(options)


def _block_chances(p: Any, blocks: int) -> Any:
    with suppress(TypeError, ValueError):
        chances = np.array(p, dtype=float)
        if chances.shape == (blocks, blocks) and ((chances >= 0) & (chances <= 1)).all():
            return chances
    raise InputError(f"graph.p: expected a {blocks} by {blocks} matrix of probabilities, not {p!r:.60}.")
