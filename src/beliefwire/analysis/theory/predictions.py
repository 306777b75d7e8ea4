"""What theory predicts for a plan, without faults. A figure that would take too long to compute is left out."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import scipy

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, weighted_logs
from beliefwire.agent.beliefs import Family, Finite, GaussianBelief
from beliefwire.agent.beliefs.outcomes import SAMPLE_BATCHES
from beliefwire.agent.codecs import find_codec
from beliefwire.analysis.theory.adaptive import DENSE_AGENTS, SteadyState
from beliefwire.analysis.theory.concentration import concentration_bound
from beliefwire.analysis.theory.gathering import Gathering, gathering, has_one_clock, pooling
from beliefwire.analysis.theory.rates import LISTED_AGENTS, learning
from beliefwire.analysis.theory.sharing import sharing
from beliefwire.coordinator.plan.fit import best_fit, is_own_fit
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.reach import TooCostly
from beliefwire.coordinator.plan.robustness import weak_agents

MOST_VALUES = 5_000_000  # agents times hypotheses, and times the batches of an expectation that has no closed form
MOST_INTEGRALS = 100_000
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
    yield {"spectral_gap": spectral_gap(plan), "gap_sets_the_pace": _averages(plan)}
    weighs = plan.rule_name not in ("alone", "minimum") and network.contacts is None
    if weighs and limit.is_common and network.size <= LISTED_AGENTS:
        yield {"perron_weights": dict(zip(network.names, limit.shares.tolist(), strict=True))}
    if weak := weak_agents(plan):
        yield {"robustness": weak}
    if plan.truth is None or plan.is_open or belief.motion or isinstance(belief, GaussianBelief):
        return
    truth = plan.truth.at(plan.rounds)
    truths, frequency = np.broadcast_to(truth, (network.size, truth.shape[1])), _frequency(plan)
    if plan.codec_name and not find_codec(plan.codec_name).codes_changes:
        yield {"sharing": sharing(plan, limit, truths, frequency) if plan.codec_name == "share" else None}
        return
    integrals = family.integrals(truths)
    values = network.size * belief.size * (SAMPLE_BATCHES if integrals else 1)
    affordable = family.can_draw and values <= MOST_VALUES and integrals <= MOST_INTEGRALS
    if affordable or isinstance(family, Family) or is_own_fit(belief, truths):
        yield _limits(plan, limit, truths, frequency, may_tie=affordable and bool(belief.names))
    has_hypotheses = bool(plan.model.hypotheses) and belief.size > 1
    if not (isinstance(belief, Finite) and affordable and (has_hypotheses or not is_own_fit(belief, truths))):
        return
    evidence = belief.expected_evidence(truths).map(partial(_per_round, frequency))
    if evidence.draws:
        yield {"draws": evidence.draws}
    if has_hypotheses:
        evidence = evidence.map(lambda batch: np.where(np.isneginf(plan.prior), -np.inf, batch))
        yield {"learning": learning(plan, belief, evidence, limit)}
        is_steady = (
            not plan.has_changing_links and (frequency == 1).all() and has_one_clock(plan) and not plan.codec_name
        )
        if plan.rule_name == "adaptive" and is_steady and plan.rule_columns["delta"].all():
            state = SteadyState(plan, belief, evidence)
            yield {"adaptive": state.describe() | (state.thresholds() if thresholds else {})}


def _averages(plan: Plan) -> bool:
    """Whether every round multiplies the beliefs by the one weight matrix."""
    return plan.rule_name in ("geometric", "adaptive") and not plan.free and not plan.has_changing_links


def _frequency(plan: Plan) -> Array:
    """Each agent's observations in a round, on average."""
    if plan.source is None or plan.source.is_drawn:
        return np.ones(plan.network.size)
    counts = [block.counts().sum(axis=0) for block in plan.source.between(1, plan.rounds, plan.rounds)]
    return np.sum(counts, axis=0) / plan.rounds


def _per_round(frequency: Array, values: Array) -> Array:
    return np.where(frequency[:, None] > 0, values, 0.0) * frequency[:, None]


def _limits(plan: Plan, limit: Limit, truths: Array, frequency: Array, may_tie: bool) -> dict[str, Any]:
    """theta* if the whole network has one, and each agent's own limit if the rule leads it elsewhere."""
    network, belief, family, common = plan.network, plan.belief, plan.belief.likelihood, (truths == truths[0]).all()

    def fit(gather: Gathering) -> Array:
        theta = best_fit(
            belief := plan.belief, truths, lambda statistics: gather(_per_round(frequency, statistics)), may_tie
        )
        return theta.clip(belief.points.min(axis=0), belief.points.max(axis=0)) if isinstance(belief, Finite) else theta

    found: dict[str, Any] = {}
    theta = fit(pooling(plan, limit))
    if (network.contacts is None or common) and _all_at(theta, theta[0]):
        found["theta_star"] = None if np.isnan(theta).any() else belief.shown(theta[:1])[0]
    if found.get("theta_star") is not None and isinstance(family, Family) and limit.is_common:
        with np.errstate(invalid="ignore"):
            divergences = family.divergence(truths, theta[:1])
        found["f_star"] = network.size * weighted_logs(limit.shares * frequency, divergences)
        is_even = (frequency == 1).all() and np.allclose(limit.shares * network.size, 1)
        theorem_applies = (
            plan.rule_name == "geometric" and _averages(plan) and common and is_even and not plan.codec_name
        )
        found["concentration"] = concentration_bound(plan, theta[0]) if theorem_applies else None
    if (gather := gathering(plan, limit)) and network.size <= LISTED_AGENTS:
        limits = np.broadcast_to(fit(gather), truths.shape)
        if "theta_star" not in found or not _all_at(limits, theta[0]):
            found["limits"] = dict(zip(network.names, belief.shown(limits), strict=True))
    return found


def _all_at(points: Array, point: Array) -> bool:
    return np.allclose(points, point, rtol=1e-14, atol=0, equal_nan=True)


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
        with suppress(scipy.sparse.linalg.ArpackError):
            start = plan.seed.generator("spectrum").random(network.size)
            values = scipy.sparse.linalg.eigs(
                network.matrix(), k=2, v0=start, maxiter=40, tol=1e-6, return_eigenvectors=False
            )
            return max(0.0, float(1 - np.abs(values).min()))
    return None
