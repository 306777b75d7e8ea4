"""An agent's core that keeps a trace. An agent that keeps none is the plain core, and pays nothing for this."""

from pathlib import Path
from typing import Any
from zlib import crc32

from beliefwire.agent.arrays import Array
from beliefwire.agent.core.agent import Agent, Effects, Input, Timeout, Unreadable
from beliefwire.agent.process import checkpoints
from beliefwire.agent.process.trace import Began, Raised, Received, TimedOut, TraceWriter, Updated, trace_path
from beliefwire.agent.rules import Heard
from beliefwire.protocol import messages as m


def make_agent(spec: m.Spawn, checkpoint: dict[str, Any] | None, traces: str | Path | None) -> Agent:
    """`traces` is the folder for its trace, if the run has one."""
    if not (spec.trace_limit_bytes and traces):
        return Agent(spec, checkpoint)
    writer = TraceWriter(trace_path(traces, spec.agent, spec.incarnation), spec.trace_limit_bytes)
    writer.write(Began(spec, checkpoints.dump(checkpoint) if checkpoint else b""))
    try:
        return TracedAgent(spec, checkpoint, writer)
    except Exception as error:
        writer.write(raised(error))
        writer.trim()
        raise


def raised(error: Exception) -> Raised:
    return Raised(f"{type(error).__name__}: {error}")


def input_of(record: Received | TimedOut) -> Input:
    return Timeout(record.was_paused) if isinstance(record, TimedOut) else record.message or Unreadable()


class WatchedAgent(Agent):
    """A core whose learner's updates pass through `_update`, since one step may do any number of rounds."""

    def __init__(self, spec: m.Spawn, checkpoint: dict[str, Any] | None) -> None:
        super().__init__(spec, checkpoint)
        self._learn = self._learner.update
        vars(self._learner)["update"] = self._update

    def _update(self, evidence: Array, heard: Heard) -> Updated:
        self._learn(evidence, heard)
        learner = self._learner
        return Updated(self._rounds.round, learner.belief.tobytes(), crc32(learner.message.tobytes()))


class TracedAgent(WatchedAgent):
    """An input is written before the core sees it, so the trace holds the cause of whatever the agent did."""

    def __init__(self, spec: m.Spawn, checkpoint: dict[str, Any] | None, writer: TraceWriter) -> None:
        super().__init__(spec, checkpoint)
        self._writer, self._write = writer, writer.write

    def step(self, message: Input, now_s: float) -> Effects | None:
        if type(message) is Timeout:
            self._write(TimedOut(now_s, message.was_paused))
        else:
            self._write(Received(now_s, None if type(message) is Unreadable else message))  # type: ignore[arg-type]
        try:
            effects = Agent.step(self, message, now_s)
        except Exception as error:
            self._write(raised(error))
            self._writer.trim()
            raise
        if self.phase is _CLOSED:
            self._writer.trim()
        return effects

    def _update(self, evidence: Array, heard: Heard) -> Updated:
        self._write(updated := WatchedAgent._update(self, evidence, heard))
        return updated


_CLOSED = m.Phase.CLOSED
