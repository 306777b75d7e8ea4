"""The times that a file's rounds stand for, by which a contact trace and recorded data are lined up."""

from typing import Any, NamedTuple

import numpy as np

from beliefwire.agent.arrays import Indices
from beliefwire.coordinator.scenario import limits
from beliefwire.protocol.errors import InputError


class Timeline(NamedTuple):
    kind: str | None  # what the times are, in words; None if only their order is known
    step: float | None  # `every`, in seconds for dates
    times: Any  # distinct and sorted. With a step, they are counted in steps.

    def rounds_beside(self, other: "Timeline", rounds: Indices) -> Indices:
        """Its own rounds, from 0, as rounds of a run that covers both timelines."""
        if self.step is None:
            return np.searchsorted(np.union1d(self.times, other.times), self.times)[rounds]
        return rounds + max(0, int(self.times[0] - other.times[0]))


def check_alike(graph: Timeline, data: Timeline) -> list[str]:
    """Refuse timelines that cannot be compared. Returns what is worth knowing about those that can."""
    problem = "graph.round and observations.round must line up by time, but"
    for section, timeline in (("graph", graph), ("observations", data)):
        if timeline.kind is None:
            raise InputError(f"{problem} only the order of {section}.round is known. Set {section}.date_format.")
    if graph.kind != data.kind:
        raise InputError(f"{problem} the graph has {graph.kind} and the observations have {data.kind}.")
    if graph.step != data.step:
        raise InputError(f"{problem} their rounds differ in length. Give graph.every and observations.every one value.")
    starts, ends = (graph.times[0], data.times[0]), (graph.times[-1], data.times[-1])
    if graph.step is not None:
        limits.within(max(ends) - min(starts) + 1, limits.ROUNDS, f"{problem} the rounds that cover both")
    if max(starts) <= min(ends):
        return []
    first, second = ("contacts", "observations") if ends[0] < ends[1] else ("observations", "contacts")
    return [f"the {first} end before the {second} begin; check that both files count time from the same start"]
