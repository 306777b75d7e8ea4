"""The replay of one folder's traces, from finding them to the findings."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from beliefwire.agent.process.trace import DamagedTrace
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.analysis.traces import Trace, open_trace, trace_files
from beliefwire.coordinator.judging.phrases import count
from beliefwire.debugging.code import UsersCode
from beliefwire.debugging.comparison import Comparison, in_words
from beliefwire.debugging.findings import Findings
from beliefwire.debugging.replayer import Replayed, replay
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.messages import Phase


class Session:
    def __init__(self, folder: Path, agent: str | None, stored: bool, rule: Any) -> None:
        """A host's folder has traces and no recording."""
        is_hosts = not (folder / "summary.json").exists() and trace_files(folder)
        self.run = run = None if is_hosts else StoredRun(folder)
        self.findings, self.lives = Findings(), list[Replayed]()
        self._traces: dict[str, list[Trace]] = defaultdict(list)
        self._names = list(run.agents.get("agent", ())) if run else []
        if agent is not None and self._names and agent not in self._names:
            raise InputError(f"--agent: there is no agent {agent!r}. {suggest(agent, self._names)}")
        self._names = self._names if agent is None else [agent]
        for path in trace_files(folder, agent):
            try:
                trace = open_trace(path)
                self._traces[trace.spec.agent].append(trace)
            except DamagedTrace as error:
                self.findings.gaps.append(str(error))
        specs = [trace.spec for traces in self._traces.values() for trace in traces]
        if not specs:
            raise InputError(next(iter(self.findings.gaps), None) or _why_no_traces(folder, run, agent))
        if len({spec.run for spec in specs}) > 1:
            raise InputError(f"{folder} has traces of more than one run.")
        self.code = UsersCode(specs[0], run, stored, rule)

    def replay(self, stop_round: int | None, keeps_reports: bool) -> Findings:
        findings, choices = self.findings, (self.code.rule, self.code.family, self.code.codec)
        comparison = self.run and Comparison(self.run, self.code.model)
        findings.code = [choice.sentence for choice in choices if choice.sentence]
        findings.is_edited = any(choice.is_edited for choice in choices)
        with threadpool_limits(1):  # Agents had one thread, and sums depend on their order.
            for name in dict.fromkeys([*self._names, *self._traces]):
                lives = self._replay_agent(name, stop_round)
                self.lives += lives * keeps_reports
                if comparison and not any(life.difference for life in lives):
                    comparison.add(name, lives)
                    gap = _unseen_gap(comparison.run, name, lives, comparison.unexplained.get(name))
                    findings.gaps += [gap] if gap and not any(life.gap for life in lives) else []
        if comparison:
            findings.beliefs, findings.differences = comparison.beliefs, findings.differences + comparison.differences
        findings.differences.sort(key=lambda difference: difference.round)
        return findings

    def _replay_agent(self, name: str, stop_round: int | None) -> list[Replayed]:
        findings, traces = self.findings, sorted(self._traces[name], key=lambda trace: trace.spec.incarnation)
        word = partial(in_words, self.code.model)
        lives = [replay(trace, self.code.put_in(trace.spec), stop_round, word) for trace in traces]
        if stop_round is not None and not any(life.has_stopped for life in lives):
            last = max(life.last_round for life in lives)
            why = next((f" It failed in round {life.failure.round}." for life in lives if life.failure), "")
            why += "".join(f" {life.gap}" for life in lives if life.gap)
            raise InputError(
                f"--round: the traces of agent {name!r} have no round {stop_round}; they end at {last}.{why}"
            )
        findings.agents += bool(lives)
        findings.processes += len(lives)
        findings.rounds += sum(life.rounds for life in lives)
        findings.differences += [life.difference for life in lives if life.difference][:1]
        findings.failures += [life.failure for life in lives if life.failure]
        findings.gaps += [
            f"{life.gap} It ends after round {life.last_round} of agent {name!r}." for life in lives if life.gap
        ]
        return lives


def _unseen_gap(run: StoredRun, name: str, lives: list[Replayed], unexplained: int | None) -> str:
    """A file that is gone, or was cut between two records, shows only against what the run recorded."""
    facts, reports = run.summary["agents"].get(name, {}), lives[-1].reports if lives else []
    if unexplained is not None:
        return f"A trace of agent {name!r} is missing or cut short: none gives its recorded round {unexplained}."
    if lives and len(lives) <= facts.get("restarts", 0):
        return f"Agent {name!r} had {count(facts['restarts'], 'restart')}, and has {count(len(lives), 'trace')}."
    if run.status == facts.get("state") == "finished" and not (reports and reports[-1].phase is Phase.CLOSED):
        return f"The trace of agent {name!r} is cut short before its last report."
    if run.failed_at and run.failed_at[0] == name and not any(life.failure for life in lives):
        return f"The trace of agent {name!r} is cut short before its failure, or the cause lay outside its core."
    return ""


def _why_no_traces(folder: Path, run: StoredRun | None, agent: str | None) -> str:
    if run and not run.is_traced:
        return f"{folder} has no traces. Run it again with --set record.trace=true."
    if run and run.scenario["observations"].get("on_hosts"):
        return "This run's traces hold observations, so they stayed on its hosts. Debug the folder that a host named."
    return f"{folder} has no trace" + ("s left." if agent is None else f" of agent {agent!r}.")
