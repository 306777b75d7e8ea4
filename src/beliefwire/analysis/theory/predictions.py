"""What theory predicts for a plan, without faults. A figure that would take too long to compute is left out."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError, eigs

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, weighted_logs
from beliefwire.agent.beliefs import Expectation, Family, Finite
from beliefwire.analysis.theory.adaptive import DENSE_AGENTS, SteadyState
from beliefwire.analysis.theory.concentration import concentration_bound
from beliefwire.analysis.theory.limits import best_points, gathering, pooling
from beliefwire.analysis.theory.rates import LISTED_AGENTS, learning
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.reach import TooCostly
from beliefwire.coordinator.plan.robustness import weak_agents

MOST_VALUES = 5_000_000  # agents times hypotheses
MOST_INTEGRATED_VALUES = 100_000  # the same where an expectation has no closed form
ARPACK_ARCS = 300_000


def predict(plan: Plan, thresholds: bool = True) -> dict[str, Any]:
    """Without `thresholds`, the search for delta0 is spared."""
    predictions: dict[str, Any] = {}
    try:
        for found in _predictions(plan, thresholds):
            predictions |= found
    except TooCostly:
        predictions["left_out"] = "the network is too large to work out the rest"
    except Exception as error:
        if isinstance(plan.belief.likelihood, Family):
            raise
        predictions["left_out"] = f"the likelihood has no expectation: {plugins.explain(error)}"
    return predictions


def _predictions(plan: Plan, thresholds: bool) -> Iterator[dict[str, Any]]:
    network, belief, family = plan.network, plan.belief, plan.belief.likelihood
    limit = Limit(network, plan.uptime, plan.rule.weighs_equally)
    fixed_links = plan.uptime == 1 and network.contacts is None
    yield {"spectral_gap": spectral_gap(plan), "gap_sets_the_pace": fixed_links and _averages(plan)}
    weighs = plan.rule_name not in ("alone", "minimum") and network.contacts is None
    if weighs and limit.is_common and network.size <= LISTED_AGENTS:
        yield {"perron_weights": dict(zip(network.names, limit.shares.tolist(), strict=True))}
    if weak := weak_agents(plan):
        yield {"robustness": weak}
    if plan.truth is None:
        return
    truth = plan.truth.at(plan.rounds)
    truths, frequency = np.broadcast_to(truth, (network.size, truth.shape[1])), _frequency(plan)
    has_hypotheses = isinstance(belief, Finite) and not belief.is_grid and belief.size > 1
    affordable = MOST_VALUES if isinstance(family, Family) else MOST_INTEGRATED_VALUES * family.can_draw
    if isinstance(belief, Finite) and not isinstance(family, Family):
        if (truth == truth[0]).all() and (belief.is_grid or belief.index_of(truth[:1])[0] >= 0):
            yield {"theta_star": _squeezed(best_points(plan, truth, Expectation(np.empty(0)))[0])}
            affordable *= has_hypotheses
        if network.size * belief.size > affordable:
            return
    statistics = family.expectation(truths)
    statistics = statistics.map(lambda batch: np.where(frequency[:, None] > 0, batch, 0.0) * frequency[:, None])
    if statistics.draws:
        yield {"draws": statistics.draws}
    yield _limits(plan, limit, truths, frequency, statistics)
    if isinstance(belief, Finite) and has_hypotheses and network.size * belief.size <= affordable:
        evidence = statistics.map(lambda batch: np.where(np.isneginf(plan.prior), -np.inf, belief.lift(batch)))
        yield {"learning": learning(plan, belief, evidence, limit)}
        if (
            plan.rule_name == "adaptive"
            and fixed_links
            and (frequency == 1).all()
            and np.ptp(plan.ticks_s) * plan.free == 0
        ):
            state = SteadyState(plan, belief, evidence)
            yield {"adaptive": state.describe() | (state.thresholds() if thresholds else {})}


def _averages(plan: Plan) -> bool:
    return plan.rule_name in ("geometric", "adaptive") and not plan.free


def _frequency(plan: Plan) -> Array:
    """Each agent's observations in a round, on average."""
    if plan.source is None or plan.source.is_drawn:
        return np.ones(plan.network.size)
    counts = [block.counts().sum(axis=0) for block in plan.source.between(1, plan.rounds, plan.rounds)]
    return np.sum(counts, axis=0) / plan.rounds


def _limits(plan: Plan, limit: Limit, truths: Array, frequency: Array, statistics: Expectation) -> dict[str, Any]:
    """theta* if the whole network has one, and each agent's own limit if the rule leads it elsewhere."""
    network, family = plan.network, plan.belief.likelihood
    found: dict[str, Any] = {}
    theta = best_points(plan, truths, statistics.map(pooling(plan, limit)))
    if network.contacts is not None and (truths != truths[0]).any():
        theta = theta * np.nan
    elif np.allclose(theta, theta[0], rtol=1e-15, atol=0, equal_nan=True):
        found["theta_star"] = None if np.isnan(theta).any() else _squeezed(theta[0])
    if found.get("theta_star") is not None and isinstance(family, Family) and limit.is_common:
        with np.errstate(invalid="ignore"):
            divergences = family.divergence(truths, theta[:1])
        found["f_star"] = network.size * weighted_logs(limit.shares * frequency, divergences)
        assumed = plan.rule_name == "geometric" and _averages(plan) and plan.uptime == 1 and (frequency == 1).all()
        assumed = assumed and (truths == truths[0]).all() and np.allclose(limit.shares, 1 / network.size)
        found["concentration"] = concentration_bound(plan, theta[0]) if assumed else None
    if (gather := gathering(plan, limit)) and network.size <= LISTED_AGENTS:
        limits = best_points(plan, truths, statistics.map(gather))
        if "theta_star" not in found or not np.allclose(limits, theta[0], rtol=1e-12, atol=0, equal_nan=True):
            rows = np.broadcast_to(limits, truths.shape)
            found["limits"] = {name: _squeezed(row) for name, row in zip(network.names, rows, strict=True)}
    return found


def _squeezed(point: Array) -> Any:
    return point[0] if len(point) == 1 else point


def spectral_gap(plan: Plan) -> float | None:
    """1 - |lambda_2|. Disagreement shrinks by this share in each round."""
    network = plan.network
    if network.size == 1 or network.components.any():
        return float(network.size == 1)
    reversible = network.reversible
    if network.size <= (DENSE_AGENTS if reversible else DENSE_AGENTS // 3):
        matrix = network.matrix().toarray()
        values = np.linalg.eigvalsh(np.sqrt(matrix * matrix.T)) if reversible else np.linalg.eigvals(matrix)
        return max(0.0, float(1 - np.sort(np.abs(values))[-2]))
    if len(network.speakers) + 10 * network.size <= ARPACK_ARCS:
        with suppress(ArpackError):
            start = plan.seed.generator("spectrum").random(network.size)
            values = eigs(network.matrix(), k=2, v0=start, maxiter=40, tol=1e-6, return_eigenvectors=False)
            return max(0.0, float(1 - np.abs(values).min()))
    return None
