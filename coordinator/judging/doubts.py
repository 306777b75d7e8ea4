"""The reasons for which a run's figures prove nothing, however good they look. Each fails every expectation."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Doubt(NamedTuple):
    applies: Callable[[dict[str, Any]], Any]  # to one replicate's summary
    reason: str
    spares: tuple[str, ...] = ()  # the metrics that already count it against the run


DOUBTS = {
    "no_estimate": Doubt(
        lambda summary: summary["metrics"].get("without_estimate"),
        "some honest agents have no estimate",
        spares=("share_right", "error_probability"),
    ),
    "fault_missed": Doubt(
        lambda summary: any(not (fault["happened"] or fault.get("idle")) for fault in summary["faults"]),
        "a planned fault never happened",
    ),
    "grid_edge": Doubt(
        lambda summary: "beyond" in summary.get("grid_check", {}), "the estimate is only the grid's edge"
    ),
    "expansions_unsettled": Doubt(
        lambda summary: not summary.get("expansions", {}).get("settled", True), "the expansions have not settled"
    ),
    "separated": Doubt(
        lambda summary: "separated" in summary.get("expansions", {}), "the covariates separate the 0s from the 1s"
    ),
    "mode_missed": Doubt(
        lambda summary: "missed" in summary.get("expansions", {}), "the agents have missed a mode of the posterior"
    ),
    "evidence_unsettled": Doubt(
        lambda summary: summary.get("evidence", {}).get("unsettled"), "some evidence is unaccounted for"
    ),
}


def doubts_about(summary: dict[str, Any]) -> dict[str, int]:
    """Counts of replicates, so that those of several add up."""
    return {name: 1 for name, doubt in DOUBTS.items() if doubt.applies(summary)}
