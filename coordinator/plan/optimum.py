"""What the network should learn: theta*, the minimiser of F(t) = sum_i n u_i KL_i(t), with u the agents' influence."""

from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Mask
from beliefwire.agent.beliefs import Family, Finite
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.plan.influence import perron
from beliefwire.coordinator.plan.plan import Plan


class Optimum(NamedTuple):
    """Each has a row for all agents, or one for each where the graph is in pieces."""

    theta: Array
    statistics: Array  # sum_i n u_i E[statistics_i], of which F is a linear function


def influence(plan: Plan, working: Mask | None = None) -> Array:
    """The share that each agent's evidence has in the long run, if only the `working` arcs carry beliefs."""
    network, uptime = plan.network, plan.uptime
    if plan.rule.weighs_equally or (working is None and "metropolis" in network.scheme):
        return np.full(network.size, 1 / network.size)
    weights, heard = network.weights, network.in_degrees[network.listeners]
    if uptime < 1 and "metropolis" not in network.scheme:
        # The mean of the changing weights: exact for uniform ones, and near it for those from a file.
        own = (1 - (1 - uptime) ** (heard + 1)) / ((heard + 1) * uptime)
        weights = weights * (1 - own) * (heard + 1) / heard
    if working is None and network.reversible:
        shares = np.ones(network.size)
        shares[network.listeners] = 1 / weights
        return shares / shares.sum()
    arcs = slice(None) if working is None else working
    return perron(network.matrix(arcs, weights[arcs]))


def optimum(plan: Plan, truth: Array, shares: Array, present: Mask | None = None) -> Optimum:
    """Only the `present` agents' evidence counts."""
    belief, network = plan.belief, plan.network
    family = belief.likelihood
    common = bool((truth == truth[0]).all())
    if common and not isinstance(family, Family) and isinstance(belief, Finite):
        theta = truth[:1] if belief.is_grid else belief.points[belief.nearest(truth[:1])]
        return Optimum(theta, np.full((1, 1), np.nan))
    expected = family.expected(np.broadcast_to(truth, (network.size, truth.shape[1])))
    totals = _totals(network, expected, shares if present is None else shares * present)
    if isinstance(belief, Finite) and not (belief.is_grid and isinstance(family, Family)):
        theta = belief.points[belief.lift(totals).argmax(axis=1)]
    else:
        assert isinstance(family, Family)
        theta = np.repeat(truth[:1], len(totals), axis=0) if common else family.mode(totals)
        if isinstance(belief, Finite):
            theta = theta.clip(belief.points.min(axis=0), belief.points.max(axis=0))
    return Optimum(*(part[network.components] if len(totals) > 1 else part for part in (theta, totals)))


def _totals(network: Network, expected: Array, shares: Array) -> Array:
    pieces = network.components
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = np.nan_to_num(shares * (np.bincount(pieces) / np.bincount(pieces, shares))[pieces])
        weighted = np.where(weights[:, None] > 0, weights[:, None] * expected, 0.0)
    if not pieces.any():
        return weighted.sum(axis=0, keepdims=True)
    return np.column_stack([np.bincount(pieces, column) for column in weighted.T])


def own_best(plan: Plan, truth: Array) -> Array:
    """The hypothesis that is each agent's truth, or else the one that diverges least from it.

    It is NaN where several tie, where a sample cannot settle it, and where the likelihood has no `draw` to ask.
    """
    belief = plan.belief
    assert isinstance(belief, Finite)
    listed = (belief.index_of(truth) >= 0)[:, None]
    if listed.all() or not belief.likelihood.can_draw:
        return np.where(listed, truth, np.nan)
    evidence = belief.expected_evidence(np.broadcast_to(truth, (plan.network.size, truth.shape[1])))
    return np.where(listed, truth, belief.best_fit(evidence))
