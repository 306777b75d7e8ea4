"""One round of learning, for one agent or for all at once. Every engine and the baselines go through it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import Belief
from beliefwire.agent.observations import Block
from beliefwire.agent.rules import Heard, Rule
from beliefwire.agent.rules.checked import Update, checked_steps
from beliefwire.protocol.faults import Misconduct


def tally_for(agents: Sequence[int], traced: int) -> Array:
    """One column counts all observations, and each of `traced` agents has one more for its own."""
    return np.hstack([np.ones((len(agents), 1)), np.eye(traced)[list(agents)]]) if traced else np.ones((1, 1))


class Learner:
    """A round is `send` and then `update`, with the same evidence. Each array has a row for each agent."""

    def __init__(self, model: Belief, prior: Array, make_rule: Callable[[], Rule], tally: Array | None = None) -> None:
        """Beliefs and evidence get more columns, to which each observation adds its agent's row of `tally`."""
        self.model, self._make_rule, self._tally, self.tallies = model, make_rule, tally, tally is not None
        self._prior = prior.copy() if tally is None else np.pad(prior, ((0, 0), (0, tally.shape[1])))
        self._misconduct: dict[int, Misconduct] = {}  # by row
        self._stubborn: dict[int, tuple[Array, Array | None]] = {}  # what each holds, and what it keeps saying
        self.forget()

    @property
    def parameters(self) -> Array:
        """The beliefs without their tally."""
        return self.belief[:, : self.model.size]

    @property
    def held(self) -> Array:
        """How many observations' worth of evidence each agent holds, if it tallies."""
        return self.rule.holdings(self.belief)[:, self.model.size]

    @property
    def sources(self) -> Array:
        """How much of that came from each agent, if it is traced."""
        return self.belief[:, self.model.size + 1 :]

    def forget(self, rows: Indices | None = None) -> None:
        """Start from the prior. For only some rows, the rule's arrays with a row for each agent are reset there."""
        fresh = self._make_rule()
        self._stubborn = {row: state for row, state in self._stubborn.items() if rows is not None and row not in rows}
        fresh.start(self._prior.copy())
        if rows is None:
            self.belief, self.rule = self._prior.copy(), fresh
            self._send, self._update = checked_steps(self.rule, self.model.may_rule_out)
            if self._prior.shape[1] > self.model.size + 1:
                self._update = partial(_update_apart, self._update, self.model.size + 1)
            self.message = self.belief  # the rule's own, of the latest round
            return
        for owner, name, value in (
            (self, "belief", self._prior),
            *((self.rule, *item) for item in vars(fresh).items()),
        ):
            if isinstance(value, np.ndarray) and value.shape[:1] == self._prior.shape[:1]:
                setattr(owner, name, getattr(owner, name).copy())
                getattr(owner, name)[rows] = value[rows]

    def evidence(self, block: Block) -> Array:
        """What Bayes' rule adds in each round of the block."""
        evidence = block.by_round(self.model.evidence(block.values))
        if self._tally is None:
            return evidence
        return np.concatenate([evidence, block.counts()[..., None] * self._tally], axis=-1)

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
            if claim := fault.claim(self.parameters[row].tobytes()):
                self.rule.falsify(told[rows], row, np.frombuffer(claim))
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
            return self.parameters
        return np.hstack([self.parameters, self.rule.belief_sent(before, evidence, self.message)[:, : self.model.size]])

    def receive(self, amount: Array) -> Array | None:
        """Add to one agent's holdings as much of this amount as leaves its belief proper. Returns what is left."""
        if self._stubborn:
            return None
        holdings = self.rule.holdings(self.belief)
        for share in (1.0, 0.25, 0.0625):
            belief, state = self.rule.with_holdings(holdings + share * amount)
            if self.model.is_proper(belief[:, : self.model.size]).all():
                self.belief = belief
                vars(self.rule).update(state)
                return None if share == 1 else (1 - share) * amount
        return amount

    def misbehave(self, faults: dict[int, Misconduct]) -> None:
        """From now on, just these rows lie or are stubborn."""
        self._stubborn = {
            row: state for row, state in self._stubborn.items() if faults.get(row) == self._misconduct[row]
        }
        self._misconduct = faults
        for row, fault in faults.items():
            if not fault.learns and row not in self._stubborn:
                self.belief = self.belief.copy()
                self.belief[row, : len(fault.belief) // 8] = np.frombuffer(fault.belief)
                self._stubborn[row] = self.belief[row].copy(), None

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


def _update_apart(update: Update, width: int, belief: Array, evidence: Array, heard: Heard) -> Array:
    """A wider product rounds differently, so the traced columns have their own, and change no bit of the belief."""
    return np.hstack(
        [
            update(belief[:, part], evidence[:, part], heard.with_messages(heard.messages[:, part].copy()))
            for part in (slice(width), slice(width, None))
        ]
    )
