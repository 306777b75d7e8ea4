"""An agent's observations, which arrive in batches and are turned into evidence a chunk at a time."""

from collections import deque
from collections.abc import Callable

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.learner import Learner
from beliefwire.agent.observations import Block
from beliefwire.protocol import messages as m

CHUNK_VALUES = 2048  # of evidence, so that a fine grid needs no more memory than a small belief
CHUNK_ROUNDS = 256


class ObservationBuffer:
    """It asks for the next batch when it opens the last chunk of this one, so that the agent need not wait."""

    def __init__(self, learner: Learner, last_round: int, request: Callable[[int], None]) -> None:
        self._learner, self.last_round, self._request = learner, last_round, request
        self._chunk_rounds = min(CHUNK_ROUNDS, max(1, CHUNK_VALUES // learner.belief.size))
        self._nothing = np.zeros_like(learner.belief)  # the evidence of a free-running agent that only relays

    def seek(self, round_: int, observations: int) -> None:
        """Drop what is held, and go on from this round with this many observations behind."""
        self._first = self._end = self._wanted = round_  # the open chunk's rounds, and the first not yet received
        self._evidence = np.empty(0)
        self._counts = [observations]  # before each round of the open chunk
        self._chunks: deque[Block] = deque()
        self._ask()

    def add(self, batch: m.Observations) -> None:
        if batch.first_round == self._wanted:
            values = np.frombuffer(batch.values, "<f8").reshape(-1, 1, self._learner.model.likelihood.width)
            block, step = Block(values, np.cumsum([0, *batch.slots]) if batch.slots else None), self._chunk_rounds
            self._chunks.extend(block.part(first, first + step) for first in range(0, block.rounds, step))
            self._wanted += block.rounds

    def evidence(self, round_: int) -> Array | None:
        """The round's evidence, or None until its observations have arrived."""
        if round_ >= self._end:
            if not self._chunks:
                return self._nothing if round_ > self.last_round else None
            chunk = self._chunks.popleft()
            self._evidence, self._first, self._end = self._learner.evidence(chunk), self._end, self._end + chunk.rounds
            self._counts = np.cumsum([self._counts[-1], *chunk.counts()[:, 0].tolist()], dtype=int).tolist()
            if not self._chunks:
                self._ask()
        return self._evidence[round_ - self._first]

    def after(self, round_: int) -> Array:
        """The evidence of those later rounds for which it is at hand."""
        return self._evidence[round_ + 1 - self._first :]

    def count_before(self, round_: int) -> int:
        return self._counts[min(round_, self._end) - self._first]

    def _ask(self) -> None:
        if self._wanted <= self.last_round:
            self._request(self._wanted)
