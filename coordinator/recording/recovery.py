"""Faults as they really happened, and how long the network took to get over each."""

from collections import defaultdict
from typing import Any

import numpy as np

from beliefwire.coordinator.plan.optimum import influence, optimum
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.metrics import Columns
from beliefwire.protocol.events import Began, Ended, Event, OutageBegan, OutageEnded
from beliefwire.protocol.faults import Loss

ROUNDS_BEFORE = 10


def account_for_faults(plan: Plan, events: list[Event], metrics: Columns) -> list[dict[str, Any]]:
    by_fault: defaultdict[int | None, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: event.time_s):
        if isinstance(event, Began | Ended | OutageBegan | OutageEnded):
            by_fault[event.fault].append(event)
    accounts = []
    for number, fault in enumerate(plan.faults):
        own = by_fault[number]
        account: dict[str, Any] = {"kind": fault.kind, "happened": bool(own or fault.biases)}
        if own:
            account |= {"began_s": own[0].time_s, "began_round": own[0].round}
        if episodes := _episodes(own, together=not fault.outages):
            times = [_recovery_s(began, ended, metrics) for began, ended in episodes]
            account |= {"ended_s": episodes[-1][1].time_s, "ended_round": episodes[-1][1].round}
            account["recovery_s"] = float(np.max(times))
        accounts.append(account)
    return accounts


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


def _recovery_s(began: Event, ended: Event, metrics: Columns) -> float:
    """Until a round is finished with disagreement at most twice what it was before the fault. NaN if none is."""
    if not metrics:
        return np.nan
    rounds, times_s, disagreement = metrics["round"], metrics["time_s"], metrics["disagreement"]
    before = disagreement[(rounds > 0) & (rounds < began.round) & ~np.isnan(disagreement)][-ROUNDS_BEFORE:]
    usual = 2 * before.max() + 1e-12 if len(before) else np.inf
    recovered = (rounds >= ended.round) & (times_s >= ended.time_s) & (disagreement <= usual)
    return round(float(times_s[recovered].min() - ended.time_s), 6) if recovered.any() else np.nan


def shifted_limit(plan: Plan) -> Any:
    """If links are cut one way for good, the theta* that the remaining weights lead to. Otherwise None."""
    network = plan.network
    cut: set[Any] = set()
    for effects in plan.faults:
        for agent, part in effects.parts.items():
            if isinstance(part, Loss) and not part.window.ends:
                arcs = network.neighbours[agent]
                cut.update(arcs[network.index_of(name, "")][1] for name, values in part.links.items() if values[0] == 1)
    working = ~np.isin(np.arange(len(network.speakers)), list(cut - {None}))
    pairs = set(zip(network.speakers[~working].tolist(), network.listeners[~working].tolist(), strict=True))
    if plan.truth is None or not plan.rule.accumulates or all((b, a) in pairs for a, b in pairs):
        return None
    return optimum(plan, plan.truth.at(plan.rounds), influence(plan, working)).theta[0]
