"""An agent's outgoing side: who is told what, and the faults that frames meet on the way."""

from collections.abc import Sequence

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.weights import links_on
from beliefwire.protocol.faults import Faults
from beliefwire.protocol.messages import VERSION, Frame, Spawn

# One round's message, as (listeners, degree, payload) for each group of listeners who get the same.
Speech = Sequence[tuple[tuple[str, ...], int, bytes]]

PAIRED_BYTES = 1 << 16  # two rounds' payloads of up to this size may share a frame


class Voice:
    def __init__(self, spec: Spawn, per_neighbour: bool) -> None:
        listening = [neighbour for neighbour in spec.neighbours if neighbour.listens]
        self._spec, self._per_neighbour = spec, per_neighbour
        self._keys = np.array([neighbour.link_key for neighbour in listening], dtype=np.uint64)
        self._on = [True] * len(listening)
        self.listeners = tuple(neighbour.name for neighbour in listening)
        self.degree = len(listening)
        self._run, self._name, self._incarnation = spec.run, spec.agent, spec.incarnation
        self.faults = Faults(spec.seed, spec.agent, spec.incarnation, spec.faults)
        changing = spec.link_uptime < 1 or any(neighbour.first_round for neighbour in listening)
        self.plain = not (spec.faults or per_neighbour or changing)
        self._in_pairs = bool(spec.partners)
        self.outbox: list[tuple[tuple[str, ...], Frame]] = []
        self.oldest = self.goal = 0
        self.sent = 0

    def switch_links(self, round_: int) -> list[bool]:
        """Which listeners' links are on in this round."""
        if self._spec.link_uptime < 1:
            self._on = links_on(self._keys, round_, self._spec.link_uptime).tolist()
        return self._on

    def compose(self, message: Array) -> Speech:
        for fault in self.faults.open:
            if fault.belief:
                false_belief = np.frombuffer(fault.belief)[: message.shape[1]]
                message = message.copy()
                message[:, : len(false_belief)] = false_belief
        degree = sum(self._on)
        speech: list[tuple[tuple[str, ...], int, bytes]] = []
        if self._per_neighbour:
            rows = zip(self.listeners, self._on, message, strict=True)
            speech += [((name,), degree, row.tobytes()) for name, on, row in rows if on]
        elif degree:
            names = tuple(name for name, on in zip(self.listeners, self._on, strict=True) if on)
            speech.append((names, degree, message.tobytes()))
        if degree < len(self.listeners):
            speech.append((tuple(name for name, on in zip(self.listeners, self._on, strict=True) if not on), 0, b""))
        return speech

    def say(self, names: tuple[str, ...], degree: int, payload: bytes | None, round_: int, now_s: float) -> None:
        frame = Frame(
            VERSION, self._run, self._name, self._incarnation, round_, self.oldest, degree, now_s, payload, self.goal
        )
        if payload:
            self.sent += len(names)
        if not self.plain:
            names = self.faults.transmit(names, frame, now_s)
        elif self._in_pairs and self.outbox and payload and len(payload) <= PAIRED_BYTES:
            told, last = self.outbox[-1]
            if told is names and last.round == round_ - 1 and last.payload and not last.previous:
                frame.previous = last.payload
                self.outbox.pop()
        self.outbox.append((names, frame))

    def release_delayed(self, now_s: float) -> None:
        self.outbox += [((name,), frame) for name, frame in self.faults.due(now_s)]
