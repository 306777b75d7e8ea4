"""Recorded observations, matched to agents and checked against the family."""

from collections.abc import Sequence

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import build_belief
from beliefwire.coordinator.inputs.names import Matcher
from beliefwire.coordinator.inputs.readings import Readings
from beliefwire.coordinator.models import model_of
from beliefwire.coordinator.observations import Source
from beliefwire.coordinator.scenario.schema import Observations
from beliefwire.protocol.errors import InputError, some, suggest
from beliefwire.protocol.messages import Model

NOBODY = -1


class Recorded(Source):
    """Kept as a list of entries, since streams that share few rounds would make a full table mostly gaps."""

    def __init__(self, agents: int, rounds: int, entry_rounds: Indices, owners: Indices, values: Array) -> None:
        super().__init__(agents, values.shape[1], rounds)
        order = np.argsort(entry_rounds, kind="stable")
        self._entry_rounds, self._owners, self._values = entry_rounds[order], owners[order], values[order]

    def _make(self, first_round: int, rounds: int) -> Array:
        block = np.full((rounds, self._agents, self._width), np.nan)
        entries = slice(*np.searchsorted(self._entry_rounds, [first_round, first_round + rounds]))
        block[self._entry_rounds[entries] - first_round, self._owners[entries]] = self._values[entries]
        return block


def replay(
    readings: Readings,
    names: Sequence[str],
    left_out: Sequence[str],
    model: Model,
    rounds: int,
    options: Observations,
    notes: list[str],
) -> Recorded:
    """Streams of the agents `left_out` are skipped without complaint. What else is worth knowing goes to `notes`."""
    notes += readings.table.notes
    owners = _owners(readings, names, left_out, options, notes)[readings.agents]
    used = np.flatnonzero(owners != NOBODY)
    owners, values = owners[used], readings.values[used]
    likelihood = build_belief(model_of(model, owners)).likelihood
    if values.shape[1] != likelihood.width:
        raise InputError(f"observations.value: the family takes {likelihood.width} column(s), not {values.shape[1]}.")
    if not (valid := likelihood.supports(values)).all():
        entry = int(valid.argmin())
        value = ", ".join(f"{part:g}" for part in values[entry])
        raise InputError(
            f"{readings.table.place(int(readings.rows[used[entry]]))}: the value {value} of agent "
            f"{names[int(owners[entry])]!r} is outside the support of {model.family}. It must be {likelihood.support}."
        )
    if len(idle := np.flatnonzero(np.bincount(owners, minlength=len(names)) == 0)):
        notes.append(f"{len(idle):,} agent(s) have no observations: {some(names[agent] for agent in idle.tolist())}")
    if rounds < readings.length:
        notes.append(f"`rounds` ends the run after {rounds:,} of the data's {readings.length:,} rounds")
    return Recorded(len(names), rounds, readings.rounds[used] + 1, owners, values)


def _owners(
    readings: Readings, names: Sequence[str], left_out: Sequence[str], options: Observations, notes: list[str]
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
