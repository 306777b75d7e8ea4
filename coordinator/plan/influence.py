"""Whose evidence each agent ends up with, under a rule that averages: the limit of the powers of the weight matrix."""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.coordinator.inputs.network import Network, adjacency
from beliefwire.coordinator.plan.solving import by_iteration, solve


class Limit:
    """A closed group hears nobody outside itself, and agrees on a weighted mean of its members' values.

    Every other agent ends on a mixture of the groups that it hears, directly or through others.
    """

    def __init__(self, network: Network, uptime: float, weighs_equally: bool, working: Mask | None = None) -> None:
        """Only the `working` arcs carry beliefs. The weight of any other goes to its listener."""
        arcs = slice(None) if working is None else working
        speakers, listeners = network.speakers[arcs], network.listeners[arcs]
        balanced = network.reversible and (working is None or bool((working == working[network.reverse_arcs]).all()))
        self._leading = np.ones(network.size, dtype=bool)  # the members of closed groups
        self.groups: Indices = network.components
        if working is not None or not (weighs_equally or balanced):
            from scipy.sparse.csgraph import connected_components

            links = adjacency(network.size, speakers, listeners)
            self.groups = connected_components(links, connection="weak" if weighs_equally else "strong")[1]
        shares = np.ones(network.size)
        if not (weighs_equally or (balanced and "metropolis" in network.scheme)):
            weights = mean_weights(network, uptime)
            if balanced:
                shares[network.listeners] = 1 / weights
            else:
                inward = self.groups[speakers] != self.groups[listeners]
                self._leading = ~np.isin(self.groups, self.groups[listeners[inward]])
                self._matrix = network.matrix(arcs, weights[arcs])
                shares[self._leading] = perron(self._matrix[self._leading][:, self._leading])
        self.shares: Array = self._leading * shares / np.bincount(self.groups, shares)[self.groups]  # within a group

    @property
    def is_common(self) -> bool:
        """Whether all agents have the same limit."""
        return len(np.unique(self.groups[self._leading])) == 1

    def of(self, values: Array) -> Array:
        """The limit of finite values with a row for each agent. It has a single row if it is common to all."""
        from scipy import sparse

        if self.is_common:
            return (self.shares @ values)[None]
        limits = (sparse.csr_array((self.shares, (self.groups, np.arange(len(values))))) @ values)[self.groups]
        if (led := ~self._leading).any():
            rows = self._matrix[led]
            among, pull = rows[:, led], rows[:, self._leading] @ limits[self._leading]
            limits[led] = solve(sparse.eye_array(len(pull)) - among, pull)
        return limits


def mean_weights(network: Network, uptime: float) -> Array:
    """Each arc's weight on average over the rounds, where links are on by chance and weights are shared out anew.

    With w the arc's own weight and W the sum of its listener's that are on, 1 / W is the integral of exp(-t W) over t.
    That turns the mean of w / W into a product over independent links, which is integrated on a logarithmic scale.
    """
    if uptime == 1 or "metropolis" in network.scheme:
        return network.weights * uptime
    listeners = network.listeners
    totals = network.own_given + np.bincount(listeners, network.given, network.size)
    given, own, means = network.given / totals[listeners], network.own_given / totals, np.zeros(len(listeners))
    step = 0.25
    for t in np.exp(np.arange(-25.0, np.log(40 / given.min(initial=1)), step)):
        factors = np.log1p(uptime * np.expm1(-t * given))
        others = (np.bincount(listeners, factors, network.size) - t * own)[listeners] - factors
        means += step * t * uptime * given * np.exp(others - t * given)
    return means


def perron(matrix: Any) -> Array:
    """The u with u A = u. If there are several, the one that an even start leads to."""
    from scipy import sparse

    size = matrix.shape[0]
    even, system = np.full(size, 1 / size), sparse.eye_array(size) - matrix.T
    # The correction lies in the range of this singular system, so it moves no weight between closed groups.
    if (correction := by_iteration(system, -(system @ even), size**-0.5)) is not None:
        shares = np.maximum(even + correction, 0.0)
    else:
        nearby = sparse.csc_array(sparse.eye_array(size) - (1 - 1e-12) * matrix.T)
        shares = np.atleast_1d(sparse.linalg.spsolve(nearby, even))
    return shares / shares.sum()
