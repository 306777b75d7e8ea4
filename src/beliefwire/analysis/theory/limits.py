"""Where estimates end: the point that best fits the evidence which a rule gathers at each agent."""

from collections.abc import Callable
from functools import partial

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Expectation, Family, Finite
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.reach import total_reaching, with_ruled_out

Gathering = Callable[[Array], Array]  # from each agent's own evidence in a round, to what its belief gains in one


def pooling(plan: Plan, limit: Limit) -> Gathering:
    return partial(with_ruled_out, plan.network, limit.of)


def gathering(plan: Plan, limit: Limit) -> Gathering | None:
    """None for a rule that has no formula, and where links or clocks leave the formula's assumptions."""
    network = plan.network
    if plan.rule_name == "alone":
        return lambda evidence: evidence
    if network.contacts is not None or (plan.free and np.ptp(plan.ticks_s) > 0):
        return None
    if plan.rule_name == "exact":
        return partial(with_ruled_out, network, partial(total_reaching, network))
    if plan.rule_name in ("geometric", "push-sum") and (network.reversible or not plan.free):
        return pooling(plan, limit)
    return None


def best_points(plan: Plan, truth: Array, gathered: Expectation) -> Array:
    """A row for each of the `gathered` statistics' rows. It is NaN where they settle on no one point."""
    belief, family = plan.belief, plan.belief.likelihood
    common = bool((truth == truth[0]).all())
    if isinstance(belief, Finite) and not (belief.is_grid and (common or isinstance(family, Family))):
        if common and belief.index_of(truth[:1])[0] >= 0:
            return truth[:1]
        return belief.best_fit(gathered.map(belief.lift))
    theta = truth[:1] if common or not isinstance(family, Family) else family.mode(gathered.mean)
    return theta.clip(belief.points.min(axis=0), belief.points.max(axis=0)) if isinstance(belief, Finite) else theta
