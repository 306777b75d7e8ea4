"""What each agent would believe alone, and what one observer of everything would. No agent ever sees either."""

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.learner import Learner
from beliefwire.agent.rules import Heard
from beliefwire.agent.rules.averaging import Alone
from beliefwire.coordinator.plan.plan import Plan

CHUNK_VALUES = 1 << 19


class Baselines:
    def __init__(self, plan: Plan) -> None:
        self._round, self._nothing = 0, Heard.nothing()
        self._alone = Learner(plan.belief, np.broadcast_to(plan.prior, (plan.network.size, plan.belief.size)), Alone)
        self._central = Learner(plan.belief, plan.prior.mean(axis=0, keepdims=True), Alone)

    def at(self, plan: Plan, rounds: Indices) -> tuple[Array, Array]:
        """Beliefs alone (rounds, agents, x) and centralised (rounds, 1, x), for rounds that never go back."""
        assert plan.source
        alone, central = [], []
        for round_ in rounds.tolist():
            for block in plan.source.between(self._round + 1, round_, CHUNK_VALUES // self._alone.belief.size):
                evidence = self._alone.total_evidence(block)
                self._alone.update(evidence, self._nothing)
                self._central.update(evidence.sum(axis=0, keepdims=True), self._nothing)
            self._round = round_
            alone.append(self._alone.belief)
            central.append(self._central.belief)
        return np.array(alone), np.array(central)
