"""What theory predicts for a plan, without faults. A figure that would take too long to compute is left out."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError, eigs

from beliefwire.agent.arrays import Array, weighted_logs
from beliefwire.agent.beliefs import Family, Finite
from beliefwire.analysis.theory.adaptive import DENSE_AGENTS, delta0, steady_state
from beliefwire.analysis.theory.concentration import concentration_bound
from beliefwire.coordinator.plan.optimum import influence, optimum
from beliefwire.coordinator.plan.plan import Plan

LISTED_AGENTS = 10_000
LISTED_VALUES = 5_000_000  # agents times hypotheses
CUSTOM_VALUES = 100_000  # the same where each expectation has to be sampled
ARPACK_ARCS = 300_000


def predict(plan: Plan, thresholds: bool = True) -> dict[str, Any]:
    """Without `thresholds`, the search for delta0 is spared."""
    network, belief = plan.network, plan.belief
    shares = influence(plan)
    predictions: dict[str, Any] = {"spectral_gap": spectral_gap(plan)}
    if network.size <= LISTED_AGENTS:
        predictions["perron_weights"] = dict(zip(network.names, shares.tolist(), strict=True))
    if plan.truth is None or network.components.any():
        return predictions
    family = belief.likelihood
    truth = plan.truth.at(plan.rounds)
    theta = optimum(plan, truth, shares).theta
    truths = np.broadcast_to(truth, (network.size, truth.shape[1]))
    predictions["theta_star"] = theta[0, 0] if theta.shape[1] == 1 else theta[0]
    if isinstance(family, Family):
        with np.errstate(invalid="ignore"):
            predictions["f_star"] = network.size * weighted_logs(shares, family.divergence(truths, theta))
        predictions["concentration"] = concentration_bound(plan, theta[0])
    affordable = LISTED_VALUES if isinstance(family, Family) else CUSTOM_VALUES * bool(getattr(family, "sampler", None))
    if (
        isinstance(belief, Finite)
        and not belief.is_grid
        and belief.size > 1
        and network.size * belief.size <= affordable
    ):
        evidence = belief.lift(family.expected(truths))
        predictions["learning"] = _learning(belief, evidence, shares)
        if plan.rule_name == "adaptive" and np.isfinite(evidence[:, :2]).all():
            drifts = evidence[:, 0] - evidence[:, 1]
            predictions["adaptive"] = steady_state(plan, truths, drifts) | (delta0(plan, drifts) if thresholds else {})
    return predictions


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


def _learning(belief: Finite, evidence: Array, shares: Array) -> dict[str, Any]:
    """Under the geometric rule, a wrong hypothesis's log-probability falls by its rate in each round."""
    network_evidence = weighted_logs(shares, evidence.T)
    best = int(network_evidence.argmax())
    with np.errstate(invalid="ignore"):
        rates = network_evidence[best] - network_evidence
        alone = np.delete(evidence[:, best : best + 1] - evidence, best, axis=1).min(axis=1)
    slowest, tolerance = float(np.delete(rates, best).min()), 1e-12 * np.abs(np.nan_to_num(evidence, neginf=0)).max()
    return {
        "rates": rates,
        "rate": slowest,
        "distinguishable": bool(slowest > tolerance),
        "agents_who_cannot_tell_alone": int((~(alone > tolerance)).sum()),
    }
