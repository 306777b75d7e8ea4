"""The schema of a scenario. docs/scenario.md is generated from it."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from beliefwire.coordinator import limits
from beliefwire.coordinator.scenario.faults import AnyFault
from beliefwire.coordinator.scenario.fields import (
    AnyCase,
    Chooses,
    Code,
    Names,
    OneOrMore,
    PerAgent,
    Plain,
    Section,
    Source,
    Time,
    about,
)
from beliefwire.protocol.times import seconds

FORMAT = 1

Kind = Literal[
    "complete",
    "cycle",
    "path",
    "star",
    "erdos-renyi",
    "sbm",
    "grid",
    "small-world",
    "scale-free",
    "geometric",
    "karate",
]
GraphFormat = Literal["gml", "graphml", "gexf", "pajek", "matrix-market", "edges", "matrix", "positions"]
Weights = Literal["lazy-metropolis", "metropolis", "uniform", "file"]


class Reads(Section):
    """Keys of [graph] and [observations], for a table that does not say enough about itself. Rarely needed."""

    header: bool | None = about("Whether the table has a header row.")
    decimal: Literal[".", ","] | None = about("The decimal mark.")
    sheet: str | None = about("The sheet of a workbook. Left out: the first with the needed columns.")
    unmatched: Annotated[Literal["refuse", "ignore"], AnyCase] = about(
        "What to do with rows whose name is not in the graph.", "refuse"
    )


class Graph(Reads):
    """Who hears whom. Give `kind` or `file`. An edge u -> v means that v hears u."""

    kind: Annotated[Kind, AnyCase] | None = about("A generated graph, whose agents are named 0 to n-1.")
    n: int | None = about("The number of agents. With a data file it may be left out.", ge=1, le=limits.AGENTS)
    p: Plain = about("`erdos-renyi`: link chance (default 2 ln n / n). `small-world`: rewiring (0.1). `sbm`: a matrix.")
    sizes: list[Annotated[int, Field(ge=1)]] | None = about("`sbm`: the blocks' sizes. `grid`: rows and columns.")
    k: int | None = about("`small-world`: neighbours on the ring (default 4).", ge=2)
    m: int | None = about("`scale-free`: links of each new agent (default 2).", ge=1)
    radius: float | None = about("`geometric`, or a file of positions: agents this close are linked.", gt=0)
    file: Source = about("A graph file.")
    format: Annotated[GraphFormat, AnyCase] | None = about("Left out, it follows from the file's name and contents.")
    source: str | None = about("An edge list's column of speakers, if it has no usual name.")
    target: str | None = about("An edge list's column of listeners.")
    names: str | None = about('The node attribute that names agents, or `"id"`. Left out: the labels, if any.')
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


class Axis(Section):
    """One axis of a grid."""

    low: float = about("The first point.", ...)
    high: float = about("The last point.", ...)
    points: int = about("How many, evenly spaced.", 100, ge=2, le=limits.HYPOTHESES)


class Model(Section):
    """What agents believe about how observations arise."""

    family: Code = about('A built-in family, `"scipy.stats.NAME"`, or a log-likelihood as `"file.py:function"`.', ...)
    sd: PerAgent = about("`gaussian-mean`: the known standard deviation (default 1).")
    mean: PerAgent = about("`gaussian-precision`: the known mean (default 0).")
    trials: PerAgent = about("`binomial`, `multinomial`: trials in each observation.")
    known: dict[str, PerAgent] = about("The constants of a scipy or user's likelihood, each per agent.", {})
    unknown: Names | None = about("The parameters of a scipy (default `loc`) or user's likelihood that are learned.")
    draw: Code | None = about('A function that draws from a user\'s likelihood, as `"file.py:draw"`.')
    prior: dict[str, PerAgent] = about("The belief's keys, each per agent. Left out: flat.", {})
    hypotheses: Annotated[list[Plain], OneOrMore] | None = about("A finite set of parameter values.", min_length=1)
    grid: Annotated[list[Axis], OneOrMore] | None = about("A compact set: one axis, or a list of axes.", min_length=1)


class Change(Chooses):
    """A new truth, for all agents or for the chosen ones."""

    at: int = about("The first round with the new truth.", ..., ge=1)
    truth: PerAgent = about("The new truth.", ...)


class Observations(Reads):
    """Drawn from `truth`, or replayed from `file`. With both, `truth` is what errors are measured against."""

    truth: PerAgent = about("The true parameter.")
    changes: list[Change] = about("See `[[observations.changes]]`.", [])
    file: Source = about("Recorded data: CSV, TSV, space-separated text, Parquet or xlsx.")
    layout: Annotated[Literal["long", "columns", "rows"], AnyCase] = about(
        "A row per observation, a column per agent, or a row per agent.", "long"
    )
    agent: str | None = about("The column of agents' names (default `agent` in the long layout).")
    value: Names | None = about("The column of values (default `value`), or a multinomial's columns.")
    round: Names | None = about("The column or columns that order the rounds. Left out: file order.")
    ignore: Names = about("Columns that hold no observations.", [])
    day_first: bool | None = about("Whether 3/4/2024 is the 3rd of April.")
    on_hosts: bool = about("Each host reads its own agents' observations from its own file.", False)


class Rule(Section):
    """How agents learn. Other keys go to the rule: `delta`, `tolerate`, `update_first`, or those of your own."""

    model_config = ConfigDict(extra="allow")
    takes_other_keys: ClassVar = True
    name: Code = about('A built-in rule, an entry point, or `"file.py:Class"`.', "geometric")


class Timing(Section):
    """How rounds are paced."""

    mode: Annotated[Literal["lockstep", "free"], AnyCase] = about("Wait for neighbours, or never wait.", "lockstep")
    tick: PerAgent = about("One round's length. Default: none in lockstep, and 10ms in free mode.")
    patience: Time = about("How long a silent neighbour is waited for.", "5s")
    transport: Annotated[Literal["ipc", "tcp"], AnyCase] = about(
        "Between agents of one host. Between hosts it is always encrypted TCP.", "ipc"
    )


class Record(Section):
    """What goes into the run directory."""

    every: int | None = about("Record every this many rounds. Left out: about 500 rounds in all.", ge=1)
    spacing: Annotated[Literal["even", "log"], AnyCase] = about("`log` suits plots with a log axis.", "even")
    psi: bool = about("Also record the belief that each agent sent, before fusion.", False)


class Theory(Section):
    """The settings of the concentration bound."""

    radius: float = about("The radius of the Hellinger ball around the truth.", 0.1, ge=0.001, lt=1)
    sigma: float = about("The chance that the bound may fail.", 0.05, gt=0, lt=1)


Limit = Annotated[float, BeforeValidator(lambda value: seconds(value) if isinstance(value, str) else value)]


class Bound(Section):
    min: Limit | None = None
    max: Limit | None = None


class Expect(Section):
    """Bounds on the final metrics, each as `{ min = ..., max = ... }`. A miss makes the exit status 1."""

    error: Bound | None = about("The RMS distance of the agents' estimates from the target.")
    disagreement: Bound | None = about("Their RMS distance from their own mean.")
    coverage: Bound | None = about("The share of agents whose 95% credible set holds the target.")
    width: Bound | None = about("Their standard deviation over the centralised posterior's.")
    share_right: Bound | None = about("The share of agents whose likeliest hypothesis is the best for their own truth.")
    recovery: Bound | None = about("The longest time to recover from a fault that ended, as a time or in seconds.")


class Scenario(Section):
    """Keys that come before the first table."""

    format: int = about("The version of this file format.", FORMAT, ge=1)
    description: str = about("A line for people.", "")
    seed: int = about("With the scenario, it decides every random draw.", 0, ge=0, lt=2**63)
    rounds: int | None = about("Default: 100, or until a data file ends.", ge=1, le=limits.ROUNDS)
    replicates: int = about("Runs, each with its own observations and random graph.", 1, ge=1, le=limits.REPLICATES)
    replicate: int = about("The number of the first replicate, to run one of them again alone.", 0, ge=0)
    graph: Graph
    model: Model
    observations: Observations
    rule: Rule = Field(default_factory=Rule)
    timing: Timing = Field(default_factory=Timing)
    faults: list[AnyFault] = Field(default_factory=list)
    record: Record = Field(default_factory=Record)
    theory: Theory = Field(default_factory=Theory)
    expect: Expect = Field(default_factory=Expect)

    @field_validator("format")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version > FORMAT:
            raise ValueError(f"this file is of version {version}, and needs a newer beliefwire")
        return version

    def as_table(self) -> dict[str, Any]:
        """The scenario as TOML would hold it."""
        return self.model_dump(exclude_none=True)
