"""Combination weights from what a listener knows, and the rounds in which a changing link is on."""

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.agent.chance import Keys, mix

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


def links_on(keys: Keys, round_: int, uptime: float) -> Mask:
    """Each link's own coin for this round, so that its two ends agree without a word."""
    return mix(keys, round_) < uptime * 2.0**64
