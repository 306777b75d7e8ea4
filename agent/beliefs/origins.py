"""The points from which Gaussian readings are measured, so that 1e9 +- 1 does not lose its spread to rounding.

All agents share them. Ordinary data has one. Readings at levels that are far apart get one for each level, and a
belief then has a block of coordinates for each origin, of which a reading adds to the nearest.
"""

from collections.abc import Sequence

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs.family import LARGEST_VALUE

REACH = 1e4  # in units of the spread: a sum of squares from this far away keeps half of its digits
MOST_ORIGINS = 64
CELL = 100  # spreads: an origin tells an agent which cell of this width holds the data, and no more
PLACE_IN_CELL = 0.618  # A truth is often a round number, which an origin must not be.


class Origins:
    def __init__(self, values: float | Sequence[float]) -> None:
        self.values = np.sort(np.array(values, dtype=float).ravel())
        self.count = len(self.values)

    def measure(self, means: Array) -> tuple[Array, Indices]:
        """Each mean's distance from the nearest origin, and which that is."""
        if self.count == 1:
            return means - self.values[0], np.zeros((), dtype=np.intp)
        nearest = np.searchsorted((self.values[1:] + self.values[:-1]) / 2, means)
        return means - self.values[nearest], nearest

    def place(self, block: Array, nearest: Indices) -> Array:
        """All the coordinates, with the block at its origin and zeros at the others."""
        if self.count == 1:
            return block
        return join(block[..., None, :] * (nearest[..., None] == np.arange(self.count))[..., None])

    def place_covariance(self, block: Array, nearest: Indices) -> Array:
        return self.place(self.place(block, nearest[..., None]).swapaxes(-1, -2), nearest[..., None])

    def gather(self, x: Array, mean: int) -> tuple[Array, Array]:
        """The origin that holds most of each belief, and the belief as one block that is measured from there.

        A block's column 1 is its weight, and column `mean` its weighted offset. Any column after both is the squares.
        """
        if self.count == 1:
            return self.values[0], x
        blocks = x.reshape(*x.shape[:-1], self.count, -1).copy()
        origin = self.values[blocks[..., 1].argmax(axis=-1)]
        shift = self.values - origin[..., None]
        blocks[..., max(mean, 1) + 1 :] += (shift * (2 * blocks[..., mean] + blocks[..., 1] * shift))[..., None]
        blocks[..., mean] += blocks[..., 1] * shift
        return origin, blocks.sum(axis=-2)


def join(blocks: Array) -> Array:
    return blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * blocks.shape[-1])


def choose_origins(usual: float, levels: Array, spreads: Array | float) -> float | list[float]:
    """The usual origin if every level is within reach of it, or else as few others as bring them all within reach."""
    levels, spreads = np.broadcast_arrays(levels, spreads)
    known = (spreads > 0) & np.isfinite(spreads) & (np.abs(levels) < LARGEST_VALUE)
    levels, spreads = levels[known], spreads[known]
    if (np.abs(levels - usual) <= REACH * spreads).all():
        return usual
    origins: list[float] = []
    while len(levels):
        if len(origins) == MOST_ORIGINS:
            return float(np.median(origins))
        first = spreads.argmin()
        cell = 2.0 ** np.ceil(np.log2(CELL * spreads[first]))
        origins.append(float((np.floor(levels[first] / cell) + PLACE_IN_CELL) * cell))
        beyond = np.abs(levels - origins[-1]) > REACH * spreads
        levels, spreads = levels[beyond], spreads[beyond]
    return origins[0] if len(origins) == 1 else sorted(origins)


def gaps(values: Array) -> Array:
    """Each value's distance from the nearest other one."""
    order = values.argsort()
    steps, found = np.diff(values[order], prepend=-np.inf, append=np.inf), np.empty(len(values))
    found[order] = np.minimum(steps[1:], steps[:-1])
    return found
