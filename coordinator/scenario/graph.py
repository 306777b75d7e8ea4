"""The schema of [graph]: a variant for each generator, and one for a file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.fields import (
    AnyCase,
    Column,
    Columns,
    Plain,
    Reads,
    Section,
    Source,
    Timed,
    Unmatched,
    about,
    by_kind,
    find_kind,
    is_array,
    one_of,
    refuse_idle,
)

GraphFormat = Literal[
    "gml", "graphml", "gexf", "pajek", "matrix-market", "node-link", "adjacency", "edges", "matrix", "positions"
]
Weights = Literal["lazy-metropolis", "metropolis", "uniform", "file"]
Sizes = list[Annotated[int, Field(ge=1)]]


class NodeTable(Reads):
    """How to read `nodes`. It takes the keys for reading a table, and has the graph's `decimal` and `encoding`."""

    names: Column | None = about("The column of agents' names. Left out: the one that matches the graph's.")


class Graph(Section):
    """Who hears whom. Give `kind` or `file`. An edge u -> v means that v hears u."""

    directed: bool | None = about("Left out, the file's own declaration holds.")
    reverse: bool = about("Turn every edge around, as for a list of who follows whom.", False)
    nodes: Source = about("A table of node attributes, joined by name.")
    node_table: NodeTable | None = about("See `[graph.node_table]`.")
    unmatched: Unmatched = about("What to do with rows of `nodes` whose name is not in the graph.", "refuse")
    decimal: Literal[".", ","] | None = about("The decimal mark.")
    where: dict[str, Plain] | None = about("Keep only the agents with these attribute values.")
    component: Annotated[Literal["largest", "all"], AnyCase] | None = about("What to do with a graph in pieces.")
    communities: str | None = about('An attribute, or `"louvain"`. It becomes the attribute `community`.')
    weights: Annotated[Weights, AnyCase] | None = about(
        "Default: `lazy-metropolis`; `uniform` on a directed graph; `file` for a weight matrix."
    )
    weight: Column = about('The edge attribute, or column, that `weights = "file"` uses.', "weight")
    own_weight: float | None = about(
        'With `weights = "file"`, the weight of an agent that has no loop. Left out: the mean of those it gives.', ge=0
    )
    uptime: float = about("Below 1 the graph changes: each link is on in each round with this chance.", 1.0, gt=0, le=1)

    @model_validator(mode="after")
    def _needs_nodes(self) -> Self:
        if self.nodes is None:
            refuse_idle(self, ["node_table"], "a graph without `nodes`")
        return self


class GraphFile(Graph, Reads, Timed):
    """A graph that is read from a file. With `round`, each edge of a list exists only in its own rounds."""

    file: Source = about("A graph file.")
    format: Annotated[GraphFormat, AnyCase] | None = about("Left out, it follows from the file's name and contents.")
    source: Column | None = about("An edge list's column of speakers, if it has no usual name.")
    target: Column | None = about("An edge list's column of listeners.")
    ignore: Columns | None = about("A matrix's columns that hold no weights.")
    names: Column | None = about(
        'The node attribute, or the column of a file of positions, that names agents; or `"id"`. Left out: the labels.'
    )
    radius: float | None = about("For a file of positions: agents this close are linked.", gt=0)
    position: Columns | None = about("The columns of x, y and any z, if they have other names.", max_length=3)
    latitude: Column | None = about("The column of latitudes, if it has no usual name. The radius is then in km.")
    longitude: Column | None = about("The column of longitudes.")

    @model_validator(mode="before")
    @classmethod
    def _square_array_is_a_matrix(cls, table: Any) -> Any:
        file: Any = table.get("file") if isinstance(table, dict) else None
        is_square = is_array(file) and file.ndim == 2 and file.shape[0] == file.shape[1]
        return {"format": "matrix", **table} if is_square and not table.keys() & {"source", "radius"} else table

    @model_validator(mode="after")
    def _has_whole_pairs(self) -> Self:
        for first, second in (("source", "target"), ("latitude", "longitude")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ValueError(f"give both `{first}` and `{second}`, or neither")
        if self.latitude is not None:
            refuse_idle(self, ["position"], "positions that have a `latitude`")
        return self


class Generated(Graph):
    """A generated graph's agents are named 0 to n-1."""

    n: int | None = about("The number of agents. With a data file it may be left out.", ge=1, le=limits.AGENTS)
    redraw: bool = about("Whether each replicate has its own random graph. If not, all have that of replicate 0.", True)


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
