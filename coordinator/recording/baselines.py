"""What each agent would believe alone, and what one observer of everything would. No agent ever sees either."""

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.sources.source import Source

CHUNK_VALUES = 1 << 19


class Baselines:
    def __init__(self, plan: Plan, source: Source) -> None:
        self._plan, self._source = plan, source
        self._round = 0
        self._sums = np.zeros((plan.network.size, plan.belief.likelihood.size))

    def at(self, rounds: Indices) -> tuple[Array, Array]:
        """Beliefs alone (rounds, agents, x) and centralised (rounds, 1, x), for rounds that never go back."""
        belief, prior = self._plan.belief, self._plan.prior
        sums = np.empty((len(rounds), *self._sums.shape))
        for row, round_ in enumerate(rounds.tolist()):
            for block in self._source.between(self._round + 1, round_, CHUNK_VALUES // self._sums.size):
                self._sums += belief.statistics(block.values).sum(axis=0)
            self._round, sums[row] = round_, self._sums
        return prior + belief.lift(sums), prior.mean(axis=0) + belief.lift(sums.sum(axis=1, keepdims=True))
