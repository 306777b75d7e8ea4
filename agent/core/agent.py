"""The agent's core. A driver feeds it through `step`, and carries out the effects that come back.

An error in a rule or a likelihood is raised to the driver. A neighbour's bad message is counted and dropped.
"""

from bisect import bisect_right
from collections.abc import Sequence
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple, assert_never

import numpy as np
from msgspec import Struct

from beliefwire.agent import plugins
from beliefwire.agent.arrays import columns
from beliefwire.agent.beliefs import Belief, build_belief
from beliefwire.agent.core.coded import CodedRounds
from beliefwire.agent.core.free import FreeRunning
from beliefwire.agent.core.injector import FaultInjector, Send
from beliefwire.agent.core.lockstep import Lockstep
from beliefwire.agent.core.neighbours import HEARD, SUSPECTED, UP, Neighbours
from beliefwire.agent.core.reports import Reports
from beliefwire.agent.core.rounds import Stretch
from beliefwire.agent.core.sender import Sender
from beliefwire.agent.core.steady import SteadyRounds
from beliefwire.agent.filtering import make_learner
from beliefwire.agent.learner import tally_for
from beliefwire.agent.rules import Rule, find_rule, make_rule
from beliefwire.protocol import messages as m
from beliefwire.protocol.events import AgentEvent
from beliefwire.protocol.faults import Moment
from beliefwire.protocol.messages import Phase


class Timeout(NamedTuple):
    """The deadline has come. A driver also sends one first of all, to collect the request for observations."""

    was_paused: bool = False


class Unreadable:
    """The driver received something that is no message, or that came from the wrong key."""


Input = m.Frame | m.Status | m.AgentCommand | Timeout | Unreadable


class Effects(Struct, gc=False):
    """To be carried out in this order, so that a restarted agent never contradicts what it has sent."""

    checkpoint: dict[str, Any] | None
    sends: list[Send]
    notices: Sequence[m.Notice] = ()


class Trigger(Enum):
    START = auto()
    OUTAGE = auto()
    RELEASE = auto()
    LAST_ROUND = auto()
    FINISH = auto()
    SETTLED = auto()


TRANSITIONS = {
    (Phase.STARTING, Trigger.START): Phase.RUNNING,
    (Phase.RUNNING, Trigger.OUTAGE): Phase.AWAITING_OUTAGE,
    (Phase.AWAITING_OUTAGE, Trigger.RELEASE): Phase.RUNNING,
    (Phase.RUNNING, Trigger.LAST_ROUND): Phase.DONE,
    **dict.fromkeys([(phase, Trigger.FINISH) for phase in Phase], Phase.SETTLING),
    (Phase.SETTLING, Trigger.SETTLED): Phase.STOPPED,
    (Phase.STOPPED, Trigger.FINISH): Phase.CLOSED,
}
SETTLING_S = 5.0  # A neighbour that cannot be reached for this long at the end is left unsettled.
_RESTING = (Phase.STARTING, Phase.STOPPED, Phase.CLOSED)


class Agent:
    def __init__(self, spec: m.Spawn, checkpoint: dict[str, Any] | None = None, model: Belief | None = None) -> None:
        """`model` is that of the spec, if it has been built already."""
        self.spec, self._counts, model = spec, m.Counts(), model or build_belief(spec.model)
        prior = np.frombuffer(spec.prior)[None] if spec.prior else np.zeros((1, model.size))
        tally = tally_for([spec.origin], spec.traced) if find_rule(spec.rule).tallies else None
        self._learner = make_learner(model, prior, self._make_rule, tally)
        self._learner.last_round = spec.rounds
        self._reports = Reports(spec, self._counts)
        self._neighbours = Neighbours(spec, model.may_rule_out, self._counts, self._log)
        self._injector = FaultInjector(spec, self._counts)
        self._sender = Sender(spec, self._injector, self._counts)
        self._policy = FreeRunning(spec) if spec.timing.free else Lockstep(spec, self._neighbours, self._sender)
        rounds = CodedRounds if spec.codec else SteadyRounds
        self._rounds = rounds(spec, self._learner, self._neighbours, self._policy, self._sender, self._reports)

        self.phase, self._is_working = Phase.STARTING, False
        self._milestone = 0  # the next round whose start needs more than the usual
        self._passed = 0, 0  # how many of the spec's outage rounds, and of its report rounds
        self._heartbeat_s, self._round_at_heartbeat = inf, 0
        self._armed_s = -inf  # the policy's time from which the deadline was last worked out
        self._chores_slack_s = min(spec.timing.heartbeat_s, spec.timing.report_s) / 3
        self._settling_until_s = inf
        self._always_saves = spec.checkpoints == "always"
        self._steady: Stretch | None = None
        self.deadline_s = inf  # The driver sends a `Timeout` at this time,
        self.slack_s = 0.0  # or at most this much later.
        self._restore(checkpoint)

    def step(self, message: Input, now_s: float) -> Effects | None:
        """Take one input. Returns what is to be done about it, if anything."""
        if self._steady:
            try:
                sends = self._steady.send((message, now_s))
                return Effects(None, sends) if sends else None
            except StopIteration:
                self._steady = None
        if type(message) is m.Frame:
            neighbour = self._neighbours.admit(message, now_s)
            may_go_on = neighbour and self._policy.keep(neighbour, message, self._rounds.round, now_s)
            if not (may_go_on or self._reports.is_due):
                return None
        else:
            self._armed_s = -inf
            self._sender.release()
            self._handle(message, now_s)  # type: ignore[arg-type]
        while self._is_working and self._rounds.work(self._milestone, now_s):
            self._reach_milestone(now_s)
        if self.spec.publishes:
            self._reports.publish(self._rounds.round - 1, self._learner.parameters)
        if self._policy.wake_s != self._armed_s or self._injector.delayed:
            self._set_deadline()
        sends, self._sender.outbox = self._sender.outbox, []
        if self._reports.is_due or self._reports.requests:
            self._sender.traffic.add_up()
            notices = self._reports.take(
                now_s, self._rounds.round, self.phase, self._rounds.describe(self.phase is Phase.CLOSED)
            )
            return Effects(None if self.spec.checkpoints == "never" else self._checkpoint(), sends, notices)
        if not sends:
            return None
        if self._always_saves:
            return Effects(self._checkpoint(), sends)
        if (
            not self._policy.must_ask_to_begin
            and self._is_working
            and self._injector.is_idle
            and not self.spec.publishes
        ):
            self._steady = self._rounds.steady(self._milestone)
        return Effects(None, sends)

    def blame(self, error: Exception) -> m.Failed:
        reason = f"in round {self._rounds.round}: {plugins.explain(error)}"
        return m.Failed(self.spec.agent, self.spec.incarnation, reason)

    def _handle(self, message: m.Status | m.AgentCommand | Timeout | Unreadable, now_s: float) -> None:
        rounds = self._rounds
        match message:
            case Timeout():
                self._on_timeout(message, now_s)
            case m.Status():
                self._take_status(message, now_s)
            case m.Observations():
                rounds.observations.add(message)
            case m.Start():
                self._start(now_s)
            case m.Connect():
                for name in message.addresses if self.phase not in _RESTING else ():
                    self._sender.send_status(self._neighbours.by_name[name], rounds.round, True, now_s)
            case m.Refetch():
                rounds.observations.seek(rounds.round, rounds.observations.count_before(rounds.round))
            case m.Inject():
                self._injector.add(message.faults)
                self._refresh_faults(now_s, message.lifted)
            case m.Release():
                if message.round == rounds.round:
                    self._move(Trigger.RELEASE)
            case m.Hold():
                self._move(Trigger.OUTAGE)
                self._reports.is_due = True
            case m.Until():
                self.spec.rounds = self._learner.last_round = rounds.observations.last_round = message.round
                self._milestone = 0
            case m.Finish():
                self._finish(message.gone, now_s)
            case Unreadable():
                self._counts.rejected += 1
            case _:
                assert_never(message)

    def _move(self, trigger: Trigger) -> None:
        """A trigger that the table does not list for this phase is a late or repeated one, and changes nothing."""
        if phase := TRANSITIONS.get((self.phase, trigger)):
            self.phase, self._armed_s = phase, -inf
            self._is_working = phase is Phase.RUNNING or (phase is Phase.DONE and self._policy.relays)
            self._reports.is_due |= phase not in (Phase.RUNNING, Phase.SETTLING)

    def _start(self, now_s: float) -> None:
        self._move(Trigger.START)
        self._heartbeat_s = now_s + self.spec.timing.heartbeat_s
        self._counts.delay_s = 0.0  # Frames that came before the run's clock was known have no true delay.
        self._reports.on_timer(now_s, None)
        self._rounds.start(now_s)
        for neighbour in self._neighbours.all if self.spec.incarnation else ():
            self._sender.send_status(neighbour, self._rounds.round, True, now_s)
            self._sender.resend(neighbour, now_s)

    def _finish(self, gone: list[str], now_s: float) -> None:
        self._move(Trigger.FINISH)
        self._injector.close()
        self._sender.is_closing = self._neighbours.is_closing = True
        self._settling_until_s, ledger = now_s + SETTLING_S, self._rounds.ledger
        if ledger and self.phase is Phase.CLOSED:
            self._rounds.close_books()
        elif ledger:
            self._neighbours.close_links(gone)
            self._heartbeat(now_s)
        self._stop_if_settled(now_s)

    def _stop_if_settled(self, now_s: float) -> None:
        if self.phase is Phase.SETTLING:
            is_open = self._rounds.ledger and any(neighbour.link is HEARD for neighbour in self._neighbours.all)
            if not is_open or now_s > self._settling_until_s:
                self._move(Trigger.SETTLED)

    def _reach_milestone(self, now_s: float) -> None:
        """Do what is planned for the start of this round, and find the next round that has something."""
        spec, round_ = self.spec, self._rounds.round
        self._sender.release()
        self._rounds.erase_if_due()
        self._refresh_faults(now_s)
        passed = outages, reports = bisect_right(spec.outage_rounds, round_), bisect_right(spec.report_rounds, round_)
        self._reports.is_due |= reports > self._passed[1]
        if round_ > spec.rounds and self.phase is Phase.RUNNING:
            self._move(Trigger.LAST_ROUND)
            if self._policy.relays:
                self._learner.rule.relay()
        elif outages > self._passed[0]:
            self._move(Trigger.OUTAGE)
        upcoming = [*spec.outage_rounds[outages : outages + 1], *spec.report_rounds[reports : reports + 1]]
        upcoming += [spec.rounds + 1, self._injector.next_change.round, round_ + self._rounds.is_erasing]
        self._passed, self._milestone = passed, min(later for later in upcoming if later > round_)

    def _refresh_faults(self, now_s: float, lifted: Sequence[int] = ()) -> None:
        for event in self._injector.refresh(Moment(now_s, self._rounds.round), lifted):
            self._log(event, now_s)
        misconduct = self._injector.misconduct
        self._learner.misbehave({0: misconduct} if misconduct else {})
        self._milestone, self._armed_s = min(self._milestone, self._injector.next_change.round), -inf

    def _take_status(self, status: m.Status, now_s: float) -> None:
        if self.phase is Phase.STARTING or (neighbour := self._neighbours.admit(status, now_s)) is None:
            return
        changed = self._neighbours.take_status(neighbour, status, self._rounds.first_unsent, now_s)
        if status.asks and not self._sender.is_closing:
            self._sender.resend(neighbour, now_s)
        # Statuses that piled up during a pause get one answer between them, since each answer carries a statement.
        if changed or (status.asks and status.link is not SUSPECTED):
            self._sender.send_status(neighbour, self._rounds.round, changed and neighbour.link is not UP, now_s)
        self._stop_if_settled(now_s)

    def _set_deadline(self) -> None:
        """Heartbeats and reports may be somewhat late, so that the driver need not set its timeout each round."""
        self._armed_s = self._policy.wake_s
        wake_s, fault_s = self._armed_s if self._is_working else inf, self._injector.deadline_s
        chores_s = min(self._heartbeat_s, self._reports.timer_s)
        self.deadline_s = inf if self.phase in _RESTING else min(wake_s, fault_s, chores_s)
        latest_s = min(wake_s + self._policy.slack_s, fault_s, chores_s + self._chores_slack_s)
        self.slack_s = 0.0 if self.deadline_s == inf else latest_s - self.deadline_s

    def _on_timeout(self, timeout: Timeout, now_s: float) -> None:
        if self.phase in _RESTING:
            return
        self._counts.add_timer(0.0 if timeout.was_paused else max(0.0, now_s - self.deadline_s - self.slack_s))
        if now_s >= self._injector.next_change.time_s:
            self._refresh_faults(now_s)
        self._sender.outbox += self._injector.release(now_s)
        if self._is_working and now_s >= (self._heartbeat_s if self._policy.wake_s == inf else self._policy.wake_s):
            self._policy.on_timer(self._rounds.round, now_s)
        if now_s >= self._heartbeat_s:
            self._heartbeat(now_s)
            self._stop_if_settled(now_s)
        if now_s + self.slack_s >= self._reports.timer_s:
            self._reports.on_timer(now_s, self._rounds.round)

    def _heartbeat(self, now_s: float) -> None:
        """Frames show that the agent is alive, so a status goes only to the neighbours that may not be getting any."""
        round_, self._heartbeat_s = self._rounds.round, now_s + self.spec.timing.heartbeat_s
        is_stuck, self._round_at_heartbeat = round_ == self._round_at_heartbeat, round_
        if is_stuck:
            self._rounds.check_range()
        if self.phase is not Phase.SETTLING:
            self._neighbours.count_silence(round_, now_s)
        links = self._neighbours.in_use
        told = set() if is_stuck or links.end <= round_ + 1 else set(links.listeners)
        for neighbour in self._neighbours.all:
            if neighbour.name not in told or neighbour.link is not UP:
                self._sender.send_status(neighbour, round_, neighbour.link is not UP, now_s)
            # Silence is excused during a cut, so a neighbour that lacks an earlier frame and cannot ask would be stuck.
            if is_stuck and neighbour.cut_end(round_) > round_:
                self._sender.resend(neighbour, now_s)

    def _make_rule(self) -> Rule:
        spec = self.spec
        degree = columns([sum(neighbour.outward is not None for neighbour in spec.neighbours)])
        facts = {key: getattr(spec, key) for key in ("network_size", "origins", "incarnation")}
        facts["stream_keys"] = np.array([spec.stream_keys], np.uint64)
        return make_rule(
            spec.rule, spec.rule_options, agents=[spec.agent], degree=degree, origin=np.array([spec.origin]), **facts
        )

    def _log(self, event: AgentEvent, now_s: float) -> None:
        self._reports.log(event, now_s, self._rounds.round)

    def _checkpoint(self) -> dict[str, Any]:
        links = {"links": self._neighbours.checkpoint(), "frames": self._sender.checkpoint()}
        return self._rounds.checkpoint() | links | {"is_current": self._always_saves}

    def _restore(self, state: dict[str, Any] | None) -> None:
        """An agent whose checkpoint is missing or older than its last message has to agree on its links anew."""
        if state:
            self._rounds.restore(state, empty=self.spec.restart == "empty")
            self._neighbours.restore(state["links"])
            self._sender.restore(state["frames"])
        if self.spec.restart and not (state and state["is_current"]):
            self._neighbours.renew_links()
        self._rounds.observations.seek(self._rounds.round, state["observations"] if state else 0)
