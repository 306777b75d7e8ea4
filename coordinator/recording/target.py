"""What the network should learn: theta*, the minimiser of F(t) = sum_i n u_i KL_i(t).

An agent's u is its influence in the graph, times the number of observations that it has really made.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.agent.beliefs import Family
from beliefwire.coordinator.plan.fit import best_fit
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.reach import with_ruled_out


class Optimum(NamedTuple):
    """Both have the axes (rounds, agents, ...), of which the first two may have one entry for all."""

    theta: Array
    statistics: Array | None  # sum_i n u_i E[statistics_i], of which F is a linear function in an exponential family

    def of_cases(self, rows: Indices) -> "Optimum":
        """With these entries of the first axis, unless it has one for all."""
        return Optimum._make(part if part is None or len(part) == 1 else part[rows] for part in self)


class Target:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._limit: tuple[bytes, Limit] | None = None
        self._latest: tuple[object, Optimum] | None = None

    @cached_property
    def without_faults(self) -> Limit:
        return Limit(self._plan.network, self._plan.uptime, self._plan.rule.weighs_equally)

    def find(self, truth: Array, counts: Array, present: Mask, cut: list[int]) -> Optimum:
        """`counts` has a row for each round. The arcs that are `cut` are so for good."""
        weights = np.maximum(counts, 1e-30 * present)  # Before anyone has observed, all count alike.
        weights /= weights.max(axis=1, keepdims=True)
        weights = weights[:1] if (weights == weights[0]).all() else weights
        limit = self._limit_for(present, cut)
        key = id(truth), id(limit), weights.tobytes()
        if self._latest is None or self._latest[0] != key:
            self._latest = key, self._fit(truth, weights, limit)
        return self._latest[1]

    def _limit_for(self, present: Mask, cut: list[int]) -> Limit:
        """Faults that split the network do not lower the bar: the pieces are still judged by all the evidence."""
        plan, network = self._plan, self._plan.network
        if plan.rule.weighs_equally or plan.stakes is not None or (not cut and (network.reversible or present.all())):
            return self.without_faults
        working = present[network.speakers]
        working[cut] = False
        if self._limit is None or self._limit[0] != working.tobytes():
            limit = Limit(network, plan.uptime, False, working)
            self._limit = working.tobytes(), limit if limit.is_common else self.without_faults
            self._latest = None
        return self._limit[1]

    def _fit(self, truth: Array, weights: Array, limit: Limit) -> Optimum:
        network, family, rounds = self._plan.network, self._plan.belief.likelihood, len(weights)
        truths, by_agent = np.broadcast_to(truth, (network.size, truth.shape[1])), weights.T[..., None]

        def weigh(values: Array) -> Array:
            weighted = np.where(by_agent > 0, by_agent * values[:, None], 0.0).reshape(network.size, -1)
            pooled = with_ruled_out(network, limit.of, weighted)
            return (pooled.reshape(len(pooled), rounds, -1) / limit.of(weights.T)[..., None]).reshape(
                -1, values.shape[1]
            )

        def by_round(rows: Array) -> Array:
            return rows.reshape(-1, min(rounds, len(rows)), rows.shape[1]).swapaxes(0, 1)

        theta = by_round(best_fit(self._plan.belief, truths, weigh))
        if not isinstance(family, Family):
            return Optimum(theta, None)
        statistics, sizes = by_round(weigh(family.expected(truths))), np.bincount(network.components)
        return Optimum(theta, statistics * sizes[network.components[: statistics.shape[1]], None])
