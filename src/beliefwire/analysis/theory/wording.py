"""Predictions in plain words, for `inspect` and the report."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from beliefwire.coordinator.judging.phrases import number
from beliefwire.protocol.errors import some

Rows = Iterator[tuple[str, str]]
INFINITE = 1e300  # JSON has no infinity, so the largest float stands for it.


def predictions_in_words(predictions: dict[str, Any]) -> dict[str, str]:
    parts = _limits, _graph, _learning, _sharing, _robustness, _adaptive, _remarks
    return {key: text for part in parts for key, text in part(predictions)}


def _limits(predictions: dict[str, Any]) -> Rows:
    if predictions.get("theta_star") is not None:
        least = f", where F* = {number(abs(predictions['f_star']))}" if predictions.get("f_star") is not None else ""
        yield "theta*", number(predictions["theta_star"]) + least + " (sampled)" * ("draws" in predictions)
    elif "theta_star" in predictions:
        unsettled = "not settled: the sample cannot tell which point fits best"
        yield "theta*", unsettled if "draws" in predictions else "none: no one point fits best"
    if limits := predictions.get("limits"):
        counts = Counter(map(number, limits.values())).most_common()
        yield "agents' limits", some((f"{value} ({_agents(count)})" for value, count in counts), 4)


def _graph(predictions: dict[str, Any]) -> Rows:
    if (gap := predictions.get("spectral_gap")) is not None:
        fades = gap > 1e-12 and predictions.get("gap_sets_the_pace")
        yield "spectral gap", f"{gap:.3g}" + (f" (differences fade over about {1 / gap:,.0f} rounds)" if fades else "")
    if shares := predictions.get("perron_weights"):
        most = sorted(shares, key=shares.get, reverse=True)
        highest = "highest: " + some((f"{name} ({shares[name]:.3g})" for name in most), 3)
        yield "Perron weights", "all equal" if shares[most[0]] - shares[most[-1]] < 1e-9 else highest


def _learning(predictions: dict[str, Any]) -> Rows:
    if not (learning := predictions.get("learning")):
        return
    if learning["distinguishable"] is False:
        yield "hypotheses", "the evidence that some or all agents gather cannot tell the best ones apart"
    if (slowest := learning.get("slowest", learning.get("rate"))) is not None:
        rate, fastest = _rate(slowest), _rate(learning.get("fastest", slowest))
        rate = "at least " * learning.get("is_lower_bound", False) + rate
        rate += f" ± {learning['standard_error']:.2g} (sampled)" if "standard_error" in learning else ""
        text = f"{rate} nats a round against the nearest rival"
        text += "" if fastest == _rate(slowest) else f" for the slowest agent, and {fastest} for the fastest"
        # The rate in a run of release 0.2.0 names no rule, and is the geometric rule's whichever was run.
        yield "learning rate", f"{text}, under {learning.get('rule', 'geometric')}"
    if count := learning["agents_who_cannot_tell_alone"]:
        who = _named(count, learning.get("cannot_tell_alone", []))
        yield "cannot learn alone", f"{who}. Their own data does not single out the network's best hypothesis"
    if (names := learning.get("cannot_learn")) and learning["rule"] not in ("alone", "minimum"):
        yield "cannot learn", _named(len(names), names)


def _sharing(predictions: dict[str, Any]) -> Rows:
    if not (found := predictions.get("sharing")):
        return
    name, error = (
        number(found["hypothesis"]),
        f" ± {found['standard_error']:.2g} (sampled)" if "standard_error" in found else "",
    )
    text = f"the log-ratio of {name} to each other hypothesis grows by {found['rate']:.3g}{error} a round"
    if found["is_believed"] is not None:
        text += (
            f", so all will {'believe it' if found['is_believed'] else 'reject it, and learn nothing of the others'}"
        )
    yield (
        "partial sharing",
        text
        + f". This misleads them, since {name} is {'false' if found['is_believed'] else 'true'}"
        * bool(found["misleads"]),
    )


def _robustness(predictions: dict[str, Any]) -> Rows:
    reasons = {
        "cannot_learn": "Even with no liar, too few of their neighbours come to tell some two hypotheses apart",
        "not_robust": "They learn if nobody lies, but fewer than 2 `tolerate` + 1 of their neighbours are sure to",
    }
    for key, names in predictions.get("robustness", {}).items():
        if names:
            yield key.replace("_", " "), f"{_named(len(names), names)}. {reasons[key]}"


def _adaptive(predictions: dict[str, Any]) -> Rows:
    if not (adaptive := predictions.get("adaptive")):
        return
    text = "no agent has one hypothesis that best fits its own truth"
    if (share := adaptive["share_on_own_side"]) is not None:
        text = f"{share:.1%} of the agents are expected on their own side"
        if count := adaptive.get("agents_without_a_side"):
            text += f", leaving out {count:,} with no one best hypothesis"
        if count := adaptive.get("agents_unsettled"):
            text += f", and the sample cannot settle {count:,} more"
    yield "steady state", text
    if (chance := adaptive.get("error_probability")) is not None:
        error = adaptive.get("error_probability_standard_error")
        text = f"{chance:.3g}" + ("" if error is None else f" ± {error:.2g} (sampled)") + " on average over the agents"
        yield "error probability", text + ", by the normal approximation" * (not adaptive["error_probability_is_exact"])
    for name, values in list(adaptive.get("communities", {}).items())[:8]:
        error = f" ± {values['standard_error_mu']:.2g} (sampled)" if "standard_error_mu" in values else ""
        sd = f", sd {values['variance_mu'] ** 0.5:.3g}" if "variance_mu" in values else ""
        text = f"mean {values['mean_mu']:.3g}{error}{sd} (before fusion: {values['mean_psi']:.3g})"
        yield f"log-ratio in {name}", text
    found = []
    if "delta0_matrix" in adaptive:
        matrix = adaptive["delta0_matrix"]
        found.append("none found that serves every agent" if matrix is None else f"{matrix:.4g} for this graph")
    if (blocks := adaptive.get("delta0_block_model")) is not None:
        found.append(f"{blocks:.4g} for the block model")
    if found:
        yield "delta0", "; ".join(found) + " (sampled)" * ("draws" in predictions)


def _remarks(predictions: dict[str, Any]) -> Rows:
    if bound := predictions.get("concentration"):
        ball = "[{:.4g}, {:.4g}]".format(*bound["ball"])
        sizes = f"C = {bound['C']:.4g}, N = {bound['N']:.2g}"
        yield "Theorem 4", f"ball {ball}, covering numbers {bound['covering_numbers']}, {sizes}"
    if draws := predictions.get("draws"):
        yield "sampled", f"from {draws:,} draws for each agent; ± gives one standard error"
    if reason := predictions.get("left_out"):
        yield "not predicted", reason


def _rate(rate: float) -> str:
    return "infinitely many" if rate > INFINITE else f"{rate:.5g}"


def _agents(count: int) -> str:
    return f"{count:,} agent{'s' * (count != 1)}"


def _named(count: int, names: list[str]) -> str:
    return _agents(count) + (f": {some(names, 10)}" if names else "")
