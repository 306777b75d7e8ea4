"""A hunt on all cores. Each worker searches by itself, and the first to find something goes on alone to shrink it."""

import os
import signal
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from loky import cpu_count
from loky.backend import get_context, resource_tracker

from beliefwire.coordinator.engines.engine import check_engine
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.hunt import Hunt
from beliefwire.coordinator.scenario.loading import for_other_processes
from beliefwire.experiments.hunting.find_file import check_place, write_find
from beliefwire.experiments.hunting.findings import HuntFindings
from beliefwire.experiments.hunting.judge import Ruling, Trial
from beliefwire.experiments.hunting.schedules import Schedule, Schedules
from beliefwire.experiments.hunting.worker import Shrunk, Trying, work
from beliefwire.experiments.sweep_inputs import Inputs
from beliefwire.protocol.errors import InputError, RunError
from beliefwire.protocol.times import seconds

POLL_S = 0.1
GRACE_S = 20.0  # past the budget, to finish the last trials and to shrink a late find
SILENCE_S = 15.0  # A trial gives signs of life all the time, unless it is stuck in compiled code.


def run_hunt(
    scenario: Scenario,
    budget: str,
    out: Path | None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> HuntFindings:
    scenario, budget_s = for_other_processes(scenario), _budget_s(budget)
    if workers is not None and workers < 1:
        raise InputError("workers: there must be 1 or more.")
    _check(scenario)
    if out:
        check_place(out, overwrite)
    findings, task = HuntFindings(scenario), Inputs([scenario]).task(0, shares_disk=True)
    try:
        with TemporaryDirectory(prefix="beliefwire-hunt-") as scratch, ExitStack() as stack:
            team = [_Worker(stack, task, n, budget_s, scratch, os.getpid()) for n in range(workers or cpu_count())]
            _follow(team, findings, budget_s, progress)
    except KeyboardInterrupt:
        findings.interrupted = True
    if not (findings.find or findings.interrupted or findings.count(Ruling.HELD)):
        raise RunError(f"The hunt shows nothing, as no schedule held and none broke. {findings.others()}")
    if findings.find and out:
        findings.path = write_find(findings.scenario, out, overwrite)
    return findings


def _budget_s(budget: str) -> float:
    try:
        if budget_s := seconds(budget):
            return budget_s
    except ValueError as error:
        raise InputError(f"budget: {error}.") from None
    raise InputError("budget: it must be more than no time.")


def _check(scenario: Scenario) -> None:
    plan = make_plan(scenario)
    check_engine(plan, "simulated")
    Schedules(plan, scenario.hunt or Hunt())
    if not (plan.expectations or plan.runs_users_code):
        raise InputError(
            "The scenario has nothing to check: no [expect] table, and no code of yours that could raise or hang. "
            "Add a bound that it meets without faults, as in --set expect.error.max=0.1."
        )


class _Worker:
    """A pool could neither say what a task has found so far, nor kill one task and keep another."""

    def __init__(self, stack: ExitStack, *arguments: Any) -> None:
        context = get_context("loky")
        self.pipe, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=work, args=(*arguments, theirs))
        self.trying: Schedule | None = None
        self.silent_s = 0.0
        resource_tracker.ensure_running()  # Starting it would unblock the signal.
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Ctrl-C is for this process alone.
        try:
            self._process.start()
            stack.callback(self.stop)
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)

    def stop(self) -> int:
        """Returns its exit status."""
        if self._process.is_alive():
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()
        self.pipe.close()
        return int(self._process.exitcode)

    def receive(self, is_ready: bool, waited_s: float) -> object:
        """Its next message, if any. If it has died or is stuck, then the schedule that it was trying did that."""
        self.silent_s = 0.0 if is_ready else self.silent_s + waited_s
        try:
            message = self.pipe.recv() if is_ready else None
        except (EOFError, OSError):
            self._process.join(SILENCE_S)  # It closes the pipe a moment before it exits.
            if (status := self.stop()) in (-signal.SIGINT, -signal.SIGTERM):
                raise KeyboardInterrupt from None
            if status == -signal.SIGKILL:
                raise RunError("A worker was killed, perhaps for want of memory. Try fewer --workers.") from None
            what = f"The run killed its process, with exit status {status}."
        else:
            if isinstance(message, Trying | Trial):
                self.trying = message.schedule if isinstance(message, Trying) else None
            if self.trying is None or self.silent_s < SILENCE_S:
                return message
            what = "The run hung, in code that cannot be interrupted."
        self.stop()
        if self.trying is None:
            raise RunError(f"A worker stopped before it had a schedule to blame. {what}")
        return Trial(self.trying, Ruling.BROKE, what)


def _follow(team: list[_Worker], findings: HuntFindings, budget_s: float, progress: Callable[[float], None]) -> None:
    began_s = polled_s = monotonic()
    while team and (now_s := monotonic()) < began_s + budget_s + GRACE_S:
        progress(min(1.0, (now_s - began_s) / budget_s))
        # Silence is counted in polls, so that a hunt that was suspended blames no schedule.
        waited_s, polled_s = min(now_s - polled_s, POLL_S), now_s
        ready = wait([worker.pipe for worker in team], POLL_S)
        for worker in team:
            message = worker.receive(worker.pipe in ready, waited_s)
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, Shrunk):
                findings.find, findings.is_shrunk = message.find, True
            if isinstance(message, Trial):
                findings.add(message)
            leaving = [other for other in team if findings.find and other is not worker] + [worker] * (message is True)
            for other in leaving:
                other.stop()
            if leaving or worker.pipe.closed:
                team = [other for other in team if not other.pipe.closed]
                break
