"""Faults made by hand while a run goes on.

Each becomes an entry of the plan's scenario and takes the same path as one that was written there, so the scenario
then repeats what was done.
"""

from math import ceil
from typing import Any

from pydantic import ValidationError

from beliefwire.coordinator.control.agents import Member
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.plan.faults import Effects
from beliefwire.coordinator.scenario.faults import KINDS
from beliefwire.coordinator.scenario.observations import Change
from beliefwire.coordinator.sources.drawn import Drawn
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.times import seconds

NOTICE_S = 0.3  # between a change of truth and its first round, for every agent to fetch its observations again


class Steering:
    def __init__(self, core: Coordinator) -> None:
        self._core, self._plan = core, core.plan
        self._in_force: dict[tuple[str, frozenset[str]], int] = {}  # the fault's number, by purpose and link

    def stop(self, name: str, kind: str) -> None:
        """Crash or pause an agent, until `revive`."""
        if (state := self._member(name).state) != "running":
            raise InputError(f"Agent {name!r} is not running: it is {state}.")
        self._add(kind, agents=[name])

    def revive(self, name: str) -> None:
        member, faults = self._member(name), self._plan.scenario.faults
        if member.state not in ("crashed", "down", "paused", "lost") or (member.state == "lost" and member.listening):
            raise InputError(f"Agent {name!r} cannot be brought back: it is {member.state}.")
        if member.outage and (fault := faults[member.outage.fault]).kind in ("crash", "pause"):
            duration = _time(self._core.now_s - member.away_since_s)
            others = [
                self._core.roster[o.agent].name
                for o in self._plan.faults[member.outage.fault].outages
                if o.agent != member.index
            ]
            if others:  # they keep the entry as it was, and this agent gets one of its own
                faults[member.outage.fault] = fault.model_copy(update={"agents": others, "where": None, "count": None})
                effects = self._plan.faults[member.outage.fault]
                effects.outages = [outage for outage in effects.outages if outage.agent != member.index]
                member.outage = member.outage._replace(fault=len(faults))
                faults.append(fault)
                self._plan.faults.append(Effects(outages=[member.outage]))
            faults[member.outage.fault] = fault.model_copy(
                update={"agents": [name], "where": None, "count": None, "duration": duration}
            )
        self._core.outages.end(member)

    def set_link(self, purpose: str, link: list[str] | None, **fault: Any) -> None:
        """Replace the fault last set for this purpose on a link, or on all links. With no `fault`, only lift it."""
        key = purpose, frozenset(link or ())
        earlier = self._in_force.get(key)
        if fault:
            self._add(links=[link] if link else None, both_ways=bool(link), **fault)
            self._in_force[key] = len(self._plan.faults) - 1
        elif self._in_force.pop(key, None) is None and purpose == "cut":
            raise InputError("That link was not cut by hand.")
        if earlier is not None:
            entry = self._plan.scenario.faults[earlier]
            entry.duration = _time(self._core.now_s - seconds(entry.at))
            for agent in self._plan.faults[earlier].parts:
                self._core.roster[agent].ended.add(earlier)  # so that a restart does not bring it back
                self._core.commands.append(m.Inject(self._core.roster[agent].name, [], [earlier]))

    def change_truth(self, truth: Any) -> None:
        core, plan = self._core, self._plan
        if not isinstance(plan.source, Drawn):
            raise InputError("These observations are recorded, so there is no truth to change.")
        tick_s = float(plan.ticks_s.min()) or core.now_s / max(1, core.furthest_round)
        at = core.furthest_round + 2 + ceil((core.timing.report_s + NOTICE_S) / tick_s)
        change = Change(at=at, truth=truth)
        plan.change_truth(change, "change")
        plan.scenario.observations.changes.append(change)
        plan.source = Drawn(plan.source._demand._replace(truth=plan.truth))
        core.commands += [m.Refetch(member.name) for member in core.roster if member.listening]
        core.log("truth", truth=truth, round=at)

    def _member(self, name: str) -> Member:
        return self._core.roster[self._plan.network.index_of(name, "agent")]

    def _add(self, kind: str, **keys: Any) -> None:
        core = self._core
        try:
            fault: Any = KINDS[kind].model_validate({"kind": kind, "at": _time(core.now_s), **keys})
        except ValidationError as error:
            raise InputError(error.errors()[0]["msg"]) from None
        effects = self._plan.add_fault(fault)
        self._plan.scenario.faults.append(fault)
        core.commands += [m.Inject(core.roster[agent].name, [part], []) for agent, part in effects.parts.items()]
        for outage in effects.outages:
            core.outages.add(outage)


def _time(seconds_: float) -> str:
    return f"{max(1, int(seconds_ * 1000))}ms"
