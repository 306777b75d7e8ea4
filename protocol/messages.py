"""Every message to or from an agent. docs/protocol.md describes the same in prose."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Annotated, Any, Final, Literal, NamedTuple

from msgspec import Meta, Struct

from beliefwire.protocol.events import AgentEvent
from beliefwire.protocol.faults import AgentFault, DropCause, Restart

VERSION: Final = 3
DEFAULT_PORT = 7600


class Tagged(Struct, tag=True, array_like=True, forbid_unknown_fields=True):
    """A msgpack array that starts with the name of its type."""


class LinkPhase(StrEnum):
    """One end's view of a link. agent/core/neighbours.py has the transitions."""

    UP = auto()
    SUSPECTED = auto()
    HEARD = auto()
    OFFERED = auto()


class Phase(StrEnum):
    """What an agent is doing. agent/core/agent.py has the transitions."""

    STARTING = auto()
    RUNNING = auto()
    AWAITING_OUTAGE = auto()
    DONE = auto()
    SETTLING = auto()
    STOPPED = auto()
    CLOSED = auto()


# Between neighbours


class Frame(Tagged, gc=False, omit_defaults=True):
    """The rule's message for one round."""

    run: int
    sender: str
    incarnation: int
    round: int
    degree: Annotated[int, Meta(ge=0)]  # the sender's number of listeners, from which weights follow
    sent_s: Annotated[float, Meta(gt=-1e12, lt=1e12)]
    payload: bytes  # float64 values, unless there is a codec
    is_resent: bool = False


class Status(Tagged, omit_defaults=True):
    """A heartbeat, an acknowledgement of all rounds before `round`, and the sender's view of this link."""

    run: int
    sender: str
    incarnation: int
    round: int
    link: LinkPhase
    epoch: int  # It rises each time that the link breaks.
    since: int  # the first round in which the link is used in this epoch
    asks: bool  # The sender wants a status back, and the frames that it still lacks.
    statement: bytes = b""  # the sender's ledger of this link, during a handshake
    is_closing: bool = False  # The link was broken only to settle it at the end of the run.


# What an agent is told at its start


class Arc(NamedTuple):
    """One direction of a link."""

    key: int = 0  # It seeds the rounds in which a changing link is on.
    cuts: Sequence[int] = ()  # Rounds at which a planned outage begins and ends in turn, in rising order.
    contacts: Sequence[int] | None = None  # the rounds in which it exists, if it does not always


class NeighbourSpec(NamedTuple):
    """What an agent is told of one neighbour. What it then learns is in the core's `Neighbour`."""

    name: str
    inward: Arc | None  # None if the agent does not hear this neighbour
    outward: Arc | None
    weight: float  # only under weights = "file"
    pace: float  # It scales the weight, where the agent ticks faster than it can be answered.
    fresh_s: float  # A free-running agent stops using a belief this long after it came.
    public_key: bytes
    is_absent: bool  # It is gone or yet to join, and so not worth waiting for.


class Model(NamedTuple):
    family: str
    known: dict[str, Any]
    options: dict[str, Any]
    hypotheses: list[list[float]] | None
    grid: list[list[float]] | None  # low, high and points of each axis
    names: list[str] | None = None  # of the hypotheses, whose values are then their numbers
    parameters: Any = None  # by name and part, after an axis for the agents if they differ
    layout: dict[str, Any] | None = None  # of a vector family's readings and parameter: its constructor's keywords
    motion: list[list[list[float]]] | None = None  # the matrix and, for a vector, the covariance of its noise


class Timing(NamedTuple):
    free: bool
    tick_s: float
    patience_s: float
    heartbeat_s: float
    resend_s: float  # the shortest wait before a resend
    report_s: float


class Schedule(NamedTuple):
    """The rounds to record: the multiples of `every`, and some more."""

    every: int
    extra: list[int]
    psi: bool  # whether to record the belief that was sent, before fusion


class Spawn(Struct, array_like=True, kw_only=True):
    """All that an agent's core is ever told, apart from its observations. It holds no secret."""

    agent: str
    incarnation: int
    run: int
    seed: int
    rounds: int
    first_round: int
    model: Model
    prior: bytes
    rule: str
    rule_options: dict[str, Any]  # Of an option that differs by agent, it has only its own row.
    stream_keys: tuple[int, int]  # of the rule's own random stream, and of the shared one
    network_size: int | None
    origin: int  # the index under which its evidence is counted, if any is; an empty restart takes a new one
    origins: int  # how many such indices there are, or 0 if the rule needs none
    traced: int  # the number of agents whose evidence a belief counts apart, or 0
    stake: float  # its weight in the network's conserved total, or 0 if nothing is conserved
    message_bytes: int  # roughly
    weights: str
    own_weight: float
    link_uptime: float
    neighbours: list[NeighbourSpec]
    lower_partners: int  # So many of the first `partners` rank below the agent.
    partners: list[str]  # These are sent two rounds' frames at a time: see agent/core/pairs.py.
    timing: Timing
    schedule: Schedule
    faults: list[AgentFault]
    outage_rounds: list[int]  # The agent waits before each of these, to be killed or paused.
    report_rounds: list[int]  # The agent reports at once when it starts one of these.
    checkpoints: Literal["never", "with reports", "always"]
    restart: Restart | None
    trace_limit_bytes: int = 0  # 0 if it keeps no trace
    publishes: bool = False  # whether it tells its host each new belief
    codec: str = ""
    codec_options: dict[str, Any] = {}


# From the coordinator to an agent, or to its host


class Launch(Tagged):
    agent: str
    spec: Spawn
    secret_key: bytes
    seat: float | None = None  # If one host has all agents, this share of their work comes before this agent's.


class Signal(Tagged):
    agent: str
    name: str


class Connect(Tagged):
    agent: str
    addresses: dict[str, str]


class Start(Tagged):
    agent: str
    epoch_s: float  # the run's time when sent; the host turns it into the run's start on its own clock


class Observations(Tagged):
    agent: str
    first_round: int
    values: bytes
    slots: list[int]  # the number of readings in each round; empty if each has one


class Refetch(Tagged):
    """The observations not yet used are out of date."""

    agent: str


class Inject(Tagged):
    agent: str
    faults: list[AgentFault]
    lifted: list[int]


class Release(Tagged):
    """Go on after waiting for an outage."""

    agent: str
    round: int


class Hold(Tagged):
    """An outage is due by the clock: report at once, and do no more rounds until `Release`."""

    agent: str


class Until(Tagged):
    """A live run's input has ended, and this round is to be the last."""

    agent: str
    round: int


class Finish(Tagged):
    """Stop, settle the links and report. A second one, once all have stopped, collects the final state."""

    agent: str
    gone: list[str]  # neighbours with whom nothing can be settled


# From an agent or its host to the coordinator


@dataclass(slots=True)
class Counts:
    """Of one process. Only messages that carry a belief are counted, apart from `rejected` and `traffic`."""

    sent: int = 0
    delivered: int = 0
    rejected: int = 0
    duplicated: int = 0
    dropped: dict[DropCause, int] = field(default_factory=dict)
    # Each neighbour has its bytes of payload, its bytes on the wire, and its number of messages.
    traffic: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    injected_loss: float = 0.0  # the expected number of losses
    injected_delay_s: float = 0.0
    delay_s: float = 0.0
    timers: int = 0
    lateness_s: float = 0.0
    worst_lateness_s: float = 0.0

    def add_timer(self, late_s: float) -> None:
        self.timers, self.lateness_s = self.timers + 1, self.lateness_s + late_s
        self.worst_lateness_s = max(self.worst_lateness_s, late_s)


class Account(NamedTuple):
    """An agent's evidence, in observations."""

    held: float
    erased: float  # by empty restarts
    mass: float  # by which its belief is multiplied to give what it holds
    gains: dict[str, float]  # over each link, weighted by its stake; empty until the run ends
    sources: list[float]  # how much of its belief came from each agent, if that is traced; empty until the run ends


class AboutAgent(Tagged):
    agent: str
    incarnation: int


class Listening(AboutAgent):
    pid: int
    local_address: str
    port: int


class Linked(AboutAgent):
    pass


class Need(AboutAgent):
    first_round: int


class Report(AboutAgent, kw_only=True):
    phase: Phase
    time_s: float
    rounds: int
    observations: int
    observations_lost: int
    belief: bytes
    account: Account | None  # if the rule tallies
    diagnostics: dict[str, float]  # the learner's; empty until the run ends
    changed_round: int  # the latest in which a free-running agent's message changed, if its rule settles
    heard_rounds: dict[str, int]  # each speaker's latest frame that its own message has taken in
    recorded_rounds: list[int]
    recorded_times_s: list[float]
    snapshots: bytes
    counts: Counts
    events: list[AgentEvent]
    is_idle: bool = False  # Its host has left out reports before it, all of which had the same belief as the last.


class Estimate(AboutAgent):
    """For the agent's host alone."""

    round: int
    belief: bytes


class Failed(AboutAgent):
    reason: str


class Exited(AboutAgent):
    code: int


AgentCommand = Connect | Start | Observations | Refetch | Inject | Release | Hold | Until | Finish
Command = Launch | Signal | AgentCommand
Notice = Listening | Linked | Need | Report | Estimate | Failed | Exited
Message = Frame | Status | Command | Notice
