"""A type for each kind of fault, and the window in which a fault holds."""

from dataclasses import dataclass, field
from math import inf
from typing import ClassVar, Final, Literal, NamedTuple, TypeVar

from msgspec import Struct

FOREVER: Final = 2**62  # a round that never comes
QUEUE_MESSAGES = 64  # A link with a bandwidth cap drops what would wait behind more than this.

Restart = Literal["checkpoint", "empty"]
DropCause = Literal["loss", "partition", "queue"]


class Moment(NamedTuple):
    time_s: float
    round: int

    def has_reached(self, other: "Moment") -> bool:
        """Whether either clock is there. The margin is for times that were added up in another order."""
        return self.time_s + 1e-9 >= other.time_s or self.round >= other.round


class Window(NamedTuple):
    """From a round or a time, for some rounds or seconds, or else for good."""

    at_round: int = 1  # 0 if it begins at a time
    at_s: float = 0.0
    rounds: int | None = None
    seconds: float | None = None

    @property
    def ends(self) -> bool:
        return self.rounds is not None or self.seconds is not None

    @property
    def is_in_rounds(self) -> bool:
        """Whether no clock has a part in it."""
        return self.at_round > 0 and self.seconds is None

    @property
    def start(self) -> Moment:
        return Moment(inf, self.at_round) if self.at_round else Moment(self.at_s, FOREVER)

    def end(self, began: Moment) -> Moment:
        return Moment(
            inf if self.seconds is None else began.time_s + self.seconds,
            FOREVER if self.rounds is None else (self.at_round or began.round) + self.rounds,
        )


class Fault(Struct, tag=str.lower, kw_only=True):
    number: int  # its place among the scenario's faults
    window: Window
    began: Moment | None = None

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


Kind = TypeVar("Kind", bound=Fault)


def kinds_of(base: type[Kind]) -> dict[str, type[Kind]]:
    """Every type below `base`, by its name in the event log."""
    found: dict[str, type[Kind]] = {}
    for kind in base.__subclasses__():
        found |= {kind.__name__.lower(): kind} | kinds_of(kind)
    return found


@dataclass(slots=True)
class LinkState:
    """What the faults on one outgoing link remember between messages."""

    sequence: int = 0  # of frames and statuses alike
    busy_until_s: float = 0.0
    in_burst: dict[int, bool] = field(default_factory=dict)  # by the number of the loss fault


class Transit(Struct, gc=False):
    """One message on one link, as each open fault leaves it."""

    link: LinkState
    now_s: float
    size_bytes: int
    delays_s: list[float]  # of each copy
    dropped_by: DropCause | None = None
    survival: float = 1.0  # the chance that it was not to be lost


class LinkFault(Fault):
    """One agent's part in a fault on its outgoing links."""

    links: dict[str, list[float]]  # the kind's numbers, by neighbour
    # The agent leaves these links out by itself, so no message meets the fault.
    known_cuts: frozenset[str] = frozenset()

    def apply(self, transit: Transit, numbers: list[float], draws: tuple[float, float]) -> None:
        """Act on one message. `draws` are uniform, and depend only on the seed, the link and the message's number."""
        raise TypeError(f"the link fault {self.kind!r} does not say what it does to a message")

    def cuts(self, neighbour: str) -> bool:
        """Whether nothing at all gets through to this neighbour."""
        return False

    def holds_up_s(self, neighbour: str, size_bytes: int) -> float:
        """About the longest that a message to this neighbour is held up."""
        return 0.0


class Loss(LinkFault):
    def apply(self, transit: Transit, numbers: list[float], draws: tuple[float, float]) -> None:
        """Gilbert's two-state channel, with a long-run loss of `rate` and bursts of mean length `burst`."""
        (rate, burst), lost_last = numbers, transit.link.in_burst.get(self.number)
        if burst <= 1 or lost_last is None or rate in (0, 1):
            lost = draws[0] < rate
        else:
            recovery = min(1 / burst, (1 - rate) / rate)
            lost = draws[0] >= recovery if lost_last else draws[0] < recovery * rate / (1 - rate)
        transit.link.in_burst[self.number] = lost
        transit.survival *= 1 - rate
        transit.dropped_by = transit.dropped_by or ("loss" if lost else None)

    def cuts(self, neighbour: str) -> bool:
        return self.links[neighbour][0] == 1


class Partition(LinkFault):
    def apply(self, transit: Transit, numbers: list[float], draws: tuple[float, float]) -> None:
        transit.dropped_by, transit.survival = "partition", 0.0

    def cuts(self, neighbour: str) -> bool:
        return True


class Duplicate(LinkFault):
    def apply(self, transit: Transit, numbers: list[float], draws: tuple[float, float]) -> None:
        if draws[0] < numbers[0]:
            transit.delays_s = transit.delays_s[:1] * 2


class Delay(LinkFault):
    def apply(self, transit: Transit, numbers: list[float], draws: tuple[float, float]) -> None:
        mean_s, jitter_s = numbers
        copies = zip(transit.delays_s, draws, strict=False)
        transit.delays_s = [delay_s + max(0.0, mean_s + jitter_s * (2 * draw - 1)) for delay_s, draw in copies]

    def holds_up_s(self, neighbour: str, size_bytes: int) -> float:
        return sum(self.links[neighbour])


class Bandwidth(LinkFault):
    def apply(self, transit: Transit, numbers: list[float], draws: tuple[float, float]) -> None:
        link, sending_s = transit.link, transit.size_bytes / numbers[0]
        if link.busy_until_s - transit.now_s > QUEUE_MESSAGES * sending_s:
            transit.dropped_by = transit.dropped_by or "queue"
        else:
            link.busy_until_s = max(transit.now_s, link.busy_until_s) + sending_s
            transit.delays_s = [delay_s + link.busy_until_s - transit.now_s for delay_s in transit.delays_s]

    def holds_up_s(self, neighbour: str, size_bytes: int) -> float:
        return 2 * size_bytes / self.links[neighbour][0]


class Misconduct(Fault):
    """An agent that tells its neighbours something other than what it has learned."""

    belief: bytes  # what it claims; empty for the belief that it holds when the fault begins
    learns: ClassVar[bool] = True

    def claim(self, held: bytes) -> bytes:
        """The belief that the agent passes off as its own while it holds `held`. Empty if it sends that one."""
        return self.belief


class Lying(Misconduct):
    pass


class Stubborn(Misconduct):
    learns = False


AgentFault = Loss | Partition | Duplicate | Delay | Bandwidth | Lying | Stubborn


class Outage(Fault):
    """One agent's absence, which the coordinator brings about by a signal.

    The event log calls its beginning `kind`, and its end `ends_as`.
    """

    agent: int
    restart: Restart = "checkpoint"
    signal: ClassVar[str] = "SIGKILL"
    keeps_process: ClassVar[bool] = False
    ends_as: ClassVar[str] = "restart"


class Crash(Outage):
    pass


class Pause(Outage):
    signal, keeps_process, ends_as = "SIGSTOP", True, "resume"


class Join(Outage):
    """The agent is absent from the start, so this outage has only an end."""

    ends_as = "join"
