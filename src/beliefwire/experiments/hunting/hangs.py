"""The two ways in which a simulated run hangs: its clock runs on without progress, or a user's code never returns."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

from beliefwire.agent import plugins
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.recorder import Recorder

TICK_S = 0.05
LONGEST_CALL_S = 3.0


class Stall(Watcher):
    """Stops a run in which no agent finishes a round for far longer than any wait or fault explains."""

    has_stalled = False

    def __init__(self, plan: Plan) -> None:
        windows = [each.window for fault in plan.faults for each in (*fault.parts.values(), *fault.outages)]
        faults_s = sum(window.at_s + (window.seconds or 0) for window in set(windows))
        self.limit_s = 60 + faults_s + 20 * (plan.patience_s + plan.network.size * float(plan.ticks_s.max()))
        self._progress, self._since_s = (-1, 0), 0.0

    def look(self, core: Coordinator, recorder: Recorder) -> None:
        progress = core.plan.seed.replicate, sum(min(agent.rounds, core.plan.rounds) for agent in core.agents.all)
        if progress != self._progress:
            self._progress, self._since_s = progress, core.agents.now_s
        if core.agents.now_s > self._since_s + self.limit_s:
            self.interrupted = self.has_stalled = True


class NeverReturned(BaseException):
    """It is no Exception, so that a user's `except Exception` lets it through."""


class Watchdog:
    """Breaks into a call of a user's function that lasts too long. It counts ticks, so being suspended does no harm."""

    def __init__(self, on_tick: Callable[[], None]) -> None:
        self.usual_s = 0.0  # what a whole run takes without faults
        self._on_tick, self._ticks = on_tick, 0
        self._call: FrameType | None = None
        # A function that has hung before gets less time, so that shrinking stays quick.
        self._known: set[tuple[str, int]] = set()

    def forget(self) -> None:
        self._known.clear()

    @contextmanager
    def watching(self) -> Iterator[None]:
        signal.signal(signal.SIGALRM, self._tick)
        signal.setitimer(signal.ITIMER_REAL, TICK_S, TICK_S)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _tick(self, _: int, frame: FrameType | None) -> None:
        self._on_tick()
        stack = list(walk_stack(frame))
        theirs = [(call, line) for call, line in stack if plugins.is_users(call.f_code.co_filename)]
        # A branch that only a fault reaches may import something large.
        is_importing = any(call.f_globals.get("__name__") == "importlib._bootstrap" for call, _ in stack)
        call = theirs[-1][0] if theirs and not is_importing else None
        self._call, self._ticks = call, self._ticks + 1 if call is self._call else 0
        if call is None:
            return
        place = call.f_code.co_filename, call.f_code.co_firstlineno
        if self._ticks * TICK_S > (TICK_S if place in self._known else LONGEST_CALL_S) + 2 * self.usual_s:
            self._known.add(place)
            rule, (inner, line) = call.f_locals.get("self"), theirs[0]
            who = f" for agent {rule.agents[0]!r} in round {rule.round}" if rule and hasattr(rule, "round") else ""
            raise NeverReturned(
                f"`{call.f_code.co_name}` never returned{who} ({inner.f_code.co_filename}, line {line})"
            )
