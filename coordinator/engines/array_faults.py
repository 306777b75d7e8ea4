"""Faults that are given in rounds, applied to all agents at once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from beliefwire.agent.arrays import Indices, Mask
from beliefwire.agent.learner import Learner
from beliefwire.coordinator.plan.cohorts import Cohort
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol import events
from beliefwire.protocol.events import Event
from beliefwire.protocol.faults import AgentFault, Join, LinkFault, Misconduct, Moment, Outage


def is_in_rounds(plan: Plan) -> bool:
    """Whether every fault comes down to rounds without certain links, or to what some agents say or observe."""
    parts = [part for fault in plan.faults for part in fault.parts.values()]
    only_cuts = all(part.known_cuts == part.links.keys() for part in parts if isinstance(part, LinkFault))
    return only_cuts and all(fault.window.is_in_rounds for fault in (*parts, *plan.outages))


@dataclass(eq=False)
class Place:
    """Where a cohort lies among the rows and arcs of all that run at once."""

    cohort: Cohort
    firsts: Indices  # each replicate's first row
    first_arcs: Indices
    next_origin: int
    events: list[Event] = field(default_factory=list)  # yet to be recorded

    @property
    def rows(self) -> slice:
        return slice(self.firsts[0], self.firsts[-1] + self.cohort.plan.network.size)

    @property
    def round_s(self) -> float:
        """The clock is that of `simulated`: a round takes the longest tick, or else one link's latency."""
        return max(float(self.cohort.plan.ticks_s.max()), 0.001)

    def log(self, event: Event, agent: int, round_: int) -> None:
        plan = self.cohort.plan
        event.agent, event.round = plan.network.names[agent], min(round_, plan.rounds + 1)
        event.time_s = (event.round - 1) * self.round_s
        self.events.append(event)


class ArrayFaults:
    """An agent that is down for a while simply has no links, since it folds in those rounds' observations later."""

    def __init__(self, cohorts: list[Cohort]) -> None:
        plan, networks = cohorts[0].plan, [network for cohort in cohorts for network in cohort.networks]
        size, arcs = plan.network.size * len(networks), np.cumsum([0, *(len(each.speakers) for each in networks)])
        self.origin = np.arange(size) % plan.network.size
        self.cut: Mask = np.zeros(arcs[-1], dtype=bool)
        self.present, self.dead = np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
        self.restarts, self.last_rounds = np.zeros(size, dtype=int), np.full(size, plan.rounds)
        self.observations, self.observations_lost = np.zeros(size), np.zeros(size)
        self.erased, self.last_held = np.zeros(size), np.zeros(size)  # in observations
        self.last_beliefs = np.zeros((size, plan.belief.size))  # of the dead
        self._misconduct: list[tuple[Indices, Misconduct]] = []
        self.due: defaultdict[int, list[Callable[[Learner, int], None]]] = defaultdict(list)  # by round
        self.places: list[Place] = []
        first = 0
        for cohort in cohorts:
            own = np.arange(first, first := first + len(cohort))
            self.places.append(Place(cohort, own * plan.network.size, arcs[own], plan.network.size))
            self._schedule(self.places[-1], cohort.plan)

    def _schedule(self, place: Place, plan: Plan) -> None:
        for arc, edges in plan.cuts.items():
            for number, round_ in enumerate(edges):
                self.due[max(1, round_)].append(partial(self._switch, place.first_arcs + arc, number % 2 == 0))
        for outage in plan.outages:
            self.present[place.firsts + outage.agent] &= not isinstance(outage, Join)
            self.due[outage.window.at_round].append(
                partial(self._join if isinstance(outage, Join) else self._stop, place, outage)
            )
        for agent, part in (item for fault in plan.faults for item in fault.parts.items()):
            self.due[part.window.at_round].append(partial(self._begin, place, agent, part))

    def apply(self, learner: Learner, round_: int) -> None:
        """Do what is due as this round begins."""
        while self.due[round_]:
            for action in self.due.pop(round_):
                action(learner, round_)
        del self.due[round_]
        learner.misbehave({row: part for rows, part in self._misconduct for row in rows.tolist()})

    def _switch(self, arcs: Indices, is_cut: bool, learner: Learner, round_: int) -> None:
        self.cut[arcs] = is_cut

    def _join(self, place: Place, outage: Outage, learner: Learner, round_: int) -> None:
        rows = place.firsts + outage.agent
        self.present[rows] = ~self.dead[rows]
        learner.forget(rows)
        place.log(events.OutageEnded(outage.ends_as, None, outage.number), outage.agent, round_)

    def _stop(self, place: Place, outage: Outage, learner: Learner, round_: int) -> None:
        agent, rows = outage.agent, place.firsts + outage.agent
        if self.dead[rows[0]]:
            return
        place.log(events.OutageBegan(outage.kind, outage.number, None, not outage.window.ends), agent, round_)
        held = learner.held[rows] if learner.tallies else 0.0
        if not outage.window.ends:
            self.present[rows], self.dead[rows], self.last_rounds[rows] = False, True, round_ - 1
            self.last_beliefs[rows], self.last_held[rows] = learner.parameters[rows], held
            return
        place.log(events.OutageEnded(outage.ends_as, None, outage.number), agent, outage.window.end(Moment(0, 0)).round)
        self.restarts[rows] += not outage.keeps_process
        if outage.restart == "empty":
            self.origin[rows], place.next_origin = place.next_origin, place.next_origin + 1
            self.erased[rows] += held
            self.observations_lost[rows] = self.observations[rows]
            learner.forget(rows)

    def _begin(self, place: Place, agent: int, part: AgentFault, learner: Learner, round_: int) -> None:
        if not self.dead[place.firsts[0] + agent]:
            self._misconduct += [(place.firsts + agent, part)] if isinstance(part, Misconduct) else []
            links = part.links if isinstance(part, LinkFault) else {}
            place.log(events.Began(part.kind, part.number, links), agent, round_)
            self.due[part.window.end(Moment(0, 0)).round].append(partial(self._end, place, agent, part))

    def _end(self, place: Place, agent: int, part: AgentFault, learner: Learner, round_: int) -> None:
        self._misconduct = [item for item in self._misconduct if item[1] is not part]
        place.log(events.Ended(part.kind, part.number), agent, round_)
