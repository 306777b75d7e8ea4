"""Generated graphs."""

from math import isqrt, log, pi, prod, sqrt
from typing import Any

import networkx as nx
import numpy as np

from beliefwire.coordinator import limits
from beliefwire.coordinator.network import Sketch, sketch_of
from beliefwire.coordinator.randomness import Seed
from beliefwire.coordinator.scenario.schema import Graph
from beliefwire.protocol.errors import InputError

RANDOM_KINDS = ("erdos-renyi", "sbm", "small-world", "scale-free", "geometric")
ALWAYS_CONNECTED = ("complete", "cycle", "path", "star", "grid", "scale-free", "karate")
_KEYS = {
    "erdos-renyi": ("p",),
    "sbm": ("sizes", "p"),
    "grid": ("sizes",),
    "small-world": ("k", "p"),
    "scale-free": ("m",),
    "geometric": ("radius",),
}
_MAY_BE_DIRECTED = ("complete", "cycle", "path", "erdos-renyi", "sbm")


def size_of(options: Graph) -> int | None:
    """The number of agents, if the section settles it."""
    size = options.n
    if options.kind == "karate" or options.sizes:
        size = sum(options.sizes or [34]) if options.kind != "grid" else prod(options.sizes or [])
        if options.n not in (None, size):
            raise InputError(f"graph.n: this {options.kind} graph has {size:,} agents, not {options.n:,}.")
    return size


def generate(options: Graph, n: int, seed: Seed, attempt: int) -> Sketch:
    kind, directed = str(options.kind), bool(options.directed)
    for key in ("p", "sizes", "k", "m", "radius"):
        if getattr(options, key) is not None and key not in _KEYS.get(kind, ()):
            raise InputError(f"graph.{key} has no meaning for a graph of kind {kind!r}.")
    if directed and kind not in _MAY_BE_DIRECTED:
        raise InputError(f"graph.directed: only {', '.join(_MAY_BE_DIRECTED)} can be directed.")
    limits.within(n, limits.AGENTS, "graph: the number of agents")
    try:
        graph = _generate(options, n, nx.DiGraph if directed else nx.Graph, seed.number("graph", attempt))
    except (nx.NetworkXException, TypeError) as error:
        raise InputError(f"graph: {error}") from None
    graph.remove_edges_from(list(nx.selfloop_edges(graph)) if n == 1 else [])
    sketch = sketch_of(graph)
    sketch.names = [str(index) for index in range(n)]
    if "block" in sketch.attributes:
        sketch.attributes = {"community": sketch.attributes["block"]}
    if "pos" in sketch.attributes or kind == "grid":
        points = np.array(list(sketch.attributes.get("pos", graph)), dtype=float)
        sketch.attributes = dict(zip("xy", points.T, strict=False))
    return sketch


def _generate(options: Graph, n: int, container: Any, seed: int) -> Any:
    def expect_links(count: float) -> None:
        limits.within(count, limits.LINKS, "graph: the number of links")

    pairs = n * (n - 1) / (1 if options.directed else 2)
    match options.kind:
        case "complete":
            expect_links(pairs)
            return nx.complete_graph(n, container)
        case "cycle":
            return nx.cycle_graph(n, container)
        case "path":
            return nx.path_graph(n, container)
        case "star":
            return nx.star_graph(n - 1)
        case "karate":
            return nx.karate_club_graph()
        case "grid":
            rows = max(divisor for divisor in range(1, isqrt(n) + 1) if n % divisor == 0)
            if len(options.sizes or "rc") != 2:
                raise InputError("graph.sizes: a grid takes [rows, columns].")
            return nx.grid_2d_graph(*(options.sizes or (rows, n // rows)))
        case "erdos-renyi":
            chance = float(_chances(options.p, (), min(1.0, 2 * log(n + 1) / n)))
            expect_links(chance * pairs)
            return nx.fast_gnp_random_graph(n, chance, seed, bool(options.directed))
        case "sbm":
            if not options.sizes or options.p is None:
                raise InputError("graph: an sbm needs `sizes` and the matrix `p`.")
            chances = _chances(options.p, (len(options.sizes),) * 2, 0.0)
            expect_links(options.sizes @ chances @ options.sizes * pairs / n**2)
            return nx.stochastic_block_model(
                options.sizes, chances.tolist(), seed=seed, directed=bool(options.directed)
            )
        case "small-world":
            expect_links(n * (options.k or 4) / 2)
            return nx.watts_strogatz_graph(n, options.k or min(4, n), float(_chances(options.p, (), 0.1)), seed)
        case "scale-free":
            expect_links(n * (options.m or 2))
            return nx.barabasi_albert_graph(n, options.m or min(2, n - 1), seed)
        case _:
            radius = options.radius or sqrt(2.5 * log(n + 1) / (pi * n))
            expect_links(min(1.0, pi * radius**2) * pairs)
            return nx.random_geometric_graph(n, radius, seed=seed)


def _chances(p: Any, shape: tuple[int, ...], default: float) -> Any:
    try:
        chances = np.array(default if p is None else p, dtype=float)
    except (TypeError, ValueError):
        chances = np.array(np.nan)
    if chances.shape != shape or not ((chances >= 0) & (chances <= 1)).all():
        wanted = f"a {shape[0]} by {shape[1]} matrix of probabilities" if shape else "a probability from 0 to 1"
        raise InputError(f"graph.p: expected {wanted}, not {p!r:.60}.")
    return chances
