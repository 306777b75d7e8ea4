"""One round of learning, for one agent or for all at once. Every engine and the baselines go through it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Belief
from beliefwire.agent.observations import Block
from beliefwire.agent.rules import Heard, Rule
from beliefwire.agent.rules.checked import checked_steps
from beliefwire.protocol.faults import Misconduct


class Learner:
    """A round is `send` and then `update`, with the same evidence. Each array has a row for each agent."""

    def __init__(self, model: Belief, prior: Array, make_rule: Callable[[], Rule]) -> None:
        self.model, self._prior, self._make_rule = model, prior, make_rule
        self._misconduct: dict[int, Misconduct] = {}  # by row
        self._stubborn: dict[int, tuple[Array, Array | None]] = {}  # what each holds, and what it keeps saying
        self.forget()

    def forget(self) -> None:
        """Start from the prior."""
        self.belief, self.rule = self._prior.copy(), self._make_rule()
        self.rule.start(self._prior.copy())
        self._send, self._update = checked_steps(self.rule, self.model.may_rule_out)
        self.message = self.belief  # the rule's own, of the latest round

    def evidence(self, block: Block) -> Array:
        """What Bayes' rule adds in each round of the block."""
        return block.by_round(self.model.evidence(block.values))

    def total_evidence(self, block: Block) -> Array:
        return self.model.lift(self.model.statistics(block.values).sum(axis=0))

    def send(self, round_: int, evidence: Array) -> Array:
        """What the neighbours are told, which is `message` unless an agent misbehaves."""
        self.rule.round = round_
        if not self._misconduct:
            self.message = self._send(self.belief, evidence)
            return self.message
        self.message = self._send(self.belief, self._heeded(evidence))
        told = self.message.copy()
        for row, fault in self._misconduct.items():
            rows = slice(None) if self.rule.per_neighbour else slice(row, row + 1)
            if fault.belief:
                self.rule.falsify(told[rows], row, np.frombuffer(fault.belief))
            if row in self._stubborn:
                held, repeated = self._stubborn[row]
                told[rows] = repeated = told[rows].copy() if repeated is None else repeated
                self._stubborn[row] = held, repeated
        return told

    def update(self, evidence: Array, heard: Heard) -> None:
        if not self._stubborn:
            self.belief = self._update(self.belief, evidence, heard)
            return
        self.belief = self._update(self.belief, self._heeded(evidence), heard).copy()
        for row, (held, _) in self._stubborn.items():
            self.belief[row] = held

    def snapshot(self, before: Array, evidence: Array, with_psi: bool) -> Array:
        """What is recorded of a round that began with the belief `before`: the new belief, and perhaps the one sent."""
        if not with_psi:
            return self.belief
        return np.hstack([self.belief, self.rule.belief_sent(before, evidence, self.message)])

    def misbehave(self, faults: dict[int, Misconduct]) -> None:
        """From now on, just these rows lie or are stubborn."""
        self._misconduct, earlier, self._stubborn = faults, self._stubborn, {}
        for row, fault in faults.items():
            if not fault.learns:
                self.belief = self.belief.copy()
                self.belief[row] = np.frombuffer(fault.belief) if fault.belief else self.belief[row]
                self._stubborn[row] = earlier.get(row) or (self.belief[row].copy(), None)

    def _heeded(self, evidence: Array) -> Array:
        evidence = evidence.copy()
        evidence[list(self._stubborn)] = 0.0
        return evidence

    def checkpoint(self) -> dict[str, Any]:
        return {"belief": self.belief, "message": self.message, "rule": vars(self.rule)}

    def restore(self, state: dict[str, Any]) -> None:
        self.belief, self.message, self.rule.round = state["belief"], state["message"], state["round"]
        vars(self.rule).update(state["rule"])
        self.rule.restarted()
