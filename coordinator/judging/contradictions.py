"""Agents whose own readings contradict the others', by a likelihood-ratio test of each against all the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import Finite
from beliefwire.coordinator.recording.metrics import Metrics

FALSE_ALARMS = 1e-5  # about the chance that a run names some agent though the model is right
LISTED_AGENTS = 1000


def contradicting(own: Array, peak: Callable[[Array], Array], bar: float, rounds: int) -> Indices:
    """From the worst down. It stops once they are the majority, since then there is no one value to contradict.

    An agent that is far off makes all the others seem so too. So the worst are taken out, and the rest tested again.
    """
    left, found = np.arange(len(own)), np.arange(0)
    while len(left) > 1 and 2 * len(found) < len(own):
        total = own[left].sum(axis=0, keepdims=True)
        average = total / (len(left) * rounds)  # With one such round added, every agent has a best fit.
        deviances = 2 * (peak(own[left] + average) + peak(total - own[left] + average) - peak(total + 2 * average))
        if not (is_off := deviances > max(bar, np.nanmax(deviances, initial=0) / 2)).any():
            break
        left, found = left[~is_off], np.append(found, left[is_off][np.argsort(-deviances[is_off], kind="stable")])
    return found


def contradictions(metrics: Metrics) -> dict[str, Any] | None:
    from scipy.special import chdtri

    plan, last = metrics.cohort.plan, metrics.latest
    if not (plan.source and last and plan.network.size > 1):
        return None
    belief, chance = plan.belief, FALSE_ALARMS / plan.network.size
    own, peak = metrics.baselines.own_evidence(metrics.cohort)
    bar = chdtri(len(belief.likelihood.parts) + 1, chance)
    if isinstance(belief, Finite):
        bar = max(bar, 2 * np.log(belief.size / chance))
        lowest = np.where(np.isfinite(own), own, np.inf).min(axis=1, keepdims=True)
        own = np.where(np.isfinite(own), own, np.nan_to_num(lowest, posinf=0.0) - bar)
    with np.errstate(all="ignore"):
        agents = contradicting(own, peak, bar, plan.rounds)
    is_majority = 2 * len(agents) >= plan.network.size
    if not len(agents) or (is_majority and last.truth is not None and (last.truth != last.truth[0]).any()):
        return None  # Where the scenario gives each agent a truth of its own, that they differ is no news.
    found = {"agents": [plan.network.names[agent] for agent in agents[:LISTED_AGENTS]], "count": len(agents)}
    if belief.is_additive and not is_majority:
        sums = np.array([own[agents[0]], np.delete(own, agents, axis=0).sum(axis=0)]) + plan.prior.mean(axis=0)
        found["first_alone"], found["others"] = belief.shown(belief.estimate(sums))
    return found | {"is_majority": is_majority}
