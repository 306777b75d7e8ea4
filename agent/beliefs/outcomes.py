"""Weighted outcomes that stand for a distribution in an expectation: all of them, quadrature's nodes, or a sample."""

from typing import Any, NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array

SAMPLE_BATCHES = 16
NEGLIGIBLE = 1e-14  # a chance that no run is long enough to meet
_STEP = 1 / 8
_STEPS = np.arange(-26, 27) * _STEP  # of the tanh-sinh rule, whose nodes then come within 1e-17 of a panel's ends
_PANELS = np.linspace(0, 0.5, 5)


class Outcomes(NamedTuple):
    """Both arrays have the axes (outcomes, agents). Every `batches`-th outcome makes an estimate of its own."""

    values: Array
    weights: Array
    batches: int
    draws: int = 0


def sampled(values: Array) -> Outcomes:
    return Outcomes(values, np.broadcast_to(1 / len(values), values.shape), SAMPLE_BATCHES, len(values))


def enumerated(distribution: Any, centres: Array, most: int) -> Outcomes | None:
    """The whole numbers that hold all of a discrete distribution, or None if they are more than `most`."""
    reach = 16
    while 2 * reach <= most:
        values = centres + np.arange(-reach, reach + 1)[:, None]
        weights = distribution.pmf(values)
        if (weights[[0, -1]] * reach < NEGLIGIBLE).all() and (weights.sum(axis=0) > 1 - 1e-6).all():
            return Outcomes(values, weights / weights.sum(axis=0), 1)
        reach *= 2
    return None


def quadrature(distribution: Any, corners: Array) -> Outcomes:
    """Tanh-sinh nodes over the quantiles of a continuous distribution, in panels that end at the integrand's corners.

    Each half is measured from its own tail, where quantiles keep their digits. Odd and even nodes are two batches.
    """
    inner = np.pi / 2 * np.sinh(_STEPS)
    shares, widths = 1 / (1 + np.exp(-2 * inner)), _STEP * np.pi / 4 * np.cosh(_STEPS) / np.cosh(inner) ** 2
    agents, values, weights = corners.shape[1], [], []
    for chance, quantile in ((distribution.cdf, distribution.ppf), (distribution.sf, distribution.isf)):
        edges = np.sort(np.vstack([np.tile(_PANELS[:, None], agents), np.minimum(chance(corners), 0.5)]), axis=0)
        starts, lengths = edges[:-1, None], np.diff(edges, axis=0)[:, None]
        values.append(quantile((starts + lengths * shares[:, None]).reshape(-1, agents)))
        weights.append((lengths * widths[:, None]).reshape(-1, agents))
    nodes, (low, high) = np.vstack(values), distribution.support()
    return Outcomes(nodes, np.where((nodes > low) & (nodes < high), np.vstack(weights), 0.0), 2)
