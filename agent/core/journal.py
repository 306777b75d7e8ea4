"""What an agent has to tell the coordinator, gathered between reports."""

from typing import Any

from beliefwire.agent.schedule import recorded_rounds
from beliefwire.protocol.messages import Spawn

FULL_BYTES = 256 << 10


class Journal:
    def __init__(self, spec: Spawn) -> None:
        self._schedule = recorded_rounds(spec.schedule, spec.rounds)
        self.next_round = next(self._schedule)
        self._rounds: list[int] = []
        self._times_s: list[float] = []
        self._snapshots = bytearray()
        self._events: list[dict[str, Any]] = []

    def skip_to(self, round_: int) -> int:
        while 0 <= self.next_round < round_:
            self.next_round = next(self._schedule, -1)
        return self.next_round

    def record(self, now_s: float, snapshot: bytes) -> bool:
        """Keep a snapshot of `next_round`. Returns whether it is time to report."""
        self._rounds.append(self.next_round)
        self._times_s.append(now_s)
        self._snapshots += snapshot
        self.next_round = next(self._schedule, -1)
        return len(self._snapshots) > FULL_BYTES

    def note(self, now_s: float, round_: int, event: dict[str, Any]) -> None:
        self._events.append({"time_s": now_s, "round": round_, **event})

    def take(self) -> dict[str, Any]:
        """These fields of a Report."""
        fields = {
            "recorded_rounds": self._rounds,
            "recorded_times_s": self._times_s,
            "snapshots": bytes(self._snapshots),
            "events": self._events,
        }
        self._rounds, self._times_s, self._snapshots, self._events = [], [], bytearray(), []
        return fields
