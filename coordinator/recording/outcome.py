"""How one replicate ended, as any engine reports it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.control.snapshots import Rows
from beliefwire.coordinator.recording.recorder import Recorder


@dataclass
class Outcome:
    status: str
    beliefs: Array  # the last that each agent reported, or NaN
    agents: dict[str, Any]  # a list or an array for each key of the summary's agents
    started_s: float  # on the monotonic clock
    run_s: float
    counts: Counter[str] = field(default_factory=Counter)
    timing: dict[str, float] = field(default_factory=dict)
    failure: str = ""
    cause: BaseException | None = None


def collect(core: Coordinator, recorder: Recorder) -> None:
    """Pass on what the core has gathered so far."""
    events, core.events = core.events, []
    recorder.log(events)
    recorder.add(core.take_rows())


def conclude(core: Coordinator, recorder: Recorder, started_s: float, run_s: float) -> Outcome:
    plan, roster = core.plan, core.roster
    complete = core.stage == "over" and not core.failure
    ending = "finished" if complete else "failed" if core.failure else "interrupted"
    states = [member.state if member.state in ("crashed", "lost") else ending for member in roster]
    failure = core.failure or ("every agent was lost" if "lost" in states and ending not in states else "")
    degraded = core.degraded or "lost" in states
    status = "failed" if failure else "degraded" if complete and degraded else ending
    nothing = np.full(plan.belief.size, np.nan)
    beliefs = np.array([np.frombuffer(member.report.belief) if member.report else nothing for member in roster])
    collect(core, recorder)
    if complete:
        final = np.hstack([beliefs, core.last_psi()]) if plan.scenario.record.psi else beliefs.copy()
        final[np.array(states) != "finished"] = np.nan
        recorder.add(Rows(np.array([plan.rounds]), np.array([core.ended_s - core.epoch_s]), final[None]))
    counts = Counter[str]()
    for member in roster:
        counts.update(member.totals())
    latest_s = max((c.get("latest_s", 0.0) for member in roster for c in member.counts.values()), default=0.0)
    agents = {
        "state": [state if state in ("finished", "crashed", "lost") else "stopped" for state in states],
        "pid": [member.pid or None for member in roster],
        "restarts": [member.restarts for member in roster],
        "rounds": [member.rounds for member in roster],
        "observations": [member.report.observations if member.report else 0 for member in roster],
        "observations_lost": [member.report.observations_lost if member.report else 0 for member in roster],
        **{key: [int(member.totals()[key]) for member in roster] for key in ("sent", "delivered")},
    }
    timing = {"timer_lateness_mean_s": counts["late_s"] / max(1, counts["timers"]), "timer_lateness_max_s": latest_s}
    return Outcome(status, beliefs, agents, started_s, run_s, counts, timing, failure)
