"""What agents heard in one round."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.agent.weights import own_weights

GATHERED_VALUES = 1 << 22  # of neighbours' messages at a time, so that a dense graph's memory stays small


class Heard:
    """One round's messages, for one agent or for all. Each method returns a row per agent.

    `messages` starts with the agents' own rows. An arc says that a listener (an agent's row) heard a speaker (a row of
    `messages`), and with what weight. Arcs are sorted by listener.
    """

    messages: Array
    silent: Mask  # for a per-neighbour rule: the neighbours that the agent has given up on
    untold: Array | None = None  # under a codec: what each agent's own message has beyond its row of `messages`

    def __init__(self, matrix: Any, listeners: Indices, speakers: Indices, weights: Array) -> None:
        self._matrix, self._listeners, self.weights = matrix, listeners, weights
        self.speakers = speakers
        self._agents = matrix.shape[0]
        self._groups: list[tuple[Indices, Indices, Array]] | None = None
        self._apart: Heard | None = None

    @classmethod
    def nothing(cls, own: Array | None = None) -> "Heard":
        """What one agent without neighbours hears."""
        heard = cls(np.ones((1, 1)), np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros(0))
        heard.messages = np.zeros((1, 0)) if own is None else own
        return heard

    def with_messages(self, messages: Array) -> "Heard":
        heard = copy(self)
        heard.messages = messages
        return heard

    def with_own(self, own: Array) -> "Heard":
        """For all agents at once, where some have told their neighbours something other than their `own` message."""
        from scipy import sparse

        if self._apart is None:
            rows, speakers = np.arange(self._agents), self.speakers + self._agents
            values = np.concatenate([own_weights(self._listeners, self.weights, self._agents), self.weights])
            places = np.concatenate([rows, self._listeners]), np.concatenate([rows, speakers])
            matrix = sparse.csr_array((values, places), (self._agents, 2 * self._agents))
            self._apart = apart = copy(self)
            apart._matrix, apart.speakers, apart._groups = matrix, speakers, None
        self._apart.messages = np.vstack([own, self.messages])
        return self._apart

    def mean(self) -> Array:
        """The weighted mean of the agent's own message and its neighbours'."""
        means = self._matrix.dot(self.messages)
        return means if self.untold is None else means + self.untold

    @property
    def own(self) -> Array:
        return self.messages[: self._agents] if self.untold is None else self.messages[: self._agents] + self.untold

    @property
    def own_weight(self) -> Array:
        return np.maximum(1 - np.bincount(self._listeners, self.weights, self._agents), 0.0)[:, None]

    @property
    def count(self) -> Indices:
        """How many neighbours were heard, as a column."""
        return np.bincount(self._listeners, minlength=self._agents)[:, None]

    def reduce(
        self, function: Callable[..., Array], otherwise: Array | float, own: Array | tuple[Array, ...] = ()
    ) -> Array:
        """Apply function(values, weights) to the neighbours' messages, or give `otherwise` where none was heard.

        `values` has the axes (agents, neighbours, columns), and the function must collapse the second. It is called
        for some agents at a time, so `own` takes any arrays with a row for each agent. The function then gets those
        agents' rows of each as further arguments, with the axes (agents, 1, columns).
        """
        result = np.empty_like(self.own)
        result[:] = otherwise
        own = own if isinstance(own, tuple) else (own,)
        for rows, speakers, weights in self.groups(self.messages.shape[1]):
            result[rows] = function(self.messages[speakers], weights, *[array[rows, None] for array in own])
        return result

    def pick(self, chance: Array) -> Array:
        """One message, drawn by the weights with a column of uniform numbers. It may be the agent's own."""
        picked = np.arange(self._agents)
        for rows, speakers, weights in self.groups(columns=1):
            places = (weights[..., 0].cumsum(axis=1) <= chance[rows]).sum(axis=1)
            picked[rows] = np.hstack([speakers, rows[:, None]])[np.arange(len(rows)), places]
        return self.messages[picked] if self.untold is None else self.messages[picked] + self.untold

    def groups(self, columns: int) -> Iterator[tuple[Indices, Indices, Array]]:
        """Agents who heard equally many, with their speakers and weights. `columns` of each are to be gathered."""
        if self._groups is None:
            counts = self.count[:, 0]
            firsts = np.cumsum(counts) - counts
            self._groups = []
            for count in set(counts.tolist()) - {0}:
                rows = np.flatnonzero(counts == count)
                arcs = firsts[rows, None] + np.arange(count)
                self._groups.append((rows, self.speakers[arcs], self.weights[arcs][..., None]))
        for rows, speakers, weights in self._groups:
            step = max(1, GATHERED_VALUES // (speakers.shape[1] * columns))
            for first in range(0, len(rows), step):
                yield rows[first : first + step], speakers[first : first + step], weights[first : first + step]

    def sum(self) -> Array:
        """The agent's own message plus its neighbours', unweighted."""
        return self.own + self.reduce(lambda values, _: values.sum(axis=1), 0.0)

    def minimum(self, skip: int = 0) -> Array:
        """Each column's lowest value among the neighbours, past the `skip` lowest, or +inf if none is left."""

        def lowest_left(values: Array, _: Array) -> Array:
            return np.partition(values, skip, axis=1)[:, skip] if values.shape[1] > skip else np.array(np.inf)

        return self.reduce(lowest_left, np.inf)
