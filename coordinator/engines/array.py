"""All agents at once, by sparse products: lockstep without faults, on the agents' own families and rules."""

from collections import Counter
from time import monotonic

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Mask, columns
from beliefwire.agent.rules import Heard, start_rule
from beliefwire.agent.rules.checked import BadResult, checked_steps
from beliefwire.agent.weights import links_on
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder

CHUNK_VALUES = 1 << 16  # of evidence at a time, to stay in the processor's cache
DENSE_SHARE = 0.15


def run_array(recorder: Recorder, watcher: Watcher) -> Outcome:
    recorder.prepare()
    run = _Run(recorder.plan, recorder)
    status, failure, cause = "interrupted", "", None
    try:
        status = run.go(watcher)
    except Exception as error:
        if not run.in_users_code:
            raise
        row = error.row if isinstance(error, BadResult) else None
        who = "the agents" if row is None else f"agent {recorder.plan.network.names[row]!r}"
        status, failure, cause = "failed", f"{who} failed in round {run.round + 1}: {plugins.explain(error)}", error
    size = len(run.belief)
    agents = {
        "state": ["finished" if status == "finished" else "stopped"] * size,
        "pid": [None] * size,
        "restarts": np.zeros(size, dtype=int),
        "rounds": np.full(size, run.round),
        "observations": run.observations,
    }
    counts = Counter(sent=run.messages, delivered=run.messages)
    return Outcome(status, run.belief, agents, run.started_s, monotonic() - run.started_s, counts, {}, failure, cause)


class _Run:
    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        self._plan, self._recorder = plan, recorder
        self.belief = np.array(np.broadcast_to(plan.prior, (plan.network.size, plan.belief.size)))
        self.observations = np.zeros(plan.network.size, dtype=int)
        self.round = self.messages = 0
        self.in_users_code = False
        self._heard, self._degree = self._links(slice(None))
        self.started_s = monotonic()

    def go(self, watcher: Watcher) -> str:
        plan, network = self._plan, self._plan.network
        assert plan.source
        uptime, heard = plan.scenario.graph.uptime, self._heard
        self.in_users_code = True
        size = network.size if plan.rule.needs_size else None
        rule = start_rule(plan.rule_name, plan.rule_options, network.names, self.belief, self._degree, size)
        send, update = checked_steps(rule, plan.belief.may_rule_out)
        recorded = iter(self._recorder.rounds.tolist()[1:])
        next_recorded, looked_s = next(recorded), self.started_s
        self._record(self.belief)
        for block in plan.source.between(1, plan.rounds, CHUNK_VALUES // self.belief.size):
            for evidence in block.by_round(plan.belief.evidence(block.values)):
                rule.round = self.round + 1
                if uptime < 1:
                    heard, rule.degree = self._links(links_on(plan.link_keys, rule.round, uptime))
                heard.messages = sent = send(self.belief, evidence)
                self.belief = update(self.belief, evidence, heard)
                self.round += 1
                self.messages += len(heard.speakers)
                if self.round == next_recorded:
                    next_recorded = next(recorded, 0)
                    self._record(sent)
            self.observations += block.counts().sum(axis=0).astype(int)
            if monotonic() > looked_s + LOOK_S:
                looked_s = monotonic()
                watcher.progress(plan.seed.replicate, self.round / plan.rounds)
                if watcher.interrupted:
                    return "interrupted"
        return "finished"

    def _links(self, arcs: Mask | slice) -> tuple[Heard, Array]:
        network = self._plan.network
        weights = network.weights_of(arcs)
        matrix = network.matrix(arcs, weights)
        if matrix.nnz >= (1 if self._plan.belief.may_rule_out else DENSE_SHARE) * network.size**2:  # 0 * -inf is NaN
            matrix = matrix.toarray()
        degree = columns(np.bincount(network.speakers[arcs], minlength=network.size))
        return Heard(matrix, network.listeners[arcs], network.speakers[arcs], weights), degree

    def _record(self, sent: Array) -> None:
        snapshot = self.belief
        if self._plan.scenario.record.psi:
            width = snapshot.shape[1]
            snapshot = np.hstack([snapshot, np.pad(sent[:, :width], ((0, 0), (0, max(0, width - sent.shape[1]))))])
        self.in_users_code = False
        self._recorder.add(
            Rows(np.array([self.round]), np.array([monotonic() - self.started_s]), snapshot[None].copy())
        )
        self.in_users_code = True
