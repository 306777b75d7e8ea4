"""Faults as they really happened, and how long the network took to get over each."""

from typing import Any

import numpy as np

from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.plan.optimum import influence, optimum
from beliefwire.coordinator.recording.metrics import Columns

BEGINS, ENDS = ("crash", "pause", "began"), ("restart", "resume", "ended", "join")
ROUNDS_BEFORE = 10


def account_for_faults(plan: Plan, events: list[dict[str, Any]], metrics: Columns) -> list[dict[str, Any]]:
    by_fault: dict[int, list[dict[str, Any]]] = {}
    for event in sorted(events, key=lambda event: event["time_s"]):
        if "fault" in event:
            by_fault.setdefault(event["fault"], []).append(event)
    accounts = []
    for number, (fault, effects) in enumerate(zip(plan.scenario.faults, plan.faults, strict=True)):
        own = by_fault.get(number, [])
        account: dict[str, Any] = {"kind": fault.kind, "happened": bool(own or effects.biases)}
        if own:
            account |= {"began_s": own[0]["time_s"], "began_round": own[0]["round"]}
        if episodes := _episodes(own, together=not effects.outages):
            times = [_recovery_s(began, ended, metrics) for began, ended in episodes]
            account |= {"ended_s": episodes[-1][1]["time_s"], "ended_round": episodes[-1][1]["round"]}
            account["recovery_s"] = float(np.max(times))
        accounts.append(account)
    return accounts


def _episodes(events: list[dict[str, Any]], together: bool) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each beginning with its end. The agents' parts in a link fault count as one."""
    began, episodes = {}, []
    for event in events:
        if event["event"] in BEGINS:
            began[event["agent"]] = event
        elif event["event"] in ENDS:
            episodes.append((began.get(event["agent"], event), event))
    return [(events[0], episodes[-1][1])] if together and episodes else episodes


def _recovery_s(began: dict[str, Any], ended: dict[str, Any], metrics: Columns) -> float:
    """Until a round is finished with disagreement at most twice what it was before the fault. NaN if none is."""
    if not metrics:
        return np.nan
    rounds, times_s, disagreement = metrics["round"], metrics["time_s"], metrics["disagreement"]
    before = disagreement[(rounds > 0) & (rounds < began["round"]) & ~np.isnan(disagreement)][-ROUNDS_BEFORE:]
    usual = 2 * before.max() + 1e-12 if len(before) else np.inf
    recovered = (rounds >= ended["round"]) & (times_s >= ended["time_s"]) & (disagreement <= usual)
    return round(float(times_s[recovered].min() - ended["time_s"]), 6) if recovered.any() else np.nan


def shifted_limit(plan: Plan) -> Any:
    """If links are cut one way for good, the theta* that the remaining weights lead to. Otherwise None."""
    network = plan.network
    cut: set[Any] = set()
    for effects in plan.faults:
        for agent, part in effects.parts.items():
            if part.kind == "loss" and part.window.rounds is None and part.window.seconds is None:
                arcs = network.neighbours[agent]
                cut.update(arcs[network.index_of(name, "")][1] for name, values in part.links.items() if values[0] == 1)
    working = ~np.isin(np.arange(len(network.speakers)), list(cut - {None}))
    pairs = set(zip(network.speakers[~working].tolist(), network.listeners[~working].tolist(), strict=True))
    if plan.truth is None or not plan.rule.accumulates or all((b, a) in pairs for a, b in pairs):
        return None
    return optimum(plan, plan.truth.at(plan.rounds), influence(plan, working)).theta[0]
