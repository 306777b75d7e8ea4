"""One round of learning, for one agent or for all at once. Every engine and the baselines go through it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import Belief
from beliefwire.agent.observations import Block
from beliefwire.agent.rules import Heard, Rule
from beliefwire.agent.rules.checked import Update, checked_diagnostics, checked_steps
from beliefwire.protocol.faults import FOREVER, Misconduct


def tally_for(agents: Sequence[int], traced: int) -> Array:
    """One column counts all observations, and each of `traced` agents has one more for its own."""
    return np.hstack([np.ones((len(agents), 1)), np.eye(traced)[list(agents)]]) if traced else np.ones((1, 1))


class Learner:
    """A round is `send` and then `update`, with the same evidence. Each array has a row for each agent."""

    last_round = FOREVER  # of the run, which an engine sets

    def __init__(self, model: Belief, prior: Array, make_rule: Callable[[], Rule], tally: Array | None = None) -> None:
        """Beliefs and evidence get more columns, to which each observation adds its agent's row of `tally`."""
        self.model, self._make_rule, self._tally, self.tallies = model, make_rule, tally, tally is not None
        self._prior = prior.copy("K") if tally is None else _widened(prior, tally.shape[1])
        self._misconduct: dict[int, Misconduct] = {}  # by row
        self._stubborn: dict[int, tuple[Array, Array | None]] = {}  # what each holds, and what it keeps saying
        self._claims: list[tuple[Misconduct, Indices]] = []  # each with the rows that tell the same lie
        self._frozen: tuple[Indices, Array] | None = None  # the stubborn rows and what they hold, all at once
        self._repeated: Array | None = None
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
            self.belief, self.rule = self._prior.copy("K"), fresh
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
        evidence = self.model.by_round(block, self.model.evidence(block.values))
        return self.tallied(evidence, block.counts() if self.tallies else None)

    def tallied(self, evidence: Array, counts: Array | None) -> Array:
        if self._tally is None or counts is None:
            return evidence
        return np.concatenate([evidence, counts[..., None] * self._tally], axis=-1)

    def send(self, round_: int, evidence: Array) -> Array:
        """What the neighbours are told, which is `message` unless an agent misbehaves."""
        self.rule.round = round_
        if not self._misconduct:
            self.message = self._send(self.belief, evidence)
            return self.message
        self.message = self._send(self.belief, self._heeded(evidence))
        told = self.message.copy("K")
        for fault, rows in self._claims:
            if claim := fault.claim(self.parameters[rows[0]].tobytes()):
                own = slice(None) if self.rule.per_neighbour else rows
                lies = told[own]
                self.rule.falsify(lies, int(rows[0]), np.frombuffer(claim))
                told[own] = lies
        if self._frozen:
            if self._repeated is None:
                for row, (held, said) in self._stubborn.items():
                    own = slice(None) if self.rule.per_neighbour else slice(row, row + 1)
                    self._stubborn[row] = held, told[own].copy() if said is None else said
                self._repeated = np.vstack([said for _, said in self._stubborn.values() if said is not None])
            told[slice(None) if self.rule.per_neighbour else self._frozen[0]] = self._repeated
        return told

    def update(self, evidence: Array, heard: Heard) -> None:
        if not self._frozen:
            self.belief = self._update(self.belief, evidence, heard)
            return
        self.belief = self._update(self.belief, self._heeded(evidence), heard).copy("K")
        self.belief[self._frozen[0]] = self._frozen[1]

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
        self._misconduct, claims = faults, defaultdict(list)
        self.belief = self.belief.copy("K") if faults else self.belief
        for row, fault in faults.items():
            is_plain = type(fault).claim is Misconduct.claim and type(self.rule).falsify is Rule.falsify
            claims[fault.belief if is_plain else row].append(row)
            if not fault.learns and row not in self._stubborn:
                self.belief[row, : len(fault.belief) // 8] = np.frombuffer(fault.belief)
                self._stubborn[row] = self.belief[row].copy(), None
        self._claims = [(faults[rows[0]], np.array(rows)) for rows in claims.values()]
        held = np.array([held for held, _ in self._stubborn.values()])
        self._frozen, self._repeated = (np.array(list(self._stubborn)), held) if self._stubborn else None, None

    def _heeded(self, evidence: Array) -> Array:
        if self._frozen:
            evidence = evidence.copy("K")
            evidence[self._frozen[0]] = 0.0
        return evidence

    def diagnostics(self) -> dict[str, Array]:
        """Figures for the summary, each with an entry for every agent."""
        return checked_diagnostics(self.rule, self.belief)

    def checkpoint(self) -> dict[str, Any]:
        return {"belief": self.belief, "message": self.message, "rule": vars(self.rule)}

    def restore(self, state: dict[str, Any]) -> None:
        self.belief, self.message, self.rule.round = state["belief"], state["message"], state["round"]
        vars(self.rule).update(state["rule"])
        self.rule.restarted()


def _widened(prior: Array, columns: int) -> Array:
    """`np.pad` does the same, but its code costs each forked agent some 17 pages of memory."""
    wide = np.zeros_like(prior, shape=(len(prior), prior.shape[1] + columns))
    wide[:, : prior.shape[1]] = prior
    return wide


def _update_apart(update: Update, width: int, belief: Array, evidence: Array, heard: Heard) -> Array:
    """A wider product rounds differently, so the traced columns have their own, and change no bit of the belief."""
    return np.hstack(
        [
            update(belief[:, part], evidence[:, part], heard.with_messages(heard.messages[:, part].copy()))
            for part in (slice(width), slice(width, None))
        ]
    )
