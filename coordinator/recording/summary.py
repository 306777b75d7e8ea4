"""summary.json."""

from collections import Counter
from pathlib import Path
from typing import Any, get_args

import numpy as np

from beliefwire.agent.arrays import Array, Mask
from beliefwire.agent.beliefs import Finite
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.robustness import weak_agents
from beliefwire.coordinator.recording.directory import FORMAT, as_json_value, concatenate
from beliefwire.coordinator.recording.doubts import DOUBTS, doubts_about
from beliefwire.coordinator.recording.evidence import account_for_evidence, real_influence
from beliefwire.coordinator.recording.favoured import combine_favoured, favoured
from beliefwire.coordinator.recording.grid import examine_grid
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.recording.recovery import account_for_faults
from beliefwire.protocol.faults import DropCause
from beliefwire.protocol.messages import Counts

LISTED_AGENTS = 200_000  # past this, final beliefs are in the beliefs table only
LISTED_TARGETS = 1000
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
        "hypotheses": plan.belief.shown(np.array(hypotheses)).tolist() if hypotheses else None,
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
    final |= _longest_recovery(faults)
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
    summary |= _what_happened(recorder, outcome) if recorder.metrics.latest and outcome.living.any() else {}
    summary["doubts"] = doubts_about(summary)
    if recorder.communities:
        table = recorder.communities
        rows = np.flatnonzero(table["round"] == table["round"].max())
        keys = [key for key in table if key not in ("round", "community")]
        summary["communities"] = {str(table["community"][row]): {key: table[key][row] for key in keys} for row in rows}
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


def _what_happened(recorder: Recorder, outcome: Outcome) -> dict[str, Any]:
    """The keys that a summary has only if there is something to say. It adds to the agents' facts, too."""
    plan, history, last, holdings = recorder.plan, recorder.history, recorder.metrics.latest, outcome.holdings
    assert last
    left_out: dict[str, list[str]] = {}
    for agent, kind, misbehaves in history.misconduct(last.rounds[-1:]):
        if misbehaves[0]:
            left_out.setdefault(kind, []).append(plan.network.names[agent])
    found = {
        "left_out": left_out,
        "links": history.describe_links(plan, outcome.living),
        "evidence": account_for_evidence(plan, outcome, history.anyone_misbehaved),
        "targets": _targets(plan, last.target[-1], last.present),
        **(favoured(last) if plan.model.hypotheses else {}),
    }
    if holdings and found["evidence"]:
        outcome.agents |= {"held": holdings.held} | ({} if holdings.mass is None else {"mass": holdings.mass})
    is_traced = holdings and holdings.sources is not None and not history.anyone_misbehaved
    if is_traced and (influence := real_influence(plan, outcome, recorder.metrics.target.without_faults)):
        outcome.agents["influence"], found["largest_shift"] = influence
    if isinstance(plan.belief, Finite) and plan.belief.is_grid and (counted := last.counted[-1]).any():
        central = recorder.metrics.centralised
        pooled = central[-1][0] if central else last.x[-1, counted].mean(axis=0)
        is_drawn = plan.source and plan.source.is_drawn and not any(fault.biases for fault in plan.faults)
        target = last.best and last.best.theta[-1]
        found["grid_check"] = examine_grid(plan.belief, last.sd[-1, counted], target, None if is_drawn else pooled)
    return {key: value for key, value in found.items() if value}


def _targets(plan: Plan, targets: Array, present: Mask) -> list[dict[str, Any]]:
    """One for each group of agents that share a target, if there are several."""
    agents = np.flatnonzero(present & ~np.isnan(targets[:, 0])) if len(targets) > 1 else np.arange(0)
    distinct, firsts, sizes = np.unique(targets[agents], axis=0, return_index=True, return_counts=True)
    return [
        {
            "target": plan.belief.shown(distinct[group]),
            "agents": sizes[group],
            "first": plan.network.names[agents[firsts[group]]],
        }
        for group in np.lexsort((firsts, -sizes))[: LISTED_TARGETS * (len(distinct) > 1)]
    ]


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
        summary["metrics"] |= _longest_recovery([fault for r in whole for fault in r["faults"]])
        summary |= combine_favoured(whole) if plan.model.hypotheses else {}
        summary["doubts"] = dict(Counter(doubt for replicate in whole for doubt in replicate["doubts"]))
        summary["replicates_without_estimate"] = sum(not replicate["metrics"].get("agents") for replicate in whole)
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
        doubts = [doubt for doubt in summary.get("doubts", ()) if met and name not in DOUBTS[doubt].spares]
        judged = {"met": False, "doubts": doubts} if doubts else {"met": met}
        summary["expectations"].append({"metric": name, **bound, "value": value, **judged})
    period_s = float(plan.ticks_s.min()) or 0.25
    summary["timing"]["overloaded"] = (
        summary["timing"].get("timer_lateness_mean_s", 0.0) > OVERLOAD_SHARE * period_s + 0.001
    )
    return {key: value if key == "agents" else as_json_value(value) for key, value in summary.items()}


def _longest_recovery(faults: list[dict[str, Any]]) -> dict[str, float]:
    """NaN if no fault ended, or if the network did not get over one."""
    found = [(fault["recovery_s"], fault["recovery_rounds"]) for fault in faults if "recovery_s" in fault]
    return dict(zip(("recovery", "recovery_rounds"), np.max(found or [(np.nan, np.nan)], axis=0).tolist(), strict=True))


def _means(records: list[dict[str, Any]]) -> dict[str, float]:
    """Each is over the records that have a value."""
    values = {key: np.array([record[key] for record in records], dtype=float) for key in records[0]}
    return {key: np.nan if np.isnan(column).all() else float(np.nanmean(column)) for key, column in values.items()}


def _beliefs(plan: Plan, x: Array) -> list[dict[str, Any]]:
    keys = plan.belief.keys(x)
    rows = zip(
        as_json_value(plan.belief.shown(plan.belief.read(x)[0])), *map(as_json_value, keys.values()), strict=True
    )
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
