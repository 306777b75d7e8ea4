"""Rules that take a weighted mean of beliefs, and the one that takes none."""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, log_sum, normalise
from beliefwire.agent.rules.heard import Heard
from beliefwire.agent.rules.rule import Rule

# An agent with less mass gives nothing away, or else one that hears nobody would grow ever surer of its own data.
LEAST_MASS = 1e-6
# Without evidence a belief is forgotten down to this size only, since underflow would move its estimate.
FADED = 1e-200


class Geometric(Rule):
    """A geometric mean of beliefs, then Bayes (Uribe, Olshevsky and Nedić), or Bayes first (Lalitha et al.)."""

    accumulates = tallies = True
    conserves = "mean"

    def __init__(self, update_first: bool = False) -> None:
        self.update_first = update_first

    def send(self, belief: Array, evidence: Array) -> Array:
        return belief + evidence if self.update_first else belief

    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        fused = heard.mean()
        if not self.update_first:
            fused += evidence
        return fused


class Adaptive(Rule):
    """Forget at the rate delta, so as to follow a truth that changes or differs by community (Shumovskaia et al.)."""

    def __init__(self, delta: float = 0.1) -> None:
        if not 0 < delta < 1:
            raise ValueError("delta must be between 0 and 1")
        self.delta, self.holding = delta, False

    def send(self, belief: Array, evidence: Array) -> Array:
        if not self.holding:
            self.psi = (1 - self.delta) * belief + self.delta * evidence
            if np.abs(belief[:, 0]).min() < FADED:
                faded = (np.abs(belief).max(axis=1) < FADED) & ~evidence.any(axis=1)
                self.psi[faded] = belief[faded]
        return self.psi

    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        return belief if self.holding else heard.mean()

    def start(self, prior: Array) -> None:
        self.psi = prior

    def relay(self) -> None:
        """Without evidence, forgetting would erase the belief, and averaging the differences between communities."""
        self.holding = True


class Linear(Rule):
    """An arithmetic mean of the agent's own posterior and its neighbours' beliefs (Jadbabaie et al.)."""

    beliefs = "finite"

    def send(self, belief: Array, evidence: Array) -> Array:
        return normalise(belief)

    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        theirs = heard.reduce(lambda values, weights: log_sum(values + np.log(weights), axis=1)[:, 0], -np.inf)
        return np.logaddexp(np.log(heard.own_weight) + normalise(belief + evidence), theirs)


class PushSum(Rule):
    """Share out evidence and a unit of mass alike, so that their ratio is fair on any directed graph (Nedić et al.)."""

    graphs = "strongly connected"
    modes = ("lockstep",)
    weighs_equally = tallies = True
    conserves = "shares"

    def start(self, prior: Array) -> None:
        self.mass = np.ones((len(prior), 1))

    def send(self, belief: Array, evidence: Array) -> Array:
        holdings, gives = self.holdings(belief), self.mass > LEAST_MASS
        self.kept = np.where(gives, 0.0, holdings)
        return np.where(gives, holdings / (self.degree + 1), 0.0)

    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        total = heard.sum() + self.kept
        self.mass = total[:, -1:]
        return (total[:, :-1] + evidence) / self.mass

    def belief_sent(self, belief: Array, evidence: Array, message: Array) -> Array:
        return belief

    def holdings(self, belief: Array) -> Array:
        return np.hstack([belief * self.mass, self.mass])

    def with_holdings(self, holdings: Array) -> tuple[Array, dict[str, Any]]:
        return holdings[:, :-1] / holdings[:, -1:], {"mass": holdings[:, -1:]}


class Alone(Rule):
    """Plain Bayes, whatever the neighbours say."""

    weighs_equally = True

    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        return belief + evidence
