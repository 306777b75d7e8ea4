"""What an agent knows of its neighbours: whose messages are valid, who is suspected, and which links are in use.

A link that falls silent is broken, and its `epoch` rises. It comes back by a handshake of statuses, in which both ends
agree on the first round in which they use it again:

    SUSPECTED  this end hears nothing
    HEARD      this end hears the other, and does not know yet that it is heard itself
    OFFERED    each hears the other; this end has offered a round, and waits there for the other's
    UP         both use the link, from the later of the two rounds

An end that is told of a higher epoch breaks the link too. So a link that is silent one way is left out both ways.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from beliefwire.agent.weights import links_on
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import holds_numbers
from beliefwire.protocol.events import AgentEvent, CutOff, GaveUp, HeardAgain, Relinked
from beliefwire.protocol.faults import FOREVER
from beliefwire.protocol.messages import LinkPhase

UP, SUSPECTED, HEARD, OFFERED = LinkPhase.UP, LinkPhase.SUSPECTED, LinkPhase.HEARD, LinkPhase.OFFERED
# From this end's phase and the other's, in the same epoch, to this end's next. Any other pair changes nothing.
HANDSHAKE = {
    (HEARD, HEARD): OFFERED,
    (HEARD, OFFERED): UP,
    (HEARD, UP): UP,
    (OFFERED, OFFERED): UP,
    (OFFERED, UP): UP,
}
EARLY_FRAMES = 18  # from one neighbour, for rounds that this agent has yet to reach
RETURN_S = 10.0  # A neighbour that is due back from a planned outage has this long to start, on top of the patience.


@dataclass(slots=True, eq=False)
class Neighbour:
    name: str
    inward: m.Arc | None
    outward: m.Arc | None
    link: LinkPhase
    epoch: int = 0
    since: int = 0
    incarnation: int = 0
    round: int = 0  # the latest that it is known to have begun
    quiet_s: float = 0.0
    frames: dict[int, m.Frame] = field(default_factory=dict)  # by round, until they are used

    def cut_end(self, round_: int) -> int:
        """The round from which the link may be used again, after the latest planned outage to begin by this round."""
        ends = []
        for arc in filter(None, (self.inward, self.outward)):
            passed = bisect_right(arc.cuts, round_)
            ends.append(arc.cuts[passed + passed % 2 - 1] if passed else 0)
        return min(ends)


class RoundLinks(Struct):
    """The links of one round. It holds until round `end`, unless a link changes."""

    speakers: list[Neighbour]
    listeners: list[str]
    linked: list[str]  # the speakers that the graph has in this round, heard or not
    silent: list[bool]  # for each speaker, whether a fault has cut it off
    degree: int  # the number of listeners that the graph has in this round, told or not
    end: int


class Neighbours:
    """Only this class changes a `Neighbour`, apart from the timing policy taking its frames."""

    def __init__(
        self, spec: m.Spawn, may_rule_out: bool, counts: m.Counts, log: Callable[[AgentEvent, float], None]
    ) -> None:
        self._spec, self._may_rule_out, self.counts, self._log_event = spec, may_rule_out, counts, log
        self.run = spec.run
        self.by_name = {
            n.name: Neighbour(n.name, n.inward, n.outward, SUSPECTED if n.is_absent else UP) for n in spec.neighbours
        }
        self.all = list(self.by_name.values())
        self.payload_bytes = 0  # It is known once the agent has sent a message of its own.
        self.in_use = RoundLinks([], [], [], [], 0, end=0)
        self.is_closing = False  # Links that break then do so only to be settled, which is no news.
        self._keys = np.array([[arc.key if arc else 0 for arc in (n.inward, n.outward)] for n in self.all], np.uint64)
        # An agent with a ledger replaces this. It gives the first round that the link may carry, or None.
        self.settle: Callable[[Neighbour, bytes], int | None] = lambda neighbour, statement: 0

    def admit(self, message: m.Frame | m.Status, now_s: float) -> Neighbour | None:
        """The sender, if the message is valid. Any other is counted and dropped."""
        neighbour, counts = self.by_name.get(message.sender), self.counts
        if neighbour is None or message.run != self.run or message.incarnation < neighbour.incarnation:
            counts.rejected += 1
            return None
        if type(message) is m.Frame:
            size = len(message.payload)
            has_size = size == self.payload_bytes or (size % 8 == 0 and not self.payload_bytes)
            if not ((has_size and holds_numbers(message.payload, self._may_rule_out)) or self._spec.codec):
                counts.rejected += 1
                return None
            counts.delivered += 1
            counts.delay_s += now_s - message.sent_s
        if neighbour.link is SUSPECTED or message.incarnation != neighbour.incarnation:
            self._hear_again(neighbour, message.incarnation, now_s)
        neighbour.quiet_s = 0.0
        if message.round > neighbour.round:
            neighbour.round = message.round
        return neighbour

    def lend(self, round_: int) -> list[bytes]:
        """Each speaker's payload for this round, or no bytes. The caller then admits frames, until `take_back`."""
        return [frame.payload if (frame := n.frames.pop(round_, None)) else b"" for n in self.in_use.speakers]

    def take_back(
        self, round_: int, degrees: list[int], payloads: list[bytes], early: list[bytes], delivered: int, delay_s: float
    ) -> None:
        """Each speaker's frames of all earlier rounds were used, and these are left of this round and the next."""
        self.counts.delivered += delivered
        self.counts.delay_s += delay_s
        for n, degree, *left in zip(self.in_use.speakers, degrees, payloads, early, strict=True):
            for due, payload in enumerate(filter(None, left), round_):
                n.frames[due] = m.Frame(self.run, n.name, n.incarnation, due, degree, 0.0, payload)
            if (latest := round_ - 1 + len(n.frames)) > n.round:
                n.round, n.quiet_s = latest, 0.0

    def expect_payload(self, size: int) -> None:
        """Frames that came before the size was known are checked now. A coded one is checked when it is decoded."""
        self.payload_bytes = size
        for neighbour in () if self._spec.codec else self.all:
            for round_ in [round_ for round_, frame in neighbour.frames.items() if len(frame.payload) != size]:
                del neighbour.frames[round_]
                self.counts.rejected += 1
                self._enter(neighbour, neighbour.link)  # The policy then counts its missing frames again.

    def take_status(self, neighbour: Neighbour, status: m.Status, first_unsent: int, now_s: float) -> bool:
        """Take the handshake a step on. Returns whether this end's view of the link changed."""
        before = neighbour.link, neighbour.epoch
        self.is_closing |= status.is_closing
        if status.epoch > neighbour.epoch:
            self._break(neighbour, HEARD, status.epoch, CutOff, now_s)
        if status.epoch != neighbour.epoch or not (link := HANDSHAKE.get((neighbour.link, status.link))):
            return before != (neighbour.link, neighbour.epoch)
        if neighbour.link is HEARD:
            if (earliest := self.settle(neighbour, status.statement)) is None:
                self.counts.rejected += 1
                return False
            neighbour.since = max(first_unsent, earliest)
        self._enter(neighbour, link)
        if link is UP:
            neighbour.since = max(neighbour.since, status.since)
            self._log(Relinked(neighbour.name, neighbour.since), now_s)
        return True

    def count_silence(self, round_: int, now_s: float) -> None:
        """Called on each of this agent's heartbeats.

        Time-outs count those heartbeats and not seconds, so an agent that was paused or starved of processor time
        does not take its neighbours for dead.
        """
        timing = self._spec.timing
        for neighbour in self.all:
            back = neighbour.cut_end(round_) if neighbour.link is UP else 0
            if neighbour.link is not SUSPECTED and back <= round_:
                neighbour.quiet_s += timing.heartbeat_s
                # The two extra heartbeats are those on either side of an outage that is just under the patience.
                if neighbour.quiet_s > timing.patience_s + 2 * timing.heartbeat_s + RETURN_S * (neighbour.round < back):
                    self._break(neighbour, SUSPECTED, neighbour.epoch + 1, GaveUp, now_s)

    def renew_links(self) -> None:
        """For an agent that has lost track of its links. Incarnations rise across the run, so this epoch is new."""
        epoch = self._spec.incarnation << 32  # It is above any that breaks alone can reach.
        for neighbour in self.all:
            link = SUSPECTED if neighbour.link is SUSPECTED else HEARD
            self._break(neighbour, link, epoch, CutOff, 0.0)

    def close_links(self, gone: Sequence[str]) -> None:
        """Break every link once more, so that its ledgers are settled."""
        for neighbour in self.all:
            self._break(neighbour, SUSPECTED if neighbour.name in gone else HEARD, neighbour.epoch + 1, CutOff, 0.0)

    def _break(
        self, neighbour: Neighbour, link: LinkPhase, epoch: int, event: type[GaveUp | CutOff], now_s: float
    ) -> None:
        if neighbour.link is UP or event is GaveUp:
            self._log(event(neighbour.name), now_s)
        neighbour.epoch, neighbour.since = epoch, 0
        neighbour.frames.clear()
        self._enter(neighbour, link)

    def _hear_again(self, neighbour: Neighbour, incarnation: int, now_s: float) -> None:
        if incarnation > neighbour.incarnation:
            neighbour.incarnation, neighbour.round = incarnation, 0
        if neighbour.link is SUSPECTED:
            self._enter(neighbour, HEARD)
        self._log(HeardAgain(neighbour.name, incarnation), now_s)

    def _enter(self, neighbour: Neighbour, link: LinkPhase) -> None:
        neighbour.link, self.in_use = link, replace(self.in_use, end=0)

    def _log(self, event: AgentEvent, now_s: float) -> None:
        if not self.is_closing:
            self._log_event(event, now_s)

    def links_for(self, round_: int) -> RoundLinks:
        """Work out `in_use` for this round."""
        free, uptime = self._spec.timing.free, self._spec.link_uptime
        heard, told, linked, silent, degree, ends = [], [], [], [], 0, [FOREVER if uptime == 1 else round_ + 1]
        coins = links_on(self._keys, round_, uptime).tolist() if uptime < 1 else [(True, True)] * len(self.all)

        def exists(arc: m.Arc) -> bool:
            if arc.contacts is None:
                return True
            upcoming = arc.contacts[(place := bisect_left(arc.contacts, round_)) : place + 1]
            ends.extend(max(contact, round_ + 1) for contact in upcoming)
            return round_ in upcoming

        def is_cut(arc: m.Arc) -> bool:
            passed = bisect_right(arc.cuts, round_)
            ends.extend(arc.cuts[passed : passed + 1])
            return passed % 2 == 1

        for neighbour, (inward_on, outward_on) in zip(self.all, coins, strict=True):
            is_agreed = neighbour.link is UP and neighbour.since <= round_
            ends += [neighbour.since] * (neighbour.since > round_)
            if neighbour.inward:
                works = not is_cut(neighbour.inward) and (neighbour.link is not SUSPECTED if free else is_agreed)
                silent.append(not works)
                if inward_on and exists(neighbour.inward):
                    linked.append(neighbour.name)
                    heard += [neighbour] * works
            if neighbour.outward and outward_on and exists(neighbour.outward):
                degree += 1
                if not is_cut(neighbour.outward) and (free or is_agreed):
                    told.append(neighbour.name)
            for stale in [] if free else [earlier for earlier in neighbour.frames if earlier < round_]:
                del neighbour.frames[stale]
        self.in_use = RoundLinks(heard, told, linked, silent, degree, min(ends))
        return self.in_use

    def checkpoint(self) -> dict[str, Any]:
        return {n.name: [n.link.value, n.epoch, n.since, n.incarnation, n.round] for n in self.all}

    def restore(self, links: dict[str, Any]) -> None:
        for neighbour in self.all:
            link, neighbour.epoch, neighbour.since, neighbour.incarnation, neighbour.round = links[neighbour.name]
            neighbour.link = LinkPhase(link)
