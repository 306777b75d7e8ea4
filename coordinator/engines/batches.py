"""Runs a batch of replicates in this process, at once if the engine can, and else one after another."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from time import monotonic
from typing import Any

import numpy as np

from beliefwire.agent.codecs import CODECS
from beliefwire.agent.rules import RULES
from beliefwire.coordinator.engines.array import ArrayEngine
from beliefwire.coordinator.engines.engine import Engine, find_engine
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.judging.summary import summarise
from beliefwire.coordinator.judging.totals import Totals
from beliefwire.coordinator.plan.building import plan_replicate
from beliefwire.coordinator.plan.cohorts import Cohort, cohorts_of
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Store
from beliefwire.coordinator.recording.recorder import FLUSH_S, Recorder
from beliefwire.protocol.errors import InputError, RunError

STACKED_VALUES = 3 << 14  # of one round's messages, so that a batch stays in the processor's cache
STACKED_ARCS = 1 << 20
HELD_VALUES = 1 << 22  # of the beliefs that a batch holds until it is stored, and of its readings from a file
FEWEST_BATCHES = 8  # so that the cores have equal shares
ARRAY_WORK, OTHER_WORK = 200_000, 10_000  # the agent-rounds that are worth a batch of their own

MakeEngine = Callable[[Recorder, Watcher], Engine]


def kept_values(plan: Plan) -> int:
    """Of one replicate's beliefs, if it is recorded in full."""
    kept = plan.recording.kept_rounds
    return plan.network.size * plan.belief.size * (1 if kept is None else len(kept))


def split_into_batches(plan: Plan, engine: MakeEngine) -> list[range]:
    """All but the first replicate. The batches do not depend on the machine, and so neither does any rounding."""
    rest, agents, recorded = plan.replicates[1:], plan.network.size, plan.recording.replicates - 1
    work = agents * plan.rounds
    if engine is ArrayEngine:
        most = STACKED_VALUES // (agents * max(plan.message_bytes // 8 - 1, plan.belief.likelihood.width))
        most = min(most, STACKED_ARCS // (1 + len(plan.network.speakers)))
        if plan.source and not plan.source.is_drawn:
            most = min(most, HELD_VALUES // plan.source.starting_at(1).values.size)
        if plan.path or plan.belief.is_expanded:  # The whole of a path is held, and so are readings that are expanded.
            most = min(most, HELD_VALUES // (work * (plan.belief.likelihood.width + 3)))
        size = min(most, max(ceil(len(rest) / FEWEST_BATCHES), ARRAY_WORK // work))
    else:
        size = min(OTHER_WORK // work, ceil(len(rest) / FEWEST_BATCHES))
    fitting = HELD_VALUES // kept_values(plan)
    sizes = (rest[:recorded], max(1, min(size, fitting))), (rest[recorded:], max(1, size))
    return [part[first : first + step] for part, step in sizes for first in range(0, len(part), step)]


class Harvest:
    """What some replicates have come to."""

    def __init__(self, store: Store) -> None:
        self.store, self.totals = store, Totals()
        self.failures: list[Exception] = []

    def absorb(self, other: "Harvest") -> None:
        self.totals.merge(other.totals)
        self.failures += other.failures
        with self.noting():
            self.store.absorb(other.store)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """The one path for what stops a run, on any engine: an agent's error, a full disk or a refused replicate."""
        try:
            yield
        except (RunError, InputError) as error:
            self.failures.append(error)
        except OSError as error:
            self.failures.append(RunError(f"{error.strerror}: {error.filename}" if error.filename else str(error)))


class Batches:
    def __init__(self, plan: Plan, make_engine: MakeEngine, store: Store, watcher: Watcher) -> None:
        self._plan, self._make_engine, self._watcher, self.harvest = plan, make_engine, watcher, Harvest(store)
        self.first: dict[str, Any] = {}  # the summary of the run's first replicate
        self.started_s = self._flushed_s = monotonic()

    @property
    def is_over(self) -> bool:
        return bool(self.harvest.failures) or self._watcher.interrupted

    @property
    def _is_built_in(self) -> bool:
        return self._plan.rule_name in RULES and self._plan.codec_name in ("", *CODECS)

    def run(self, replicates: range) -> None:
        if self._make_engine is ArrayEngine and len(replicates) > 2 and not self.is_over:
            # After a failure they run one by one, which keeps those before it and tells whose it was.
            with suppress(RunError, InputError):
                if stacked := self._run_at_once(replicates):
                    self.absorb(stacked, replicates)
                    return
        for replicate in replicates:
            if self.is_over:
                return
            self.run_alone(replicate)

    def absorb(self, harvest: Harvest, replicates: range) -> None:
        self.harvest.absorb(harvest)
        self._done(replicates[-1])

    def run_alone(self, replicate: int) -> None:
        harvest, failures = self.harvest, self.harvest.failures
        with harvest.noting():
            recorder = Recorder(Cohort.alone(plan_replicate(self._plan, replicate)), harvest.store)
            engine = self._make_engine(recorder, self._watcher)
        if failures:
            return
        with harvest.noting():
            engine.run()
        outcome = engine.outcome()
        failures += [RunError(outcome.failure)] * bool(outcome.failure)
        with harvest.noting():
            recorder.finish(outcome, str(failures[0]) if failures else "")
        outcome.status = "failed" if failures else outcome.status
        harvest.totals.merge(Totals.of(recorder, outcome, lambda _: outcome))
        if replicate == self._plan.replicates[0]:
            self.first, self.started_s = summarise(recorder, outcome, bool(harvest.store.path)), outcome.started_s
        self._done(replicate)

    def _done(self, replicate: int) -> None:
        # The replicates that are recorded in full are most of what is stored, so they are written while the rest run.
        ends_recording = self._plan.recorded_replicates[0] < replicate == self._plan.recorded_replicates[-1]
        if ends_recording or monotonic() > self._flushed_s + FLUSH_S:
            self._flushed_s = monotonic()
            with self.harvest.noting():
                self.harvest.store.flush()
        self._watcher.progress(replicate, 1.0)

    def _run_at_once(self, replicates: range) -> Harvest | None:
        """None if they were interrupted, or cannot be trusted to run together."""
        harvest, stacks = Harvest(Store(self.harvest.store.keeps_beliefs)), defaultdict(list)
        for cohort in cohorts_of(self._plan, replicates):
            stacks[ArrayEngine.shape_of(cohort.plan)].append(Recorder(cohort, harvest.store))
        for first, *others in stacks.values():
            engine = ArrayEngine(first, self._watcher, *others)
            engine.run()
            if self._watcher.interrupted or not (self._is_built_in or self._keeps_rows_apart(engine)):
                return None
            for number, recorder in enumerate(engine.recorders):
                recorder.finish(outcome := engine.outcome_of(number, 0), "")
                harvest.totals.merge(Totals.of(recorder, outcome, partial(engine.outcome_of, number)))
        harvest.totals.gather()
        return harvest

    def _keeps_rows_apart(self, stack: ArrayEngine) -> bool:
        """A user's rule may take its rows for one network's, as by finding an agent's name among them."""
        cohorts = [recorder.cohort for recorder in stack.recorders]
        places = [(number, place) for number, cohort in enumerate(cohorts) for place in range(len(cohort))]
        if len(places) < 3:
            return len(places) == 1
        number, place = places[len(places) // 2]
        plan = plan_replicate(self._plan, cohorts[number].replicates[place])
        alone = ArrayEngine(Recorder(Cohort.alone(plan), Store()), Watcher())
        alone.run()
        beliefs = alone.outcome().beliefs, stack.outcome_of(number, place).beliefs
        return np.allclose(*beliefs, rtol=1e-9, atol=1e-12 * np.abs(beliefs[0][np.isfinite(beliefs[0])]).max(initial=0))


def run_batch(plan: Plan, engine: str, keeps_beliefs: bool, replicates: range) -> Harvest:
    """On a worker."""
    batches = Batches(plan, find_engine(engine), Store(keeps_beliefs), Watcher())
    batches.run(replicates)
    return batches.harvest
