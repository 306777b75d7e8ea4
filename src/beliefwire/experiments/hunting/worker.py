"""One process's share of a hunt. It tells its parent of every trial, so that it can be killed at any moment."""

import os
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from time import monotonic
from typing import NamedTuple

from hypothesis.configuration import set_hypothesis_home_dir

from beliefwire.coordinator.engines.pools import follow_parent
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario.hunt import Hunt
from beliefwire.experiments.hunting.judge import Judge, Ruling, Trial
from beliefwire.experiments.hunting.schedules import Schedule, Schedules
from beliefwire.experiments.sweep_inputs import Task
from beliefwire.protocol.errors import InputError, RunError
from beliefwire.streams import guard_streams

TRIES = 300  # If so many bring no new schedule, the bounds allow no more.
NARROWER_TRIES = 60


class Trying(NamedTuple):
    schedule: Schedule


class Shrunk(NamedTuple):
    find: Trial


class _OutOfTime(BaseException):
    """Hypothesis would take an Exception for a failure, and shrink it."""


def work(task: Task, number: int, budget_s: float, scratch: str, parent: int, pipe: Connection) -> None:
    """Sends Trying and Trial in turn, None as a sign of life, and each find once Shrunk. Ends with True or an error."""
    follow_parent(parent, guard_streams)
    for descriptor in (0, 1):  # A rule's `print` or `breakpoint` would fire in thousands of runs.
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.environ["PYTHONBREAKPOINT"] = "0"
    set_hypothesis_home_dir(scratch)  # It caches there even without a database.
    try:
        with task.opened() as scenario:
            plan, bounds = make_plan(scenario), scenario.hunt or Hunt()
            judge = Judge(plan, bounds, on_tick=lambda: pipe.send(None))
            _Search(judge, pipe, budget_s).run(Schedules(plan, bounds), f"{bounds.seed} {number}")
        pipe.send(True)
    except (InputError, RunError, KeyboardInterrupt) as error:
        pipe.send(error)


class _Search:
    def __init__(self, judge: Judge, pipe: Connection, budget_s: float) -> None:
        self._judge, self._pipe, self._end_s = judge, pipe, monotonic() + budget_s
        self._trials: dict[str, Trial] = {}  # They also keep a rule that draws its own random numbers from flickering.
        self._is_shrinking = False

    def run(self, schedules: Schedules, seed: str) -> None:
        with suppress(_OutOfTime):
            for search in count():
                known = len(self._trials)
                if self._finds(schedules, f"{seed} {search}", TRIES) or len(self._trials) == known:
                    break

    def _finds(self, schedules: Schedules, seed: str, tries: int) -> bool:
        if smallest := schedules.search(self._fails, seed, tries):
            self._pipe.send(Shrunk(self._confirmed(self._trials[repr(smallest)])))
            self._is_shrinking = False
            any(self._finds(narrower, seed, NARROWER_TRIES) for narrower in schedules.narrower(smallest))
        return bool(smallest)

    def _fails(self, schedule: Schedule) -> bool:
        if (key := repr(schedule)) not in self._trials:
            if self._trials and not self._is_shrinking and monotonic() > self._end_s:
                raise _OutOfTime
            self._pipe.send(Trying(schedule))
            trial = self._trials[key] = self._judge.judge(schedule)
            self._pipe.send(trial)
        fails = self._trials[key].ruling is Ruling.BROKE
        self._is_shrinking |= fails
        return fails

    def _confirmed(self, find: Trial) -> Trial:
        self._judge.watchdog.forget()
        if self._judge.judge(find.schedule).ruling is Ruling.BROKE:
            return find
        doubt = "It did not break when it was tried again, so your code may depend on chance or on the real clock."
        return find._replace(what=f"{find.what} {doubt}")
