"""Free-running time: an agent does a round on each tick of its own clock, with the latest that it has heard."""

from math import inf

import numpy as np

from beliefwire.agent.core.base import AgentCore
from beliefwire.agent.core.peers import SILENT
from beliefwire.agent.core.voice import Speech
from beliefwire.protocol.faults import chance


class FreeRunning(AgentCore):
    _tick_due_s = inf
    _last_speech: Speech | None = None

    def _start(self, now_s: float) -> None:
        spec = self.spec
        self._tick_due_s = now_s + spec.timing.tick_s * chance(spec.seed, spec.agent, "phase")[0]
        super()._start(now_s)

    def _advance(self, now_s: float) -> None:
        if self.phase not in ("running", "done"):
            return
        if now_s >= self._tick_due_s:
            relaying = self.phase == "done"
            evidence = np.zeros_like(self.belief) if relaying else self._feed.evidence(self.round)
            if evidence is None:
                return
            speech = self._speak(evidence, now_s)
            self._fuse(evidence, [SILENT if peer.silent else peer.latest for peer in self._speakers], now_s)
            if self.rule.settles and (speech != self._last_speech or self._expects_change()):
                self._changed_s, self._last_speech = now_s + self._voice.faults.longest_delay_s(), speech
            tick_s = self.spec.timing.tick_s
            self._tick_due_s = max(self._tick_due_s + tick_s, now_s + tick_s / 4)  # missed ticks are not made up
        self._wake_s = self._tick_due_s

    def _expects_change(self) -> bool:
        """Whether a fault is yet to end, or a quiet neighbour yet to be given up on."""
        quiet_s = self.spec.timing.settle_s / 2
        return any(fault.window.seconds is not None for fault in self._voice.faults.open) or any(
            peer.quiet_s > quiet_s and not peer.silent for peer in self._speakers
        )

    def _finish_rounds(self, now_s: float) -> None:
        self.rule.relay()
        super()._finish_rounds(now_s)
