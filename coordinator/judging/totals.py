"""What replicates add up to. The totals of any batches can be merged, wherever they were run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.judging.doubts import doubts_about
from beliefwire.coordinator.judging.favoured import favoured
from beliefwire.coordinator.judging.findings import findings
from beliefwire.coordinator.judging.reading import COMPLETE
from beliefwire.coordinator.recording.directory import by_replicate
from beliefwire.coordinator.recording.errors import ErrorCounts, interval, moments
from beliefwire.coordinator.recording.metrics import Columns
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.recording.recovery import RECOVERY, longest, recoveries

LISTED_REPLICATES = 1000


@dataclass
class Totals:
    """A replicate that was cut short has its row among the `finals`, and no part in anything else."""

    finals: list[Columns] = field(default_factory=list)  # a row of final metrics for each replicate
    statuses: Counter[str] = field(default_factory=Counter)
    recorded: int = 0  # in full
    doubts: Counter[str] = field(default_factory=Counter)
    recoveries: list[tuple[float, float]] = field(default_factory=list)  # of each fault that ended
    errors: ErrorCounts | None = None
    favoured: dict[str, float] = field(default_factory=dict)  # each hypothesis's shares of the agents, added up
    best_hypotheses: set[str | None] = field(default_factory=set)
    communities: dict[str, dict[str, Array]] = field(default_factory=dict)  # the moments of each one's metrics

    @classmethod
    def of(cls, recorder: Recorder, outcome: Outcome, outcome_of: Callable[[int], Outcome]) -> "Totals":
        """Of a cohort. `outcome` is its first replicate's, and `outcome_of` gives that of any."""
        cohort, last = recorder.cohort, recorder.metrics.latest
        totals = cls(statuses=Counter({outcome.status: len(cohort)}), recorded=len(cohort) * recorder.in_full)
        if not recorder.final:
            return totals
        found = findings(recorder, outcome, outcome_of)
        totals.finals.append(
            {"replicate": np.array(cohort.replicates)}
            | recorder.final
            | {"status": np.full(len(cohort), outcome.status, dtype=object)}
            | {key: np.array([each["recovery"][key] for each in found]) for key in RECOVERY}
        )
        if outcome.status not in COMPLETE:
            return totals
        totals.errors = recorder.errors
        for each, *others in (list(same) for _, same in groupby(found, key=id)):
            totals.doubts.update(dict.fromkeys(doubts_about(each), 1 + len(others)))
            totals.recoveries += recoveries(each["faults"])
        totals.recoveries = list(set(totals.recoveries))
        if cohort.plan.model.hypotheses and last:
            votes = favoured(last) if outcome.living.any() else {}
            totals.favoured = {label: share * len(cohort) for label, share in votes.get("favoured", {}).items()}
            totals.best_hypotheses = {votes.get("best_hypothesis")}
        for name, metrics in recorder.final_communities().items():
            totals.communities[name] = dict(zip(metrics, moments(np.array([*metrics.values()])).T, strict=True))
        return totals

    def merge(self, other: "Totals") -> None:
        self.finals += other.finals
        self.statuses += other.statuses
        self.recorded += other.recorded
        self.doubts += other.doubts
        self.recoveries += other.recoveries
        if self.errors and other.errors:
            self.errors.merge(other.errors)
        self.errors = self.errors or other.errors
        self.best_hypotheses |= other.best_hypotheses
        _add_up(self.favoured, other.favoured)
        for name, metrics in other.communities.items():
            _add_up(self.communities.setdefault(name, {}), metrics)

    def gather(self) -> Columns:
        """The final metrics as one table."""
        self.finals = [by_replicate(self.finals)] if self.finals else []
        return self.finals[0] if self.finals else {}

    def tables(self) -> dict[str, Columns]:
        return ({"replicates": self.gather()} if self.finals else {}) | (self.errors.tables() if self.errors else {})

    def describe(self, planned: int) -> dict[str, Any]:
        """The keys of the summary that speak of all the replicates, of which at least one must be whole."""
        table, finished = self.gather(), self.finished
        names = [name for name in table if name not in ("replicate", "status")]
        is_whole = np.isin(table["status"], COMPLETE)
        metrics = {name: _mean(moments(table[name][is_whole].astype(float))) for name in names}
        listed = min(self.recorded, LISTED_REPLICATES)
        rows = zip(*(table[key][:listed].tolist() for key in ("replicate", "status", *names)), strict=True)
        found: dict[str, Any] = {
            "metrics": metrics | longest(self.recoveries),
            "doubts": dict(self.doubts),
            "replicates_without_estimate": int((table["agents"][is_whole] == 0).sum()),
            "replicate_counts": {"planned": planned, "finished": finished, "recorded": self.recorded},
            "replicates": [
                {"replicate": replicate, "status": status, "metrics": dict(zip(names, values, strict=True))}
                for replicate, status, *values in rows
            ],
        }
        if not np.isnan(metrics["error_probability"]):
            found["error_interval"] = list(map(float, interval(*moments(table["error_probability"][is_whole]))))
        if self.communities:
            found["communities"] = {
                name: {key: _mean(sums) for key, sums in own.items()} for name, own in self.communities.items()
            }
        if best := self.best_hypotheses:
            ranked = sorted(self.favoured.items(), key=lambda item: -item[1])
            found["favoured"] = {label: total / finished for label, total in ranked}
            found["best_hypothesis"] = next(iter(best)) if len(best) == 1 else None
        return found

    @property
    def finished(self) -> int:
        return sum(self.statuses[status] for status in COMPLETE)


def _add_up(totals: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        totals[key] = totals.get(key, 0) + value


def _mean(sums: Array) -> float:
    return float(sums[1] / sums[0]) if sums[0] else np.nan
