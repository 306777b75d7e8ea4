"""An agent's cursor into its observations, which arrive in batches and turn into evidence a chunk at a time."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Belief

CHUNK_VALUES = 2048  # of evidence, so that a fine grid needs no more memory than a small belief


class Feed:
    def __init__(self, belief: Belief, last_round: int, request: Callable[[int], None]) -> None:
        self._belief, self._last_round, self._request = belief, last_round, request
        self._chunk_rounds = max(1, CHUNK_VALUES // belief.size)
        self.seek(1, 0)

    def seek(self, round_: int, observations: int) -> None:
        """Drop what is held, and go on from this round with this many observations behind."""
        self._first = self._end = round_
        self._chunk = np.empty(0)
        self._counts = [observations]
        self._raw = np.empty((0, 1, self._belief.likelihood.width))  # starts at round `_end`
        self._asked = 0

    def fetch(self) -> None:
        """Ask for the next batch once little is left, so that it is here before it is needed."""
        wanted = self._end + len(self._raw)
        if len(self._raw) < 128 and self._asked != wanted and wanted <= self._last_round:
            self._asked = wanted
            self._request(wanted)

    def add(self, first_round: int, values: bytes) -> None:
        if first_round == self._end + len(self._raw):
            batch = np.frombuffer(values, "<f8").reshape(-1, *self._raw.shape[1:])
            self._raw = np.concatenate([self._raw, batch])
            self.fetch()

    def evidence(self, round_: int) -> Array | None:
        """The round's evidence, or None until its observation has arrived."""
        while round_ >= self._end:
            if not len(self._raw):
                return None
            rounds = min(self._chunk_rounds, max(64, len(self._raw) - 64))
            values, self._raw = self._raw[:rounds], self._raw[rounds:]
            self._chunk = self._belief.evidence(values)
            self._counts = [*accumulate(np.isfinite(values[:, 0, 0]).tolist(), initial=self._counts[-1])]
            self._first, self._end = self._end, self._end + len(values)
            self.fetch()
        return self._chunk[round_ - self._first]

    def observations_before(self, round_: int) -> int:
        return self._counts[min(round_, self._end) - self._first]
