"""What agents heard in one round."""

from collections.abc import Callable
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask


class Heard:
    """One round's messages, for one agent or for all. Each method returns a row per agent.

    `messages` starts with the agents' own rows. An arc says that a listener (an agent's row) heard a speaker (a row of
    `messages`), and with what weight. Arcs are sorted by listener.
    """

    messages: Array
    silent: Mask  # for a per-neighbour rule: the neighbours that the agent has given up on

    def __init__(self, matrix: Any, listeners: Indices, speakers: Indices, weights: Array) -> None:
        self._matrix, self._listeners, self._weights = matrix, listeners, weights
        self.speakers = speakers
        self._agents = matrix.shape[0]
        self._groups: list[tuple[Indices, Indices, Array]] | None = None

    @classmethod
    def nothing(cls) -> "Heard":
        """What one agent without neighbours hears."""
        return cls(np.ones((1, 1)), np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros(0))

    def mean(self) -> Array:
        """The weighted mean of the agent's own message and its neighbours'."""
        return self._matrix.dot(self.messages)

    @property
    def own(self) -> Array:
        return self.messages[: self._agents]

    @property
    def own_weight(self) -> Array:
        return np.maximum(1 - np.bincount(self._listeners, self._weights, self._agents), 0.0)[:, None]

    @property
    def count(self) -> Indices:
        """How many neighbours were heard, as a column."""
        return np.bincount(self._listeners, minlength=self._agents)[:, None]

    def reduce(self, function: Callable[[Array, Array], Array], otherwise: Array | float) -> Array:
        """Apply function(values, weights) to the neighbours' messages, or give `otherwise` where none was heard.

        `values` has the axes (agents, neighbours, columns), and the function must collapse the second.
        """
        if self._groups is None:  # agents who heard equally many are handled in one call
            counts = self.count[:, 0]
            firsts = np.cumsum(counts) - counts
            self._groups = []
            for count in set(counts.tolist()) - {0}:
                rows = np.flatnonzero(counts == count)
                arcs = firsts[rows, None] + np.arange(count)
                self._groups.append((rows, self.speakers[arcs], self._weights[arcs][..., None]))
        result = np.empty_like(self.own)
        result[:] = otherwise
        for rows, speakers, weights in self._groups:
            result[rows] = function(self.messages[speakers], weights)
        return result

    def sum(self) -> Array:
        """The agent's own message plus its neighbours', unweighted."""
        return self.own + self.reduce(lambda values, _: values.sum(axis=1), 0.0)

    def minimum(self, skip: int = 0) -> Array:
        """Each column's lowest value among the neighbours, past the `skip` lowest, or +inf if none is left."""

        def lowest_left(values: Array, _: Array) -> Array:
            return np.partition(values, skip, axis=1)[:, skip] if values.shape[1] > skip else np.array(np.inf)

        return self.reduce(lowest_left, np.inf)
