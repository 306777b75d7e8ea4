"""The schema of [graph]: a variant for each generator, and one for a file."""

from typing import Annotated, Any, Literal

from pydantic import Field

from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.fields import (
    AnyCase,
    Plain,
    Reads,
    Section,
    Source,
    about,
    by_kind,
    find_kind,
    one_of,
)

GraphFormat = Literal["gml", "graphml", "gexf", "pajek", "matrix-market", "edges", "matrix", "positions"]
Weights = Literal["lazy-metropolis", "metropolis", "uniform", "file"]
Sizes = list[Annotated[int, Field(ge=1)]]


class Graph(Reads):
    """Who hears whom. Give `kind` or `file`. An edge u -> v means that v hears u."""

    directed: bool | None = about("Left out, the file's own declaration holds.")
    reverse: bool = about("Turn every edge around, as for a list of who follows whom.", False)
    nodes: Source = about("A table of node attributes, joined by name.")
    where: dict[str, Plain] | None = about("Keep only the agents with these attribute values.")
    component: Annotated[Literal["largest", "all"], AnyCase] | None = about("What to do with a graph in pieces.")
    communities: str | None = about('An attribute, or `"louvain"`. It becomes the attribute `community`.')
    weights: Annotated[Weights, AnyCase] | None = about(
        "Default: `lazy-metropolis`; `uniform` on a directed graph; `file` for a weight matrix."
    )
    weight: str = about('The edge attribute that `weights = "file"` uses.', "weight")
    uptime: float = about("Below 1 the graph changes: each link is on in each round with this chance.", 1.0, gt=0, le=1)


class GraphFile(Graph):
    """A graph that is read from a file."""

    file: Source = about("A graph file.")
    format: Annotated[GraphFormat, AnyCase] | None = about("Left out, it follows from the file's name and contents.")
    source: str | None = about("An edge list's column of speakers, if it has no usual name.")
    target: str | None = about("An edge list's column of listeners.")
    names: str | None = about('The node attribute that names agents, or `"id"`. Left out: the labels, if any.')
    radius: float | None = about("For a file of positions: agents this close are linked.", gt=0)


class Generated(Graph):
    """A generated graph's agents are named 0 to n-1."""

    n: int | None = about("The number of agents. With a data file it may be left out.", ge=1, le=limits.AGENTS)


class Fixed(Generated):
    """These have no keys of their own. The hub of a star is agent 0."""

    kind: Literal["complete", "cycle", "path", "star", "karate"]


class ErdosRenyi(Generated):
    """Each pair is linked by chance."""

    kind: Literal["erdos-renyi"]
    p: float | None = about("The chance of a link (default 2 ln n / n).", ge=0, le=1)


class BlockModel(Generated):
    """Communities, with a chance of a link for each pair of them."""

    kind: Literal["sbm"]
    sizes: Sizes = about("The communities' sizes.", ..., min_length=1)
    p: Plain = about("The matrix of chances.", ...)


class Lattice(Generated):
    """A rectangular lattice."""

    kind: Literal["grid"]
    sizes: Sizes | None = about("Its rows and columns. Left out: as square as `n` allows.", min_length=2, max_length=2)


class SmallWorld(Generated):
    """Watts and Strogatz's rewired ring."""

    kind: Literal["small-world"]
    k: int | None = about("Neighbours on the ring (default 4).", ge=2)
    p: float = about("The chance that a link is rewired.", 0.1, ge=0, le=1)


class ScaleFree(Generated):
    """Barabási and Albert's preferential attachment."""

    kind: Literal["scale-free"]
    m: int | None = about("Links of each new agent (default 2).", ge=1)


class Geometric(Generated):
    """Agents at random places in the unit square."""

    kind: Literal["geometric"]
    radius: float | None = about("Agents this close are linked.", gt=0)


RandomKind = ErdosRenyi | BlockModel | SmallWorld | ScaleFree | Geometric
AnyKind = Fixed | Lattice | RandomKind
KINDS: dict[str, type[Generated]] = by_kind(AnyKind)


def variant_of(table: dict[str, Any]) -> tuple[type[Section], str]:
    if (table.get("kind") is None) == (table.get("file") is None):
        raise ValueError("give either `kind` or `file`")
    if table.get("kind") is None:
        return GraphFile, "a graph from a file"
    return find_kind(table["kind"], KINDS), f"a graph of kind {table['kind']!r}"


AnyGraph = Annotated[GraphFile | AnyKind, one_of(GraphFile | AnyKind, variant_of)]
