"""Random numbers that are a function of a key and a counter, so that any process can draw them in any order."""

import numpy as np
from numpy.typing import NDArray

from beliefwire.agent.arrays import Array

Keys = NDArray[np.uint64]
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(keys: Keys, counter: int | Keys) -> Keys:
    """The output of SplitMix64 that comes `counter` steps after each key."""
    mixed = keys + np.multiply(np.uint64(counter), GOLDEN)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def stream_keys(seeds: list[int], agents: int) -> Keys:
    """A row for each agent under each seed: the key of its own stream, and that of the stream which all share."""
    counters = np.arange(1, agents + 1, dtype=np.uint64)[:, None] * np.array([1, 0], np.uint64)
    return mix(np.array(seeds, np.uint64)[:, None, None], counters).reshape(-1, 2)


def uniforms(keys: Keys, round_: int, first: int, count: int) -> Array:
    """For each key, `count` of this round's numbers. None of them is 0 or 1."""
    bits = mix(mix(keys, round_)[:, None], np.arange(first + 1, first + count + 1, dtype=np.uint64))
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52
