"""Faults that are given in rounds, applied to all agents at once."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from beliefwire.agent.arrays import Indices
from beliefwire.agent.learner import Learner
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol import events
from beliefwire.protocol.faults import AgentFault, Join, LinkFault, Misconduct, Moment, Outage


def is_in_rounds(plan: Plan) -> bool:
    """Whether every fault comes down to rounds without certain links, or to what some agents say or observe."""
    parts = [part for fault in plan.faults for part in fault.parts.values()]
    only_cuts = all(part.known_cuts == part.links.keys() for part in parts if isinstance(part, LinkFault))
    return only_cuts and all(fault.window.is_in_rounds for fault in (*parts, *plan.outages))


class ArrayFaults:
    """An agent that is down for a while simply has no links, since it folds in those rounds' observations later."""

    def __init__(self, plan: Plan, origin: Indices, round_s: float) -> None:
        size = plan.network.size
        self._plan, self._origin, self._round_s, self._next_origin = plan, origin, round_s, size
        self.cut = np.zeros(len(plan.network.speakers), dtype=bool)
        self.present, self.dead = np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
        self.restarts, self.last_rounds = np.zeros(size, dtype=int), np.full(size, plan.rounds)
        self.observations, self.observations_lost = np.zeros(size), np.zeros(size)
        self.erased, self.last_held = np.zeros(size), np.zeros(size)  # in observations
        self.last_beliefs: dict[int, np.ndarray] = {}
        self.events: list[events.Event] = []
        self._misconduct: list[tuple[int, Misconduct]] = []
        self.due: defaultdict[int, list[Callable[[Learner, int], None]]] = defaultdict(list)  # by round
        for arc, edges in plan.cuts.items():
            for place, round_ in enumerate(edges):
                self.due[max(1, round_)].append(partial(self._switch, arc, place % 2 == 0))
        for outage in plan.outages:
            self.present[outage.agent] &= not isinstance(outage, Join)
            self.due[outage.window.at_round].append(
                partial(self._join if isinstance(outage, Join) else self._stop, outage)
            )
        for agent, part in (item for fault in plan.faults for item in fault.parts.items()):
            self.due[part.window.at_round].append(partial(self._begin, agent, part))

    def apply(self, learner: Learner, round_: int) -> None:
        """Do what is due as this round begins."""
        while self.due[round_]:
            for action in self.due.pop(round_):
                action(learner, round_)
        del self.due[round_]
        learner.misbehave(dict(self._misconduct))

    def _log(self, event: events.Event, agent: int, round_: int) -> None:
        event.agent, event.round = self._plan.network.names[agent], min(round_, self._plan.rounds + 1)
        event.time_s = (event.round - 1) * self._round_s
        self.events.append(event)

    def _switch(self, arc: int, is_cut: bool, learner: Learner, round_: int) -> None:
        self.cut[arc] = is_cut

    def _join(self, outage: Outage, learner: Learner, round_: int) -> None:
        self.present[outage.agent] = not self.dead[outage.agent]
        learner.forget(np.array([outage.agent]))
        self._log(events.OutageEnded(outage.ends_as, None, outage.number), outage.agent, round_)

    def _stop(self, outage: Outage, learner: Learner, round_: int) -> None:
        agent = outage.agent
        if self.dead[agent]:
            return
        self._log(events.OutageBegan(outage.kind, outage.number, None, not outage.window.ends), agent, round_)
        held = learner.held[agent] if learner.tallies else 0.0
        if not outage.window.ends:
            self.present[agent], self.dead[agent], self.last_rounds[agent] = False, True, round_ - 1
            self.last_beliefs[agent], self.last_held[agent] = learner.parameters[agent].copy(), held
            return
        self._log(events.OutageEnded(outage.ends_as, None, outage.number), agent, outage.window.end(Moment(0, 0)).round)
        self.restarts[agent] += not outage.keeps_process
        if outage.restart == "empty":
            self._origin[agent], self._next_origin = self._next_origin, self._next_origin + 1
            self.erased[agent] += held
            self.observations_lost[agent] = self.observations[agent]
            learner.forget(np.array([agent]))

    def _begin(self, agent: int, part: AgentFault, learner: Learner, round_: int) -> None:
        if not self.dead[agent]:
            self._misconduct += [(agent, part)] if isinstance(part, Misconduct) else []
            self._log(
                events.Began(part.kind, part.number, part.links if isinstance(part, LinkFault) else {}), agent, round_
            )
            self.due[part.window.end(Moment(0, 0)).round].append(partial(self._end, agent, part))

    def _end(self, agent: int, part: AgentFault, learner: Learner, round_: int) -> None:
        self._misconduct = [item for item in self._misconduct if item[1] is not part]
        self._log(events.Ended(part.kind, part.number), agent, round_)
