"""What reaches each agent along the arcs of the graph, whatever their weights."""

from collections.abc import Callable

import numpy as np

from beliefwire.agent.arrays import Array, Mask
from beliefwire.agent.rules import Heard
from beliefwire.coordinator.inputs.network import Network

MOST_PASSED_VALUES = 100_000_000  # along arcs, for one figure
MOST_PAIRED_AGENTS = 3000


class TooCostly(Exception):
    """A figure that would take too long to work out for this network."""


def passed_on(network: Network, values: Array, skip: int = 0, listening: Mask | None = None) -> Array:
    """Where each column settles, if an agent raises its value to the highest that it hears past the `skip` highest."""
    distinct, which = np.unique(values, axis=1, return_inverse=True)
    if not skip and listening is None and (not network.directed or network.strongly_connected):
        highest = np.full((network.components.max() + 1, distinct.shape[1]), -np.inf)
        np.maximum.at(highest, network.components, distinct)
        return highest[network.components][:, which.ravel()]
    heard = Heard(network.adjacency, network.listeners, network.speakers, network.weights)
    for _ in range(MOST_PASSED_VALUES // (1 + len(network.speakers) * distinct.shape[1])):
        heard.messages = -distinct
        raised = np.maximum(distinct, -heard.minimum(skip))
        if listening is not None:
            raised[~listening] = distinct[~listening]
        if (raised == distinct).all():
            return distinct[:, which.ravel()]
        distinct = raised
    raise TooCostly


def with_ruled_out(network: Network, mix: Callable[[Array], Array], logs: Array) -> Array:
    """Mix the finite log-likelihoods. A hypothesis that one agent rules out is ruled out for all whom it reaches."""
    ruled_out = np.isneginf(logs)
    if not ruled_out.any():
        return mix(logs)
    return np.where(passed_on(network, ruled_out.astype(float)) > 0, -np.inf, mix(np.where(ruled_out, 0.0, logs)))


def total_reaching(network: Network, values: Array) -> Array:
    """For each agent, the sum of the finite values of all agents whose beliefs reach it, its own included."""
    from scipy.sparse.csgraph import shortest_path

    if not network.directed or network.strongly_connected:
        totals = np.zeros((network.components.max() + 1, values.shape[1]))
        np.add.at(totals, network.components, values)
        return totals[network.components]
    if network.size > MOST_PAIRED_AGENTS:
        raise TooCostly
    return np.isfinite(shortest_path(network.adjacency, method="D", unweighted=True)) @ values
