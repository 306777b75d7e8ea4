"""Faults made by hand while a run goes on.

Each becomes an entry of the scenario, from which the plan is made anew. So it takes the same path as a fault that was
written there, and the stored scenario repeats what was done.
"""

from math import ceil
from typing import Any

from msgspec.structs import replace

from beliefwire.coordinator.control.agents import AgentRecord, State
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.plan.building import amend_plan
from beliefwire.protocol import events
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.times import seconds

NOTICE_S = 0.3  # between a change of truth and its first round, for every agent to fetch its observations again


class Steering:
    def __init__(self, core: Coordinator) -> None:
        self._core, self._agents = core, core.agents
        self._in_force: dict[tuple[str, frozenset[str]], int] = {}  # the fault's number, by purpose and link

    def stop(self, name: str, kind: str) -> None:
        """Crash or pause an agent, until `revive`."""
        if (state := self._agent(name).state) is not State.RUNNING:
            raise InputError(f"Agent {name!r} is not running: it is {state}.")
        self._add(kind=kind, agents=[name])

    def revive(self, name: str) -> None:
        agent, faults = self._agent(name), self._faults()
        is_dead = agent.state is State.LOST and not agent.listening
        if not (is_dead or agent.state in (State.CRASHED, State.DOWN, State.PAUSED)):
            raise InputError(f"Agent {name!r} cannot be brought back: it is {agent.state}.")
        if (outage := agent.outage) and outage.began and faults[outage.number]["kind"] == outage.kind:
            entry = {key: value for key, value in faults[outage.number].items() if key not in ("where", "count")}
            chosen = [self._agents.all[each.agent].name for each in self._core.plan.faults[outage.number].outages]
            own = entry | {"agents": [name], "duration": _time(self._agents.now_s - outage.began.time_s)}
            if others := [other for other in chosen if other != agent.name]:  # They keep the entry as it was.
                faults[outage.number], agent.outage = entry | {"agents": others}, replace(outage, number=len(faults))
                faults.append(own)
            else:
                faults[outage.number] = own
            self._amend({"faults": faults})
        self._core.outages.end(agent)

    def set_link(self, purpose: str, link: list[str] | None, **fault: Any) -> None:
        """Replace the fault last set for this purpose on a link, or on all links. With no `fault`, only lift it."""
        key = purpose, frozenset(link or ())
        earlier = self._in_force.get(key)
        if fault:
            self._in_force[key] = self._add(links=[link] if link else None, both_ways=bool(link), **fault)
        elif self._in_force.pop(key, None) is None and purpose == "cut":
            raise InputError("That link was not cut by hand.")
        if earlier is not None:
            duration = _time(self._agents.now_s - seconds(self._faults()[earlier]["at"]))
            self._amend({f"faults.{earlier}.duration": duration})
            for agent in (self._agents.all[index] for index in self._core.plan.faults[earlier].parts):
                agent.ended.add(earlier)  # A restart must not bring the fault back.
                self._agents.commands.append(m.Inject(agent.name, [], [earlier]))

    def change_truth(self, truth: Any) -> None:
        agents, plan = self._agents, self._core.plan
        if not (plan.source and plan.source.is_drawn):
            raise InputError("These observations are recorded, so there is no truth to change.")
        tick_s = float(plan.ticks_s.min()) or agents.now_s / max(1, agents.furthest_round)
        at = agents.furthest_round + 2 + ceil((self._core.launcher.timing.report_s + NOTICE_S) / tick_s)
        changes = plan.as_table()["observations"]["changes"]
        self._amend({"observations.changes": [*changes, {"at": at, "truth": truth}]})
        agents.commands += [m.Refetch(agent.name) for agent in agents.all if agent.listening]
        agents.log(events.Truth(truth, round=at))

    def _agent(self, name: str) -> AgentRecord:
        return self._agents.all[self._core.plan.network.index_of(name, "agent")]

    def _faults(self) -> list[dict[str, Any]]:
        return self._core.plan.as_table()["faults"]

    def _amend(self, changes: dict[str, Any]) -> None:
        self._core.plan = amend_plan(self._core.plan, changes)
        self._core.launcher.follow(self._core.plan)

    def _add(self, **entry: Any) -> int:
        """Returns the new fault's number."""
        self._amend({"faults": [*self._faults(), {"at": _time(self._agents.now_s), **entry}]})
        fault, agents = self._core.plan.faults[-1], self._agents
        agents.commands += [m.Inject(agents.all[index].name, [part], []) for index, part in fault.parts.items()]
        for outage in fault.outages:
            self._core.outages.add(outage)
        self._core.outages.review_all()
        return len(self._core.plan.faults) - 1


def _time(seconds_: float) -> str:
    return f"{max(1, int(seconds_ * 1000))}ms"
