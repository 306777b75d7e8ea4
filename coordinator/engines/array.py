"""All agents at once, by sparse products on the agents' own `Learner`: lockstep, with faults given in rounds."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Mask, columns
from beliefwire.agent.learner import Learner, tally_for
from beliefwire.agent.observations import Block
from beliefwire.agent.rules import Heard, Rule, make_rule
from beliefwire.agent.rules.checked import BadResult
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.engines.array_faults import ArrayFaults, is_in_rounds
from beliefwire.coordinator.engines.capacity import Needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Holdings, Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol.errors import RunError
from beliefwire.protocol.messages import Counts

CHUNK_VALUES = 1 << 16  # of evidence at a time, to stay in the processor's cache
DENSE_SHARE = 0.15


class ArrayEngine(Engine):
    """Its clock is that of `simulated`: a round takes the longest tick, or else one link's latency."""

    def __init__(self, recorder: Recorder, watcher: Watcher) -> None:
        super().__init__(recorder, watcher)
        plan = self.plan
        self._origin, self._round_s = np.arange(plan.network.size), max(float(plan.ticks_s.max()), 0.001)
        self._faults = ArrayFaults(plan, self._origin, self._round_s)
        self._prior = np.broadcast_to(plan.prior, (plan.network.size, plan.belief.size))
        self._learner: Learner | None = None
        self._round = self._messages = 0
        self._started_s = monotonic()

    @staticmethod
    def needs(plan: Plan) -> Needs:
        return Needs(12 * plan.network.size * plan.message_bytes + 60 * len(plan.network.speakers))

    @staticmethod
    def objection(plan: Plan) -> str:
        reasons = {
            "has no free-running time": plan.free,
            "has no messages or clock, so it takes only faults in rounds": not is_in_rounds(plan),
            f"cannot run {plan.rule_name!r}, whose messages here differ by neighbour": plan.rule.per_neighbour,
        }
        return next((reason for reason, applies in reasons.items() if applies), "")

    def run(self) -> None:
        plan, faults = self.plan, self._faults
        assert plan.source
        self.recorder.prepare()
        self._heard, self._degree = self._links(slice(None))
        self._started_s = looked_s = monotonic()
        self._recorded = iter(self.recorder.rounds.tolist())
        with self._blaming_agents():  # Without faults there is nothing to account for, so the tally is spared.
            tallies = plan.rule.tallies and (plan.rule.settles or bool(plan.faults))
            tally = tally_for(range(plan.traced), plan.traced) if tallies else None
            self._learner = learner = Learner(plan.belief, self._prior, self._make_rule, tally)
        self._next_recorded = next(self._recorded)
        self._record(learner, learner.belief, np.zeros_like(learner.belief))
        for block in plan.source.between(1, plan.rounds, CHUNK_VALUES // self._prior.size):
            with self._blaming_agents():
                self._do_rounds(learner, block)
            if self.recorder.is_full or monotonic() > looked_s + LOOK_S:
                looked_s, events, faults.events = monotonic(), faults.events, []
                self.recorder.log(events)
                self.recorder.flush_if_due()
                self.watcher.progress(plan.seed.replicate, self._round / plan.rounds)
                if self.watcher.interrupted:
                    return
        faults.apply(learner, plan.rounds + 1)

    def _do_rounds(self, learner: Learner, block: Block) -> None:
        plan, faults, counts = self.plan, self._faults, block.counts()
        has_faults, is_changing = bool(plan.faults), plan.has_changing_links
        if not has_faults:
            faults.observations += counts.sum(axis=0)
        for evidence, count in zip(learner.evidence(block), counts, strict=True):
            round_ = self._round + 1
            if is_due := round_ in faults.due:
                faults.apply(learner, round_)
            if is_due or is_changing:
                self._heard, learner.rule.degree = self._links(plan.arcs_on(round_))
            if has_faults:
                evidence = np.where(faults.present[:, None], evidence, 0.0)
                faults.observations += count * faults.present
            before, heard = learner.belief, self._heard
            heard.messages = learner.send(round_, evidence)
            learner.update(evidence, heard if heard.messages is learner.message else heard.with_own(learner.message))
            self._round, self._messages = round_, self._messages + len(heard.speakers)
            if round_ == self._next_recorded:
                self._record(learner, before, evidence)

    def outcome(self) -> Outcome:
        faults, learner, is_complete = self._faults, self._learner, self._round == self.plan.rounds
        beliefs = np.array(learner.parameters if learner else self._prior)
        for agent, belief in faults.last_beliefs.items():
            beliefs[agent] = belief
        agents = {
            "state": np.where(faults.dead, "crashed", "finished" if is_complete else "stopped").tolist(),
            "pid": [None] * len(beliefs),
            "restarts": faults.restarts,
            "rounds": np.minimum(faults.last_rounds, self._round),
            "observations": (faults.observations - faults.observations_lost).astype(int),
            "observations_lost": faults.observations_lost.astype(int),
        }
        status, counts = "finished" if is_complete else "interrupted", [Counts(self._messages, self._messages)]
        outcome = Outcome(status, beliefs, agents, self._started_s, monotonic() - self._started_s, counts)
        outcome.events = faults.events
        if learner and learner.tallies and is_complete:
            mass = learner.rule.holdings(learner.belief)[:, -1] if learner.rule.conserves == "shares" else None
            sources = learner.sources if self.plan.traced else None
            outcome.holdings = Holdings(learner.held, faults.erased, faults.last_held, mass, sources)
        return outcome

    def _make_rule(self) -> Rule:
        plan, network = self.plan, self.plan.network
        facts = {"network_size": network.size if plan.rule.needs_size else None, "origins": plan.origins}
        rows = {
            "agents": network.names,
            "degree": self._degree,
            "origin": self._origin,
            "stream_keys": plan.stream_keys,
        }
        return make_rule(plan.rule_name, plan.options_of(slice(None)), **rows, **facts)

    @contextmanager
    def _blaming_agents(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            row = error.row if isinstance(error, BadResult) else None
            who = "the agents" if row is None else f"agent {self.plan.network.names[row]!r}"
            raise RunError(f"{who} failed in round {self._round + 1}: {plugins.explain(error)}") from error

    def _links(self, on: Mask | slice) -> tuple[Heard, Array]:
        """Weights are shared out among the arcs that are `on`. Those of the ones that are cut go to their listeners."""
        network, cut = self.plan.network, self._faults.cut
        arcs, weights = on, network.weights_of(on)
        if isinstance(on, np.ndarray):
            arcs, weights = on & ~cut, weights[~cut[on]]
        matrix = network.matrix(arcs, weights)
        if matrix.nnz >= (1 if self.plan.belief.may_rule_out else DENSE_SHARE) * network.size**2:  # 0 * -inf is NaN.
            matrix = matrix.toarray()
        degree = columns(np.bincount(network.speakers[arcs], minlength=network.size))
        return Heard(matrix, network.listeners[arcs], network.speakers[arcs], weights), degree

    def _record(self, learner: Learner, before: Array, evidence: Array) -> None:
        snapshot = learner.snapshot(before, evidence, self.plan.recording.schedule.psi)[None].copy()
        snapshot[0, ~self._faults.present] = np.nan
        self.recorder.add(Rows(np.array([self._round]), np.array([self._round * self._round_s]), snapshot))
        self._next_recorded = next(self._recorded, 0)


ENGINE = ArrayEngine
