"""summary.json."""

from collections import Counter
from pathlib import Path
from typing import Any, get_args

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.robustness import weak_agents
from beliefwire.coordinator.recording.directory import FORMAT, as_json_value, concatenate
from beliefwire.coordinator.recording.evidence import account_for_evidence
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.recording.recovery import account_for_faults, shifted_limit
from beliefwire.protocol.faults import DropCause
from beliefwire.protocol.messages import Counts

LISTED_AGENTS = 200_000  # past this, final beliefs are in the beliefs table only
OVERLOAD_SHARE = 0.5  # of a tick or a heartbeat: timers that late on average mean a machine that cannot keep up
STATUSES = ("finished", "degraded", "interrupted", "failed")  # from best to worst


def describe_plan(plan: Plan, engine: str) -> dict[str, Any]:
    """The part that is known at the start. A run that is killed outright keeps this status."""
    network, hypotheses = plan.network, plan.model.hypotheses
    return {
        "format": FORMAT,
        "status": "interrupted",
        "engine": engine,
        "rounds": plan.rounds,
        "graph": {
            "agents": network.size,
            "links": network.links,
            "directed": network.directed,
            "weights": network.scheme,
        },
        "parameter": list(plan.belief.likelihood.parts),
        "hypotheses": _squeezed(np.array(hypotheses)).tolist() if hypotheses else None,
        "family": Path(plan.model.family).name,
        "grid": plan.model.grid,
        "notes": plan.notes,
        "agents": {},
    }


def summarise(recorder: Recorder, outcome: Outcome, list_agents: bool) -> dict[str, Any]:
    """One replicate."""
    plan = recorder.plan
    metrics = concatenate(recorder.measured) if recorder.measured else {}
    final = {name: values[-1] for name, values in metrics.items() if name != "time_s"}
    faults = account_for_faults(plan, recorder.events, metrics)
    final["recovery"] = _longest_recovery(faults)
    summary = {
        "replicate": plan.seed.replicate,
        "status": outcome.status,
        "metrics": final,
        "messages": _messages(outcome.counts),
        "timing": {"run_s": outcome.run_s, **outcome.timing},
        "faults": faults,
        "states": dict(Counter(outcome.agents["state"])),
        "observations_lost": int(np.sum(outcome.agents.get("observations_lost", 0))),
    }
    if evidence := account_for_evidence(
        plan, outcome, any(getattr(e, "kind", "") in ("lying", "stubborn") for e in recorder.events)
    ):
        summary["evidence"] = evidence
        assert outcome.holdings
        outcome.agents |= {"held": outcome.holdings.held} | (
            {} if outcome.holdings.mass is None else {"mass": outcome.holdings.mass}
        )
    if recorder.communities:
        table = recorder.communities
        rows = np.flatnonzero(table["round"] == table["round"].max())
        keys = [key for key in table if key not in ("round", "community")]
        summary["communities"] = {str(table["community"][row]): {key: table[key][row] for key in keys} for row in rows}
    if (limit := shifted_limit(plan)) is not None:
        summary["shifted_target"] = _squeezed(limit)
    if list_agents:
        if weak := weak_agents(plan):
            summary["robustness"] = weak
        if recorder.metrics.centralised:
            summary["centralised"] = _beliefs(plan, recorder.metrics.centralised[-1])[0]
        if plan.network.size <= LISTED_AGENTS:
            facts = zip(*(np.asarray(values).tolist() for values in outcome.agents.values()), strict=True)
            rows_ = zip(plan.network.names, facts, _beliefs(plan, outcome.beliefs), strict=True)
            summary["agents"] = {
                name: dict(zip(outcome.agents, row, strict=True)) | belief for name, row, belief in rows_
            }
    return summary


def combine(
    plan: Plan, engine: str, replicates: list[dict[str, Any]], startup_s: float, failure: str | None
) -> dict[str, Any]:
    """The whole run. Agents, messages and faults are the first replicate's, and metrics are means over all."""
    summary: dict[str, Any] = (
        describe_plan(plan, engine) | {"timing": {}, "metrics": {}} | next(iter(replicates), {}) | {"failure": failure}
    )
    statuses = [replicate["status"] for replicate in replicates] + ["interrupted"] * (
        len(replicates) < len(plan.replicates)
    )
    summary["status"] = "failed" if failure else max(statuses, key=STATUSES.index)
    run_s = sum(replicate["timing"]["run_s"] for replicate in replicates)
    summary["timing"] = {"startup_s": startup_s, **summary["timing"], "run_s": run_s}
    if len(replicates) > 1:
        whole = [replicate for replicate in replicates if replicate["status"] in STATUSES[:2]] or replicates[:1]
        summary["metrics"] = _means([replicate["metrics"] for replicate in whole])
        summary["metrics"]["recovery"] = _longest_recovery([fault for r in whole for fault in r["faults"]])
        for name in summary.get("communities", ()):
            summary["communities"] = {
                **summary["communities"],
                name: _means([r["communities"][name] for r in whole if name in r["communities"]]),
            }
        summary["replicates"] = [{key: r[key] for key in ("replicate", "status", "metrics")} for r in replicates]
    summary["expectations"] = []
    for name, bound in plan.expectations.items():
        value = float(summary["metrics"].get(name, np.nan))
        met = bound.get("min", -np.inf) <= value <= bound.get("max", np.inf)
        summary["expectations"].append({"metric": name, **bound, "value": value, "met": met})
    period_s = float(plan.ticks_s.min()) or 0.25
    summary["timing"]["overloaded"] = (
        summary["timing"].get("timer_lateness_mean_s", 0.0) > OVERLOAD_SHARE * period_s + 0.001
    )
    return {key: value if key == "agents" else as_json_value(value) for key, value in summary.items()}


def _longest_recovery(faults: list[dict[str, Any]]) -> float:
    """NaN if no fault ended, or if the network did not get over one."""
    return float(np.max([fault["recovery_s"] for fault in faults if "recovery_s" in fault] or [np.nan]))


def _means(records: list[dict[str, Any]]) -> dict[str, float]:
    return {key: float(np.mean([record[key] for record in records])) for key in records[0]}


def _squeezed(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values


def _beliefs(plan: Plan, x: Array) -> list[dict[str, Any]]:
    keys = plan.belief.keys(x)
    rows = zip(as_json_value(_squeezed(plan.belief.read(x)[0])), *map(as_json_value, keys.values()), strict=True)
    return [{"estimate": estimate, "belief": dict(zip(keys, values, strict=True))} for estimate, *values in rows]


def _messages(counts: list[Counts]) -> dict[str, Any]:
    """Only messages that carry a belief are counted, resent ones and duplicates included."""

    def total(name: str) -> Any:
        return sum(getattr(each, name) for each in counts)

    causes = {cause: sum(each.dropped.get(cause, 0) for each in counts) for cause in get_args(DropCause)}
    delivered, duplicated, dropped = total("delivered"), total("duplicated"), sum(causes.values())
    # A killed agent takes its latest counts with it, so its neighbours may have counted more than it reported.
    sent = max(total("sent") + duplicated, delivered + dropped)
    originals = max(1, sent - duplicated)
    return {
        "sent": sent,
        "delivered": delivered,
        "dropped": sent - delivered,
        "dropped_by": {**causes, "no_receiver": sent - delivered - dropped},
        "duplicated": duplicated,
        "rejected": total("rejected"),
        "loss": {"injected": total("injected_loss") / originals, "measured": min(1.0, (sent - delivered) / originals)},
        "delay_s": {
            "injected": total("injected_delay_s") / max(1, sent - dropped),
            "measured": total("delay_s") / max(1, delivered),
        },
    }
