"""Which rounds are recorded, and in which of them every agent's belief is kept."""

from math import ceil

import numpy as np

from beliefwire.agent.arrays import Indices
from beliefwire.agent.schedule import recorded_rounds
from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.scenario import limits
from beliefwire.protocol.messages import Schedule

MOST_ROUNDS, FEWEST_ROUNDS = 500, 10
MEASURED_VALUES = 4_200_000  # belief values that are always worth measuring; past that, one round in fifty
KEPT_VALUES = 2_000_000  # in the beliefs table, over all replicates


def schedule_for(plan: Plan) -> Schedule:
    options, values = plan.scenario.record, plan.network.size * plan.belief.size
    count = int(np.clip(max(MEASURED_VALUES // values, plan.rounds // 50), FEWEST_ROUNDS, MOST_ROUNDS))
    every = options.every or ceil(plan.rounds / count)
    limits.within(plan.rounds // every, 10_000_000, "record.every: the number of recorded rounds")
    extra = [1]
    if options.spacing == "log" and not options.every:
        every, extra = plan.rounds, np.unique(np.geomspace(1, plan.rounds, count // 4).round().astype(int)).tolist()
    return Schedule(every, extra, options.psi)


def all_rounds(plan: Plan, schedule: Schedule) -> Indices:
    return np.fromiter(recorded_rounds(schedule, plan.rounds), dtype=np.intp)


def kept_rounds(plan: Plan, rounds: Indices) -> Indices:
    if plan.scenario.record.every:
        return rounds
    count = KEPT_VALUES // (plan.network.size * plan.belief.size * plan.scenario.replicates)
    return np.union1d(rounds[:: ceil(len(rounds) / max(1, count))], rounds[-1:])
