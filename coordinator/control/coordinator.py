"""The coordinator without I/O: notices and the time go in; commands, events and one deadline come out.

It launches the agents, hands out observations, brings about planned outages and gathers reports. No command that it
gives depends on a belief, and no agent waits for it to start a round.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.control.agents import GONE, Member
from beliefwire.coordinator.control.outages import Outages
from beliefwire.coordinator.control.snapshots import Gatherer, Rows
from beliefwire.coordinator.control.specs import AgentSpecs
from beliefwire.protocol import messages as m

WATCH_S = 0.5
LINKING_S = 60.0  # of no progress, before a start-up is given up

Locate = Callable[[str, m.Listening], str]  # the address at which the named agent reaches another


class Coordinator:
    def __init__(self, specs: AgentSpecs, locate: Locate, may_restart_anyone: bool = False) -> None:
        self.plan = plan = specs.plan
        self._specs, self._locate, self._may_restart_anyone = specs, locate, may_restart_anyone
        self.members = {name: Member(index, name) for index, name in enumerate(plan.network.names)}
        self.roster = list(self.members.values())
        self.outages = Outages(self, [outage for effects in plan.faults for outage in effects.outages])
        self._gatherer = Gatherer(plan, specs.schedule)
        self.timing = timing = specs.timing
        self._silence_s = max(10.0, 2 * timing.patience_s, 6 * timing.report_s)

        self.commands: list[m.Command] = []
        self.events: list[dict[str, Any]] = []
        self.stage = "starting"  # then running, stopped, closed and over
        self.failure = ""
        self.degraded = False
        self.furthest_round = 0  # the most that any agent has finished
        self.epoch_s = self.ended_s = 0.0  # on the engine's clock
        self.now_s = 0.0  # on the run's
        self._awaited: set[Member] = set()
        self._last_at_work = self.roster[0]
        self._incarnations = 0
        self._closed = False
        self._watch_s = self._stalled_s = 0.0

    @property
    def deadline(self) -> float:
        return min(self._watch_s, self.epoch_s + self.outages.deadline_s if self.stage == "running" else inf)

    # Events

    def launch(self, clock_s: float) -> None:
        self._watch_s = clock_s + WATCH_S
        self._awaited = {member for member in self.roster if not self.outages.joins_late(member)}
        for member in self.roster:
            if member in self._awaited:
                self.spawn(member, first=True)
        self._move_on(clock_s)

    def notice(self, notice: m.Notice, clock_s: float) -> None:
        member = self.members.get(notice.agent)
        if member is None or notice.incarnation != member.incarnation or self.stage == "over" or self._closed:
            return
        self.set_time(clock_s)
        member.quiet_s = self._stalled_s = 0.0
        match notice:
            case m.Report():
                self._take_report(member, notice)
            case m.Need() if self.plan.source and 1 <= notice.first_round <= self.plan.rounds:
                self.commands.append(self.plan.source.batch(member.index, notice.first_round))
            case m.Listening():
                self._take_address(member, notice)
            case m.Linked() if self.stage == "starting":
                self._awaited.discard(member)
            case m.Exited():
                self._take_exit(member, notice.code)
            case m.Failed():
                self.fail(f"agent {member.name!r} failed {notice.reason}")
        if self.stage == "running":
            self.outages.review(member)
        self._move_on(clock_s)

    def on_timer(self, clock_s: float) -> None:
        self.set_time(clock_s)
        if clock_s >= self._watch_s:
            self._watch_s = clock_s + WATCH_S
            self._watch()
        if self.stage == "running":
            self.outages.review_all()
        self._move_on(clock_s)

    def relink(self, names: list[str]) -> None:
        """These agents' host has a new connection or address, so their links to other hosts are rebuilt."""
        for member in (self.members[name] for name in names):
            if member.listening and self.stage == "running":
                self._introduce(member)

    def replace_host(self, names: list[str]) -> None:
        """These agents' host died and another has taken its place."""
        for member in (self.members[name] for name in names):
            if member.state not in ("absent", "down", "crashed"):
                self._take_exit(member, None)
            if member.state == "lost" and self.stage == "running":
                self.spawn(member, restart="checkpoint")

    def close(self, clock_s: float) -> None:
        """The engine is about to stop the agents, whose exits are then no news."""
        self._closed, self.ended_s = True, self.ended_s or clock_s

    def fail(self, reason: str) -> None:
        self.failure, self.stage = self.failure or reason, "over"
        self.log("failed", reason=reason)

    # Effects

    def log(self, event: str, member: Member | None = None, **details: Any) -> None:
        about = {"agent": member.name} if member else {}
        round_ = min(self.furthest_round + 1, self.plan.rounds)
        self.events.append({"time_s": self.now_s, "event": event, **about, "round": round_, **details})

    def take_rows(self) -> Rows | None:
        """The recorded rounds that no living agent has yet to report."""
        waited_for = (member for member in self.roster if member.state not in (*GONE, "absent"))
        reported = (member.rounds if member.report else member.first_round - 2 for member in waited_for)
        return self._gatherer.take(min(min(reported, default=self.furthest_round), self.plan.rounds - 1))

    def last_psi(self) -> Array:
        return self._gatherer.last_psi()

    def spawn(self, member: Member, restart: str = "", first: bool = False) -> None:
        if not first:
            self._incarnations += 1
            member.incarnation = self._incarnations  # higher than any before it in the run, which `exact` relies on
            member.restarts += bool(restart)
        member.state, member.phase, member.listening, member.quiet_s = "starting", "", None, 0.0
        neighbours = [self.roster[index] for index in self.plan.network.neighbours[member.index]]
        absent = {other.index for other in neighbours if other.state in GONE or self.outages.joins_by_time(other)}
        spec = self._specs.spawn(member.index, self.outages.join_rounds, absent)
        parts = (effects.parts.get(member.index) for effects in self.plan.faults)
        paced = self._may_restart_anyone and spec.timing.tick_s > 0
        will_restart = bool(restart) or self.outages.will_restart(member)
        self.commands.append(
            spec._replace(
                incarnation=member.incarnation,
                first_round=member.first_round,
                faults=[
                    part._replace(opened=member.opened.get(part.id))
                    for part in parts
                    if part and part.id not in member.ended
                ],
                halts=self.outages.halts(member),
                marks=self.outages.marks,
                checkpoints="always" if will_restart or paced else "sometimes" if self._may_restart_anyone else "never",
                restart=restart,
            )
        )

    # Notices

    def set_time(self, clock_s: float) -> None:
        self.now_s = 0.0 if self.stage == "starting" else clock_s - self.epoch_s

    def _take_address(self, member: Member, listening: m.Listening) -> None:
        member.listening, member.pid = listening, listening.pid
        if self.stage == "starting":
            self.log("start", member, pid=member.pid)
            self._awaited.discard(member)
        elif member.state in ("starting", "lost"):
            member.state = "running"
            fault = {"fault": member.outage.fault} if member.outage else {}
            self.log("restart" if member.restarts else "join", member, pid=member.pid, **fault)
            member.outage = None
            self._introduce(member)
            self.commands.append(m.Start(member.name, self.now_s))

    def _addresses(self, member: Member) -> dict[str, str]:
        neighbours = (self.roster[index] for index in self.plan.network.neighbours[member.index])
        return {other.name: self._locate(member.name, other.listening) for other in neighbours if other.listening}

    def _introduce(self, member: Member) -> None:
        assert member.listening
        addresses = self._addresses(member)
        self.commands.append(m.Connect(member.name, addresses))
        self.commands += [m.Connect(name, {member.name: self._locate(name, member.listening)}) for name in addresses]

    def _take_report(self, member: Member, report: m.Report) -> None:
        if len(report.belief) != 8 * self.plan.belief.size or not self._gatherer.add(member.index, report):
            return
        if member.state == "lost" and member.listening and self.stage == "running":
            member.state = "running"
            self.log("found", member)
        if report.phase == "done" and member.phase != "done":
            member.done_s = report.time_s
        member.report, member.phase, member.rounds = report, report.phase, report.rounds
        member.counts[report.incarnation] = report.counts
        self.furthest_round = max(self.furthest_round, report.rounds)
        for event in report.events:
            self.events.append({"time_s": 0.0, "event": "", "agent": member.name, **event})
            if event.get("event") == "began":
                member.opened[event["fault"]] = [event["time_s"], event["round"]]
            elif event.get("event") == "ended":
                member.ended.add(event["fault"])
        if report.phase == self.stage:
            self._awaited.discard(member)

    def _take_exit(self, member: Member, code: int | None) -> None:
        member.listening = None
        self._awaited.discard(member)
        if self.stage == "starting":
            self.fail(f"agent {member.name!r} died while starting (exit status {code}); its log may say why")
        elif member.state == "dying":
            self.outages.has_died(member)
        elif member.state != "crashed" and self.stage == "running":
            self.degraded = True
            self._lose(member, "its host was replaced" if code is None else f"it exited with status {code}")

    def _lose(self, member: Member, cause: str) -> None:
        if member.state != "lost":
            self.log("lost", member, cause=cause, pid=member.pid)
        member.state, member.outage = "lost", None

    # Time

    def _watch(self) -> None:
        """Silence is counted in looks, so that a coordinator that was itself suspended blames nobody."""
        self._stalled_s += WATCH_S
        if self.stage == "starting":
            if self._stalled_s > LINKING_S:
                names = ", ".join(sorted(member.name for member in self._awaited)[:8])
                self.fail(f"these agents could not start or reach their neighbours (is a port blocked?): {names}")
            return
        for member in self.roster:
            if member.state in ("starting", "running", "dying") and (
                self.stage == "running" or member in self._awaited
            ):
                member.quiet_s += WATCH_S
                if member.quiet_s > self._silence_s:
                    self._awaited.discard(member)
                    if self.stage == "running":
                        self._lose(member, f"nothing was heard from it for {self._silence_s:g} s")

    def _move_on(self, clock_s: float) -> None:
        """Enter the next stage if the present one is complete."""
        if self._awaited or self.stage == "over":
            return
        starting = self.roster if self.stage == "starting" else []
        living = [member for member in starting if member.state in ("starting", "running")]
        if self.stage == "starting" and not all(member.linked for member in living):
            for member in living:
                member.linked = True
                self.commands.append(m.Connect(member.name, self._addresses(member)))
            self._awaited = set(living)
        elif self.stage == "starting":
            self.stage, self.epoch_s = "running", clock_s
            for member in living:
                member.state = "running"
                self.commands.append(m.Start(member.name, 0.0))
            self.outages.review_all()
        elif self.stage != "running" or self._work_is_done():
            if self.stage == "running":
                self.ended_s = clock_s
            self.stage = {"running": "stopped", "stopped": "closed", "closed": "over"}[self.stage]
            if self.stage != "over":
                self._awaited = {member for member in self.roster if member.state == "running"}
                self.commands += [m.Finish(member.name) for member in self.roster if member in self._awaited]
                self._move_on(clock_s)

    def _work_is_done(self) -> bool:
        if self.anyone_at_work() or self.outages.anyone_to_return():
            return False
        reports = [member.report for member in self.roster if member.state == "running" and member.report]
        if not (settle_s := self.timing.settle_s) or not reports:
            return True
        waited_s = self.now_s - max(member.done_s for member in self.roster)
        quiet_s = min(report.time_s for report in reports) - max(report.changed_s for report in reports)
        return quiet_s >= settle_s or waited_s > self._silence_s + len(self.roster) * settle_s

    def anyone_at_work(self) -> bool:
        if not self._last_at_work.at_work:  # remembering one keeps this from being a search on every report
            self._last_at_work = next(
                (member for member in reversed(self.roster) if member.at_work), self._last_at_work
            )
        return self._last_at_work.at_work
