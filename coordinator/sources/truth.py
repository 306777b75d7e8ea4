"""The true parameter, which may differ by agent and change over time."""

from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices


class Truth(NamedTuple):
    epochs: tuple[tuple[int, Array], ...]  # the first round of each, and a row for each agent or one for all

    def changed(self, round_: int, values: Array, agents: Indices | None, size: int) -> "Truth":
        if agents is not None:
            shape = (size, values.shape[1])
            values, new = np.broadcast_to(self.at(round_), shape).copy(), np.broadcast_to(values, shape)
            values[agents] = new[agents]
        return Truth(tuple(sorted([*self.epochs, (round_, values)], key=lambda epoch: epoch[0])))

    def at(self, round_: int) -> Array:
        return next(values for first, values in reversed(self.epochs) if first <= max(round_, 1))
