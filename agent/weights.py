"""Combination weights from what a listener knows, and the rounds in which a changing link is on."""

import numpy as np
from numpy.typing import NDArray

from beliefwire.agent.arrays import Array, Indices, Mask

SMALLEST_WEIGHT = 1e-300  # stands in for zero, which would turn a ruled-out hypothesis into NaN


def arc_weights(scheme: str, listeners: Indices, speaker_degrees: Array, given: Array, own_given: Array) -> Array:
    """The weight of each arc. What an agent's arcs leave of 1 is its own."""
    agents = len(own_given)
    if scheme == "file":
        return given / (own_given + np.bincount(listeners, given, agents))[listeners]
    degrees = np.bincount(listeners, minlength=agents)[listeners]
    if scheme == "uniform":
        return 1 / (1 + degrees)
    return (0.5 if scheme == "lazy-metropolis" else 1.0) / (1 + np.maximum(degrees, speaker_degrees))


def own_weights(listeners: Indices, weights: Array, agents: int) -> Array:
    return np.maximum(1 - np.bincount(listeners, weights, agents), SMALLEST_WEIGHT)


def links_on(keys: NDArray[np.uint64], round_: int, uptime: float) -> Mask:
    """Each link's own coin for this round (SplitMix64), so that its two ends agree without a word."""
    mixed = keys + np.uint64(round_ * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (mixed ^ (mixed >> np.uint64(31))) < uptime * 2.0**64
