"""Rules that are right without faults, each with one planted bug."""

import os
import time
from pathlib import Path

import numpy as np

import beliefwire


class Sound(beliefwire.Rule):
    def update(self, belief, evidence, heard):
        return heard.mean() + evidence


class DividesByHeard(beliefwire.Rule):
    """It fails for an agent that hears nobody."""

    def update(self, belief, evidence, heard):
        with np.errstate(invalid="ignore"):
            return (belief + (heard.sum() - heard.own) / heard.count) / 2 + evidence


class CountsTwice(Sound):
    """After a restart it adds its own past evidence again, which the belief already holds."""

    def start(self, prior):
        self.own, self.owed = np.zeros_like(prior), np.zeros_like(prior)

    def restarted(self):
        self.owed = self.own

    def update(self, belief, evidence, heard):
        owed, self.owed, self.own = self.owed, 0 * self.owed, self.own + evidence
        return heard.mean() + evidence + owed


class LosesItsCache(Sound):
    """It drops a cache on a restart, and needs that only if, once all is calm again, a neighbour goes missing."""

    def start(self, prior):
        self.cache, self.calm_rounds = {"fused": prior}, 0

    def restarted(self):
        self.cache, self.calm_rounds = {}, 0

    def update(self, belief, evidence, heard):
        is_whole = heard.count[0, 0] == 2
        if self.calm_rounds > 2 and not is_whole:
            self.cache["fused"] = self.cache["fused"] + heard.mean()
        self.calm_rounds = (self.calm_rounds + 1) * int(is_whole)
        return heard.mean() + evidence


class WaitsForNeighbours(Sound):
    def update(self, belief, evidence, heard):
        while not heard.count.all():
            time.sleep(0.01)
        return heard.mean() + evidence


class Dies(Sound):
    def restarted(self):
        os._exit(7)


class CountsInAGlobal(Sound):
    """It is right in any one run, but would fail if an earlier run's count were still there."""

    started = []  # noqa: RUF012

    def start(self, prior):
        self.started.append(self.agents[0])
        assert len(self.started) < 20


class SlowAfterFailing(Sound):
    """It fails at a restart, and tells by a file that a later run has begun."""

    def start(self, prior):
        if Path("failed").exists():
            Path("shrinking").touch()
            time.sleep(1)

    def restarted(self):
        Path("failed").touch()
        raise ValueError("planted")


def ring(rule="Sound", **sections):
    """Averaging leaves each of four agents twice as wide as the pooled posterior."""
    return {
        "seed": 5,
        "rounds": 30,
        "graph": {"kind": "cycle", "n": 4},
        "model": {"family": "gaussian-mean"},
        "observations": {"truth": 3.0},
        "rule": {"name": f"{__file__}:{rule}"},
        "expect": {"width": {"min": 1.95, "max": 2.05}},
        **sections,
    }
