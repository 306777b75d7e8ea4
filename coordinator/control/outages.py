"""Planned crashes, pauses and late joins: when each begins, and when the agent comes back.

An outage set for a round begins when the agent, told to halt there, says that it has. One that falls due while the
agent is away waits until it is back.
"""

from math import inf
from typing import TYPE_CHECKING

from beliefwire.coordinator.control.agents import Member
from beliefwire.coordinator.plan.faults import Outage
from beliefwire.protocol import messages as m

if TYPE_CHECKING:
    from beliefwire.coordinator.control.coordinator import Coordinator

ROUNDING_S = 1e-9


class Outages:
    def __init__(self, core: "Coordinator", outages: list[Outage]) -> None:
        self._core = core
        self._involved: dict[Member, None] = {}  # in a fixed order, so that a simulated run repeats
        self.join_rounds: dict[int, int] = {}
        self.deadline_s = inf
        self._deadline_round: float = inf
        marks = set()
        for outage in outages:
            member, window = core.roster[outage.agent], outage.window
            self._involved[member] = None
            if outage.kind != "join":
                member.pending.append(outage)
                marks.add(window.at_round + window.rounds if window.at_round and window.rounds else 0)
                continue
            member.outage, member.back_s, member.back_round = outage, window.at_s or inf, window.at_round or inf
            if window.at_round:
                member.first_round = self.join_rounds[member.index] = window.at_round
                marks.add(window.at_round)
        self.marks = sorted(marks - {0})

    def joins_late(self, member: Member) -> bool:
        return member.state == "absent" and member.outage is not None

    def joins_by_time(self, member: Member) -> bool:
        return self.joins_late(member) and member.index not in self.join_rounds

    def halts(self, member: Member) -> list[int]:
        return [outage.window.at_round for outage in member.pending if outage.window.at_round]

    def will_restart(self, member: Member) -> bool:
        return any(outage.kind == "crash" and _ends(outage) for outage in member.pending)

    def anyone_to_return(self) -> bool:
        return any(member.state in ("down", "paused", "absent") for member in self._involved)

    def review(self, member: Member) -> None:
        """After news of one agent."""
        core = self._core
        if member in self._involved:
            self._review(member)
        if self._deadline_round < inf and (
            core.furthest_round + 1 >= self._deadline_round or not core.anyone_at_work()
        ):
            self.review_all()

    def review_all(self) -> None:
        self.deadline_s = self._deadline_round = inf
        for member in self._involved:
            self._review(member)

    def add(self, outage: Outage) -> None:
        member = self._core.roster[outage.agent]
        self._involved[member] = None
        member.pending.append(outage)
        self._review(member)

    def _begin(self, member: Member, outage: Outage) -> None:
        core, window = self._core, outage.window
        member.outage, member.away_since_s = outage, core.now_s
        member.back_s = inf if window.seconds is None else core.now_s + window.seconds
        member.back_round = (
            inf if window.rounds is None else (window.at_round or core.furthest_round + 1) + window.rounds
        )
        if outage.kind == "crash":
            member.state = "dying"
            core.commands.append(m.Signal(member.name, "SIGKILL"))
        else:
            member.state = "paused" if _ends(outage) else "crashed"
            core.commands.append(m.Signal(member.name, "SIGSTOP"))
            core.log("pause", member, fault=outage.fault, round=window.at_round or member.rounds + 1, pid=member.pid)

    def has_died(self, member: Member) -> None:
        assert member.outage
        member.state = "down" if _ends(member.outage) else "crashed"
        round_ = member.outage.window.at_round or min(member.rounds + 1, self._core.plan.rounds)
        self._core.log("crash", member, fault=member.outage.fault, round=round_, pid=member.pid)

    def end(self, member: Member) -> None:
        core, outage = self._core, member.outage
        if outage and outage.kind == "pause" and member.listening:
            member.state, member.outage, member.quiet_s = "running", None, 0.0
            core.commands.append(m.Signal(member.name, "SIGCONT"))
            core.log("resume", member, fault=outage.fault)
        elif member.state == "absent":
            if self.join_rounds.pop(member.index, None) is None:
                member.first_round = core.furthest_round + 1
            core.spawn(member)
        else:
            core.spawn(member, restart=(outage and outage.restart) or "checkpoint")

    def _review(self, member: Member) -> None:
        core = self._core
        if member.state in ("down", "paused", "absent"):
            # A round that nobody is left to reach has come as near as it ever will.
            round_came = member.back_round < inf and (
                core.furthest_round + 1 >= member.back_round or not core.anyone_at_work()
            )
            if round_came or core.now_s + ROUNDING_S >= member.back_s:
                self.end(member)
        if member.state == "running":
            if due := next((outage for outage in member.pending if self._is_due(outage, member)), None):
                member.pending.remove(due)
                self._begin(member, due)
            elif member.phase == "halted":
                member.phase = "running"
                core.commands.append(m.Release(member.name, member.rounds + 1))
        if member.state == "running":
            self.deadline_s = min([self.deadline_s, *(o.window.at_s for o in member.pending if not o.window.at_round)])
        elif member.state in ("down", "paused", "absent"):
            self.deadline_s = min(self.deadline_s, member.back_s)
            self._deadline_round = min(self._deadline_round, member.back_round)

    def _is_due(self, outage: Outage, member: Member) -> bool:
        if outage.window.at_round:
            return member.phase == "halted" and outage.window.at_round <= member.rounds + 1
        return outage.window.at_s <= self._core.now_s + ROUNDING_S


def _ends(outage: Outage) -> bool:
    return outage.window.seconds is not None or outage.window.rounds is not None
