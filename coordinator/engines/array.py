"""All agents at once, by sparse products: lockstep without faults, on the agents' own `Learner`."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Mask, columns
from beliefwire.agent.learner import Learner
from beliefwire.agent.rules import Heard, Rule, make_rule
from beliefwire.agent.rules.checked import BadResult
from beliefwire.agent.weights import links_on
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.engines.capacity import Needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol.errors import RunError
from beliefwire.protocol.messages import Counts

CHUNK_VALUES = 1 << 16  # of evidence at a time, to stay in the processor's cache
DENSE_SHARE = 0.15


class ArrayEngine(Engine):
    def __init__(self, recorder: Recorder, watcher: Watcher) -> None:
        super().__init__(recorder, watcher)
        self._beliefs = np.broadcast_to(self.plan.prior, (self.plan.network.size, self.plan.belief.size))
        self._observations = np.zeros(self.plan.network.size)
        self._round = self._messages = 0
        self._started_s = monotonic()

    @staticmethod
    def needs(plan: Plan) -> Needs:
        return Needs(96 * plan.network.size * plan.belief.size + 60 * len(plan.network.speakers))

    @staticmethod
    def objection(plan: Plan) -> str:
        reasons = {
            "has no faults": bool(plan.faults),
            "has no free-running time": plan.free,
            f"cannot run {plan.rule_name!r}, which tells each neighbour something different": plan.rule.per_neighbour,
        }
        return next((reason for reason, applies in reasons.items() if applies), "")

    def run(self) -> None:
        plan = self.plan
        assert plan.source
        self.recorder.prepare()
        heard, self._degree = self._links(slice(None))
        self._started_s = looked_s = monotonic()
        recorded = iter(self.recorder.rounds.tolist()[1:])
        next_recorded = next(recorded)
        with self._blaming_agents():
            learner = Learner(plan.belief, self._beliefs, self._make_rule)
        self._record(learner, learner.belief, np.zeros_like(learner.belief))
        for block in plan.source.between(1, plan.rounds, CHUNK_VALUES // self._beliefs.size):
            with self._blaming_agents():
                for evidence in learner.evidence(block):
                    if plan.uptime < 1:
                        heard, learner.rule.degree = self._links(links_on(plan.link_keys, self._round + 1, plan.uptime))
                    heard.messages = learner.send(self._round + 1, evidence)
                    learner.update(evidence, heard)
                    before, self._beliefs, self._round = self._beliefs, learner.belief, self._round + 1
                    self._messages += len(heard.speakers)
                    if self._round == next_recorded:
                        next_recorded = next(recorded, 0)
                        self._record(learner, before, evidence)
            self._observations += block.counts().sum(axis=0)
            if self.recorder.is_full or monotonic() > looked_s + LOOK_S:
                looked_s = monotonic()
                self.recorder.flush_if_due()
                self.watcher.progress(plan.seed.replicate, self._round / plan.rounds)
                if self.watcher.interrupted:
                    return

    def outcome(self) -> Outcome:
        size, is_complete = len(self._beliefs), self._round == self.plan.rounds
        agents = {
            "state": ["finished" if is_complete else "stopped"] * size,
            "pid": [None] * size,
            "restarts": np.zeros(size, dtype=int),
            "rounds": np.full(size, self._round),
            "observations": self._observations.astype(int),
        }
        status, counts = "finished" if is_complete else "interrupted", [Counts(self._messages, self._messages)]
        return Outcome(status, self._beliefs, agents, self._started_s, monotonic() - self._started_s, counts)

    def _make_rule(self) -> Rule:
        plan, network = self.plan, self.plan.network
        size = network.size if plan.rule.needs_size else None
        return make_rule(plan.rule_name, plan.rule_options, network.names, self._degree, size)

    @contextmanager
    def _blaming_agents(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            row = error.row if isinstance(error, BadResult) else None
            who = "the agents" if row is None else f"agent {self.plan.network.names[row]!r}"
            raise RunError(f"{who} failed in round {self._round + 1}: {plugins.explain(error)}") from error

    def _links(self, arcs: Mask | slice) -> tuple[Heard, Array]:
        network = self.plan.network
        weights = network.weights_of(arcs)
        matrix = network.matrix(arcs, weights)
        if matrix.nnz >= (1 if self.plan.belief.may_rule_out else DENSE_SHARE) * network.size**2:  # 0 * -inf is NaN.
            matrix = matrix.toarray()
        degree = columns(np.bincount(network.speakers[arcs], minlength=network.size))
        return Heard(matrix, network.listeners[arcs], network.speakers[arcs], weights), degree

    def _record(self, learner: Learner, before: Array, evidence: Array) -> None:
        snapshot = learner.snapshot(before, evidence, self.plan.recording.schedule.psi)
        self.recorder.add(
            Rows(np.array([self._round]), np.array([monotonic() - self._started_s]), snapshot[None].copy())
        )


ENGINE = ArrayEngine
