"""What the coordinator knows of each agent."""

from collections import Counter
from dataclasses import dataclass, field

from beliefwire.coordinator.plan.faults import Outage
from beliefwire.protocol.messages import Listening, Report

GONE = ("crashed", "lost")


@dataclass(eq=False)
class Member:
    """Its state goes from absent (yet to join) through starting to running. From there:

    paused   frozen, as planned
    dying    SIGKILL is on its way
    down     killed, and due to be restarted
    crashed  gone for good, as planned
    lost     dead or unreachable, and nobody planned it
    """

    index: int
    name: str
    state: str = "absent"
    phase: str = ""  # as its latest report has it
    incarnation: int = 0
    restarts: int = 0
    listening: Listening | None = None  # of the living process
    pid: int | None = None
    linked: bool = False
    report: Report | None = None
    rounds: int = 0
    first_round: int = 1
    done_s: float = 0.0
    quiet_s: float = 0.0
    counts: dict[int, dict[str, float]] = field(default_factory=dict)  # by incarnation
    opened: dict[int, list[float]] = field(default_factory=dict)  # time and round, by fault
    ended: set[int] = field(default_factory=set)
    pending: list[Outage] = field(default_factory=list)
    outage: Outage | None = None  # the one in progress
    away_since_s: float = 0.0
    back_s: float = 0.0  # when it ends,
    back_round: float = 0.0  # or once the network starts this round

    @property
    def at_work(self) -> bool:
        return self.state in ("starting", "dying") or (self.state == "running" and self.phase != "done")

    def totals(self) -> Counter[str]:
        totals = Counter[str]()
        for counts in self.counts.values():
            totals.update(counts)
        return totals
