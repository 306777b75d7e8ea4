"""What goes into a run's event log."""

import re
from typing import Any

from msgspec import Struct, convert, to_builtins

from beliefwire.protocol.faults import Outage, kinds_of


class Event(Struct, tag=True, kw_only=True, omit_defaults=True):
    time_s: float = -1.0  # Whoever logs the event sets its time, and its round if it has none.
    round: int = 0  # One more than the run has means after the last.
    agent: str = ""

    def record(self) -> dict[str, Any]:
        """As a line of events.jsonl, where `event` is the type's name unless the event has its own."""
        fields = to_builtins(self)
        return {"event": re.sub(r"\B([A-Z])", r"-\1", fields.pop("type")).lower(), **fields}


class Began(Event):
    kind: str
    fault: int
    links: dict[str, list[float]]


class Ended(Event):
    kind: str
    fault: int


class GaveUp(Event):
    neighbour: str


class HeardAgain(Event):
    neighbour: str
    incarnation: int


class CutOff(Event):
    """The link broke for another reason than this agent's own time-out."""

    neighbour: str


class Relinked(Event):
    neighbour: str
    since: int  # the round from which lockstep uses the link again


AgentEvent = Began | Ended | GaveUp | HeardAgain | CutOff | Relinked


class Start(Event):
    pid: int | None


class OutageBegan(Event):
    event: str  # crash or pause
    fault: int
    pid: int | None
    for_good: bool = False


class OutageEnded(Event):
    event: str  # restart, resume or join
    pid: int | None
    fault: int | None = None  # None after a death that nobody planned


class Lost(Event):
    cause: str
    pid: int | None


class Found(Event):
    pass


class Failed(Event):
    reason: str


class Truth(Event):
    truth: Any


class HostReconnected(Event):
    host: str


class HostReplaced(Event):
    host: str


def from_record(record: dict[str, Any]) -> Event:
    """The event behind a line of events.jsonl."""
    kinds = {kind.__name__: kind for kind in Event.__subclasses__()}
    for name, outage in kinds_of(Outage).items():
        kinds[name.title()] = OutageBegan
        kinds[outage.ends_as.title()] = OutageEnded  # This comes second, since a join's end has the join's own name.
    return convert(record, kinds[record["event"].title().replace("-", "")])
