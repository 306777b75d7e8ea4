"""One agent's rounds: send, wait for the neighbours' frames, and update."""

from collections.abc import Generator
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, columns
from beliefwire.agent.core.hearing import Hearing
from beliefwire.agent.core.injector import Send
from beliefwire.agent.core.ledgers import open_ledger
from beliefwire.agent.core.neighbours import Neighbour, Neighbours, RoundLinks
from beliefwire.agent.core.observations import ObservationBuffer
from beliefwire.agent.core.policy import Policy
from beliefwire.agent.core.reports import Reports
from beliefwire.agent.core.sender import Sender
from beliefwire.agent.learner import Learner
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import MAX_PAYLOAD_BYTES, holds_numbers
from beliefwire.protocol.faults import FOREVER

# It is sent each input with its time, and yields what is to be sent. It ends on the first input that it does not take.
Stretch = Generator[list[Send] | None, tuple[Any, float], None]


class Rounds:
    def __init__(
        self, spec: m.Spawn, learner: Learner, neighbours: Neighbours, policy: Policy, sender: Sender, reports: Reports
    ) -> None:
        self._learner, self._neighbours, self._policy = learner, neighbours, policy
        self._sender, self._reports, self._records_psi = sender, reports, spec.schedule.psi
        self._hearing = Hearing(spec)
        self.observations = ObservationBuffer(learner, spec.rounds, reports.ask_for_observations)
        self.round = spec.first_round  # the one in progress
        self._evidence: Array | None = None  # of this round, once it has been sent
        self._own = b""  # the rule's message for this round, once it has been sent
        self._shared_bytes = -1  # the size of a message that goes to all listeners alike
        self._last_told, self._changed_round = b"", 0
        self._observations_lost, self._erased = 0, 0.0
        self.ledger = open_ledger(spec, neighbours, learner)
        if ledger := self.ledger:
            neighbours.settle = self._settle
            sender.statement = lambda neighbour: ledger.statement(neighbour).tobytes()
        self.is_erasing = False  # whether an empty restart has yet to erase the belief

    @property
    def first_unsent(self) -> int:
        return self.round + bool(self._own)

    def work(self, end: int, now_s: float) -> bool:
        """Do as many rounds as can be done now. Returns whether that has brought the agent to round `end`."""
        policy, learner, ledger = self._policy, self._learner, self.ledger
        while (round_ := self.round) < end:
            links, evidence = self._neighbours.in_use, self._evidence
            if round_ >= links.end:
                links = self._follow_links()
            if evidence is None and (evidence := self.observations.evidence(round_)) is None:
                return False
            if not self._own:
                if policy.must_ask_to_begin and not policy.may_begin(round_, now_s):
                    return False
                self._evidence, told = evidence, learner.send(round_, evidence)
                if told is not learner.message or told.nbytes != self._shared_bytes:
                    self._send_slow_path(told, links, now_s)
                    continue
                self._own = told.tobytes()
                self._sender.send_frame(links.listeners, round_, links.degree, self._own, now_s)
            if policy.missing:
                return False
            before, heard = learner.belief, self._hearing.hear(self._own, policy.take_frames(round_, now_s), links)
            learner.update(evidence, ledger.incoming(heard, round_) if ledger else heard)
            if ledger and ledger.owed is not None:
                ledger.pay(round_)
            if round_ == self._reports.next_round:
                self._record(before, evidence, now_s)
            self.round, self._own, self._evidence = round_ + 1, b"", None
        return True

    def steady(self, end: int) -> Stretch | None:
        """A quicker way through the next rounds before `end`, if there is one. It is for rounds that need no leave to
        begin, of an agent that has no fault open and waits only for frames."""
        return None

    def _record(self, before: Array, evidence: Array, now_s: float) -> None:
        self._reports.record(now_s, self._learner.snapshot(before, evidence, self._records_psi).tobytes())

    def _follow_links(self) -> RoundLinks:
        links = self._neighbours.links_for(self.round)
        self._policy.follow(links, self.round)
        self._learner.rule.degree = columns([len(links.listeners)])
        return links

    def _send_slow_path(self, told: Array, links: RoundLinks, now_s: float) -> None:
        """For the first message, a lie, one that differs by neighbour, or one whose last change ends a free run."""
        learner, ledger = self._learner, self.ledger
        is_watched = self._policy.relays and learner.rule.settles
        if is_watched and told.tobytes() != self._last_told:
            self._changed_round, self._last_told = self.round, told.tobytes()
        sent = ledger.outgoing(told, links) if ledger else told
        if (size := 8 * sent.shape[1]) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"the rule's message takes {size:,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}")
        if size != self._neighbours.payload_bytes:
            self._neighbours.expect_payload(size)
        if sent is told and not learner.rule.per_neighbour:
            self._own = learner.message.tobytes()
            self._shared_bytes = -1 if is_watched or (ledger and ledger.reads_outgoing) else size
            self._sender.send_frame(links.listeners, self.round, links.degree, told.tobytes(), now_s)
            return
        # No one message is the agent's own here, so zeros take that place.
        self._own, listeners = bytes(size), set(links.listeners)
        for neighbour, row in zip((n for n in self._neighbours.all if n.outward), sent, strict=True):
            if neighbour.name in listeners:
                self._sender.send_frame((neighbour.name,), self.round, links.degree, row.tobytes(), now_s)

    def _settle(self, neighbour: Neighbour, statement: bytes) -> int | None:
        assert self.ledger
        if len(statement) != self.ledger.statement(neighbour).nbytes or not holds_numbers(statement, False):
            return None
        return self.ledger.settle(neighbour, np.frombuffer(statement))

    def close_books(self) -> None:
        """A debt that an agent cannot pay after an empty restart was part of what the restart erased."""
        assert self.ledger
        self.ledger.pay(FOREVER)
        if self.ledger.owed is not None and self._erased:
            self._erased += float(self.ledger.owed[self._learner.model.size])
            self.ledger.owed = None

    def start(self, now_s: float) -> None:
        if self.first_unsent == 1:  # The prior is recorded as round 0.
            self._record(self._learner.belief, np.zeros_like(self._learner.belief), now_s)
        self._reports.skip_to(self.round)

    def check_range(self) -> None:
        """Neighbours drop a message that has overflowed, so the agent that waits for them has to notice it."""
        if not holds_numbers(self._own, self._learner.model.may_rule_out):
            raise OverflowError("the belief has left the range of float64")

    def erase_if_due(self) -> None:
        """An empty restart erases the belief between two rounds, since a frame that was sent may have been used."""
        if self.is_erasing and not self._own:
            self.is_erasing, self._observations_lost = False, self.observations.count_before(self.round)
            self._erased += float(self._learner.held[0]) if self._learner.tallies else 0.0
            self._learner.forget()
            self._follow_links()

    def describe(self, is_final: bool) -> dict[str, Any]:
        """These fields of a report."""
        learner, account = self._learner, None
        if learner.tallies:
            holdings, gains = learner.rule.holdings(learner.belief)[0], []
            if self.ledger and is_final:
                gains = list(
                    zip(self._neighbours.by_name, self.ledger.gains()[:, learner.model.size].tolist(), strict=True)
                )
            mass = float(holdings[-1]) if learner.rule.conserves == "shares" else 1.0
            sources = learner.sources[0].tolist() if is_final else []
            account = m.Account(float(learner.held[0]), self._erased, mass, dict(gains), sources)
        return {
            "observations": self.observations.count_before(self.round) - self._observations_lost,
            "observations_lost": self._observations_lost,
            "belief": learner.parameters.tobytes(),
            "account": account,
            "diagnostics": {key: float(own[0]) for key, own in learner.diagnostics().items()} if is_final else {},
            "changed_round": self._changed_round,
            "heard_rounds": self._policy.heard_rounds,
        }

    def checkpoint(self) -> dict[str, Any]:
        return self._learner.checkpoint() | {
            "round": self.round,
            "own": self._own,
            "observations": self.observations.count_before(self.round),
            "observations_lost": self._observations_lost,
            "erased": self._erased,
            "is_erasing": self.is_erasing,
            "ledger": self.ledger and self.ledger.checkpoint(),
        }

    def restore(self, state: dict[str, Any], empty: bool) -> None:
        self.round, self._own, self._observations_lost = state["round"], state["own"], state["observations_lost"]
        self._erased, self.is_erasing = state["erased"], state["is_erasing"] or empty
        if self.ledger:
            self.ledger.restore(state["ledger"])
        self._learner.restore(state)
        self._neighbours.expect_payload(len(self._own))
