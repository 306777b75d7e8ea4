"""What really happened to each agent and link, as the events so far tell it."""

from collections import Counter
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Indices, Mask
from beliefwire.coordinator.inputs.network import adjacency
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol import events
from beliefwire.protocol.faults import FOREVER, AgentFault, Join, LinkFault, Misconduct


class History:
    def __init__(self, plan: Plan) -> None:
        self._network, self.rounds, self._is_free = plan.network, plan.rounds, plan.free
        # Each agent makes the observations from its first round up to its end round.
        self.first_rounds, self.end_rounds = np.ones(plan.network.size, int), np.full(plan.network.size, FOREVER)
        self.first_rounds[[outage.agent for outage in plan.outages if isinstance(outage, Join)]] = FOREVER
        self.returns = 0  # of agents that were taken to be gone for good
        self._spans: dict[tuple[int, int], tuple[AgentFault, int, int]] = {}  # by agent and fault
        self._broken: set[tuple[int, int]] = set()  # the links that an agent has left out by itself
        self._given_up_on: Counter[str] = Counter()

    def take(self, plan: Plan, event: events.Event) -> None:
        if not event.agent:
            return
        agent = self._index(event.agent)
        match event:
            case events.Began():
                part = plan.faults[event.fault].parts[agent]
                self._spans.setdefault((agent, event.fault), (part, event.round, FOREVER))
            case events.Ended() if (agent, event.fault) in self._spans:
                self._spans[agent, event.fault] = (*self._spans[agent, event.fault][:2], event.round)
            case events.OutageBegan(for_good=True) | events.Lost():
                self.end_rounds[agent] = event.round
            case events.OutageEnded(event=Join.ends_as):
                self.first_rounds[agent] = event.round
            case events.OutageEnded() | events.Found() if self.end_rounds[agent] < FOREVER:
                self.end_rounds[agent], self.returns = FOREVER, self.returns + 1
            case events.GaveUp() | events.CutOff():
                self._broken.add((agent, self._index(event.neighbour)))
                self._given_up_on.update([event.neighbour] * isinstance(event, events.GaveUp))
            case events.Relinked() if self._is_free or event.since <= self.rounds:
                self._broken.discard((agent, self._index(event.neighbour)))

    @property
    def anyone_misbehaved(self) -> bool:
        return any(isinstance(part, Misconduct) for part, *_ in self._spans.values())

    def misconduct(self, rounds: Indices) -> list[tuple[int, str, Mask]]:
        """Each agent that has lied or been stubborn, which of the two, and in which of these rounds."""
        rounds = np.maximum(rounds, 1)  # An agent that misbehaves from the start is left out of round 0 too.
        return [
            (agent, part.kind, (min(first, self.rounds) <= rounds) & (rounds < end))
            for (agent, _), (part, first, end) in self._spans.items()
            if isinstance(part, Misconduct)
        ]

    def cuts(self, only_lasting: bool) -> list[tuple[int, int, int]]:
        """Each arc that a fault has cut, with the first round and the one after the last.

        In lockstep, a cut that comes by surprise takes the other direction with it.
        """
        return [
            (arc, first, end)
            for (agent, _), (part, first, end) in self._spans.items()
            if isinstance(part, LinkFault) and not (only_lasting and part.window.ends)
            for name in filter(part.cuts, part.links)
            for arc in self._network.neighbours[agent][self._index(name)][self._is_free or name in part.known_cuts :]
            if arc is not None
        ]

    def describe_links(self, plan: Plan, living: Mask) -> dict[str, Any] | None:
        """For the summary: who was given up on, and who was apart from the most agents at the end. None if nobody."""
        network, last = self._network, self.rounds + self._is_free  # Free-running agents relay after their last round.
        down = [arc for arc, first, end in self.cuts(only_lasting=False) if first <= last < end]
        down += [arc for arc, edges in plan.cuts.items() if np.searchsorted(edges, last, "right") % 2]
        down += [arc for agent, other in self._broken for arc in network.neighbours[agent][other] if arc is not None]
        if living.all() and not (down or self._given_up_on):
            return None
        from scipy.sparse.csgraph import connected_components

        alive = living[network.speakers] & living[network.listeners]
        working = alive & ~np.isin(np.arange(len(alive)), down)
        pieces = connected_components(adjacency(network.size, network.speakers[working], network.listeners[working]))[1]
        sizes = np.bincount(pieces, living)
        largest = {network.components[agent]: pieces[agent] for agent in np.argsort(sizes[pieces], kind="stable")}
        apart = living & ~np.isin(pieces, list(largest.values()))
        hears, could_hear = (np.bincount(network.listeners[arcs], minlength=network.size) for arcs in (working, alive))
        apart |= (could_hear > 0) & (hears == 0) & network.directed
        ends = np.array([network.speakers, network.listeners])[:, alive & ~working]
        return {
            "give_ups": self._given_up_on.total(),
            "given_up_on": [name for name, _ in self._given_up_on.most_common()],
            "down_at_end": np.unique(ends if network.directed else np.sort(ends, axis=0), axis=1).shape[1],
            "cut_off_at_end": [network.names[agent] for agent in np.flatnonzero(apart)],
        }

    def _index(self, name: str) -> int:
        return self._network.index_of(name, "")
