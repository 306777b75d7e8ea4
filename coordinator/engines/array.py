"""All agents at once, by sparse products on the agents' own `Learner`: lockstep, with faults given in rounds.

Replicates that run at once are more rows of the same arrays, as if they were the pieces of one large graph.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from time import monotonic
from typing import Any

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.chance import Keys
from beliefwire.agent.filtering import make_learner
from beliefwire.agent.learner import Learner, tally_for
from beliefwire.agent.observations import Block
from beliefwire.agent.rules import Rule, make_rule
from beliefwire.agent.rules.checked import BadResult
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.engines.array_faults import ArrayFaults, is_in_rounds
from beliefwire.coordinator.engines.array_links import Links
from beliefwire.coordinator.engines.array_traffic import ArrayTraffic
from beliefwire.coordinator.engines.capacity import Needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Holdings, Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.recording.traffic import Traffic
from beliefwire.protocol.errors import RunError
from beliefwire.protocol.messages import Counts

CHUNK_VALUES = 1 << 16  # of evidence at a time, to stay in the processor's cache
FEW_COLUMNS = 7  # numpy adds up more of them in an order that depends on their layout
PAGE_VALUES = 1 << 19  # of snapshots, which go to the recorders a page at a time
LEAST_VALUES = 1 << 13  # of one cohort at a time, since each call costs as much as that many values do


class ArrayEngine(Engine):
    def __init__(self, recorder: Recorder, watcher: Watcher, *others: Recorder) -> None:
        """The others' plans must have the same `shape_of`."""
        super().__init__(recorder, watcher)
        self.recorders = [recorder, *others]
        self._cohorts = cohorts = [each.cohort for each in self.recorders]
        self._links, self._faults = Links(cohorts), ArrayFaults(cohorts)
        self._network, self._replicates = self._links.network, self._links.replicates
        self._shape = self.plan.network.size, self.plan.belief.size
        # numpy is slow along a short last axis, so few columns of many replicates are each kept contiguous.
        self._by_column = self._links.are_alike and self.plan.belief.size <= FEW_COLUMNS
        priors = [np.tile(np.broadcast_to(cohort.plan.prior, self._shape), (len(cohort), 1)) for cohort in cohorts]
        self._prior = self._laid_out(_joined(priors))
        self._diagnostics: dict[str, Array] = {}
        self._learner: Learner | None = None
        self._round, self._traffic = 0, ArrayTraffic(self.plan, self._network)
        self._page, self._paged = np.empty(0), list[int]()  # snapshots, and their rounds
        self._started_s = monotonic()

    @staticmethod
    def shape_of(plan: Plan) -> Hashable:
        """What plans have in common if they can run at once."""
        sizes = plan.network.size, plan.belief.size, plan.origins, plan.traced, plan.rounds, len(plan.recording.rounds)
        shared = None if plan.belief.is_additive else repr((plan.model.layout, plan.model.options, plan.rule_options))
        return sizes, plan.rule, plan.network.scheme, shared

    @staticmethod
    def needs(plan: Plan) -> Needs:
        return Needs(12 * plan.network.size * plan.message_bytes + 120 * len(plan.network.speakers))

    @staticmethod
    def objection(plan: Plan) -> str:
        tree = ' along a tree (rule.method = "origin" needs none)' * (plan.rule_options.get("method") == "tree")
        reasons = {
            "has no free-running time": plan.free,
            "runs no agents one by one, so it has nothing for record.trace to store": plan.trace_limit_bytes,
            "has no messages or clock, so it takes only faults in rounds": not is_in_rounds(plan),
            f"cannot run {plan.rule_name!r}{tree}, whose messages here differ by neighbour": plan.rule.per_neighbour,
        }
        return next((reason for reason, applies in reasons.items() if applies), "")

    def run(self) -> None:
        plan, faults = self.plan, self._faults
        self.recorder.prepare()
        self._heard, self._degree, _ = self._links.heard(slice(None), faults.cut)
        self._started_s = looked_s = monotonic()
        self._recorded = iter(self.recorder.rounds.tolist())
        with self._blaming_agents():  # Without faults there is nothing to account for, so the tally is spared.
            tallies = plan.rule.tallies and (plan.rule.settles or bool(plan.faults))
            tally = tally_for(faults.origin.tolist() if plan.traced else (), plan.traced) if tallies else None
            self._learner = learner = make_learner(plan.belief, self._prior, self._rule_maker(), tally)
            learner.last_round = plan.rounds
        # Baselines that are wanted for the last round alone need not go through the observations again.
        sums_evidence = not self.recorder.in_full and plan.belief.is_additive and plan.source and plan.source.is_drawn
        self._total = np.zeros_like(learner.belief) if sums_evidence else None
        self._next_recorded = next(self._recorded)
        self._record(learner, learner.belief, np.zeros_like(learner.belief))
        for blocks in self._blocks():
            with self._blaming_agents():
                self._do_rounds(learner, blocks)
            if self.recorder.is_full or monotonic() > looked_s + LOOK_S:
                looked_s = monotonic()
                if self._replicates == 1:
                    self._hand_over()
                    self.recorder.flush_if_due()
                self.watcher.progress(self._cohorts[0].replicates[0], self._replicates * self._round / plan.rounds)
                if self.watcher.interrupted:
                    return
        faults.apply(learner, plan.rounds + 1)
        faults.due.clear()  # What is left refers to `faults`, and that cycle would keep the batch's arrays.
        with self._blaming_agents():
            self._diagnostics = learner.diagnostics()

    def _blocks(self) -> Iterator[tuple[Block, ...]]:
        rounds = max(CHUNK_VALUES, LEAST_VALUES * len(self._cohorts)) // self._prior.size
        sources = [cohort.source for cohort in self._cohorts if cohort.source]
        return zip(*(source.between(1, self.plan.rounds, rounds) for source in sources), strict=True)

    def _do_rounds(self, learner: Learner, blocks: tuple[Block, ...]) -> None:
        plan, faults, counts = self.plan, self._faults, _joined([block.counts() for block in blocks], axis=1)
        found = _joined([cohort.evidence(block) for cohort, block in zip(self._cohorts, blocks, strict=True)], axis=1)
        has_faults, is_changing = bool(plan.faults), plan.has_changing_links
        if not has_faults:
            faults.observations += counts.sum(axis=0)
        for evidence, count in zip(self._laid_out(learner.tallied(found, counts)), counts, strict=True):
            round_ = self._round + 1
            if is_due := round_ in faults.due:
                faults.apply(learner, round_)
            if is_due or is_changing:
                self._heard, learner.rule.degree, arcs = self._links.heard(self._links.on_in(round_), faults.cut)
                self._traffic.use(arcs)
            if has_faults:
                evidence = evidence if faults.present.all() else np.where(faults.present[:, None], evidence, 0.0)
                faults.observations += count * faults.present
            if self._total is not None:
                self._total += evidence
            before = learner.belief
            learner.update(evidence, self._traffic.carry(self._heard, learner.send(round_, evidence), learner))
            self._round = round_
            if round_ == self._next_recorded:
                self._record(learner, before, evidence)

    def outcome(self) -> Outcome:
        return self.outcome_of(0, 0)

    def outcome_of(self, cohort: int, replicate: int) -> Outcome:
        """Both are counted from 0."""
        self._hand_over()
        faults, learner, is_complete = self._faults, self._learner, self._round == self.plan.rounds
        rows = slice(first := faults.places[cohort].firsts[replicate], first + self.plan.network.size)
        beliefs, dead = learner.parameters if learner else self._prior, faults.dead[rows]
        agents = {
            "state": np.where(dead, "crashed", "finished" if is_complete else "stopped").tolist(),
            "pid": [None] * len(dead),
            "restarts": faults.restarts[rows],
            "rounds": np.minimum(faults.last_rounds[rows], self._round),
            "observations": (faults.observations[rows] - faults.observations_lost[rows]).astype(int),
            "observations_lost": faults.observations_lost[rows].astype(int),
        }
        place, network = faults.places[cohort], self._cohorts[cohort].networks[replicate]
        amounts = self._amounts[place.first_arcs[replicate] :][: len(network.speakers)]
        frames = int(amounts[:, 2].sum())
        status, counts = "finished" if is_complete else "interrupted", [Counts(frames, frames)]
        beliefs = np.where(dead[:, None], faults.last_beliefs[rows], beliefs[rows])
        outcome = Outcome(status, beliefs, agents, self._started_s, monotonic() - self._started_s, counts)
        outcome.traffic = Traffic(network.speakers, network.listeners, amounts)
        if not replicate:
            ends = [*place.first_arcs, place.first_arcs[-1] + len(self._cohorts[cohort].networks[-1].speakers)]
            outcome.cohort_traffic = np.diff(
                np.pad(self._amounts[ends[0] : ends[-1]].cumsum(axis=0), ((1, 0), (0, 0)))[ends - ends[0]], axis=0
            )
        if learner and learner.tallies and is_complete:
            outcome.holdings = Holdings._make(part if part is None else part[rows] for part in self._holdings)
        outcome.diagnostics = {key: values[rows] for key, values in self._diagnostics.items()}
        return outcome

    @cached_property
    def _amounts(self) -> Indices:
        return self._traffic.amounts()

    @cached_property
    def _holdings(self) -> Holdings:
        learner, faults = self._learner, self._faults
        assert learner
        mass = learner.rule.holdings(learner.belief)[:, -1] if learner.rule.conserves == "shares" else None
        sources = learner.sources if self.plan.traced else None
        return Holdings(learner.held, faults.erased, faults.last_held, mass, sources)

    def _rule_maker(self) -> Callable[[], Rule]:
        """It holds no reference to the engine, so that a batch's arrays are freed as soon as it ends."""
        facts = {"network_size": self._shape[0] if self.plan.rule.needs_size else None, "origins": self.plan.origins}
        rows = {"agents": self._network.names, "degree": self._degree, "origin": self._faults.origin}
        return partial(
            make_rule, self.plan.rule_name, self._rule_options(), **rows, **facts, stream_keys=self._stream_keys()
        )

    def _rule_options(self) -> dict[str, Any]:
        each = [cohort.plan.options_of(np.tile(np.arange(self._shape[0]), len(cohort))) for cohort in self._cohorts]
        return each[0] | {key: _joined([options[key] for options in each]) for key in self.plan.rule_columns}

    def _stream_keys(self) -> Keys:
        return self.plan.stream_keys_of([seed for cohort in self._cohorts for seed in cohort.seeds])

    def _laid_out(self, values: Array) -> Array:
        return values.swapaxes(-1, -2).copy().swapaxes(-1, -2) if self._by_column else values

    @contextmanager
    def _blaming_agents(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            row = error.row if isinstance(error, BadResult) else None
            who = "the agents" if row is None else f"agent {self._network.names[row]!r}"
            raise RunError(
                f"{who} failed in round {min(self._round + 1, self.plan.rounds)}: {plugins.explain(error)}"
            ) from error

    def _record(self, learner: Learner, before: Array, evidence: Array) -> None:
        snapshot = learner.snapshot(before, evidence, self.plan.recording.schedule.psi)
        if not self._paged:
            rounds = max(PAGE_VALUES, LEAST_VALUES * len(self._cohorts)) // snapshot.size
            shape = min(max(rounds, 1), len(self.recorder.rounds)), *snapshot.shape
            self._page = np.moveaxis(np.empty((shape[2], *shape[:2])), 0, 2) if self._by_column else np.empty(shape)
        self._page[len(self._paged)] = snapshot
        if self.plan.faults and not self._faults.present.all():
            self._page[len(self._paged), ~self._faults.present] = np.nan
        self._paged.append(self._round)
        self._next_recorded = next(self._recorded, 0)
        if len(self._paged) == len(self._page):
            self._hand_over()

    def _hand_over(self) -> None:
        """Many replicates are measured at once, while they are in the cache. One alone waits for its recorder."""
        if not (self._paged or any(place.events for place in self._faults.places)):
            return
        rounds, self._paged = np.array(self._paged), []
        for place, recorder in zip(self._faults.places, self.recorders, strict=True):
            events, place.events = place.events, []
            recorder.log(events)
            if len(rounds):
                if self._total is not None and rounds[-1] == self.plan.rounds:
                    recorder.metrics.baselines.add(self._total[place.rows, : self._shape[1]], self.plan.rounds)
                recorder.add(Rows(rounds, rounds * place.round_s, self._page[: len(rounds), place.rows]))
            if self._replicates > 1:
                recorder.measure()


def _joined(arrays: list[Array], axis: int = 0) -> Array:
    return np.concatenate(arrays, axis) if len(arrays) > 1 else arrays[0]


ENGINE = ArrayEngine
