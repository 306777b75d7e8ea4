"""summary.json."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

import numpy as np

from beliefwire.agent.arrays import Array, Mask
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.judging.contradictions import contradictions
from beliefwire.coordinator.judging.doubts import DOUBTS, doubts_about
from beliefwire.coordinator.judging.evidence import real_influence
from beliefwire.coordinator.judging.favoured import favoured
from beliefwire.coordinator.judging.findings import findings
from beliefwire.coordinator.judging.reading import STATUSES
from beliefwire.coordinator.judging.totals import Totals
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.robustness import weak_agents
from beliefwire.coordinator.recording.directory import FORMAT, Directory, as_json_value, to_json
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol.faults import DropCause
from beliefwire.protocol.messages import Counts

LISTED_AGENTS = 200_000  # past this, final beliefs are in the beliefs table only
LISTED_TARGETS = 1000
OVERLOAD_SHARE = 0.5  # of a tick or a heartbeat: timers that late on average mean a machine that cannot keep up


def describe_plan(plan: Plan, engine: str) -> dict[str, Any]:
    """The part that is known at the start. A run that is killed outright keeps this status."""
    network, hypotheses = plan.network, plan.model.hypotheses
    return {
        "format": FORMAT,
        "status": "interrupted",
        "engine": engine,
        "rounds": 0 if plan.is_open else plan.rounds,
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
        **_sensors(plan),
        **({"measured": plan.model.layout["measured"]} if plan.model.layout else {}),
        "notes": plan.notes,
        "agents": {},
    }


def _sensors(plan: Plan) -> dict[str, Any]:
    """Where the agents are, if the model says so."""
    axes = [values for name, values in plan.model.known.items() if name.startswith("position.")]
    if not axes or plan.network.size > LISTED_TARGETS:
        return {}
    rows = np.broadcast_to(np.column_stack(axes), (plan.network.size, len(axes)))
    return {"sensors": dict(zip(plan.network.names, rows.tolist(), strict=True))}


def summarise(recorder: Recorder, outcome: Outcome, list_agents: bool) -> dict[str, Any]:
    """One replicate, in full."""
    plan, found = recorder.plan, findings(recorder, outcome, lambda _: outcome)[0]
    final = {name: values[0] for name, values in recorder.final.items()} | found.pop("recovery")
    summary = {
        "replicate": plan.seed.replicate,
        "status": outcome.status,
        **({"rounds": int(max(outcome.agents["rounds"])), "bad_lines": outcome.bad_lines} if plan.is_open else {}),
        **found,
        "metrics": final,
        "messages": _messages(outcome.counts),
        "timing": {"run_s": outcome.run_s, **outcome.timing},
        "states": dict(Counter(outcome.agents["state"])),
        "observations_lost": int(np.sum(outcome.agents.get("observations_lost", 0))),
    }
    summary |= _what_happened(recorder, outcome) if recorder.metrics.latest and outcome.living.any() else {}
    if "evidence" in found and (holdings := outcome.holdings):
        outcome.agents |= {"held": holdings.held} | ({} if holdings.mass is None else {"mass": holdings.mass})
    if traffic := outcome.traffic:
        summary["messages"] |= traffic.totals() | {"codec": Path(plan.codec_name).name or None}
        summary["messages"] |= {"links": traffic.listed(plan.network.names)} if list_agents else {}
        outcome.agents |= traffic.by_agent(plan.network.size)
    for key, values in outcome.diagnostics.items():
        outcome.agents[f"rule_{key}" if key in outcome.agents else key] = as_json_value(values)
    summary["doubts"] = doubts_about(summary)
    for name, metrics in recorder.final_communities().items():
        summary.setdefault("communities", {})[name] = {key: values[0] for key, values in metrics.items()}
    if list_agents:
        if weak := weak_agents(plan):
            summary["robustness"] = weak
        if outcome.status != "failed" and (contradicted := contradictions(recorder.metrics)):
            summary["contradicted"] = contradicted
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
        "targets": _targets(plan, last.target[-1], last.present),
        **(favoured(last) if plan.model.hypotheses else {}),
    }
    is_traced = holdings and holdings.sources is not None and not history.anyone_misbehaved
    if is_traced and (influence := real_influence(plan, outcome, recorder.metrics.target.without_faults)):
        outcome.agents["influence"], found["largest_shift"] = influence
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
    plan: Plan, engine: str, first: dict[str, Any], totals: Totals, timing: dict[str, float], failure: str | None
) -> dict[str, Any]:
    """The whole run. Agents, messages and faults are the first replicate's, and metrics are means over all."""
    summary: dict[str, Any] = describe_plan(plan, engine) | {"timing": {}, "metrics": {}} | first | {"failure": failure}
    statuses = [*totals.statuses, *["interrupted"] * (totals.statuses.total() < len(plan.replicates))]
    summary["status"] = "failed" if failure else max(statuses, key=STATUSES.index)
    summary["timing"] = timing | summary["timing"] | (timing if len(plan.replicates) > 1 else {})
    if len(plan.replicates) > 1 and totals.finished:
        summary |= totals.describe(len(plan.replicates))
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


def write_summary(directory: Directory, summary: dict[str, Any]) -> None:
    """With the agents last and one to a line, which stays readable and is much faster than indenting them."""
    head = to_json({key: value for key, value in summary.items() if key != "agents"}, indent=1)
    agents = ",\n".join(f"  {json.dumps(name)}: {json.dumps(agent)}" for name, agent in summary["agents"].items())
    directory.write_text("summary.json", f'{head[:-2]},\n "agents": {{\n{agents}\n }}\n}}\n')


def running_summary(core: Coordinator, recorder: Recorder) -> dict[str, Any]:
    """Of a live or endless run, as it stands."""
    plan, reported = core.plan, [agent for agent in core.agents.all if agent.report]
    x = np.array([np.frombuffer(agent.report.belief) for agent in reported if agent.report]).reshape(
        -1, plan.belief.size
    )
    with np.errstate(all="ignore"):
        beliefs = _beliefs(plan, x) if reported else []
    return describe_plan(plan, "processes") | {
        "status": "running",
        "rounds": core.agents.furthest_round,
        "updated": datetime.now(UTC).isoformat(timespec="seconds"),
        "bad_lines": core.ending.bad_lines,
        "metrics": {name: values[0] for name, values in recorder.final.items()},
        "agents": {
            agent.name: {
                "state": str(agent.state),
                "pid": agent.pid,
                "restarts": agent.restarts,
                "rounds": agent.rounds,
            }
            | {"observations": agent.report and agent.report.observations}
            | belief
            for agent, belief in zip(reported, beliefs, strict=True)
        },
    }
