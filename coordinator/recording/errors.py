"""How often each agent is wrong in each round, over the replicates, and how well that is known."""

from math import ceil
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.coordinator.plan.plan import Plan

CONFIDENCE = 0.95
MOST_ROWS = 5_000_000  # of the table for each agent, past which it leaves out some of the recorded rounds


def interval(count: Any, total: Any, squares: Any) -> tuple[Array, Array]:
    """For the mean of `count` independent values from 0 to 1, given their sum and the sum of their squares.

    Each bound adds the most adverse value to the sample, and is a quantile of a Dirichlet-weighted mean (Gaffke),
    by way of the beta distribution with the same moments. For zeros and ones that is Clopper and Pearson's interval.
    """
    from scipy.special import betaincinv

    def bound(adverse: int, quantile: float) -> Array:
        mean = (total + adverse) / (count + 1)
        variance = ((squares + adverse) / (count + 1) - mean**2) / (count + 2)
        size = mean * (1 - mean) / variance - 1
        return np.where(variance > 0, betaincinv(mean * size, (1 - mean) * size, quantile), adverse)

    with np.errstate(all="ignore"):
        return bound(0, (1 - CONFIDENCE) / 2), bound(1, (1 + CONFIDENCE) / 2)


def moments(shares: Array) -> Array:
    """The count, the sum and the sum of squares of the values that there are along the last axis."""
    known = ~np.isnan(shares)
    shares = np.where(known, shares, 0.0)
    return np.stack([known.sum(axis=-1), shares.sum(axis=-1), (shares**2).sum(axis=-1)])


class ErrorCounts:
    def __init__(self, plan: Plan) -> None:
        self.names, recorded = plan.network.names, plan.recording.rounds
        self.rounds = recorded[:: -ceil(len(recorded) * len(self.names) / MOST_ROWS)][::-1]
        self._agents = np.zeros((2, len(self.rounds), len(self.names)), np.int32)  # the replicates judged, and wrong
        self._network = np.zeros((3, len(self.rounds)))  # the moments of the share of agents that are wrong

    def count(self, rounds: Indices, right: Array, present: Mask, shares: Array) -> None:
        """`right` has the axes (rounds, replicates, agents), and `shares`, of those that are wrong, the first two."""
        replicates = right.shape[1]
        wrong = replicates - np.ones(replicates) @ right
        judged = present & ~np.isnan(wrong)
        agents = np.stack([judged * replicates, np.where(judged, wrong, 0)]).astype(np.int32)
        self._add(rounds, agents, moments(shares), slice(None))

    def merge(self, other: "ErrorCounts") -> None:
        columns: Indices | slice = slice(None)
        if other.names != self.names:  # The largest component of a random graph has other agents each time.
            places = {name: place for place, name in enumerate(dict.fromkeys([*self.names, *other.names]))}
            self._agents = np.pad(self._agents, ((0, 0), (0, 0), (0, len(places) - len(self.names))))
            self.names, columns = list(places), np.array([places[name] for name in other.names])
        self._add(other.rounds, other._agents, other._network, columns)

    def _add(self, rounds: Indices, agents: Any, network: Array, columns: Indices | slice) -> None:
        rows = self.rounds.searchsorted(rounds).clip(max=len(self.rounds) - 1)
        kept = self.rounds[rows] == rounds
        rows = rows[kept]
        self._agents[:, rows if isinstance(columns, slice) else rows[:, None], columns] += agents[:, kept]
        self._network[:, rows] += network[:, kept]

    def tables(self) -> dict[str, dict[str, Any]]:
        """They have no row for an agent or a round that no replicate could judge."""
        rows, agents = np.nonzero(self._agents[0])
        judged, wrong = self._agents[:, rows, agents].astype(np.int64)
        base = judged.max(initial=0) + 1
        distinct, which = np.unique(judged * base + wrong, return_inverse=True)  # Quantiles are slow.
        by_agent = _estimates(distinct // base, distinct % base, distinct % base)
        known = self._network[0] > 0
        tables = {
            "errors": {"round": self.rounds[rows], "agent": np.array(self.names, dtype=object)[agents]}
            | {name: values[which] for name, values in by_agent.items()},
            "network_errors": {"round": self.rounds[known], **_estimates(*self._network[:, known])},
        }
        return {name: table for name, table in tables.items() if len(table["round"])}


def _estimates(count: Any, total: Any, squares: Any) -> dict[str, Any]:
    low, high = interval(count, total, squares)
    return {"error_probability": total / count, "low": low, "high": high, "replicates": count.astype(np.int64)}
