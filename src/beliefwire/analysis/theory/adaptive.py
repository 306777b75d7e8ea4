"""The adaptive rule's steady state, as the log-ratio of the first two hypotheses."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import bicgstab

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Family, Finite
from beliefwire.coordinator.plan.plan import Plan

DENSE_AGENTS = 1500
_DELTAS = np.concatenate([1 - np.geomspace(1e-4, 0.5, 8), np.geomspace(0.4, 1e-4, 16)])  # from near 1 to near 0


def steady_state(plan: Plan, truths: Array, drifts: Array) -> dict[str, Any]:
    """`drifts` has the mean of each agent's log-likelihood ratio. psi is the belief before fusion, and mu after."""
    belief, matrix, delta = plan.belief, plan.network.matrix(), plan.rule_options["delta"]
    assert isinstance(belief, Finite)
    psi = mean_before_fusion(matrix, drifts, delta)
    per_agent = {"mean_psi": psi, "mean_mu": matrix @ psi}
    if isinstance(belief.likelihood, Family) and len(drifts) <= DENSE_AGENTS:
        contrast = np.subtract(*belief.likelihood.basis(belief.points[:2]))
        contrast[np.isinf(contrast)] = 0.0  # of an outcome that never comes, or else the drift would be infinite
        spreads = contrast @ belief.likelihood.covariance(truths) @ contrast
        per_agent["variance_psi"], per_agent["variance_mu"] = variances(matrix.toarray(), spreads, delta)
    state: dict[str, Any] = {"share_on_own_side": float(np.mean(np.sign(per_agent["mean_mu"]) == np.sign(drifts)))}
    if (labels := plan.communities) is not None:
        state["communities"] = {
            str(name): {key: float(values[labels == name].mean()) for key, values in per_agent.items()}
            for name in np.unique(labels)[:200]
        }
    if len(drifts) <= 10 * DENSE_AGENTS:
        state["agents"] = {
            name: {key: v[i] for key, v in per_agent.items()} for i, name in enumerate(plan.network.names)
        }
    return state


def delta0(plan: Plan, drifts: Array) -> dict[str, float | None]:
    return {
        "delta0_matrix": threshold(plan.network.matrix(), drifts) if len(drifts) <= DENSE_AGENTS else None,
        "delta0_block_model": _block_model_threshold(plan, drifts),
    }


def mean_before_fusion(matrix: Any, drifts: Array, delta: float) -> Array:
    """delta (I - (1 - delta) A)^-1 d."""
    system = sparse.eye_array(len(drifts)) - (1 - delta) * matrix
    if len(drifts) <= DENSE_AGENTS:
        return np.linalg.solve(system.toarray(), delta * drifts)
    return bicgstab(system, delta * drifts, rtol=1e-10, maxiter=2000)[0]


def variances(matrix: Array, spreads: Array, delta: float) -> tuple[Array, Array]:
    """Of psi and of mu. The covariance is a geometric series in A, summed by doubling the number of its terms."""
    covariance, step = np.diag(delta**2 * spreads), (1 - delta) * matrix
    while step.sum(axis=1).max() > 1e-5:
        covariance, step = covariance + step @ covariance @ step.T, step @ step
    return np.diag(covariance), ((matrix @ covariance) * matrix).sum(axis=1)


def threshold(matrix: Any, drifts: Array) -> float | None:
    """The delta above which every agent's expected belief takes its own side, or None if there is none."""

    def worst_margin(delta: float) -> float:
        return float(
            (np.sign(drifts) * (matrix @ mean_before_fusion(matrix, drifts, delta)))[drifts != 0].min(initial=1)
        )

    for index, delta in enumerate(_DELTAS):
        if worst_margin(delta) <= 0:
            return float(brentq(worst_margin, delta, _DELTAS[index - 1], xtol=1e-6)) if index else None
    return 0.0


def _block_model_threshold(plan: Plan, drifts: Array) -> float | None:
    """The same for the average graph of two blocks that lean opposite ways."""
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
