"""Outages that are given in rounds, as the rounds in which each arc carries nothing.

In lockstep both ends of a link are told these, so that nobody waits for a time-out and every engine gives the same
numbers. An outage that goes by the clock is a surprise, and the agents have to find it out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.plan.faults import PlannedFault
from beliefwire.protocol.faults import Join, LinkFault, Moment


def planned_cuts(network: Network, faults: Sequence[PlannedFault], both_ways: bool) -> dict[int, list[int]]:
    """With `both_ways`, a cut of one direction takes the other with it, since evidence would otherwise be made."""
    spans = defaultdict(list)
    for arc, first, end in _spans(network, faults):
        for each in (arc, int(network.reverse_arcs[arc])) if both_ways else (arc,):
            spans[each].append((first, end))
    return {arc: _merged(own) for arc, own in spans.items()}


def _spans(network: Network, faults: Sequence[PlannedFault]) -> Iterator[tuple[int, int, int]]:
    for fault in faults:
        for outage in fault.outages:
            if (window := outage.window).is_in_rounds:
                first, end = window.at_round, window.end(Moment(0.0, 0)).round
                for arcs in network.neighbours[outage.agent].values():
                    span = (0, first) if isinstance(outage, Join) else (first, end)
                    yield from ((arc, *span) for arc in arcs if arc is not None)
        for agent, part in fault.parts.items():
            for name in part.known_cuts if isinstance(part, LinkFault) else ():
                if (arc := network.neighbours[agent][network.index_of(name, "")][1]) is not None:
                    yield arc, part.window.at_round, part.window.end(Moment(0.0, 0)).round


def _merged(spans: list[tuple[int, int]]) -> list[int]:
    edges: list[int] = []
    for first, end in sorted(spans):
        if edges and first <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif first < end:
            edges += [first, end]
    return edges
