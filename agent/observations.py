"""Observations for a stretch of rounds."""

from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices


class Block(NamedTuple):
    """`values` has the axes (slots, agents, parts), with NaN for no observation.

    A round has one slot, or as many as the most readings that one agent makes in it.
    """

    values: Array
    starts: Indices | None = None  # each round's first slot, and then the number of slots; None if each round has one

    @property
    def rounds(self) -> int:
        return len(self.values) if self.starts is None else len(self.starts) - 1

    def part(self, first: int, end: int) -> "Block":
        """These of its rounds, counted from 0."""
        if self.starts is None:
            return Block(self.values[first:end])
        starts = self.starts[first : end + 1]
        return Block(self.values[starts[0] : starts[-1]], starts - starts[0])

    def by_round(self, of_slots: Array) -> Array:
        """Add up an array that has a row for each slot."""
        return of_slots if self.starts is None else np.add.reduceat(of_slots, self.starts[:-1])

    def side_by_side(self, of_slots: Array) -> Array:
        """Give each round of such an array one row, with its slots one after another and zeros in place of the rest."""
        if self.starts is None:
            return of_slots
        slots = np.diff(self.starts)
        rounds = np.arange(self.rounds).repeat(slots)
        joined = np.zeros((self.rounds, of_slots.shape[1], slots.max(), of_slots.shape[2]))
        joined[rounds, :, np.arange(len(rounds)) - self.starts[rounds]] = of_slots
        return joined.reshape(*joined.shape[:2], -1)

    def counts(self) -> Array:
        """The number of observations, with the axes (rounds, agents)."""
        missing = np.isnan(self.values[..., 0])
        return self.by_round(1.0 - missing if missing.any() else np.ones(missing.shape))
