"""Lockstep: a round ends when every neighbour's message for that round is in. There is no global barrier.

- A frame's round acknowledges all earlier ones. What is not acknowledged is sent again, so link faults change the
  time that a run takes and nothing else.
- An agent keeps its last `window_rounds` messages, and never runs further than that ahead of a listener.
- It goes on without a neighbour that is silent, or that no longer holds the round. So an agent that returns runs
  through the rounds that it missed by itself, folding in their observations, until it meets its neighbours.
- A neighbour that was given up on, and turns up ahead, did those rounds without this agent. So this agent does them
  without it too: influence that went only one way would tilt the result for good.
- With a tick, time lost in waiting is not made up. Only agents that were left behind ignore it, up to their goal.
- An agent with partners takes its rounds two at a time, and they take the pairs in between. The numbers are the same,
  and on a crowded machine each process is woken less often. The two rounds' messages share a frame.
"""

from math import inf
from typing import Any

from beliefwire.agent.arrays import Array
from beliefwire.agent.core.base import AgentCore
from beliefwire.agent.core.peers import LEFT_OUT, SILENT, Peer
from beliefwire.agent.core.voice import Speech
from beliefwire.protocol.messages import Frame, Spawn

BURST_ROUNDS = 256  # an agent with nobody to wait for still looks at its inbox this often
EARLY_BYTES = 32 << 20  # for frames from neighbours that have run ahead
ACKNOWLEDGE_EVERY = 4


class Lockstep(AgentCore):
    __slots__ = (
        "_due_s", "_evidence", "_frames", "_is_held_back", "_only_listen", "_only_speak", "_paced_round",
        "_pair_parity", "_partners", "_resend_gap_s", "_returned", "_said", "_tick_s", "_window",
    )  # fmt: skip

    def __init__(self, spec: Spawn) -> None:
        super().__init__(spec)
        self._window, self._tick_s = spec.timing.window_rounds, spec.timing.tick_s
        self._only_listen = [peer for peer in self.peers.values() if not peer.speaks]
        self._only_speak = tuple(peer.name for peer in self.peers.values() if not peer.listens)
        early = EARLY_BYTES // (self._payload_bytes + 256) // max(1, len(self._speakers))
        for peer in self._speakers:
            peer.rounds_held = max(2 * self._window + 2, early)
        self._returned: list[Peer] = []  # heard again, and not yet in step
        self._said: dict[int, Speech] = {}
        self._evidence: Array | None = None  # of the round in progress, once its message is out
        self._frames: list[Frame] = []  # those that it has so far, in the speakers' order
        self._is_held_back = bool(self._tick_s or self._only_listen)
        self._paced_round, self._due_s = 0, 0.0
        self._resend_gap_s = inf
        self._voice.oldest = self.round
        self._pair_parity, self._partners = spec.pair_parity, [self.peers[name] for name in spec.partners]

    def _advance(self, now_s: float) -> None:
        speakers, frames, burst_end = self._speakers, self._frames, self.round + BURST_ROUNDS
        self._awaited = None
        while self.phase == "running":
            round_, evidence = self.round, self._evidence
            if evidence is None:
                if round_ >= burst_end:
                    return self._wake_at(now_s, now_s)
                if self._is_held_back and self._must_wait(now_s):
                    return None
                evidence = self._evidence = self._feed.evidence(round_)
                if evidence is None:
                    return None
                if self._returned:
                    self._returned = [peer for peer in self._returned if peer.round > round_]
                    for peer in self._returned:
                        peer.frames[round_] = LEFT_OUT
                if not self._own:  # else it went out before a crash, and the checkpoint holds it
                    if self._said.pop(round_ - self._window - 1, None) is not None:
                        self._voice.oldest = round_ - self._window
                    self._said[round_] = self._speak(evidence, now_s)
                    if self._only_speak or not self._voice.plain:
                        self._follow_up(now_s)
            if round_ & 1 == self._pair_parity:
                for peer in self._partners:
                    if peer.round <= round_ and not peer.silent:
                        self._awaited = peer
                        return None
            while len(frames) < len(speakers):
                peer = speakers[len(frames)]
                frame = peer.frames.pop(round_, SILENT)
                if frame is SILENT and not peer.silent and round_ >= peer.oldest:
                    self._awaited = peer
                    return None
                frames.append(frame)
            self._fuse(evidence, frames, now_s)
            self._evidence = None
            frames.clear()
        return None

    def _welcome_back(self, peer: Peer, incarnation: int, now_s: float) -> None:
        if peer.silent and peer.speaks and peer.listens:
            self._returned.append(peer)
        super()._welcome_back(peer, incarnation, now_s)

    def _must_wait(self, now_s: float) -> bool:
        """For the round's tick, or for a listener that has fallen a whole window behind."""
        voice = self._voice
        for peer in self.peers.values() if self._tick_s else ():
            voice.goal = max(voice.goal, peer.latest.goal, peer.round if peer.oldest > self.round else 0)
        if self._paced_round < self.round:
            self._paced_round = self.round
            self._due_s = now_s if self.round < voice.goal else max(self._due_s + self._tick_s, now_s)
        if now_s < self._due_s:
            self._wake_at(self._due_s, now_s)
            return True
        behind = (peer for peer in self._only_listen if self.round - peer.round > self._window and not peer.silent)
        self._awaited = next(behind, None)
        return self._awaited is not None

    def _follow_up(self, now_s: float) -> None:
        """Acknowledge those who hear no beliefs from this agent, and prepare to resend if messages may be lost."""
        voice = self._voice
        if self._only_speak and self.round % ACKNOWLEDGE_EVERY == 0:
            voice.say(self._only_speak, 0, None, self.round, now_s)
        if voice.faults.may_lose():
            self._resend_gap_s = self.spec.timing.resend_s + 2 * voice.faults.longest_delay_s()
            self._wake_s = inf
            self._wake_at(now_s + self._resend_gap_s, now_s)

    def _wake_at(self, time_s: float, now_s: float) -> None:
        self._wake_s = min(self._wake_s, time_s)
        self._arm(now_s)

    def _wake(self, now_s: float) -> None:
        round_, was_waiting = self.round, self._awaited is not None or self.phase == "done"
        super()._wake(now_s)
        behind = [peer for peer in self.peers.values() if not peer.silent and peer.round <= self.spec.rounds]
        if was_waiting and round_ == self.round and behind and self._resend_gap_s < self.spec.timing.heartbeat_s:
            self._remind(behind, now_s)
            self._resend_gap_s *= 1.2  # until the heartbeat, which resends too, is as good
            self._wake_at(now_s + self._resend_gap_s, now_s)

    def _remind(self, peers: list[Peer], now_s: float) -> None:
        """Send again what these neighbours may lack, or else only that the agent is alive.

        Silent ones too: a neighbour that cannot be heard may still hear, and be waiting.
        """
        voice = self._voice
        ready = {peer.name: peer for peer in peers if not voice.faults.is_busy(peer.name, now_s)}
        up_to_date: set[str] = set()
        for round_, speech in self._said.items():
            for names, degree, payload in speech:
                if lacking := [name for name in names if name in ready and ready[name].round <= round_]:
                    voice.say(tuple(lacking), degree, payload, round_, now_s)
                    up_to_date.update(lacking if round_ == self.round else ())
        super()._remind([peer for name, peer in ready.items() if name not in up_to_date], now_s)

    def _finish_rounds(self, now_s: float) -> None:
        super()._remind(list(self.peers.values()), now_s)
        super()._finish_rounds(now_s)

    def checkpoint(self) -> dict[str, Any]:
        return {**super().checkpoint(), "own": self._own, "said": self._said}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.spec.restart != "empty":
            self._own, self._said = state["own"], state["said"]
        self._voice.oldest = min(self._said, default=self.round)
