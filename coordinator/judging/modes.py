"""Whether the agents' expansions have settled, and on all the modes that the posterior has."""

from typing import Any

import numpy as np

from beliefwire.agent.beliefs import Mixture
from beliefwire.agent.beliefs.quadratic import apply, dot
from beliefwire.coordinator.recording.filters import Fits
from beliefwire.coordinator.recording.metrics import Metrics
from beliefwire.coordinator.recording.outcome import Outcome

UNSETTLED = 0.25  # standard deviations
LEAST_WEIGHT = 0.01  # of a mode that is worth telling of
MISSED_WEIGHT = 0.05
SAME_MODE = 5.0  # standard deviations


def examine_expansions(metrics: Metrics, outcome: Outcome, place: int, misbehaved: bool) -> dict[str, Any]:
    """Of the replicate at this place in its cohort."""
    plan, last, belief = metrics.cohort.plan, metrics.latest, metrics.cohort.plan.belief
    assert last and isinstance(belief, Mixture)
    case = place - len(metrics.cohort)
    fits = metrics.baselines if plan.source and isinstance(metrics.baselines, Fits) else None
    found: dict[str, Any] = {"separated": True} if fits and not plan.prior.any() and fits.has_no_peak(place) else {}
    if not (counted := last.counted[case]).any():
        return found
    if (shifts := outcome.diagnostics.get("expansion_shift")) is not None:
        # Under the exact rule every agent's revision reaches each belief in full, and under others a share of it.
        found["shift"] = np.nansum(shifts[counted]) / (1 if plan.rule.settles else counted.sum())
        found["settled"] = bool(found["shift"] <= UNSETTLED)
    x = last.x[case, counted]
    weights, means, _ = belief.modes(x[:1])
    if (is_told := weights[0] >= LEAST_WEIGHT).sum() > 1:
        listed = zip(weights[0, is_told], belief.theta_of(means[0, is_told]), strict=True)
        found["modes"] = [{"weight": weight, "mean": mean} for weight, mean in listed]
    if fits and fits.modes is not None and not misbehaved:  # More components would not undo a lie.
        weights, means = (part[place][fits.modes[0][place] >= LEAST_WEIGHT] for part in fits.modes)
        held = belief.components(x)
        apart = means[:, None, None] - held.means
        is_held = (dot(apart, apply(held.informations, apart)) < SAME_MODE**2) & (belief.weights(x, held) > 1e-3)
        is_missed = is_held.any(axis=2).mean(axis=1) < 0.5
        if weights[is_missed].sum() > MISSED_WEIGHT and plan.rule.keeps_evidence and plan.rule.tallies:
            found["missed"] = {"weight": weights[is_missed].sum(), "mean": belief.theta_of(means[is_missed][0])}
    return found
