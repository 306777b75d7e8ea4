"""One process's share of a hunt. It tells its parent of every trial, so that it can be killed at any moment."""

import os
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from time import monotonic
from typing import NamedTuple

from hypothesis.configuration import set_hypothesis_home_dir

from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario.hunt import Hunt
from beliefwire.experiments.hunting.judge import Judge, Ruling, Trial
from beliefwire.experiments.hunting.schedules import Schedule, Schedules
from beliefwire.experiments.sweep_inputs import Task
from beliefwire.experiments.sweeps import follow_parent
from beliefwire.protocol.errors import InputError, RunError

TRIES = 300  # of one search; Hypothesis slows down as it remembers more


class Trying(NamedTuple):
    schedule: Schedule


class Shrunk(NamedTuple):
    find: Trial


class _OutOfTime(BaseException):
    """Hypothesis would take an Exception for a failure, and shrink it."""


def work(task: Task, number: int, budget_s: float, scratch: str, parent: int, pipe: Connection) -> None:
    """Sends Trying and Trial in turn, with None as a sign of life, and ends with Shrunk, an error or True."""
    follow_parent(parent)
    for descriptor in (0, 1):  # A rule's `print` or `breakpoint` would fire in thousands of runs.
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.environ["PYTHONBREAKPOINT"] = "0"
    set_hypothesis_home_dir(scratch)  # It caches there even without a database.
    try:
        with task.opened() as scenario:
            plan, bounds = make_plan(scenario), scenario.hunt or Hunt()
            judge = Judge(plan, bounds, on_tick=lambda: pipe.send(None))
            ending = _Search(judge, pipe, budget_s).run(Schedules(plan, bounds), f"{bounds.seed} {number}")
        pipe.send(ending or True)
    except (InputError, RunError) as error:
        pipe.send(error)


class _Search:
    def __init__(self, judge: Judge, pipe: Connection, budget_s: float) -> None:
        self._judge, self._pipe, self._end_s = judge, pipe, monotonic() + budget_s
        self._trials: dict[str, Trial] = {}  # They also keep a rule that draws its own random numbers from flickering.
        self._is_shrinking = False

    def run(self, schedules: Schedules, seed: str) -> Shrunk | None:
        with suppress(_OutOfTime):
            for search in count():
                known = len(self._trials)
                if smallest := schedules.search(self._fails, f"{seed} {search}", TRIES):
                    return Shrunk(self._confirmed(self._trials[repr(smallest)]))
                if len(self._trials) == known:  # Narrow bounds have no more schedules.
                    break
        return None

    def _fails(self, schedule: Schedule) -> bool:
        if (key := repr(schedule)) not in self._trials:
            if self._trials and not self._is_shrinking and monotonic() > self._end_s:
                raise _OutOfTime
            self._pipe.send(Trying(schedule))
            trial = self._trials[key] = self._judge.judge(schedule)
            self._pipe.send(trial)
            self._is_shrinking |= trial.ruling is Ruling.BROKE
        return self._trials[key].ruling is Ruling.BROKE

    def _confirmed(self, find: Trial) -> Trial:
        self._judge.watchdog.forget()
        if self._judge.judge(find.schedule).ruling is Ruling.BROKE:
            return find
        doubt = "It did not break when it was tried again, so your code may depend on chance or on the real clock."
        return find._replace(what=f"{find.what} {doubt}")
