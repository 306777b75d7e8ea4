"""An agent's core that keeps a trace. An agent that keeps none is the plain core, and pays nothing for this."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any
from zlib import crc32

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import BUILT_IN, Belief
from beliefwire.agent.codecs import CODECS
from beliefwire.agent.core.agent import Agent, Effects, Input, Timeout, Unreadable
from beliefwire.agent.learner import Learner
from beliefwire.agent.process import checkpoints
from beliefwire.agent.process.trace import Began, Raised, Received, Record, TimedOut, TraceWriter, Updated, trace_path
from beliefwire.agent.rules import RULES, Heard
from beliefwire.protocol import messages as m


def make_agent(
    spec: m.Spawn, checkpoint: dict[str, Any] | None, traces: str | Path | None, model: Belief | None = None
) -> Agent:
    """`traces` is the folder for its trace, if the run has one."""
    if not (spec.trace_limit_bytes and traces):
        return Agent(spec, checkpoint, model)
    writer = TraceWriter(trace_path(traces, spec.agent, spec.incarnation), spec.trace_limit_bytes)
    writer.write([Began(spec, checkpoints.dump(checkpoint) if checkpoint else b"")])
    try:
        return TracedAgent(spec, checkpoint, writer)
    except Exception as error:
        writer.write([raised(error)])
        writer.trim()
        raise


def raised(error: Exception) -> Raised:
    return Raised(f"{type(error).__name__}: {error}")


def input_of(record: Received | TimedOut) -> Input:
    return Timeout(record.was_paused) if isinstance(record, TimedOut) else record.message or Unreadable()


def updated(round_: int, learner: Learner) -> Updated:
    return Updated(round_, learner.belief.tobytes(), crc32(learner.message.tobytes()))


class WatchedAgent(Agent, ABC):
    """A core whose learner's updates pass through `_update`, since one step may do any number of rounds."""

    def __init__(self, spec: m.Spawn, checkpoint: dict[str, Any] | None) -> None:
        super().__init__(spec, checkpoint)
        self._learn = self._learner.update
        self._learner.update = self._update  # type: ignore[method-assign]

    @abstractmethod
    def _update(self, evidence: Array, heard: Heard) -> None:
        """It has to call `_learn`."""


class TracedAgent(WatchedAgent):
    """Records are held until the agent has something to send, and are written before it does so.

    Users' code may hang or kill the process, so with it each record is written at once.
    """

    def __init__(self, spec: m.Spawn, checkpoint: dict[str, Any] | None, writer: TraceWriter) -> None:
        super().__init__(spec, checkpoint)
        self._writer, self._held = writer, list[Record]()
        runs_users_code = spec.rule not in RULES or spec.model.family not in BUILT_IN or spec.codec not in ("", *CODECS)
        self._note = self._write_now if runs_users_code else self._held.append

    def step(self, message: Input, now_s: float) -> Effects | None:
        if is_frame := type(message) is m.Frame:
            self._note(Received(now_s, message))
        elif isinstance(message, Timeout):
            self._write_now(TimedOut(now_s, message.was_paused))
        else:
            self._write_now(Received(now_s, None if isinstance(message, Unreadable) else message))
        try:
            effects = Agent.step(self, message, now_s)
        except Exception as error:
            self._write_now(raised(error))
            self._writer.trim()
            raise
        if effects and (held := self._held):
            self._writer.write(held)
            held.clear()
        if not is_frame and self.phase is m.Phase.CLOSED:
            self._writer.trim()
        return effects

    def _update(self, evidence: Array, heard: Heard) -> None:
        self._learn(evidence, heard)
        self._note(updated(self._rounds.round, self._learner))

    def _write_now(self, record: Record) -> None:
        self._writer.write([*self._held, record])
        self._held.clear()
