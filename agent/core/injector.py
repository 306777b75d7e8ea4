"""Opens and closes an agent's faults, and passes its outgoing messages through those that are open.

A message's fate depends only on the seed, the link, the sender's incarnation and the message's number on that link.
Faults act at the sender, so a lost message never reaches a socket.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from heapq import heappop, heappush
from itertools import count
from math import inf

import numpy as np
from msgspec.structs import replace

from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import encode
from beliefwire.protocol.events import Began, Ended
from beliefwire.protocol.faults import FOREVER, AgentFault, LinkFault, LinkState, Misconduct, Moment, Transit

DELAYED_BYTES = 32 << 20  # Delayed messages past this size in all are dropped, as by a full queue.
DRAWN_AHEAD = 32  # A batch of draws costs far less than one for each message.

Send = tuple[Sequence[str], m.Frame | m.Status]
Hazard = tuple[LinkFault, list[float], Iterator[tuple[float, float]]]  # a fault on one link, its numbers and its draws


def chance(*key: object) -> float:
    """A uniform number in [0, 1) that depends on the key alone."""
    return _uniforms([repr(key).encode()])[0]


def chances(*key: object, first: int) -> Iterator[tuple[float, float]]:
    """Two uniform numbers in [0, 1) for each number from the first on, which depend on it and the key alone."""
    stem = repr((*key, 0))[:-2].encode()
    for start in count(first, DRAWN_AHEAD):
        draws = iter(_uniforms([b"%b%d)" % (stem, number) for number in range(start, start + DRAWN_AHEAD)]))
        yield from zip(draws, draws, strict=True)


def _uniforms(keys: list[bytes]) -> list[float]:
    digests = b"".join([blake2b(key, digest_size=16).digest() for key in keys])
    return ((np.frombuffer(digests, "<u8") >> 11) / 2**53).tolist()


class FaultInjector:
    def __init__(self, spec: m.Spawn, counts: m.Counts) -> None:
        self._traced = spec.traced
        self._key, self._counts, self._order = (spec.seed, spec.agent, spec.incarnation), counts, count()
        self._by_time: list[tuple[float, int, AgentFault]] = []  # heaps of the faults that are yet to begin
        self._by_round: list[tuple[float, int, AgentFault]] = []
        self._open: list[tuple[AgentFault, Moment]] = []  # each with its end
        self._links: defaultdict[str, LinkState] = defaultdict(LinkState)
        self._hazards: dict[str, list[Hazard]] = {}  # by neighbour, until the open faults change
        self.delayed: list[tuple[float, int, str, m.Frame | m.Status]] = []
        self._delayed_bytes = 0
        self._queued_until_s: dict[tuple[type, str], float] = {}
        self.link_faults: list[LinkFault] = []  # those that are open
        self.misconduct: Misconduct | None = None
        self.next_change = Moment(0.0, 0)
        self.add(spec.faults)

    def add(self, faults: list[AgentFault]) -> None:
        for fault in faults:
            if fault.began or not fault.window.at_round:
                heappush(self._by_time, (0.0 if fault.began else fault.window.at_s, next(self._order), fault))
            else:
                heappush(self._by_round, (fault.window.at_round, next(self._order), fault))

    def refresh(self, now: Moment, lifted: Sequence[int] = ()) -> Iterator[Began | Ended]:
        """Open and close what is due, and say what changed."""
        for waiting, reached in ((self._by_time, now.time_s + 1e-9), (self._by_round, now.round)):
            while waiting and waiting[0][0] <= reached:
                fault = heappop(waiting)[2]
                if not fault.began:  # Otherwise it was open under an earlier incarnation.
                    yield Began(fault.kind, fault.number, fault.links if isinstance(fault, LinkFault) else {})
                    fault = replace(fault, began=now if fault.window.at_round else Moment(fault.window.at_s, now.round))
                self._open.append((fault, fault.window.end(fault.began or now)))
        for fault, end in list(self._open):
            if now.has_reached(end) or fault.number in lifted:
                self._open.remove((fault, end))
                yield Ended(fault.kind, fault.number)
        self.link_faults, self._hazards = [fault for fault, _ in self._open if isinstance(fault, LinkFault)], {}
        self.misconduct = next((fault for fault, _ in reversed(self._open) if isinstance(fault, Misconduct)), None)
        self.next_change = Moment(
            min([inf, *(start for start, *_ in self._by_time[:1]), *(end.time_s for _, end in self._open)]),
            min([FOREVER, *(int(start) for start, *_ in self._by_round[:1]), *(end.round for _, end in self._open)]),
        )

    def close(self) -> None:
        """Faults end with the run, so that its links can be settled."""
        self.link_faults, self.delayed, self._queued_until_s, self.next_change = [], [], {}, Moment(inf, FOREVER)

    @property
    def is_idle(self) -> bool:
        return not (self._open or self.delayed)

    @property
    def deadline_s(self) -> float:
        return min(self.next_change.time_s, self.delayed[0][0] if self.delayed else inf)

    def is_queued(self, kind: type[m.Frame | m.Status], neighbour: str, now_s: float) -> bool:
        """Whether a slow link has yet to send an earlier message of this kind, as a full socket would tell."""
        return self._queued_until_s.get((kind, neighbour), 0.0) > now_s

    def transmit(self, neighbours: Sequence[str], message: m.Frame | m.Status, now_s: float) -> list[str]:
        """To whom a message leaves at once: twice, for a duplicate. Delayed copies come out of `release`."""
        if not self.link_faults:
            return list(neighbours)
        size_bytes, counts, leaving = self._size_of(message), self._counts, list[str]()
        for name in neighbours:
            link = self._links[name]
            link.sequence += 1
            transit = Transit(link, now_s, size_bytes, [0.0])
            for fault, numbers, draws in self._hazards.get(name) or self._find_hazards(name):
                fault.apply(transit, numbers, next(draws))
            is_plain = transit.delays_s == [0.0]
            if not is_plain and self._delayed_bytes > DELAYED_BYTES and any(transit.delays_s):
                transit.dropped_by = transit.dropped_by or "queue"
            if type(message) is m.Frame:
                counts.injected_loss += 1 - transit.survival
                if transit.dropped_by:
                    counts.dropped[transit.dropped_by] = counts.dropped.get(transit.dropped_by, 0) + 1
                elif not is_plain:
                    counts.duplicated += len(transit.delays_s) - 1
                    counts.injected_delay_s += sum(transit.delays_s)
            if not transit.dropped_by:
                leaving += (name,) if is_plain else self._hold_up(name, message, transit)
        return leaving

    def release(self, now_s: float) -> Iterator[Send]:
        while self.delayed and self.delayed[0][0] <= now_s:
            _, _, name, message = heappop(self.delayed)
            self._delayed_bytes -= self._size_of(message)
            yield (name,), message

    def _find_hazards(self, name: str) -> list[Hazard]:
        first = self._links[name].sequence
        hazards = self._hazards[name] = [
            (fault, fault.links[name], chances(self._key, name, fault.number, first=first))
            for fault in self.link_faults
            if name in fault.links and name not in fault.known_cuts
        ]
        return hazards

    def _hold_up(self, name: str, message: m.Frame | m.Status, transit: Transit) -> list[str]:
        """Keep the copies that are delayed. Returns the name once for each that is not."""
        self._queued_until_s[type(message), name] = transit.link.busy_until_s
        for delay_s in filter(None, transit.delays_s):
            self._delayed_bytes += transit.size_bytes
            heappush(self.delayed, (transit.now_s + delay_s, next(self._order), name, message))
        return [name] * transit.delays_s.count(0.0)

    def _size_of(self, message: m.Frame | m.Status) -> int:
        """The columns that trace influence are for the record, and so cost no bandwidth."""
        return len(encode(message)) - 8 * self._traced * isinstance(message, m.Frame)
