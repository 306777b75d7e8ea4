"""Faults as they really happened, and how long the network took to get over each."""

from collections import defaultdict
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Mask
from beliefwire.coordinator.plan.faults import PlannedFault
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.history import History
from beliefwire.coordinator.recording.metrics import Columns
from beliefwire.coordinator.sources.source import Bias
from beliefwire.protocol.events import Began, Ended, Event, OutageBegan, OutageEnded
from beliefwire.protocol.faults import Join, Misconduct

ROUNDS_BEFORE = 10
RECOVERY = ("recovery", "recovery_rounds")  # the names of its metrics


def may_recover(plan: Plan) -> bool:
    """Whether any fault may end, so that the disagreement of every recorded round is needed."""
    return any(fault.outages or any(part.window.ends for part in fault.parts.values()) for fault in plan.faults)


def recoveries(accounts: list[dict[str, Any]]) -> list[tuple[float, float]]:
    return [(fault["recovery_s"], fault["recovery_rounds"]) for fault in accounts if "recovery_s" in fault]


def longest(times: list[tuple[float, float]]) -> dict[str, float]:
    """NaN if no fault ended, or if the network did not get over one."""
    return dict(zip(RECOVERY, np.max(times or [(np.nan, np.nan)], axis=0).tolist(), strict=True))


def account_for_faults(plan: Plan, events: list[Event], history: History, metrics: Columns) -> list[dict[str, Any]]:
    by_fault: defaultdict[int | None, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: event.time_s):
        if isinstance(event, Began | Ended | OutageBegan | OutageEnded):
            by_fault[event.fault].append(event)
    beginnings = [event.round for event in events if isinstance(event, Began | OutageBegan)]
    is_last = np.zeros(len(metrics.get("round", ())), dtype=bool)  # before some fault begins, or of the run
    is_last[np.searchsorted(metrics["round"], [*beginnings, plan.rounds + 1]) - 1 if metrics else []] = True
    accounts = []
    for number, fault in enumerate(plan.faults):
        own = by_fault[number]
        account: dict[str, Any] = {"kind": fault.kind, "happened": _has_happened(fault, own, history)}
        account |= {"idle": True} if fault.is_idle else {}
        if own:
            account |= {"began_s": own[0].time_s, "began_round": min(own[0].round, plan.rounds)}
        episodes = _episodes(own, together=not fault.outages)
        if not episodes and own and any(part.window.ends for part in fault.parts.values()):
            account["open_at_end"] = True
        if episodes:
            account |= {"ended_s": episodes[-1][1].time_s, "ended_round": min(episodes[-1][1].round, plan.rounds)}
            if found := [times for episode in episodes if (times := _recovery(*episode, metrics, is_last))]:
                account["recovery_s"], account["recovery_rounds"] = np.max(found, axis=0).tolist()
            elif not fault.is_random:
                account |= {"recovery_s": np.nan, "recovery_rounds": np.nan, "has_no_bar": True}
        accounts.append(account)
    return accounts


def _has_happened(fault: PlannedFault, events: list[Event], history: History) -> bool:
    """A fault of agents has to reach every agent that it names, and one of links only some link."""
    if fault.biases:
        return all(_reached_its_agents(bias, history) for bias in fault.biases)
    begun = {event.agent for event in events if isinstance(event, Began | OutageBegan)}
    named = {outage.agent for outage in fault.outages if not isinstance(outage, Join)}
    named |= {agent for agent, part in fault.parts.items() if isinstance(part, Misconduct)}
    return bool(events) and (fault.is_random or len(begun) >= len(named))


def _reached_its_agents(bias: Bias, history: History) -> bool:
    """Whether each had joined by the bias's last round, and was not gone by its first."""
    has_joined = history.first_rounds[bias.agents] <= max(bias.first_round, bias.end_round - 1)
    return bool((has_joined & (bias.first_round < history.end_rounds[bias.agents])).all())


def _episodes(events: list[Event], together: bool) -> list[tuple[Event, Event]]:
    """Each beginning with its end. The agents' parts in a link fault count as one."""
    began: dict[str, Event] = {}
    episodes = []
    for event in events:
        if isinstance(event, Began | OutageBegan):
            began[event.agent] = event
        else:
            episodes.append((began.get(event.agent, event), event))
    return [(events[0], episodes[-1][1])] if together and episodes else episodes


def _recovery(began: Event, ended: Event, metrics: Columns, is_last: Mask) -> tuple[float, float] | None:
    """The seconds and rounds until disagreement is under its bar and stays there, up to the next fault or the end.

    Both are NaN if that never comes. The bar is twice the disagreement before the fault, and without one this is None.
    """
    if not metrics:
        return None
    rounds, times_s, disagreement = metrics["round"], metrics["time_s"], metrics["disagreement"]
    earliest, end = rounds.searchsorted([began.round - ROUNDS_BEFORE, began.round])
    before = disagreement[max(1, min(earliest, end - 1)) : end]
    if np.isnan(before).all():
        return None
    first = min(max(int(rounds.searchsorted(ended.round)), int((times_s >= ended.time_s).argmax())), len(rounds) - 1)
    is_under = disagreement[first:] <= 2 * np.nanmax(before) + 1e-12
    if not (is_over := is_under & is_last[first:]).any():
        return np.nan, np.nan
    row = first + 1 + np.flatnonzero(~is_under[: is_over.argmax()]).max(initial=-1)
    return round(max(0.0, times_s[row] - ended.time_s), 6), max(0, rounds[row] + 1 - ended.round)
