"""Whether a scenario breaks under a schedule.

Any rule needs rounds to get over a fault. So a missed expectation counts only if the faults happened and healed, and
the miss remains when the run is given more rounds. Those rounds have no observations where the expectations allow it,
since new evidence would water down the harm that a fault has done.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import cache, cached_property
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from beliefwire.agent import importer, plugins
from beliefwire.coordinator.engines.runner import execute
from beliefwire.coordinator.judging.phrases import duration
from beliefwire.coordinator.judging.reading import Summary
from beliefwire.coordinator.judging.verdict import on_expectations
from beliefwire.coordinator.plan.building import amend_plan
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Store
from beliefwire.coordinator.scenario.hunt import Hunt
from beliefwire.experiments.hunting.hangs import NeverReturned, Stall, Watchdog
from beliefwire.experiments.hunting.schedules import Schedule
from beliefwire.protocol.errors import InputError

LONGER = (2, 4, 8, 16)  # the multiples of its rounds that a run is given to recover in
MENDING = 0.95  # A miss is still mending if twice the rounds bring it under this share.
SMOOTH_METRICS = {"error", "disagreement", "width"}


class Ruling(Enum):
    HELD = auto()
    BROKE = auto()
    SLOW = auto()  # It missed, and recovered or was recovering when given more rounds.
    VOID = auto()  # It missed, but a fault never happened or healed too late. Or the schedule was refused.


class Trial(NamedTuple):
    schedule: Schedule
    ruling: Ruling
    what: str = ""  # that broke, as sentences


class _Broke(Exception):
    """The run raised or hung."""


class Judge:
    def __init__(self, plan: Plan, bounds: Hunt, on_tick: Callable[[], None]) -> None:
        """Raises InputError if the scenario fails as it is."""
        self._plan, self._bounds, self.watchdog = plan, bounds, Watchdog(on_tick)
        self._own_faults = plan.as_table()["faults"]
        self._plain_miss = cache(lambda times, quiet: self._miss(self._run([], times, quiet)))
        began_s = monotonic()
        try:
            self._plain = self._run([])
            if self._miss(self._plain):
                raise _Broke(self._missed(self._plain))
        except _Broke as broke:
            faults = "under its own faults alone" if plan.faults else "without faults"
            raise InputError(f"The scenario fails {faults}, so there is nothing to hunt for. {broke}") from None
        self.watchdog.usual_s = monotonic() - began_s

    def judge(self, schedule: Schedule) -> Trial:
        try:
            summary = self._run(schedule)
        except InputError:
            return Trial(schedule, Ruling.VOID)
        except _Broke as broke:
            return Trial(schedule, Ruling.BROKE, str(broke))
        if not all(fault["happened"] for fault in summary["faults"][len(self._own_faults) :]):
            return Trial(schedule, Ruling.VOID)
        if not (miss := self._miss(summary)):
            return Trial(schedule, Ruling.HELD)
        if "fault_missed" in summary["doubts"] or not self._has_healed(summary):
            return Trial(schedule, Ruling.VOID)
        try:
            lasts = self._lasts(schedule, miss)
        except (_Broke, InputError):  # The scenario that would be written is the shorter run, which does not show it.
            lasts = "A longer run could not tell whether it would recover."
        return (
            Trial(schedule, Ruling.BROKE, f"{self._missed(summary)} {lasts}") if lasts else Trial(schedule, Ruling.SLOW)
        )

    def _run(self, schedule: Schedule, times: int = 1, quiet: bool = False) -> Summary:
        importer.unload()
        plan, changes = self._plan, dict[str, Any](faults=[*self._own_faults, *schedule])
        if times > 1:
            changes["rounds"] = times * plan.rounds
            plan = replace(plan, quiet_rounds=quiet * (times - 1) * plan.rounds)
        plan = amend_plan(plan, changes)
        stall = Stall(plan)
        try:
            with self.watchdog.watching():
                summary, _ = execute(plan, "simulated", Store(), stall, workers=1)
        except NeverReturned as hang:
            raise _Broke(f"The run hung: {hang}.") from None
        except SystemExit as error:
            raise _Broke(f"The run was ended by {plugins.explain(error)}.") from None
        if stall.has_stalled:
            raise _Broke(f"The run hung: no agent did a round for {duration(stall.limit_s)} on the simulated clock.")
        if stall.interrupted:  # by a signal, which is no fault of the schedule's
            raise KeyboardInterrupt
        if summary["status"] != "finished":
            raise _Broke(f"The run failed: {summary['failure'] or 'an agent was lost, which nobody planned'}.")
        return summary

    @staticmethod
    def _unmet(summary: Summary) -> list[dict[str, Any]]:
        """There is no time to recover in, if no fault ended after the first rounds."""
        has_recovery = any("recovery_s" in fault for fault in summary["faults"])
        return [e for e in summary["expectations"] if not e["met"] and (has_recovery or e["metric"] != "recovery")]

    def _missed(self, summary: Summary) -> str:
        return " ".join(on_expectations(summary | {"expectations": self._unmet(summary)}))

    def _miss(self, summary: Summary) -> dict[str, float]:
        """How far each metric is out of its bounds. It is infinite if the metric is unknown or in doubt."""
        return {
            e["metric"]: inf
            if e["value"] is None or e.get("doubts")
            else max(e.get("min", -inf) - e["value"], e["value"] - e.get("max", inf))
            for e in self._unmet(summary)
        }

    def _has_healed(self, summary: Summary) -> bool:
        if self._bounds.for_good:
            return True
        latest = (1 + self._bounds.heal_by) / 2 * summary["rounds"]
        down, down_anyway = (each.get("links", {}).get("down_at_end", 0) for each in (summary, self._plain))
        drawn = summary["faults"][len(self._own_faults) :]
        return down <= down_anyway and not any(f.get("open_at_end") or f.get("ended_round", 0) > latest for f in drawn)

    @cached_property
    def _is_quiet(self) -> bool:
        """A rule that forgets may need observations to meet its expectations, whatever the faults."""
        try:
            return not self._plain_miss(LONGER[0], True)
        except _Broke:
            return False

    def _lasts(self, schedule: Schedule, miss: dict[str, float]) -> str:
        """A sentence if the miss outlasts longer runs, or else nothing."""
        for times in LONGER:
            later = self._miss(self._run(schedule, times, self._is_quiet))
            anyway = self._plain_miss(times, self._is_quiet) if later else {}  # The faults are not to blame for this.
            later = {name: far for name, far in later.items() if MENDING * far > anyway.get(name, 0)}
            stuck = [name for name in miss.keys() & later.keys() if later[name] >= MENDING * miss[name]]
            # A share of agents, or a choice among hypotheses, stands still for a long time while beliefs mend.
            is_smooth = not self._plan.model.hypotheses and any(n in SMOOTH_METRICS and later[n] < inf for n in stuck)
            if stuck and (is_smooth or times >= 8):
                return f"It does not recover when given {times} times the rounds."
            if not (miss := later):
                break
        return ""
