"""Recorded observations, matched to agents and checked against the family."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import build_belief, model_of
from beliefwire.agent.observations import Block
from beliefwire.coordinator.inputs.names import Matcher
from beliefwire.coordinator.inputs.tables.readings import Readings, read_readings
from beliefwire.coordinator.scenario.observations import Recorded
from beliefwire.coordinator.sources.source import Demand, Source, Supplier
from beliefwire.protocol.errors import InputError, some, suggest

NOBODY = -1


class Replayed(Source):
    """Kept as a list of entries, since streams that share few rounds would make a full table mostly gaps."""

    def __init__(self, demand: Demand, entry_rounds: Indices, owners: Indices, values: Array) -> None:
        super().__init__(demand)
        order = np.argsort(entry_rounds, kind="stable")
        self._entry_rounds, self._owners, self._values = entry_rounds[order], owners[order], values[order]

    def _make(self, first_round: int, rounds: int) -> Block:
        block = np.full((rounds, len(self._demand.names), self._values.shape[1]), np.nan)
        entries = slice(*np.searchsorted(self._entry_rounds, [first_round, first_round + rounds]))
        block[self._entry_rounds[entries] - first_round, self._owners[entries]] = self._values[entries]
        return Block(block)


class RecordedSupplier(Supplier):
    def __init__(self, options: Recorded, family: str, known_names: Sequence[str]) -> None:
        super().__init__(options, family, known_names)
        self._readings = readings = read_readings(options, known_names, family)
        self.names = readings.names or [str(index) for index in range(readings.streams)]
        self.rounds, self.sample = readings.length, readings.values[:10_000]

    def source(self, demand: Demand, notes: list[str]) -> Source:
        readings, names, model = self._readings, demand.names, demand.model
        notes += readings.table.notes
        owners = _owners(readings, names, demand.left_out, self.options, notes)[readings.agents]
        used = np.flatnonzero(owners != NOBODY)
        owners, values = owners[used], readings.values[used]
        likelihood = build_belief(model_of(model, owners)).likelihood
        if values.shape[1] != likelihood.width:
            raise InputError(
                f"observations.value: the family takes {likelihood.width} column(s), not {values.shape[1]}."
            )
        if not (valid := likelihood.supports(values)).all():
            entry = int(valid.argmin())
            value = ", ".join(f"{part:g}" for part in values[entry])
            raise InputError(
                f"{readings.table.place(int(readings.rows[used[entry]]))}: the value {value} of agent "
                f"{names[int(owners[entry])]!r} is outside the support of {model.family}. "
                f"It must be {likelihood.support}."
            )
        if len(idle := np.flatnonzero(np.bincount(owners, minlength=len(names)) == 0)):
            notes.append(
                f"{len(idle):,} agent(s) have no observations: {some(names[agent] for agent in idle.tolist())}"
            )
        if demand.rounds < readings.length:
            notes.append(f"`rounds` ends the run after {demand.rounds:,} of the data's {readings.length:,} rounds")
        return Replayed(demand, readings.rounds[used] + 1, owners, values)

    def describe(self) -> dict[str, Any]:
        readings = self._readings
        return {
            "streams": readings.streams,
            "rounds": readings.length,
            "observations": len(readings.values),
            "missing": readings.missing,
            **{name: getattr(readings.values, name)(axis=0).squeeze() for name in ("min", "mean", "max")},
        }


SUPPLIER = RecordedSupplier


def _owners(
    readings: Readings, names: Sequence[str], left_out: Sequence[str], options: Recorded, notes: list[str]
) -> Indices:
    """The agent of each stream."""
    if readings.names is None:
        if readings.streams != len(names):
            raise InputError(
                f"{readings.table.origin} has {readings.streams:,} streams without names, for {len(names):,} agents."
            )
        return np.arange(len(names))
    everyone = Matcher([*names, *left_out])
    found = [everyone.find(name) for name in readings.names]
    strangers = [stream for stream, agent in enumerate(found) if agent is None]
    if strangers and options.unmatched == "refuse":
        name, rows = readings.names[strangers[0]], readings.rows[readings.agents == strangers[0]]
        place = (
            readings.table.place(int(rows[0])) if len(rows) and options.layout != "columns" else readings.table.origin
        )
        remedy = (
            "list it in observations.ignore" if options.layout == "columns" else 'set observations.unmatched = "ignore"'
        )
        raise InputError(
            f"{place}: {name!r} is in the data but not in the graph ({len(strangers):,} such in all). "
            f"{suggest(name, names[:100_000])} To skip it, {remedy}."
        )
    if strangers:
        skipped = some(readings.names[stream] for stream in strangers)
        notes.append(f"ignored {len(strangers):,} name(s) that are not in the graph: {skipped}")
    owners = np.array([NOBODY if agent is None or agent >= len(names) else agent for agent in found])
    if (twice := np.bincount(owners[owners != NOBODY], minlength=1) > 1).any():
        raise InputError(f"{readings.table.origin} has two streams for agent {names[int(twice.argmax())]!r}.")
    return owners
