"""The agent without I/O: frames, commands and the time go in; effects and one deadline come out."""

from typing import Any

from beliefwire.agent.core.base import AgentCore
from beliefwire.agent.core.free import FreeRunning
from beliefwire.agent.core.lockstep import Lockstep
from beliefwire.protocol.messages import Spawn

__all__ = ["AgentCore", "create_core"]


def create_core(spec: Spawn, checkpoint: dict[str, Any] | None = None) -> AgentCore:
    core = FreeRunning(spec) if spec.timing.free else Lockstep(spec)
    if checkpoint is not None:
        core.restore(checkpoint)
    return core
