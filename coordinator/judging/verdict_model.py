"""The sentences of a verdict that say how well the model and its approximations served."""

from collections.abc import Iterator
from math import exp, sqrt

from beliefwire.coordinator.judging.doubts import DOUBTS
from beliefwire.coordinator.judging.phrases import agents_named, count, in_full, number, percent
from beliefwire.coordinator.judging.reading import Summary, finished_runs, has_named_hypotheses
from beliefwire.protocol.errors import some

HONEST = 1.3  # A calibration within this factor of 1 needs no comment.
ROUNDS_PER_ERROR = 4
ADVICE = {
    "separated": "Give model.prior.sd, or more data.",
    "expansions_unsettled": "Run more rounds, or use the exact rule.",
    "mode_missed": "Use the exact rule with more model.components.",
}


def on_the_model(summary: Summary) -> Iterator[str]:
    for sentences in (_track, _contradictions, _expansions, _late):
        yield from sentences(summary) if summary["status"] != "failed" else ()


def _track(summary: Summary) -> Iterator[str]:
    metrics = summary.get("metrics", {})
    if metrics.get("track_error") is None:
        return
    others = [("alone", metrics["track_error_alone"]), ("centralised", metrics["track_error_centralised"])]
    beside = " and ".join(f"{value:.3g} {who}" for who, value in others if value is not None)
    error = "the share of agents that were wrong" if has_named_hypotheses(summary) else "their RMS error"
    yield f"Over the whole track, {error} was {metrics['track_error']:.3g}{f', against {beside}' * bool(beside)}."
    if (ratio := metrics["calibration"]) is not None:
        measure = "They were wrong" if summary["hypotheses"] else "Their squared error was"
        claimed = "as often as they expected" if summary["hypotheses"] else "their own variance"
        yield f"{measure} {ratio:.3g} times {claimed}, {_judged(ratio, summary)}."


def _judged(calibration: float, summary: Summary) -> str:
    """A calibration is roughly a mean of chi-squared numbers, with an independent one in every few rounds."""
    if 1 / HONEST <= calibration <= HONEST:
        return "so their beliefs are honest"
    samples = max(summary["rounds"] * finished_runs(summary), 1) / ROUNDS_PER_ERROR
    by_chance = exp(2 * sqrt(2 / samples))
    if 1 / by_chance < calibration < by_chance:
        return "which honest beliefs may give by chance on a track this short"
    return f"so their beliefs are {'overconfident' if calibration > 1 else 'too cautious'}"


def _contradictions(summary: Summary) -> Iterator[str]:
    if not (found := summary.get("contradicted")):
        return
    if found["is_majority"]:
        yield (
            "The agents' readings differ by more than the model allows, so the network's belief is a compromise that "
            f"many of them contradict, most of all {agents_named(found['agents'][:2])}."
        )
        return
    names = f"{'agent' if found['count'] == 1 else count(found['count'], 'agent') + ':'} {some(found['agents'], 10)}"
    sentence = f"The network's belief is contradicted by the own readings of {names}."
    if found.get("others") is not None and None not in _listed(found["others"]):
        show, own = in_full if summary["hypotheses"] else number, found["first_alone"]
        alone = f", and {found['agents'][0]} alone {show(own)}" if None not in _listed(own) else ""
        sentence += f" The other agents' readings give {show(found['others'])}{alone}."
    yield sentence


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _expansions(summary: Summary) -> Iterator[str]:
    found = summary.get("expansions", {})
    if modes := found.get("modes"):
        each = some((f"{percent(mode['weight'], 1)} at {number(mode['mean'], 1e-3)}" for mode in modes), 4)
        yield f"The belief has {len(modes)} modes, so its mean may be none of them: {each}."
    if "replicates" in summary:  # What was found is the first replicate's, which need not be like the others.
        for name, advice in ADVICE.items():
            if doubted := summary["doubts"].get(name):
                yield f"In {count(doubted, 'replicate')}, {DOUBTS[name].reason}. {advice}"
        return
    if "separated" in found:
        yield f"The covariates separate the 0s from the 1s, so no finite estimate fits best. {ADVICE['separated']}"
    elif not found.get("settled", True):
        yield (
            "The expansions have not settled: making them anew would move the estimate by up to "
            f"{found['shift']:.2g} standard deviations. {ADVICE['expansions_unsettled']}"
        )
    if missed := found.get("missed"):
        yield (
            f"The agents have missed {percent(missed['weight'])} of the posterior, most of it near "
            f"{number(missed['mean'], 1e-3)}. {ADVICE['mode_missed']}"
        )


def _late(summary: Summary) -> Iterator[str]:
    if late := {name: own["late"] for name, own in summary["agents"].items() if own.get("late")}:
        yield (
            f"Up to {count(max(late.values()), 'observation')} reached {agents_named(list(late))} after rule.window "
            "had passed, and were left out."
        )
