"""Learning rates: the nats by which a round widens the log-ratio of an agent's final hypothesis to each rival."""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import Expectation, Finite
from beliefwire.agent.beliefs.expectation import STANDARD_ERRORS
from beliefwire.analysis.theory.gathering import gathering, has_one_clock, pooling
from beliefwire.coordinator.plan.influence import Limit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.robustness import least_rates

LISTED_AGENTS = 10_000
LISTED_RATES = 200_000


def learning(plan: Plan, belief: Finite, evidence: Expectation, limit: Limit) -> dict[str, Any]:
    """`evidence` is each agent's own, in a round. A rule that has no formula gets no rate."""
    assert plan.truth
    names, own = np.array(plan.network.names), belief.index_of(plan.truth.at(plan.rounds))
    pooled, best = _with_best(evidence.map(pooling(plan, limit)), own, len(names))
    rivals = np.arange(belief.size) != best[:, None]
    unable = (rivals & ~evidence.may_beat(best)).any(axis=1)
    tied, unsettled = (rivals & ~pooled.may_beat(best)).any(), (rivals & pooled.contenders()).any()
    found = {
        "rule": plan.rule_name,
        "distinguishable": False if tied else None if unsettled else True,
        "agents_who_cannot_tell_alone": int(unable.sum()),
        "cannot_tell_alone": names[unable][:LISTED_AGENTS].tolist(),
    }
    if gather := gathering(plan, limit):
        gathered, best = _with_best(evidence.map(gather), own, len(names))
        return found | _rates(plan, belief, best, *gathered.lead(best))
    if plan.rule_name == "minimum" and _passes_on_every_round(plan) and (best == best[0]).all():
        rates, errors = evidence.lead(best)
        if (rates + STANDARD_ERRORS * errors >= 0).all():  # No agent's own data speaks against the best hypothesis.
            rates, errors = least_rates(plan, rates.clip(0)), least_rates(plan, errors)
            return found | _rates(plan, belief, best, rates, errors) | {"is_lower_bound": True}
    return found


def _passes_on_every_round(plan: Plan) -> bool:
    steady = plan.uptime == 1 or not plan.rule_options["tolerate"]
    return steady and plan.network.contacts is None and has_one_clock(plan)


def _with_best(gathered: Expectation, own: Indices, agents: int) -> tuple[Expectation, Indices]:
    """A row for each agent, and its best hypothesis. Among several, that is the agent's own truth."""
    gathered = gathered.map(lambda batch: np.broadcast_to(batch, (agents, batch.shape[1])))
    own_contends = (own >= 0) & gathered.contenders()[np.arange(agents), own]
    return gathered, np.where(own_contends, own, gathered.mean.argmax(axis=1))


def _rates(plan: Plan, belief: Finite, best: Indices, rates: Array, errors: Array) -> dict[str, Any]:
    names, agents = np.array(plan.network.names), np.arange(len(best))
    rivals = np.arange(belief.size) != best[:, None]
    nearest = np.where(rivals, np.minimum(rates, np.finfo(float).max), np.inf).argmin(axis=1)
    rate, error = rates[agents, nearest], errors[agents, nearest]
    stuck = (rivals & (rates + STANDARD_ERRORS * errors <= 0)).any(axis=1)
    found: dict[str, Any] = {
        "slowest": rate.min(),
        "fastest": rate.max(),
        "cannot_learn": names[stuck][:LISTED_AGENTS].tolist(),
    }
    if np.allclose(rates, rates[0], rtol=1e-9, atol=0):
        found |= {"rates": rates[0], "rate": rate[0]}
    if errors.any():
        found["standard_error"] = error.max()
    if len(names) <= LISTED_AGENTS:
        settled = ~(rivals & (rates <= STANDARD_ERRORS * errors)).any(axis=1)
        points = belief.shown(belief.points[best])
        table = {"hypothesis": [point if sure else None for point, sure in zip(points, settled, strict=True)]}
        table |= {"rate": list(rate)} | ({"standard_error": list(error)} if errors.any() else {})
        table |= {"rates": list(rates)} if rates.size <= LISTED_RATES else {}
        found["agents"] = by_agent(plan, table)
    return found


def by_agent(plan: Plan, table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = zip(plan.network.names, *table.values(), strict=True)
    return {name: dict(zip(table, row, strict=True)) for name, *row in rows}
