"""Where the evidence of all observations was at the end of a run."""

from typing import Any

import numpy as np

from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Outcome


def account_for_evidence(plan: Plan, outcome: Outcome, anyone_misbehaved: bool) -> dict[str, Any] | None:
    """In observations. There is no such account for a rule that forgets, or that follows no law of conservation."""
    if (holdings := outcome.holdings) is None:
        return None
    living = np.array(outcome.agents["state"]) == "finished"
    observed = np.add(outcome.agents["observations"], outcome.agents["observations_lost"])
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
    account = {
        "held": stakes[living] @ holdings.held[living],
        "gone": stakes @ holdings.gone,
        "erased": stakes @ holdings.erased,
    }
    unsettled = stakes @ observed - sum(account.values())
    return {
        "observed": stakes @ observed,
        **account,
        "unsettled": unsettled * (abs(unsettled) > 1e-9 * stakes @ observed),
    }
