"""What any reader of a summary asks of it. This module imports nothing, so that opening a run stays quick."""

from typing import Any

Summary = dict[str, Any]
COMPLETE = ("finished", "degraded")  # A run with either status did all its rounds.
STATUSES = (*COMPLETE, "interrupted", "failed")  # from best to worst


def finished_runs(summary: Summary) -> int:
    return int(summary.get("replicate_counts", {}).get("finished", 1))


def has_named_hypotheses(summary: Summary) -> bool:
    return bool(summary["hypotheses"] and isinstance(summary["hypotheses"][0], str))
