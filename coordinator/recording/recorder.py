"""Measures one replicate's rounds as they come, and hands the tables to a store."""

from importlib import import_module
from time import monotonic

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Directory, Store, concatenate
from beliefwire.coordinator.recording.history import History
from beliefwire.coordinator.recording.metrics import Columns, Metrics, by_part
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.provenance import write_graph
from beliefwire.protocol.events import Event, Failed

FLUSH_S = 2.0
HELD_VALUES = 1 << 24
BATCH_VALUES = 1 << 19  # measured at once


class Recorder:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.history = History(plan)
        self.metrics = Metrics(plan, self.history)
        self.rounds = plan.recording.rounds
        self._names = np.array(plan.network.names, dtype=object)
        self._held: list[Rows] = []
        self._held_values = 0
        self._flushed_s = monotonic()
        self.measured: list[Columns] = []  # the metrics table, in batches
        self.communities: Columns = {}  # of the latest rounds
        self.events: list[Event] = []

    def prepare(self) -> None:
        """Get slow imports and the graph's tables out of the way. An engine calls this while its agents start."""
        for module in ("pandas", "pyarrow.parquet", "scipy.sparse", "scipy.special"):
            import_module(module)
        if isinstance(self.store, Directory) and self.plan.seed.replicate == self.plan.replicates[0]:
            write_graph(self.plan, self.store)
        self._flushed_s = monotonic()

    def add(self, rows: Rows | None) -> None:
        if rows is not None:
            self._held.append(rows)
            self._held_values += rows.snapshots.size

    def log(self, events: list[Event]) -> None:
        for event in events:
            self.history.take(self.plan, event)
        if events:
            self.events += events
            self.store.log([{**event.record(), "replicate": self.plan.seed.replicate} for event in events])

    def collect(self, core: Coordinator) -> None:
        """Take what the coordinator has gathered so far. Its plan is a new one if the run has been steered."""
        self.plan = self.metrics.plan = core.plan
        events, core.agents.events = core.agents.events, []
        self.log(events)
        self.add(core.take_rows())
        self.flush_if_due()

    def finish(self, outcome: Outcome, failure: str) -> None:
        for rows in outcome.rows:
            self.add(rows)
        last = Failed(failure, time_s=outcome.run_s, round=int(max(outcome.agents["rounds"])) + 1)
        self.log([*outcome.events, *[last] * bool(failure)])
        self.measure()

    def flush_if_due(self) -> None:
        if self.is_full or monotonic() > self._flushed_s + FLUSH_S:
            self.measure()
            self.store.flush()
            self._flushed_s = monotonic()

    @property
    def is_full(self) -> bool:
        return self._held_values > HELD_VALUES

    def measure(self) -> None:
        held, self._held, self._held_values = self._held, [], 0
        if not held:
            return
        step = max(1, BATCH_VALUES // held[0].snapshots[0].size)
        for rows in held if step == 1 else [Rows(*map(np.concatenate, zip(*held, strict=True)))]:
            for first in range(0, len(rows.rounds), step):
                self._measure(Rows._make(part[first : first + step] for part in rows))

    def _measure(self, rows: Rows) -> None:
        belief = self.plan.belief
        x = rows.snapshots[..., : belief.size]
        estimate, sd = belief.read(x)
        stretches = list(self.metrics.measure(rows.rounds, x, estimate, sd))
        metrics = {"round": rows.rounds, "time_s": rows.times_s, **concatenate([whole for whole, _ in stretches])}
        self.measured.append(metrics)
        self._append("metrics", metrics)
        if stretches[0][1]:
            self.communities = concatenate([communities for _, communities in stretches])
            self._append("communities", self.communities)
        kept_rows = np.isin(rows.rounds, self.plan.recording.kept_rounds)
        kept = kept_rows[:, None] & ~np.isnan(x[..., 0])
        if not (self.store.keeps_beliefs and kept.any()):
            return
        which, agents = np.nonzero(kept)
        psi = rows.snapshots[kept][:, belief.size :]
        before_fusion = {f"psi_{key}": values for key, values in belief.keys(psi).items()} if psi.size else {}
        described = self._describe(x[kept], estimate[kept], sd[kept])
        self._append(
            "beliefs", {"round": rows.rounds[which], "agent": self._names[agents], **described, **before_fusion}
        )
        if self.metrics.centralised:
            central = np.concatenate(self.metrics.centralised)[kept_rows]
            self._append(
                "centralised", {"round": rows.rounds[kept_rows], **self._describe(central, *belief.read(central))}
            )

    def _describe(self, x: Array, estimate: Array, sd: Array) -> Columns:
        belief, parts = self.plan.belief, self.plan.belief.likelihood.parts
        shown = belief.shown(estimate).reshape(estimate.shape)
        return {**by_part("estimate", shown, parts), **by_part("sd", sd, parts), **belief.keys(x)}

    def _append(self, table: str, columns: Columns) -> None:
        self.store.append(table, {"replicate": np.full(len(columns["round"]), self.plan.seed.replicate), **columns})
