"""A summary in plain words."""

from collections import Counter
from collections.abc import Iterator
from math import floor, log10
from typing import Any

from beliefwire.protocol.errors import some

Summary = dict[str, Any]


def verdict(summary: Summary) -> list[str]:
    return [
        *_ending(summary),
        *_conclusion(summary),
        *_robustness(summary),
        *_trouble(summary),
        *_expectations(summary),
    ]


def number(value: Any, scale: float | None = None) -> str:
    """With enough digits to show a difference of `scale`."""
    if isinstance(value, list):
        return f"[{', '.join(number(part, scale) for part in value)}]"
    if value is None:
        return "unknown"
    if scale and abs(value) < 1e-9 * scale:  # rounding, as in a target of 2e-18
        return "0"
    digits = floor(log10(abs(value))) - floor(log10(scale)) + 2 if value and scale and scale > 1e-11 * abs(value) else 0
    return f"{value:,.{min(max(digits or 6, 4), 12)}g}"


def _in_full(hypothesis: Any) -> str:
    if isinstance(hypothesis, tuple):
        return f"[{', '.join(map(_in_full, hypothesis))}]"
    return "none" if hypothesis is None else f"{hypothesis:.15g}"


def _count(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _time(seconds: float) -> str:
    return f"{round(seconds * 1000, 2):.3g} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _whole(record: Summary, name: str, parts: list[str]) -> Any:
    values = [record.get(name if len(parts) == 1 else f"{name}_{part}") for part in parts]
    return None if None in values else values[0] if len(parts) == 1 else values


def _ending(summary: Summary) -> Iterator[str]:
    agents, status = summary["graph"]["agents"], summary["status"]
    reached = summary.get("metrics", {}).get("round")
    if status == "failed":
        yield f"The run failed: {summary['failure']}."
    elif status == "interrupted":
        yield "The run was interrupted" + (
            f", and is recorded up to round {reached:,.0f}." if reached is not None else "."
        )
    else:
        count = len(summary.get("replicates", [0]))
        again = f", {count:,} times over. Figures are means; faults are the first run's" if count > 1 else ""
        took, simulated_s = _time(summary["timing"]["run_s"]), summary["timing"].get("simulated_s")
        took += f" ({_time(simulated_s)} on the simulated clock)" if simulated_s and count == 1 else ""
        yield f"{_count(agents, 'agent')} ran {_count(summary['rounds'], 'round')} in {took}{again}."


def _conclusion(summary: Summary) -> Iterator[str]:
    metrics, parts = summary.get("metrics", {}), summary["parameter"]
    estimate, target = _whole(metrics, "estimate", parts), _whole(metrics, "target", parts)
    if not metrics or summary["status"] == "failed":
        return
    if estimate is None:
        yield "No honest agent is left with an estimate. One has none if it has seen too little, or ruled out all."
        return
    finished = [agent for agent in summary["agents"].values() if agent["state"] == "finished"]
    disagreement = metrics["disagreement"]
    if summary["hypotheses"] is not None and finished and "replicates" not in summary:
        estimates = Counter(a["estimate"] if len(parts) == 1 else tuple(a["estimate"] or ()) for a in finished)
        votes = [(_in_full(value), count) for value, count in estimates.most_common()]
        if len(votes) == 1:
            yield f"They all favour the hypothesis {votes[0][0]}."
        else:
            yield f"They are split: {some((f'{count:,} favour {value}' for value, count in votes), 4)}."
    else:
        name = {"p": "probability"}.get(parts[0], parts[0]) if len(parts) == 1 else f"[{', '.join(parts)}]"
        size = max(map(abs, estimate)) if isinstance(estimate, list) else abs(estimate)
        agreement = "agree exactly" if disagreement <= 1e-14 * size else f"differ from it by {disagreement:.2g} (RMS)"
        yield f"Their estimate of the {name} is {number(estimate, disagreement)} on average, and they {agreement}."
    communities = summary.get("communities", {})
    for name, community in list(communities.items())[:8]:
        share = community["share_right"]
        found = (
            f"estimate {number(_whole(community, 'estimate', parts), disagreement)}"
            if share is None
            else f"{share:.0%} right"
        )
        yield f"  {name or '(no community)'}: {community['agents']:,.0f} agents, {found}."
    if metrics["share_right"] is not None:
        yield f"{metrics['share_right']:.0%} of the agents hold the hypothesis that best fits their own data's source."
    elif target is not None and metrics["error"] is not None:
        source = "centralised estimate" if target == _whole(metrics, "centralised", parts) else "target"
        others = [
            ("alone", metrics["error_alone"]),
            ("for a centralised observer", metrics["error_centralised"] or None),
        ]
        beside = " and ".join(f"{value:.2g} {who}" for who, value in others if value is not None)
        yield f"The {source} is {number(target, metrics['error'])}. Their error is {metrics['error']:.2g}" + (
            f", against {beside}." if beside else "."
        )
    if "shifted_target" in summary:
        yield f"A lasting one-way cut moves the network's limit to {number(summary['shifted_target'])}."


def _robustness(summary: Summary) -> Iterator[str]:
    wordings = {
        "cannot_learn": "cannot learn with this `tolerate` even if nobody lies, as too few of their neighbours do",
        "not_robust": "may not withstand `tolerate` liars, as too few of their neighbours are sure to learn",
    }
    for key, names in summary.get("robustness", {}).items():
        if names:
            yield f"{_count(len(names), 'agent')} ({some(names, 10)}) {wordings[key]}."


def _trouble(summary: Summary) -> Iterator[str]:
    agents = summary["agents"]
    for state, wording in (("crashed", "Down for good, as planned"), ("lost", "Lost, which nobody planned")):
        if names := [name for name, agent in agents.items() if agent["state"] == state]:
            yield f"{wording}: agent{'s' * (len(names) > 1)} {some(names)}."
    if restarts := sum(agent["restarts"] for agent in agents.values()):
        lost = summary["observations_lost"]
        yield f"{_count(restarts, 'restart')} lost {_count(lost, 'observation') if lost else 'no observation'}."
    if summary["status"] == "degraded" and "lost" not in summary["states"]:
        yield "Some agents died unplanned, and came back."
    if messages := summary.get("messages"):
        loss, delay = messages["loss"], messages["delay_s"]
        if loss["injected"]:
            yield f"Message loss: {loss['measured']:.1%} measured, {loss['injected']:.1%} injected."
        if delay["injected"]:
            yield f"Message delay: {_time(delay['measured'])} measured, {_time(delay['injected'])} injected."
        if messages["rejected"]:
            yield f"{messages['rejected']:,} malformed or stale messages were dropped."
    for index, fault in enumerate(summary.get("faults", [])):
        if not fault["happened"] and summary["status"] in ("finished", "degraded"):
            yield f"Fault {index} ({fault['kind']}) never took effect: it came after the end, or touched nothing."
        elif fault.get("recovery_s", 0) is None:
            yield f"The network had not recovered from fault {index} ({fault['kind']}) by the end."
    if (recovery_s := summary.get("metrics", {}).get("recovery")) is not None:
        yield f"Recovery took at most {_time(recovery_s)} after a fault ended."
    if summary.get("timing", {}).get("overloaded"):
        late = _time(summary["timing"]["timer_lateness_mean_s"])
        yield f"The machine was overloaded: timers ran {late} late on average, which is no fault of the network."


def _expectations(summary: Summary) -> Iterator[str]:
    expectations = summary.get("expectations", []) if summary["status"] in ("finished", "degraded") else []
    for expectation in expectations:
        if not expectation["met"]:
            wanted = " and ".join(
                f"at {word} {expectation[key]:g}"
                for key, word in (("min", "least"), ("max", "most"))
                if key in expectation
            )
            found = f"{expectation['metric']} is {number(expectation['value'])}"
            yield f"Expectation failed: {found}, and should be {wanted}."
    if expectations and all(expectation["met"] for expectation in expectations):
        yield f"Every expectation holds ({', '.join(expectation['metric'] for expectation in expectations)})."
