"""Whose evidence a rule gathers at each agent in the long run."""

from collections.abc import Callable
from functools import partial

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.reach import total_reaching, with_ruled_out

Gathering = Callable[[Array], Array]  # from each agent's own evidence in a round, to what its belief gains in one


def has_one_clock(plan: Plan) -> bool:
    """Whether all agents do their rounds at the same pace."""
    return not plan.free or not np.ptp(plan.ticks_s)


def pooling(plan: Plan, limit: Limit) -> Gathering:
    return partial(with_ruled_out, plan.network, limit.of)


def gathering(plan: Plan, limit: Limit) -> Gathering | None:
    """None for a rule that has no formula, and where links or clocks leave the formula's assumptions."""
    network = plan.network
    if plan.rule_name == "alone":
        return lambda evidence: evidence
    if network.contacts is not None or not has_one_clock(plan):
        return None
    if plan.rule_name == "exact":
        return partial(with_ruled_out, network, partial(total_reaching, network))
    if plan.rule_name in ("geometric", "push-sum") and (network.reversible or not plan.free):
        return pooling(plan, limit)
    # An agent that gossips with several closed groups swings between them for good, and so has no limit.
    if plan.rule_name == "gossip" and not plan.free and (limit.is_common or network.reversible):
        return pooling(plan, limit)
    return None
