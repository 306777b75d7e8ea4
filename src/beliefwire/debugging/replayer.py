"""Feeds a fresh core one trace, and checks each of its rounds against what the trace says that it made."""

import pdb
import re
import sys
from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.process import checkpoints
from beliefwire.agent.process.trace import DamagedTrace, Full, Raised, Received, TimedOut, Updated, read_trace
from beliefwire.agent.process.traced_agent import WatchedAgent, input_of, raised, updated
from beliefwire.agent.rules import Heard
from beliefwire.analysis.traces import Trace
from beliefwire.protocol import messages as m


class Difference(NamedTuple):
    round: int
    agent: str
    what: str


class Failure(NamedTuple):
    round: int  # 0 if the agent could not be made
    agent: str
    error: Exception


@dataclass
class Replayed:
    """What came of one trace."""

    spec: m.Spawn
    rounds: int = 0  # that came out the same
    last_round: int = 0  # that it finished, whether or not it came out the same
    reports: list[m.Report] = field(default_factory=list)
    difference: Difference | None = None  # the first
    failure: Failure | None = None
    raised_then: Raised | None = None
    gap: str = ""  # why the trace ends before its process did
    has_stopped: bool = False  # in the debugger


class _TraceEnded(BaseException):
    """The process never finished this update. Whatever ended it there could end the replay too."""


class _Core(WatchedAgent):
    def __init__(self, trace: Trace, found: Replayed, stop_round: int | None, word: Callable[..., str]) -> None:
        super().__init__(found.spec, checkpoints.load(trace.checkpoint) if trace.checkpoint else None)
        self._found, self._stop_round, self._word = found, stop_round, word
        self.expected: deque[Updated] = deque()
        self.may_go_on = False  # past the updates that the trace has for this step

    @property
    def round(self) -> int:
        return self._rounds.round

    def _update(self, evidence: Array, heard: Heard) -> None:
        found = self._found
        if self.round == self._stop_round:
            found.has_stopped = True
            _stop_on_entering(self._learner.rule.update)
        elif not (self.expected or self.may_go_on):
            raise _TraceEnded
        self._learn(evidence, heard)
        now = updated(self.round, self._learner)
        found.last_round, then = now.round, self.expected.popleft() if self.expected else None
        if then == now:
            found.rounds += not found.difference
        elif then and not found.difference:
            found.difference = Difference(now.round, self.spec.agent, self._word(then, now))


def replay(trace: Trace, spec: m.Spawn, stop_round: int | None, word: Callable[..., str]) -> Replayed:
    """`spec` is the trace's own, with the code to use. `word` says how two updates differ."""
    found, core = Replayed(spec), None
    steps = _steps(trace.path, found)
    try:
        core = _Core(trace, found, stop_round, word)
        for record, updates, is_last in steps:
            core.expected += updates
            core.may_go_on = not is_last or bool(found.raised_then)
            effects = core.step(input_of(record), record.now_s)
            found.reports += [n for n in effects.notices if isinstance(n, m.Report)] if effects else []
            if core.expected and not found.difference:
                found.difference = Difference(core.round, spec.agent, "it finished the round then, and does not now")
    except _TraceEnded:
        pass
    except BdbQuit:
        raise
    except Exception as error:
        found.failure = Failure(core.round if core else 0, spec.agent, error)
        if not core:
            next(steps, None)  # The trace of an agent that could not be made has no step, only the error.
        if stop_round is not None and stop_round == max(1, found.failure.round):
            found.has_stopped = True
            print(plugins.explain(error))
            pdb.post_mortem(error.__traceback__)
    found.difference = found.difference or _difference_in_ending(
        found, core.round if core else 0, bool(core and core.expected)
    )
    return found


def _difference_in_ending(found: Replayed, round_: int, is_early: bool) -> Difference | None:
    """`is_early` says that the process got further than the replay did."""
    then, now = found.raised_then, found.failure and raised(found.failure.error)
    if then and not now:
        return Difference(
            found.last_round or round_, found.spec.agent, f"it raised {then.error} then, and does not now"
        )
    if found.failure and now and not (then and _gist(then) == _gist(now) and not is_early):
        before = f"raised {then.error}" if then and not is_early else "did not"
        return Difference(
            round_, found.spec.agent, f"it raises {plugins.explain(found.failure.error)}, and {before} then"
        )
    return None


def _gist(error: Raised) -> str:
    """Without addresses in memory and places in files, which a replay need not share with the run."""
    return re.sub(r"0x[0-9a-f]+|\(/.*, line \d+\)", "", error.error)


def _steps(path: Path, found: Replayed) -> Iterator[tuple[Received | TimedOut, list[Updated], bool]]:
    """Each input, the updates that it led to, and whether it is the last."""
    step, updates = None, list[Updated]()
    try:
        for record in read_trace(path):
            if isinstance(record, Received | TimedOut):
                if step:
                    yield step, updates, False
                step, updates = record, []
            elif isinstance(record, Updated):
                updates.append(record)
            elif isinstance(record, Raised):
                found.raised_then = record
            elif isinstance(record, Full):
                found.gap = f"{path} reached its share of record.trace_limit_mib."
    except DamagedTrace as error:
        found.gap = str(error)
    if step:
        yield step, updates, True


def _stop_on_entering(method: Any) -> None:
    """Start pdb at the method's first line, past the wrappers that check a user's rule."""
    code = getattr(plugins.unwrapped(method), "__code__", None)

    def watch(frame: FrameType, *_: object) -> Any:
        if code not in (None, frame.f_code):
            return None
        debugger = pdb.Pdb()
        debugger.set_trace(frame)
        return debugger.trace_dispatch

    sys.settrace(watch)
