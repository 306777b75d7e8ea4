"""The fault model of one agent's outgoing links, the same on every engine.

A message's fate depends only on the seed, the link, the sender's incarnation and the message's number on that link.
Faults act at the sender, so a lost message never reaches a socket.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import blake2b
from heapq import heappop, heappush
from itertools import count
from math import inf
from struct import Struct
from typing import Any

from beliefwire.protocol.codec import FRAME_OVERHEAD_BYTES
from beliefwire.protocol.messages import Fault, Frame

QUEUE_MESSAGES = 64  # a link with a bandwidth cap drops what would wait behind more than this
HELD_MESSAGES = 100_000
_TWO_DRAWS = Struct("<2Q")


def chance(*key: object) -> tuple[float, float]:
    """Two uniform numbers in [0, 1) that depend on the key alone."""
    first, second = _TWO_DRAWS.unpack(blake2b(repr(key).encode(), digest_size=16).digest())
    return (first >> 11) / 2**53, (second >> 11) / 2**53


@dataclass(slots=True)
class _Link:
    sequence: int = 0
    busy_until_s: float = 0.0
    losing: dict[int, bool] = field(default_factory=dict)  # each loss fault's place in its burst


class Faults:
    """Opens and closes an agent's faults, and passes its frames through those that are open."""

    def __init__(self, seed: int, agent: str, incarnation: int, faults: list[Fault]) -> None:
        self._key = (seed, agent, incarnation)
        self._waiting = list(faults)
        self._links: dict[str, _Link] = {}
        self._held: list[tuple[float, int, str, Frame]] = []
        self._order = count()
        self.open: list[Fault] = []
        self.counts: defaultdict[str, float] = defaultdict(int)

    def add(self, faults: list[Fault]) -> None:
        self._waiting += faults

    def refresh(self, now_s: float, round_: int, lifted: list[int] | None = None) -> list[dict[str, Any]]:
        """Open and close what is due, and say what changed."""
        events = []
        for fault in [f for f in self._waiting if round_ >= f.window.at_round and now_s >= f.window.at_s]:
            self._waiting.remove(fault)
            self.open.append(fault._replace(opened=fault.opened or [now_s, round_]))
            if not fault.opened:
                events.append({"event": "began", "kind": fault.kind, "fault": fault.id, "links": fault.links})
        for fault in list(self.open):
            end_s, end_round = _end(fault)
            if now_s >= end_s or round_ >= end_round or fault.id in (lifted or ()):
                self.open.remove(fault)
                events.append({"event": "ended", "kind": fault.kind, "fault": fault.id})
        return events

    def deadline(self, now_s: float) -> float:
        times = [fault.window.at_s for fault in self._waiting if fault.window.at_s > now_s]
        times += [_end(fault)[0] for fault in self.open]
        return min([self._held[0][0] if self._held else inf, *times])

    def may_lose(self) -> bool:
        return any(fault.kind in ("loss", "partition") for fault in self.open)

    def longest_delay_s(self) -> float:
        return sum(max(map(sum, fault.links.values())) for fault in self.open if fault.kind == "delay")

    def is_busy(self, neighbour: str, now_s: float) -> bool:
        return neighbour in self._links and self._links[neighbour].busy_until_s > now_s

    def transmit(self, neighbours: tuple[str, ...], frame: Frame, now_s: float) -> tuple[str, ...]:
        """To whom a frame leaves at once: twice, for a duplicate. Delayed copies come out of `due`."""
        if not self.open:
            return neighbours
        return tuple(name for name in neighbours for _ in range(self._copies(name, frame, now_s)))

    def _copies(self, neighbour: str, frame: Frame, now_s: float) -> int:
        link = self._links.get(neighbour) or self._links.setdefault(neighbour, _Link())
        link.sequence += 1
        payload = frame.payload
        delays_s, dropped_by, survival = [0.0], "", 1.0
        for fault in self.open:
            values = fault.links.get(neighbour)
            if values is None:
                continue
            draws = chance(self._key, neighbour, fault.id, link.sequence)
            if fault.kind == "partition":
                dropped_by, survival = "partition", 0.0
            elif fault.kind == "loss":
                survival *= 1 - values[0]
                link.losing[fault.id] = _loses(draws[0], link.losing.get(fault.id), values[0], values[1])
                dropped_by = dropped_by or ("loss" if link.losing[fault.id] else "")
            elif fault.kind == "duplicate" and draws[0] < values[0]:
                delays_s = [delays_s[0], delays_s[0]]
            elif fault.kind == "delay":
                mean_s, jitter_s = values
                delays_s = [
                    d + max(0.0, mean_s + jitter_s * (2 * u - 1)) for d, u in zip(delays_s, draws, strict=False)
                ]
            elif fault.kind == "bandwidth":
                sending_s = (FRAME_OVERHEAD_BYTES + len(payload or b"")) / values[0]
                if link.busy_until_s - now_s > QUEUE_MESSAGES * sending_s:
                    dropped_by = dropped_by or "queue"
                else:
                    link.busy_until_s = max(now_s, link.busy_until_s) + sending_s
                    delays_s = [delay_s + link.busy_until_s - now_s for delay_s in delays_s]
        if len(self._held) >= HELD_MESSAGES:
            dropped_by = dropped_by or "queue"
        if payload:
            self.counts["injected_loss"] += 1 - survival
        if payload and dropped_by:
            self.counts[dropped_by] += 1
        elif payload:
            self.counts["duplicated"] += len(delays_s) - 1
            self.counts["injected_delay_s"] += sum(delays_s)
        if dropped_by:
            return 0
        for delay_s in filter(None, delays_s):
            heappush(self._held, (now_s + delay_s, next(self._order), neighbour, frame))
        return delays_s.count(0.0)

    def due(self, now_s: float) -> list[tuple[str, Frame]]:
        released = []
        while self._held and self._held[0][0] <= now_s:
            released.append(heappop(self._held)[2:])
        return released


def _end(fault: Fault) -> tuple[float, float]:
    """The time and the round at which an open fault closes."""
    opened_s, opened_round = fault.opened or (inf, inf)
    window = fault.window
    return (
        inf if window.seconds is None else (window.at_s or opened_s) + window.seconds,
        inf if window.rounds is None else (window.at_round or opened_round) + window.rounds,
    )


def _loses(draw: float, lost_last: bool | None, rate: float, burst: float) -> bool:
    """Gilbert's two-state channel, with a long-run loss of `rate` and bursts of mean length `burst`."""
    if burst <= 1 or lost_last is None or rate in (0, 1):
        return draw < rate
    recovery = min(1 / burst, (1 - rate) / rate)
    return draw >= recovery if lost_last else draw < recovery * rate / (1 - rate)
