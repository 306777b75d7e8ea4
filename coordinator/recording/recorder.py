"""Measures one replicate's rounds as they come, and hands the tables to a store."""

from importlib import import_module
from time import monotonic
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.plan.schedule import all_rounds, kept_rounds, schedule_for
from beliefwire.coordinator.recording.directory import Directory, Store, concatenate
from beliefwire.coordinator.recording.metrics import Columns, Meter, by_part
from beliefwire.coordinator.recording.provenance import write_graph

FLUSH_S = 2.0
HELD_VALUES = 1 << 24
BATCH_VALUES = 1 << 19  # measured at once


class Recorder:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.meter = Meter(plan)
        self.rounds = all_rounds(plan, schedule_for(plan))
        self._kept = kept_rounds(plan, self.rounds)
        self._names = np.array(plan.network.names, dtype=object)
        self._held: list[Rows] = []
        self._held_values = 0
        self._flushed_s = monotonic()
        self.metrics: list[Columns] = []
        self.communities: Columns = {}  # of the latest rounds
        self.events: list[dict[str, Any]] = []
        self.last_round = -1

    def prepare(self) -> None:
        """Get slow imports and the graph's tables out of the way. An engine calls this while its agents start."""
        for module in ("pandas", "pyarrow.parquet", "scipy.sparse", "scipy.special"):
            import_module(module)
        if isinstance(self.store, Directory) and self.plan.seed.replicate == self.plan.scenario.replicate:
            write_graph(self.plan, self.store)
        self._flushed_s = monotonic()

    def add(self, rows: Rows | None) -> None:
        if rows is not None:
            self._held.append(rows)
            self._held_values += rows.snapshots.size
            self.last_round = int(rows.rounds[-1])
        if self._held_values > HELD_VALUES or monotonic() > self._flushed_s + FLUSH_S:
            self.flush()

    def log(self, events: list[dict[str, Any]]) -> None:
        if events:
            self.events += events
            self.store.log([{**event, "replicate": self.plan.seed.replicate} for event in events])

    def flush(self) -> None:
        self.measure()
        self.store.flush()
        self._flushed_s = monotonic()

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
        stretches = list(self.meter.measure(rows.rounds, x, estimate, sd))
        metrics = {"round": rows.rounds, "time_s": rows.times_s, **concatenate([whole for whole, _ in stretches])}
        self.metrics.append(metrics)
        self._append("metrics", metrics)
        if stretches[0][1]:
            self.communities = concatenate([communities for _, communities in stretches])
            self._append("communities", self.communities)
        kept_rows = np.isin(rows.rounds, self._kept)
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
        if self.meter.centralised:
            central = np.concatenate(self.meter.centralised)[kept_rows]
            self._append(
                "centralised", {"round": rows.rounds[kept_rows], **self._describe(central, *belief.read(central))}
            )

    def _describe(self, x: Array, estimate: Array, sd: Array) -> Columns:
        parts = self.plan.belief.likelihood.parts
        return {**by_part("estimate", estimate, parts), **by_part("sd", sd, parts), **self.plan.belief.keys(x)}

    def _append(self, table: str, columns: Columns) -> None:
        self.store.append(table, {"replicate": np.full(len(columns["round"]), self.plan.seed.replicate), **columns})
