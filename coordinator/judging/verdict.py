"""A summary in plain words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from beliefwire.coordinator.judging.doubts import DOUBTS
from beliefwire.coordinator.judging.phrases import LISTED_PARTS, count, duration, in_full, number, percent
from beliefwire.coordinator.judging.reading import COMPLETE, Summary, finished_runs
from beliefwire.coordinator.judging.verdict_faults import troubles
from beliefwire.coordinator.judging.verdict_model import on_the_model
from beliefwire.protocol.errors import some


def verdict(summary: Summary) -> list[str]:
    parts = (_ending, _conclusion, on_the_model, _grid, _robustness, troubles, on_expectations)
    return [sentence for part in parts for sentence in part(summary)]


def _scored_parts(summary: Summary) -> list[str]:
    return summary["parameter"][: summary.get("measured")]


def _whole(record: Summary, name: str, parts: list[str]) -> Any:
    values = [record.get(f"{name}_{part}", record.get(name)) for part in parts]
    return None if None in values else values[0] if len(parts) == 1 else values


def _ending(summary: Summary) -> Iterator[str]:
    agents, status = summary["graph"]["agents"], summary["status"]
    reached = summary.get("metrics", {}).get("round")
    if status == "failed":
        yield f"The run failed: {summary['failure']}."
    elif status == "interrupted":
        if counts := summary.get("replicate_counts"):
            done = f"{counts['finished']:,} of {counts['planned']:,} replicates"
            yield f"The run was interrupted. Figures are means over the {done} that finished."
        else:
            recorded = "" if reached is None else f", and is recorded up to round {reached:,.0f}"
            yield f"The run was interrupted{recorded}."
    else:
        runs = finished_runs(summary)
        again = f", {runs:,} times over. Figures are means; faults are the first run's" if runs > 1 else ""
        took, simulated_s = duration(summary["timing"]["run_s"]), summary["timing"].get("simulated_s")
        took += f" ({duration(simulated_s)} on the simulated clock)" if simulated_s and runs == 1 else ""
        yield f"{count(agents, 'agent')} ran {count(summary['rounds'], 'round')} in {took}{again}."
        if (recorded := summary.get("replicate_counts", {}).get("recorded", runs)) < runs:
            yield f"Of these, the first {recorded:,} are recorded in full. Set record.replicates for more."


def _conclusion(summary: Summary) -> Iterator[str]:
    metrics, parts = summary.get("metrics", {}), _scored_parts(summary)
    if "agents" not in metrics or summary["status"] == "failed":
        return
    yield from _without_estimate(summary)
    if summary["hypotheses"] and metrics["agents"]:
        yield from filter(None, [_votes(summary) or _shares(summary)])
    elif (estimate := _whole(metrics, "estimate", parts)) is not None:
        yield _mean_estimate(estimate, metrics, parts)
    for name, community in list(summary.get("communities", {}).items())[:8]:
        share, mean = community["share_right"], _whole(community, "estimate", parts)
        found = f"estimate {number(mean, metrics['disagreement'])}" if share is None else f"{percent(share)} right"
        if share is not None or not summary["hypotheses"]:
            yield f"  {name or '(no community)'}: {count(community['agents'], 'agent')}, {found}."
    if metrics["share_right"] is not None:
        share = percent(metrics["share_right"])
        yield f"{share} of the honest agents hold the hypothesis that best fits their own data's source."
    if "error_interval" in summary:
        low, high = summary["error_interval"]
        chance = f"{metrics['error_probability']:.3g} (95% interval {low:.3g} to {high:.3g})"
        yield f"Their error probability in the last round is {chance}."
    if summary["hypotheses"]:
        yield from _best_hypothesis(summary)
    elif metrics["error"] is not None:
        yield from _error(summary)


def _without_estimate(summary: Summary) -> Iterator[str]:
    having, lacking = summary["metrics"]["agents"], summary["metrics"]["without_estimate"]
    why = "its hypotheses tie" if summary["hypotheses"] else "it has seen too little"
    has_covariates = summary.get("family") in ("regression", "logistic")
    other = "one covariate follows from the others" if has_covariates else "it has ruled out every value"
    why = f"An agent has none if {why}, or if {other}."
    if not having:
        yield f"No honest agent has an estimate. {why}" if lacking else "No honest agent is left."
    elif lacking and "replicates" in summary:
        runs, empty = finished_runs(summary), summary["replicates_without_estimate"]
        some_lack = (
            f"In {summary['doubts']['no_estimate']:,} of {runs:,} replicates some honest agents have no estimate"
        )
        yield (
            some_lack + f". In {empty:,} none has one, so means are over the other {runs - empty:,}" * bool(empty) + "."
        )
    elif lacking:
        verb = "has" if having == 1 else "have"
        yield f"Only {having:,} of {having + lacking:,} honest agents {verb} an estimate. {why}"


def _votes(summary: Summary) -> str:
    left_out = {name for names in summary.get("left_out", {}).values() for name in names}
    honest = [a for name, a in summary["agents"].items() if a["state"] == "finished" and name not in left_out]
    if not honest or "replicates" in summary:
        return ""
    votes = Counter(
        in_full(a["estimate"]) for a in honest if a["estimate"] not in (None, [None] * len(summary["parameter"]))
    )
    undecided = len(honest) - votes.total()
    if len(votes) == 1 and not undecided:
        return f"{'All honest agents' if left_out else 'They all'} favour the hypothesis {next(iter(votes))}."
    listed = some((f"{agents:,} favour {value}" for value, agents in votes.most_common()), 4)
    return f"They are split: {listed}{f', and {undecided:,} cannot decide' * bool(undecided)}."


def _shares(summary: Summary) -> str:
    shares = summary.get("favoured", {})
    listed = some((f"{percent(share)} favour {name}" for name, share in shares.items()), 4)
    undecided = f", and {percent(rest)} cannot decide" if (rest := 1 - sum(shares.values())) > 1e-9 else ""
    return listed and f"Of the honest agents{' in all replicates' * ('replicates' in summary)}, {listed}{undecided}."


def _best_hypothesis(summary: Summary) -> Iterator[str]:
    """Unless every agent is right already."""
    if summary["metrics"]["share_right"] == 1:
        return
    if best := summary.get("best_hypothesis"):
        yield f"The hypothesis that best fits the whole network's evidence is {best}."
    elif (targets := summary.get("targets")) and "replicates" not in summary:
        each = (f"{in_full(t['target'])} for the {count(t['agents'], 'agent')} with {t['first']}" for t in targets)
        yield f"Not all agents can hear one another, so the best fit to their evidence differs: {some(each, 4)}."


def _mean_estimate(estimate: Any, metrics: Summary, parts: list[str]) -> str:
    only_part = "probability" if parts[0] == "p" else parts[0]
    name = f"the {only_part}" if len(parts) == 1 else f"[{some(parts, LISTED_PARTS)}]"
    size, disagreement = max(map(abs, estimate if isinstance(estimate, list) else [estimate])), metrics["disagreement"]
    agreement = "agree exactly" if disagreement <= 1e-15 * size else f"differ from it by {disagreement:.2g} (RMS)"
    they = "those that have one" if metrics["without_estimate"] else "they"
    return f"Their estimate of {name} is {number(estimate, disagreement)} on average, and {they} {agreement}."


def _error(summary: Summary) -> Iterator[str]:
    metrics, parts = summary["metrics"], _scored_parts(summary)
    target, error = _whole(metrics, "target", parts), metrics["error"]
    others = [("alone", metrics["error_alone"]), ("for a centralised observer", metrics["error_centralised"] or None)]
    beside = " and ".join(f"{value:.2g} {who}" for who, value in others if value is not None)
    if targets := summary.get("targets"):
        each = (
            f"{number(t['target'], error)} for the {count(t['agents'], 'agent')} with {t['first']}" for t in targets
        )
        aim = f"Not all agents can hear one another, so their targets differ: {some(each, 4)}"
    else:
        source = "centralised estimate" if target == _whole(metrics, "centralised", parts) else "target"
        source = "truth in the last round" if "track_error" in metrics else source
        aim = f"The {source} is {number(target, error)}"
    yield f"{aim}. Their error is {error:.2g}{f', against {beside}' * bool(beside)}."


def _grid(summary: Summary) -> Iterator[str]:
    found = summary.get("grid_check", {})
    if "beyond" in found:
        yield f"The {found['beyond']} lies beyond the grid, so the estimate is only the grid's edge. Widen model.grid."
    elif cell := found.get("coarse_cell"):
        width = number(cell if len(cell) > 1 else cell[0])
        yield f"Beliefs are narrower than the grid's cells of {width}, so the estimate is only as fine as the grid."


def _robustness(summary: Summary) -> Iterator[str]:
    wordings = {
        "cannot_learn": "cannot learn with this `tolerate` even if nobody lies, as too few of their neighbours do",
        "not_robust": "may not withstand `tolerate` liars, as too few of their neighbours are sure to learn",
    }
    for key, names in summary.get("robustness", {}).items():
        if names:
            yield f"{count(len(names), 'agent')} ({some(names, 10)}) {wordings[key]}."


def on_expectations(summary: Summary) -> Iterator[str]:
    expectations = summary.get("expectations", []) if summary["status"] in COMPLETE else []
    for expectation in expectations:
        found = f"{expectation['metric']} is {number(expectation['value'])}"
        if doubts := expectation.get("doubts"):
            yield f"Expectation failed: {found}, but {' and '.join(DOUBTS[doubt].reason for doubt in doubts)}."
        elif not expectation["met"]:
            bounds = (("min", "least"), ("max", "most"))
            wanted = " and ".join(f"at {word} {expectation[key]:g}" for key, word in bounds if key in expectation)
            yield f"Expectation failed: {found}, and should be {wanted}."
    if expectations and all(expectation["met"] for expectation in expectations):
        yield f"Every expectation holds ({', '.join(expectation['metric'] for expectation in expectations)})."
