"""What both timing modes share: one round, liveness, commands, reports and checkpoints.

A driver calls `receive`, `command` or `on_timer`, and then carries out the effects in this order: save `checkpoint()`
if the agent keeps any, send `outbox` to the neighbours, send `notices` to the host. Errors in a rule or a likelihood
propagate to the driver. A neighbour's bad frame is counted and dropped.
"""

from abc import ABC, abstractmethod
from math import inf
from typing import Any

import numpy as np
from msgspec.structs import replace

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, columns
from beliefwire.agent.beliefs import build_belief
from beliefwire.agent.core.feed import Feed
from beliefwire.agent.core.journal import Journal
from beliefwire.agent.core.peers import NOT_YET_HEARD, Ear, Peer
from beliefwire.agent.core.voice import Speech, Voice
from beliefwire.agent.rules import Rule, start_rule
from beliefwire.agent.rules.checked import checked_steps
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import MAX_PAYLOAD_BYTES, holds_numbers

IDLE_REPORT_S = 2.0  # with nothing new, an agent still shows this often that it is alive


class AgentCore(ABC):
    # Slots, because with a process for each agent most of a round is spent on cache misses.
    __slots__ = (
        "_awaited", "_changed_s", "_delay_s", "_delivered", "_ear", "_feed", "_halts", "_heartbeat_s", "_journal",
        "_late_s", "_latest_s", "_marks", "_may_rule_out", "_milestone", "_observations_lost", "_own",
        "_payload_bytes", "_record_round", "_records_psi", "_report_s", "_reported_s", "_round_at_heartbeat",
        "_round_at_report", "_run", "_send", "_speakers", "_stubborn", "_timers", "_update", "_voice", "_wake_s",
        "belief", "deadline", "notices", "outbox", "peers", "phase", "rejected", "round", "rule", "slack_s", "spec",
    )  # fmt: skip

    def __init__(self, spec: m.Spawn) -> None:
        self.spec = spec
        model = build_belief(spec.model)
        self._may_rule_out = model.may_rule_out
        self.belief = np.frombuffer(spec.prior)[None].copy() if spec.prior else np.zeros((1, model.size))
        self.rule = self._new_rule()
        self._send, self._update = checked_steps(self.rule, model.may_rule_out)
        self._payload_bytes = self._measure_payload()
        self.peers = {neighbour.name: Peer(neighbour, self._payload_bytes) for neighbour in spec.neighbours}
        self._speakers = [peer for peer in self.peers.values() if peer.speaks]
        self._ear = Ear(spec, self._payload_bytes // 8)
        self._voice = Voice(spec, self.rule.per_neighbour)
        self._feed = Feed(model, spec.rounds, self._ask_for_observations)
        self._feed.seek(spec.first_round, 0)
        self._journal = Journal(spec)

        self.outbox = self._voice.outbox
        self.notices: list[m.Notice] = []
        self.deadline = inf
        self.slack_s = 0.0  # by how much the deadline may be missed at no harm
        self.rejected = 0

        self.phase = "starting"
        self.round = spec.first_round  # in progress
        self._own = b""  # this round's own message, once it has been sent
        self._awaited: Peer | None = None  # whose next frame may let the agent go on
        self._run, self._records_psi = spec.run, spec.schedule.psi
        self._stubborn = False
        self._record_round = 0
        self._halts, self._marks = sorted(spec.halts), sorted(spec.marks)
        self._milestone = 0  # the next round whose start needs more than the usual
        self._wake_s = self._heartbeat_s = self._report_s = inf
        self._round_at_heartbeat = self._round_at_report = -1
        self._changed_s = self._reported_s = 0.0
        self._observations_lost = self._delivered = self._timers = 0
        self._delay_s = self._late_s = self._latest_s = 0.0

    def _new_rule(self) -> Rule:
        spec = self.spec
        degree = columns([sum(neighbour.listens for neighbour in spec.neighbours)])
        return start_rule(
            spec.rule, spec.rule_options, [spec.agent], self.belief, degree, spec.network_size, spec.incarnation
        )

    def _measure_payload(self) -> int:
        """Frames may arrive before this agent has sent one, so a spare copy of the rule shows their size."""
        send, _ = checked_steps(self._new_rule(), self._may_rule_out)
        size = 8 * send(self.belief.copy(), np.zeros_like(self.belief)).shape[1]
        if size > MAX_PAYLOAD_BYTES:
            raise ValueError(f"the rule's message takes {size:,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}")
        return size

    # What a timing mode decides

    @abstractmethod
    def _advance(self, now_s: float) -> None:
        """Do whatever rounds can be done now."""

    def _remind(self, peers: list[Peer], now_s: float) -> None:
        """Tell these neighbours that the agent is alive."""
        self._voice.say(tuple(peer.name for peer in peers), 0, None, self.round, now_s)

    # Events

    def receive(self, frame: m.Frame, now_s: float) -> None:
        peer, round_, payload, previous = self.peers.get(frame.sender), frame.round, frame.payload, frame.previous
        if (
            peer is None
            or frame.run != self._run
            or frame.incarnation < peer.incarnation
            or (payload and not (len(payload) == peer.payload_bytes and holds_numbers(payload, self._may_rule_out)))
            or (previous and not (len(previous) == peer.payload_bytes and holds_numbers(previous, self._may_rule_out)))
        ):
            self.rejected += 1
            return
        if peer.silent or frame.incarnation != peer.incarnation:
            self._welcome_back(peer, frame.incarnation, now_s)
        peer.quiet_s = 0.0
        if payload:
            beliefs = 2 if previous else 1
            self._delivered += beliefs
            self._delay_s += beliefs * (now_s - frame.sent_s)
        if round_ >= peer.round:
            peer.round, peer.oldest = round_, frame.oldest
            if payload is not None:
                peer.latest = frame
        if payload is not None and 0 <= round_ - self.round < peer.rounds_held:
            peer.frames[round_] = frame
            if previous and round_ > self.round:
                peer.frames[round_ - 1] = replace(frame, payload=previous)
        if peer is self._awaited:
            self._advance(now_s)

    def command(self, message: m.Message, now_s: float) -> None:
        match message:
            case m.Start():
                self._start(now_s)
            case m.Observations():
                self._feed.add(message.first_round, message.values)
                self._feed.evidence(self.round)  # so that the first chunk is ready before the start
            case m.Connect() if self.phase != "starting":
                self._remind([self.peers[name] for name in message.addresses], now_s)
            case m.Refetch() if self.round <= self.spec.rounds:
                self._feed.seek(self.round, self._feed.observations_before(self.round))
                self._feed.fetch()
            case m.Inject():
                self._voice.plain = False
                self._voice.faults.add(message.faults)
                self._refresh_faults(now_s, message.lifted)
            case m.Release() if self.phase == "halted" and message.round == self.round:
                self.phase = "running"
                self._reach_milestone(now_s)
            case m.Finish():
                self.phase = "closed" if self.phase == "stopped" else "stopped"
                self._report(now_s)
        self._advance(now_s)
        self._arm(now_s)

    def on_timer(self, now_s: float, was_paused: bool = False) -> None:
        late_s = 0.0 if was_paused else max(0.0, now_s - self.deadline - self.slack_s)
        self._timers += 1
        self._late_s += late_s
        self._latest_s = max(self._latest_s, late_s)
        if not self._voice.plain:
            self._refresh_faults(now_s)
            self._voice.release_delayed(now_s)
        if now_s >= self._heartbeat_s:
            self._beat(now_s)
        if now_s >= self._wake_s:
            self._wake(now_s)
        if now_s >= self._report_s:
            self._report_s = now_s + self.spec.timing.report_s
            if self.round != self._round_at_report or now_s > self._reported_s + IDLE_REPORT_S:
                self._report(now_s)
        self._arm(now_s)

    def prefetch(self) -> None:
        """Ask for the first observations, while the links are still coming up."""
        self._feed.fetch()

    def blame(self, error: Exception) -> m.Failed:
        return m.Failed(self.spec.agent, self.spec.incarnation, f"in round {self.round}: {plugins.explain(error)}")

    # One round

    def _speak(self, evidence: Array, now_s: float) -> Speech:
        voice, rule = self._voice, self.rule
        rule.round = round_ = self.round
        if voice.plain:
            self._own = payload = self._send(self.belief, evidence).tobytes()
            voice.say(voice.listeners, voice.degree, payload, round_, now_s)
            return ((voice.listeners, voice.degree, payload),)
        self._refresh_faults(now_s)
        self._count_listeners()
        message = self._send(self.belief, evidence)
        self._own = bytes(self._payload_bytes) if rule.per_neighbour else message.tobytes()
        speech = voice.compose(message)
        for part in speech:
            voice.say(*part, round_, now_s)
        self._arm(now_s)
        return speech

    def _fuse(self, evidence: Array, frames: list[m.Frame], now_s: float) -> None:
        if not self._stubborn:
            self.belief = self._update(self.belief, evidence, self._ear.hear(self._own, frames))
        round_ = self.round
        self.round = round_ + 1
        if round_ == self._record_round:
            self._record(now_s)
        self._own = b""
        if round_ + 1 >= self._milestone:
            self._reach_milestone(now_s)

    def _record(self, now_s: float) -> None:
        snapshot = self.belief.tobytes()
        if self._records_psi:
            snapshot += (self._own or snapshot)[: len(snapshot)].ljust(len(snapshot), b"\0")
        is_full = self._journal.record(now_s, snapshot)
        self._record_round = self._journal.next_round
        if is_full:
            self._report(now_s)

    def _reach_milestone(self, now_s: float) -> None:
        marked = bool(self._marks) and self._marks[0] <= self.round
        self._marks = [mark for mark in self._marks if mark > self.round]
        if self.round > self.spec.rounds:
            self.phase, self._milestone = "done", 2**62
            self._finish_rounds(now_s)
            return
        if self._halts and self._halts[0] <= self.round:
            self._halts = [halt for halt in self._halts if halt > self.round]
            self.phase, marked = "halted", True
        self._milestone = min([*self._halts, *self._marks, self.spec.rounds + 1])
        if marked:
            self._report(now_s)

    def _finish_rounds(self, now_s: float) -> None:
        self._report(now_s)

    def _count_listeners(self) -> None:
        on = zip(self._voice.listeners, self._voice.switch_links(self.round), strict=True)
        peers = (self.peers[name] for name, up in on if up)
        count = sum(not peer.silent and peer.first_round <= self.round for peer in peers)
        self.rule.degree = np.array([[count]], dtype=float)

    # Time

    def _start(self, now_s: float) -> None:
        self.phase = "running"
        self._heartbeat_s = now_s + self.spec.timing.heartbeat_s
        self._report_s = now_s + self.spec.timing.report_s
        self._changed_s = now_s
        if self.round == 1 and not self._own:
            self._record(now_s)
        self._record_round = self._journal.skip_to(self.round)
        self._count_listeners()
        self._refresh_faults(now_s)
        if self.spec.incarnation:
            self._remind(list(self.peers.values()), now_s)
        self._reach_milestone(now_s)

    def _wake(self, now_s: float) -> None:
        self._wake_s = inf
        self._advance(now_s)

    def _beat(self, now_s: float) -> None:
        """Silence is counted in heartbeats. An agent that is starved or paused misses beats, so it blames nobody."""
        timing = self.spec.timing
        self._heartbeat_s = now_s + timing.heartbeat_s
        peers = list(self.peers.values())
        stuck, self._round_at_heartbeat = self.round == self._round_at_heartbeat, self.round
        if stuck and not holds_numbers(self._own, self._may_rule_out):
            raise OverflowError("the belief has left the range of float64")
        if untold := peers if stuck else [peer for peer in peers if not peer.listens]:
            self._remind(untold, now_s)
        for peer in peers:
            if self.round >= peer.first_round or peer.incarnation:  # else it is yet to join
                peer.quiet_s += timing.heartbeat_s
            # The margin covers the beats on either side of an outage that is just under the patience.
            if peer.quiet_s > timing.patience_s + 3 * timing.heartbeat_s and not peer.silent:
                peer.silent = True
                self._count_listeners()
                self._note({"event": "gave-up", "neighbour": peer.name}, now_s)
        self._advance(now_s)

    def _welcome_back(self, peer: Peer, incarnation: int, now_s: float) -> None:
        if incarnation > peer.incarnation:
            peer.incarnation, peer.round, peer.oldest, peer.latest = incarnation, 0, 0, NOT_YET_HEARD
        peer.silent = False
        self._count_listeners()
        if self.phase != "starting":
            self._note({"event": "heard-again", "neighbour": peer.name, "incarnation": incarnation}, now_s)

    def _refresh_faults(self, now_s: float, lifted: list[int] | None = None) -> None:
        faults = self._voice.faults
        for event in faults.refresh(now_s, self.round, lifted):
            self._note(event, now_s)
        self._stubborn = False
        for index, fault in enumerate(faults.open):
            if fault.kind == "stubborn":  # it holds the belief that it is given, or else the one that it has
                self._stubborn = True
                held = fault.belief or self.belief.tobytes()
                faults.open[index], self.belief = fault._replace(belief=held), np.frombuffer(held)[None].copy()

    def _arm(self, now_s: float) -> None:
        if self.phase in ("starting", "stopped", "closed"):
            self.deadline = inf
            return
        urgent_s = self._wake_s if self._voice.plain else min(self._wake_s, self._voice.faults.deadline(now_s))
        self.deadline = min(self._heartbeat_s, self._report_s, urgent_s)
        slack_s = min(self.spec.timing.heartbeat_s, self.spec.timing.report_s) / 3
        self.slack_s = slack_s if self.deadline + slack_s < urgent_s else 0.0

    # Reports and checkpoints

    def _ask_for_observations(self, first_round: int) -> None:
        self.notices.append(m.Need(self.spec.agent, self.spec.incarnation, first_round))

    def _note(self, event: dict[str, Any], now_s: float) -> None:
        self._journal.note(now_s, min(self.round, self.spec.rounds), event)
        self._report(now_s)

    def _report(self, now_s: float) -> None:
        self._round_at_report, self._reported_s = self.round, now_s
        counts = {
            **self._voice.faults.counts,
            "sent": self._voice.sent,
            "delivered": self._delivered,
            "rejected": self.rejected,
            "delay_s": self._delay_s,
            "timers": self._timers,
            "late_s": self._late_s,
            "latest_s": self._latest_s,
        }
        self.notices.append(
            m.Report(
                agent=self.spec.agent,
                incarnation=self.spec.incarnation,
                phase=self.phase,
                time_s=now_s,
                rounds=min(self.round - 1, self.spec.rounds),
                observations=self._feed.observations_before(self.round),
                observations_lost=self._observations_lost,
                belief=self.belief.tobytes(),
                changed_s=self._changed_s,
                counts=counts,
                **self._journal.take(),
            )
        )

    def checkpoint(self) -> dict[str, Any]:
        return {
            "round": self.round,
            "observations": self._feed.observations_before(self.round),
            "observations_lost": self._observations_lost,
            "belief": self.belief,
            "rule": vars(self.rule),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. An empty restart takes only its place in the observations."""
        self.round, observations = state["round"], state["observations"]
        self._observations_lost = state["observations_lost"]
        if self.spec.restart == "empty":
            self._observations_lost, observations = self._observations_lost + observations, 0
        else:
            self.belief = state["belief"]
            vars(self.rule).update(state["rule"])
            self.rule.round = self.round
            self.rule.restarted()
        self._feed.seek(self.round, observations)
