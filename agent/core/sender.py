"""An agent's outgoing side: frames and statuses, and the frames that it may have to send again."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from beliefwire.agent.core.injector import FaultInjector, Send
from beliefwire.agent.core.neighbours import HEARD, OFFERED, UP, Neighbour
from beliefwire.agent.core.traffic import Traffic
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import QUEUE_BYTES

WINDOW_FRAMES = 16  # A speaker stays within this many frames of a listener that it does not hear in every round.
SPARE_BYTES = 4096  # A larger frame costs more to send again than to ask for.


class Sender:
    def __init__(self, spec: m.Spawn, injector: FaultInjector, counts: m.Counts) -> None:
        self._run, self._name, self._incarnation = spec.run, spec.agent, spec.incarnation
        self._injector, self._counts, self.traffic = injector, counts, Traffic(counts)
        self.may_outrun = any(neighbour.inward != neighbour.outward for neighbour in spec.neighbours)
        # Free-running agents never resend. Two frames are enough for a listener that is heard in every round too.
        # A share that is not acknowledged is in neither agent's hands, so an agent with a ledger keeps to two as well.
        self.window = 0 if spec.timing.free else WINDOW_FRAMES if self.may_outrun and not spec.stake else 2
        self.statement: Callable[[Neighbour], bytes] = lambda neighbour: b""  # An agent with a ledger replaces this.
        self.is_closing = False
        self.spares: dict[str, int] = {}  # how many copies follow each frame, on the links that lose many
        self._kept = {n.name: deque[m.Frame](maxlen=self.window) for n in spec.neighbours if n.outward}
        self.outbox: list[Send] = []
        self.takes_pairs = False  # whether frames may wait for the next round's, as pairs.py explains
        # Each partner has the parity of the rounds whose frames are held back from it.
        self._parities = {name: int(place < spec.lower_partners) for place, name in enumerate(spec.partners)}
        self._held_round = 0
        self._held: list[Send] = []
        self._listeners: Sequence[str] = ()
        self._split: list[
            list[str]
        ] = []  # those listeners: whom even rounds are held from, whom odd ones, and the rest

    def send_frame(self, names: Sequence[str], round_: int, degree: int, payload: bytes, now_s: float) -> None:
        if not names:  # An agent that catches up alone does hundreds of rounds in one step.
            return
        if self._held and round_ != self._held_round:
            self.release()
        frame = m.Frame(self._run, self._name, self._incarnation, round_, degree, now_s, payload)
        for name in names:
            self._kept[name].append(frame)
        traffic = self.traffic
        if names is not traffic.names or len(payload) != traffic.payload_bytes or round_ >= traffic.end_round:
            traffic.begin_series(names, frame)
        traffic.repeats += 1
        if self._injector.link_faults:
            self.outbox.append((self._through_faults(names, frame, now_s), frame))
        elif self.takes_pairs and self._parities:
            if names is not self._listeners:
                self._listeners, self._split = names, self._split_up(names)
            later, at_once, others = self._split[round_ & 1], self._split[~round_ & 1], self._split[2]
            if later:
                self._held_round = round_
                self._held.append((later, frame))
            if at_once:
                self.outbox.append((at_once, frame))
            if others:
                self.outbox.append((others, frame))
        else:
            self.outbox.append((names, frame))
        if self.spares and len(payload) <= SPARE_BYTES:
            self._send_spares(names, frame, now_s)

    def _split_up(self, names: Sequence[str]) -> list[list[str]]:
        return [[name for name in names if self._parities.get(name, 2) == group] for group in range(3)]

    def release(self) -> None:
        """Send what is held for partners."""
        self.outbox += self._held
        self._held.clear()

    def _send_spares(self, names: Sequence[str], frame: m.Frame, now_s: float) -> None:
        """A link that is still sending the frame has no room for them."""
        spared: list[str] = []
        for name, spares in self.spares.items():
            if name in names and not self._injector.is_queued(m.Frame, name, now_s):
                spared += [name] * spares
        self._send_again(spared, frame, now_s)

    def _through_faults(self, names: Sequence[str], frame: m.Frame, now_s: float) -> list[str]:
        """A free-running agent skips a link that is still sending, since its next belief will be newer."""
        ready = names if self.window else [n for n in names if not self._injector.is_queued(m.Frame, n, now_s)]
        for name in [name for name in names if name not in ready] if len(ready) < len(names) else ():
            self._counts.dropped["queue"] = self._counts.dropped.get("queue", 0) + 1
            self.traffic.skip(name)
        return self._injector.transmit(ready, frame, now_s)

    def send_status(self, neighbour: Neighbour, round_: int, asks: bool, now_s: float) -> None:
        if not self._injector.is_queued(m.Status, neighbour.name, now_s):
            link = neighbour.link, neighbour.epoch, neighbour.since
            statement = self.statement(neighbour) if neighbour.link in (HEARD, OFFERED) else b""
            status = m.Status(self._run, self._name, self._incarnation, round_, *link, asks, statement, self.is_closing)
            self._post((neighbour.name,), status, now_s)

    def resend(self, neighbour: Neighbour, now_s: float, is_asked: bool = True) -> None:
        """Send again what the neighbour has not acknowledged."""
        for kept in [] if self._injector.is_queued(m.Frame, neighbour.name, now_s) else self._unacknowledged(neighbour):
            if is_asked or len(kept.payload) <= SPARE_BYTES:
                self._send_again((neighbour.name,), kept, now_s)

    def _send_again(self, names: Sequence[str], kept: m.Frame, now_s: float) -> None:
        self._counts.sent += len(names)
        frame = m.Frame(self._run, self._name, self._incarnation, kept.round, kept.degree, now_s, kept.payload, True)
        self._post(names, frame, now_s)

    def has_room(self, neighbour: Neighbour) -> bool:
        """Whether another frame can be kept for this listener, by count and by size."""
        frames = self._unacknowledged(neighbour)
        return len(frames) < 2 or (len(frames) < self.window and len(frames) * len(frames[0].payload) < QUEUE_BYTES)

    def _unacknowledged(self, neighbour: Neighbour) -> Sequence[m.Frame]:
        frames = self._kept.get(neighbour.name, deque())
        while frames and (neighbour.link is not UP or frames[0].round < max(neighbour.round, neighbour.since)):
            frames.popleft()
        return frames

    def _post(self, names: Sequence[str], message: m.Frame | m.Status, now_s: float) -> None:
        self.traffic.add_overhead(names, message)
        self.outbox.append((self._injector.transmit(names, message, now_s), message))

    def checkpoint(self) -> dict[str, Any]:
        return {name: [[f.round, f.degree, f.payload] for f in frames] for name, frames in self._kept.items()}

    def restore(self, kept: dict[str, Any]) -> None:
        for name, frames in kept.items():
            self._kept[name].extend(
                m.Frame(self._run, self._name, 0, r, degree, 0.0, data) for r, degree, data in frames
            )
