"""Every message of the protocol. docs/protocol.md describes the same in prose."""

from typing import Annotated, Any, Final, Literal, NamedTuple

from msgspec import Meta, Struct

VERSION: Final = 1
DEFAULT_PORT = 7600


class Frame(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """What one neighbour tells another. A Struct, since one is built and read in every round."""

    version: Literal[1]
    run: int
    sender: str
    incarnation: int
    round: int
    oldest: int  # the oldest round that the sender still holds
    degree: int
    sent_s: Annotated[float, Meta(gt=-1e12, lt=1e12)]
    payload: bytes | None  # float64 values, empty when the link is off in this round, or None for "alive"
    goal: int  # the round that the sender is hurrying toward, after an outage
    previous: bytes | None = None  # the payload of the round before, if the two rounds share this frame


class Window(NamedTuple):
    """When a fault holds: from a round and a time, for some rounds or seconds, or else for good."""

    at_round: int = 0
    at_s: float = 0.0
    rounds: int | None = None
    seconds: float | None = None


class Fault(NamedTuple):
    """One agent's part in a fault on its outgoing links, or in its own conduct."""

    id: int
    kind: str
    window: Window
    links: dict[str, list[float]]
    belief: bytes = b""
    opened: list[int | float] | None = None  # time and round, if an earlier incarnation saw it open


class Neighbour(NamedTuple):
    name: str
    speaks: bool
    listens: bool
    weight: float  # only under weights = "file"
    pace: float  # scales the weight, where the agent ticks faster than it can be answered
    link_key: int  # seeds the rounds in which a changing link is on
    public_key: bytes
    first_round: int  # above 0 if it joins at a set round
    absent: bool  # gone, or joining at some time, so not worth waiting for


class Model(NamedTuple):
    family: str
    known: dict[str, Any]
    options: dict[str, Any]
    hypotheses: list[list[float]] | None
    grid: list[list[float]] | None  # low, high and points of each axis


class Timing(NamedTuple):
    free: bool
    tick_s: float
    patience_s: float
    heartbeat_s: float
    resend_s: float
    report_s: float
    settle_s: float  # a free run whose rule settles ends once nothing has changed for this long
    window_rounds: int


class Schedule(NamedTuple):
    """The rounds to record: the multiples of `every`, and some more."""

    every: int
    extra: list[int]
    psi: bool


class Spawn(NamedTuple):
    """All that an agent is ever told, apart from its observations and its neighbours' addresses."""

    agent: str
    incarnation: int
    run: int
    seed: int
    rounds: int
    first_round: int
    model: Model
    prior: bytes
    rule: str
    rule_options: dict[str, Any]
    network_size: int | None
    weights: str
    own_weight: float
    link_uptime: float
    neighbours: list[Neighbour]
    partners: list[str]  # neighbours who must be a round ahead before the agent ends a round
    pair_parity: int  # of this parity; theirs is the other
    timing: Timing
    schedule: Schedule
    faults: list[Fault]
    halts: list[int]  # rounds before which to stand still, to be killed or paused
    marks: list[int]  # rounds whose start is reported at once
    checkpoints: str  # "never", "sometimes" or "always"
    restart: str  # "", "checkpoint" or "empty"
    secret_key: bytes


class Connect(NamedTuple):
    agent: str
    addresses: dict[str, str]


class Start(NamedTuple):
    agent: str
    epoch_s: float  # the run's time when sent; the host turns it into the run's start on its own clock


class Observations(NamedTuple):
    agent: str
    first_round: int
    values: bytes
    slots: list[int]  # the number of readings in each round; empty if each has one


class Refetch(NamedTuple):
    """The observations not yet used are out of date."""

    agent: str


class Inject(NamedTuple):
    agent: str
    faults: list[Fault]
    lifted: list[int]


class Release(NamedTuple):
    agent: str
    round: int


class Finish(NamedTuple):
    """Stop sending and report. The second one, once all have stopped, collects the final message counts."""

    agent: str


class Signal(NamedTuple):
    agent: str
    name: str  # SIGKILL, SIGSTOP or SIGCONT


class Listening(NamedTuple):
    agent: str
    incarnation: int
    pid: int
    local_address: str
    port: int


class Linked(NamedTuple):
    agent: str
    incarnation: int


class Need(NamedTuple):
    agent: str
    incarnation: int
    first_round: int


class Report(NamedTuple):
    agent: str
    incarnation: int
    phase: str  # running, halted, done, stopped or closed
    time_s: float
    rounds: int
    observations: int
    observations_lost: int
    belief: bytes
    changed_s: float
    recorded_rounds: list[int]
    recorded_times_s: list[float]
    snapshots: bytes
    counts: dict[str, int | float]
    events: list[dict[str, Any]]


class Failed(NamedTuple):
    agent: str
    incarnation: int
    reason: str


class Exited(NamedTuple):
    agent: str
    incarnation: int
    code: int


class Hello(NamedTuple):
    """A host's first message."""

    name: str
    release: str
    place: int | None  # among the hosts
    agents: list[str]
    advertise: str
    has_observations: bool


class Welcome(NamedTuple):
    agents: list[str]
    rounds: int
    model: Model
    code: dict[str, str]  # the SHA-256 of each user's file that the host must have, by name
    observations: dict[str, Any]  # how to read the host's own file, if it has one


class Goodbye(NamedTuple):
    refusal: str  # empty when the run has ended, or else why either end will not go on


Command = Spawn | Connect | Start | Observations | Refetch | Inject | Release | Finish | Signal
Notice = Listening | Linked | Need | Report | Failed | Exited
Message = Command | Notice | Hello | Welcome | Goodbye
