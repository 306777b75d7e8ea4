"""Where the evidence of all observations was at the end of a run, and whose it was."""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Outcome

ROUNDING = 1e-9  # of all the evidence


def account_for_evidence(plan: Plan, outcome: Outcome, anyone_misbehaved: bool) -> dict[str, Any] | None:
    """In observations. There is no such account for a rule that forgets, or that follows no law of conservation."""
    if (holdings := outcome.holdings) is None:
        return None
    living, observed = outcome.living, _observed(outcome)
    if plan.rule.settles and living.any():
        pieces = plan.network.components
        held, within_reach = holdings.held[living], np.bincount(pieces, observed)[pieces][living]
        return {
            "observed": observed.sum(),
            "least_held": round(held.min()),
            "most_held": round(held.max()),
            "agents_lacking_some": int((held < within_reach).sum()),
        }
    if (stakes := plan.stakes) is None or anyone_misbehaved:
        return None
    total = stakes @ observed
    missing: dict[str, Any] = {"gone": stakes @ holdings.gone, "erased": stakes @ holdings.erased}
    missing["unsettled"] = total - stakes[living] @ holdings.held[living] - sum(missing.values())
    missing = {key: float(value) if abs(value) > ROUNDING * total else 0.0 for key, value in missing.items()}
    return {"observed": total, "held": total - sum(missing.values()), **missing}


def real_influence(plan: Plan, outcome: Outcome, limit: Limit) -> tuple[Array, dict[str, Any] | None] | None:
    """The share of the final beliefs that came from each agent, and the agent whose share is furthest from its due."""
    sources = outcome.holdings and outcome.holdings.sources
    if sources is None or not (total := sources[outcome.living].sum()):
        return None
    influence, planned = sources[outcome.living].sum(axis=0) / total, limit.shares * _observed(outcome)
    if not (limit.is_common and planned.any()):
        return influence, None
    agent = np.abs(influence - planned / planned.sum()).argmax()
    shift = {"influence": influence[agent], "planned": planned[agent] / planned.sum()}
    return influence, {"agent": plan.network.names[agent], **shift}


def _observed(outcome: Outcome) -> Array:
    return np.add(outcome.agents["observations"], outcome.agents["observations_lost"])
