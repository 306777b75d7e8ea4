"""What each agent would believe alone, and what one observer of everything would. No agent ever sees either."""

from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.learner import Learner
from beliefwire.agent.observations import Block
from beliefwire.agent.rules import Heard
from beliefwire.agent.rules.averaging import Alone
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.history import History

CHUNK_VALUES = 1 << 19


class Beliefs(NamedTuple):
    """Each has the axes (rounds, observers, x)."""

    alone: Array
    central: Array  # the observer of everything, and then one for each piece if the graph has several
    counts: Array  # (rounds, agents): the observations so far, if they come from a file


class Baselines:
    """Both rest only on the observations that agents were there to make."""

    def __init__(self, plan: Plan, history: History) -> None:
        from scipy import sparse

        size, pieces = plan.network.size, plan.network.components
        self._round, self._nothing, self._history, self.returns = 0, Heard.nothing(), history, history.returns
        self._pieces = sparse.csr_array((np.ones(size), (pieces, np.arange(size)))) if pieces.any() else None
        prior, self._counts = np.broadcast_to(plan.prior, (size, plan.belief.size)), np.zeros(size)
        self._alone = Learner(plan.belief, prior, Alone)
        priors = self._pooled(prior) / self._pooled(np.ones((size, 1)))
        self._central = Learner(plan.belief, priors if len(plan.prior) > 1 else prior[: len(priors)], Alone)

    def at(self, plan: Plan, rounds: Indices) -> Beliefs:
        """For rounds that never go back."""
        assert plan.source
        found = []
        for round_ in rounds.tolist():
            for block in plan.source.between(self._round + 1, round_, CHUNK_VALUES // self._alone.belief.size):
                evidence = self._alone.total_evidence(made := self._made(block))
                self._alone.update(evidence, self._nothing)
                self._central.update(self._pooled(evidence), self._nothing)
                self._counts = self._counts if plan.source.is_drawn else self._counts + made.counts().sum(axis=0)
                self._round += block.rounds
            found.append((self._alone.belief, self._central.belief, self._counts))
        return Beliefs(*map(np.array, zip(*found, strict=True)))

    def _made(self, block: Block) -> Block:
        history, first = self._history, self._round + 1
        if history.first_rounds.max() <= first and history.end_rounds.min() >= first + block.rounds:
            return block
        rounds = first + np.arange(block.rounds).repeat(1 if block.starts is None else np.diff(block.starts))[:, None]
        is_there = (history.first_rounds <= rounds) & (rounds < history.end_rounds)
        return block._replace(values=np.where(is_there[..., None], block.values, np.nan))

    def _pooled(self, values: Array) -> Array:
        total = values.sum(axis=0, keepdims=True)
        return total if self._pieces is None else np.vstack([total, self._pieces @ values])
