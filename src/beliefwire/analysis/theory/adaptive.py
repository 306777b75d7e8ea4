"""The adaptive rule's steady state on fixed links. psi is a belief before fusion, and mu after it."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from beliefwire.agent.arrays import ROUNDING, Array, Indices
from beliefwire.agent.beliefs import Expectation, Finite
from beliefwire.agent.beliefs.expectation import STANDARD_ERRORS
from beliefwire.analysis.theory.orthant import chance_of_any_not_positive
from beliefwire.analysis.theory.rates import LISTED_RATES, by_agent
from beliefwire.coordinator.plan.fit import own_best
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.reach import passed_on, with_ruled_out
from beliefwire.coordinator.plan.solving import solve

DENSE_AGENTS = 1500
MOST_COVARIANCES = 5_000_000  # agents times pairs of hypotheses
MOST_ORTHANT_PARTS = 10_000  # the same, where each agent's error probability is an integral
MOST_PRODUCTS = 1e9  # agents cubed, times the covariances that are worked out
_DELTAS = np.concatenate([1 - np.geomspace(1e-4, 0.5, 8), np.geomspace(0.4, 1e-4, 16)])  # from near 1 to near 0


class SteadyState:
    """An agent's own side is the hypothesis that best fits its own truth. It has none if several fit equally well."""

    def __init__(self, plan: Plan, belief: Finite, evidence: Expectation) -> None:
        assert plan.truth
        self._plan, self._belief, self._matrix = plan, belief, plan.network.matrix()
        self._delta, truth, size = plan.rule_columns["delta"], plan.truth.at(plan.rounds), plan.network.size
        self._gain = plan.rule_columns.get("gain", self._delta)
        self._truths = np.broadcast_to(truth, (size, truth.shape[1]))
        self._sides: Indices = np.broadcast_to(belief.index_of(own_best(plan, truth)), size)
        self._rivals = (np.arange(belief.size) != self._sides[:, None]) & (self._sides >= 0)[:, None]
        highest = np.nan_to_num(evidence.mean.max(axis=1, keepdims=True), neginf=0.0)
        self._evidence = evidence.map(lambda batch: batch - highest)

    def describe(self) -> dict[str, Any]:
        """The means and variances of psi and mu are those of the log-ratio of the first two hypotheses."""
        plan, sided = self._plan, self._sides >= 0
        psi = self._evidence.map(partial(self._mean_psi, self._delta, self._gain))
        mu = psi.map(self._matrix.dot)
        margins, errors = mu.lead(self._sides)
        first = np.zeros(len(sided), dtype=np.intp)
        table = {"mean_psi": psi.lead(first)[0][:, 1], "mean_mu": mu.lead(first)[0][:, 1]}
        on_own_side = (~self._rivals | (margins > STANDARD_ERRORS * errors)).all(axis=1)
        state: dict[str, Any] = {"share_on_own_side": float(on_own_side[sided].mean()) if sided.any() else None}
        if not sided.all():
            state["agents_without_a_side"] = int((~sided).sum())
        if errors.any():
            table["standard_error_mu"] = mu.lead(first)[1][:, 1]
            may_be = (~self._rivals | (margins + STANDARD_ERRORS * errors > 0)).all(axis=1)
            state["agents_unsettled"] = int((may_be & ~on_own_side).sum())
        # In free time a neighbour's belief is of an earlier tick, which keeps the means and changes the variances.
        if not plan.free and len(sided) <= DENSE_AGENTS and len(sided) * self._belief.size**2 <= MOST_COVARIANCES:
            spreads = self._belief.likelihood.ratio_covariance(self._truths, self._belief.points, 0)[:, 1, 1]
            table["variance_psi"], table["variance_mu"] = self._variances(spreads)
            for key, chances in self._error_probabilities(margins, errors, table["variance_mu"]).items():
                table[key], state[key] = chances, float(chances[sided].mean())
                state["error_probability_is_exact"] = plan.model.family == "gaussian-mean"
        if plan.communities is not None and np.isfinite(table["mean_mu"]).all():
            state["communities"] = {
                str(name): {key: float(values[plan.communities == name].mean()) for key, values in table.items()}
                for name in np.unique(plan.communities)[:200]
            }
        if len(sided) <= 10 * DENSE_AGENTS:
            state["agents"] = by_agent(plan, table)
            if margins.size <= LISTED_RATES:
                state["mean_log_ratios"] = dict(zip(plan.network.names, mu.lead(first)[0], strict=True))
        return state

    def thresholds(self) -> dict[str, float | None]:
        """delta0 is one delta for all. A gain that all share scales every log-ratio alike, and so does not move it."""
        if np.ptp(self._delta) or np.ptp(self._gain):
            return {}
        drifts = self._evidence.lead(np.zeros(len(self._sides), dtype=np.intp))[0][:, 1]
        applies = self._belief.size == 2 and self._plan.network.scheme == "uniform" and np.isfinite(drifts).all()
        found = {"delta0_block_model": _block_model_threshold(self._plan, drifts) if applies else None}
        return found | ({"delta0_matrix": self._threshold()} if len(drifts) <= DENSE_AGENTS else {})

    def _mean_psi(self, delta: Array | float, gain: Array | float, evidence: Array) -> Array:
        mean = partial(mean_before_fusion, self._matrix, delta=delta, gain=gain)
        return with_ruled_out(self._plan.network, mean, evidence)

    def _variances(self, spreads: Array) -> tuple[Array, Array]:
        return variances(self._matrix.toarray(), self._gain[:, 0] ** 2 * spreads, self._delta)

    def _error_probabilities(self, margins: Array, errors: Array, variance_mu: Array) -> dict[str, Array]:
        """The chance that an agent's own side is not its one likeliest hypothesis, if the log-ratios are Gaussian."""
        (agents, count), sides = margins.shape, np.unique(self._sides[self._sides >= 0])
        work = len(sides) * count * (count - 1) / 2 * agents**3
        if not len(sides) or (count > 2 and (work > MOST_PRODUCTS or agents * count**2 > MOST_ORTHANT_PARTS)):
            return {}
        chances = np.full((1 + errors.any(), agents), np.nan)
        for side in sides:
            rivals = np.arange(count) != side
            covariances = variance_mu[:, None, None] if count == 2 else self._covariances(side)
            for agent in np.flatnonzero(self._sides == side):
                for row, means in zip(chances, (margins[agent], margins[agent] - errors[agent]), strict=False):
                    row[agent] = chance_of_any_not_positive(means[rivals], covariances[agent])
        found = {"error_probability": chances[0]}
        return found | ({"error_probability_standard_error": chances[1] - chances[0]} if errors.any() else {})

    def _covariances(self, side: int) -> Array:
        """For each agent, the covariance in mu of the log-ratios of one side to its rivals."""
        own = self._belief.likelihood.ratio_covariance(self._truths, self._belief.points, side)
        own = np.delete(np.delete(own, side, axis=1), side, axis=2)
        steady = np.empty_like(own)
        for row, column in zip(*np.triu_indices(own.shape[1]), strict=True):
            steady[:, row, column] = steady[:, column, row] = self._variances(own[:, row, column])[1]
        return steady

    def _threshold(self) -> float | None:
        """The delta above which every agent's expected belief takes its own side, or None if there is none."""
        evidence = self._evidence.mean

        def worst_margin(delta: float) -> float:
            margins = Expectation((self._matrix @ self._mean_psi(delta, delta, evidence))[None]).lead(self._sides)[0]
            return float(np.clip(margins[self._rivals].min(initial=1), -1e100, 1) + ROUNDING)

        # A margin that is only small far from the agents that have it is no tie. One that nobody feeds is.
        for side in np.unique(self._sides[self._sides >= 0]):
            fed = passed_on(self._plan.network, self._evidence.may_beat(np.full(len(evidence), side)).astype(float))
            if ((fed == 0) & self._rivals)[self._sides == side].any():
                return None
        for index, delta in enumerate(_DELTAS):
            if worst_margin(delta) <= 0:
                from scipy.optimize import brentq

                return float(brentq(worst_margin, delta, _DELTAS[index - 1], xtol=1e-6)) if index else None
        return 0.0


def mean_before_fusion(matrix: Any, drifts: Array, delta: Array | float, gain: Array | float) -> Array:
    """(I - (1 - delta) A)^-1 gain d, for each column d. `delta` and `gain` may be columns."""
    system = sparse.csr_array(sparse.eye_array(len(drifts)) - matrix * (1 - delta))
    if len(drifts) <= DENSE_AGENTS:
        return np.linalg.solve(system.toarray(), gain * drifts)
    return solve(system, gain * drifts)


def variances(matrix: Array, spreads: Array, delta: Array) -> tuple[Array, Array]:
    """Of psi and of mu. The covariance is a geometric series in A, summed by doubling the number of its terms."""
    covariance, step = np.diag(spreads), (1 - delta) * matrix
    while step.sum(axis=1).max() > 1e-5:
        covariance, step = covariance + step @ covariance @ step.T, step @ step
    return np.diag(covariance), ((matrix @ covariance) * matrix).sum(axis=1)


def _block_model_threshold(plan: Plan, drifts: Array) -> float | None:
    """delta0 for the average graph of two blocks that lean opposite ways, under uniform weights."""
    if not plan.block_model or len(plan.block_model[0]) != 2 or len(drifts) != sum(plan.block_model[0]):
        return None
    (n0, n1), ((p0, q0), (q1, p1)) = plan.block_model
    d0, d1 = drifts[:n0].mean(), drifts[n0:].mean()
    if d0 * d1 >= 0 or not (p0 + q1 and p1 + q0):
        return None
    d0, d1 = abs(d0), abs(d1)
    a, b = q1 * n1 / (p0 * n0 + q1 * n1), q0 * n0 / (p1 * n1 + q0 * n0)
    if a + b >= 1:
        return None
    delta0 = max(0.0, (a * d1 - b * d0) / d0, (b * d0 - a * d1) / d1) / (1 - a - b)
    return float(delta0) if delta0 < 1 else None
