"""Writes a replay as a run directory. Beliefs and counts are the replay's; what befell the processes is the run's."""

import shutil
from time import monotonic

from beliefwire.agent.process import trace
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.coordinator.control.agents import GONE, State
from beliefwire.coordinator.control.coordinator import Coordinator, Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.capacity import Needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.judging.reading import COMPLETE
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Outcome, outcome_of
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.debugging.replayer import Replayed
from beliefwire.protocol import events


class Rewriting(Engine):
    """It fills a coordinator's tables from the replayed reports, so that the ordinary recorder can measure them."""

    def __init__(self, recorder: Recorder, watcher: Watcher, run: StoredRun, lives: list[Replayed]) -> None:
        super().__init__(recorder, watcher)
        self._run, self._lives, self._core = run, lives, Coordinator(self.plan, Setup(), lambda *_: "")

    @staticmethod
    def needs(plan: Plan) -> Needs:
        return Needs(0)

    def run(self) -> None:
        core, summary = self._core, self._run.summary
        self.recorder.prepare()
        if folder := self.recorder.store.path:  # They are the replay's too, since it matched them.
            shutil.copytree(self._run.path / trace.FOLDER, folder / trace.FOLDER)
        for life in self._lives:
            agent = core.agents.by_name[life.spec.agent]
            agent.first_round = life.spec.first_round
            for report in life.reports:
                core.snapshots.add(agent.index, report)
                agent.report, agent.rounds, agent.counts[report.incarnation] = report, report.rounds, report.counts
                core.agents.furthest_round = max(core.agents.furthest_round, report.rounds)
        for name, facts in summary["agents"].items():
            agent = core.agents.by_name[name]
            agent.pid, agent.restarts = facts["pid"], facts["restarts"]
            agent.state = (
                State(facts["state"])
                if facts["state"] in GONE
                else State.RUNNING
                if agent.pid or agent.report
                else State.ABSENT
            )
        core.stage = Stage.OVER if self._run.status in COMPLETE else Stage.RUNNING
        core.degraded = self._run.status == "degraded"
        core.ended_s = summary["timing"].get("simulated_s", summary["timing"]["run_s"])
        logged = map(events.from_record, self._run.event_records)
        self.recorder.log([event for event in logged if not isinstance(event, events.Failed)])

    def outcome(self) -> Outcome:
        summary = self._run.summary
        outcome = outcome_of(self._core, monotonic(), summary["timing"]["run_s"])
        outcome.failure = summary["failure"] or ""
        outcome.timing |= {key: value for key, value in summary["timing"].items() if key == "simulated_s"}
        return outcome
