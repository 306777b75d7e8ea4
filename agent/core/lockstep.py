"""Lockstep: a round ends when a frame for it has come over every link that is in use. There is no global barrier.

A frame or a status acknowledges all rounds before its own. An agent that has waited too long asks for what it lacks,
so loss and delay change the time that a run takes and nothing else. An agent that comes back after its neighbours gave
up on it runs through the rounds that it missed alone, folding in their observations, until it meets them again.
"""

from math import inf

from beliefwire.agent.core.neighbours import EARLY_FRAMES, OFFERED, UP, Neighbour, Neighbours, RoundLinks
from beliefwire.agent.core.policy import Policy
from beliefwire.agent.core.recovery import LossGauge, ResendTimer
from beliefwire.agent.core.sender import Sender
from beliefwire.protocol import messages as m

BURST_ROUNDS = 256  # An agent with nobody to wait for still reads its inbox this often.
GAUGE_EVERY_ROUNDS = 8


class Lockstep(Policy):
    def __init__(self, spec: m.Spawn, neighbours: Neighbours, sender: Sender) -> None:
        super().__init__()
        self._timing, self._neighbours, self._sender = spec.timing, neighbours, sender
        self._timer, self._gauge = ResendTimer(spec.timing, spec.first_round), LossGauge(spec.first_round)
        self._sees_reordering = False
        self._blocking: list[Neighbour] = []  # The agent cannot begin its round without word from these.
        self._paced_round, self._gauged_round, self._due_s = 0, 0, 0.0
        self.wake_s = self._wait_s = 0.0
        self.follow(neighbours.in_use, spec.first_round)

    def follow(self, links: RoundLinks, round_: int) -> None:
        self._links, self._speakers, self.must_ask_to_begin = links, dict.fromkeys(links.speakers), True
        self.missing = sum(round_ not in speaker.frames for speaker in links.speakers)
        self._all_links_up = all(neighbour.link is UP for neighbour in self._neighbours.all)
        # In a plain round, the agent waits for nothing but its speakers' frames.
        is_held = self._timing.tick_s or self._sender.may_outrun or not links.speakers
        self._is_plain = self._sender.takes_pairs = self._all_links_up and not is_held

    def keep(self, neighbour: Neighbour, frame: m.Frame, round_: int, now_s: float) -> bool:
        frames, its_round = neighbour.frames, frame.round
        if its_round >= round_ and its_round not in frames and (its_round == round_ or len(frames) < EARLY_FRAMES):
            frames[its_round] = frame
            if its_round == round_ and neighbour in self._speakers:
                self.missing -= 1
            if frame.is_resent:
                self._gauge.note_loss(frame)
                self._timer.note_loss(round_, now_s - frame.sent_s)
                self.must_ask_to_begin = True
            elif its_round < neighbour.round:
                self._sees_reordering = True
        elif not frame.is_resent and self._gauge.acquit(frame):
            self._timer.forget_loss(round_)
        if its_round > round_ and round_ not in frames and self._shows_loss(neighbour, its_round - round_):
            self._sender.send_status(neighbour, round_, True, now_s)
            return True
        return not self.missing or bool(self._blocking)

    def _shows_loss(self, neighbour: Neighbour, rounds_ahead: int) -> bool:
        """Whether a frame that came before this round's is reason to ask at once, without waiting for the timer."""
        is_telling = not self._sees_reordering or neighbour.name in self._sender.spares
        return rounds_ahead == 1 and neighbour in self._speakers and is_telling

    def take_frames(self, round_: int, now_s: float) -> list[m.Frame]:
        frames = []
        for speaker in self._speakers:
            frames.append(speaker.frames.pop(round_))
            self.missing += round_ + 1 not in speaker.frames
        return frames

    def may_begin(self, round_: int, now_s: float) -> bool:
        sender, timer = self._sender, self._timer
        if round_ >= self._gauged_round:
            self._gauged_round, sender.spares = round_ + GAUGE_EVERY_ROUNDS, self._gauge.spares(round_)
        if self._is_plain:
            self._paced_round, self._due_s, self._blocking = round_, now_s, []
        else:
            self._hold_back(round_, now_s)
        if now_s < self._due_s:
            self.wake_s, self.slack_s = self._due_s, 0.0
        elif not self._blocking or self.wake_s == self._due_s:
            timer.measure(round_, now_s, self._all_links_up)
            self._wait(timer.wait_s(round_), now_s)
        self.must_ask_to_begin = not self._is_plain or timer.sees_loss(round_) or bool(sender.spares)
        return now_s >= self._due_s and not self._blocking

    def _hold_back(self, round_: int, now_s: float) -> None:
        """Work out when the round is due, and whose word it needs before it begins."""
        sender, links = self._sender, self._links
        if self._paced_round < round_:
            self._paced_round, self._due_s = round_, self._due_time(round_, now_s)
            for speaker in links.speakers if sender.may_outrun and round_ % max(1, sender.window // 4) == 0 else ():
                if speaker.name not in links.listeners:  # No frame of this agent's will acknowledge it.
                    sender.send_status(speaker, round_, False, now_s)
        self._blocking = [
            neighbour
            for neighbour in (self._neighbours.all if sender.may_outrun or not self._all_links_up else ())
            if (neighbour.link is OFFERED and neighbour.cut_end(round_) <= round_)
            or (neighbour.name in links.listeners and not sender.has_room(neighbour))
        ]

    def on_timer(self, round_: int, now_s: float) -> None:
        """A stalled agent asks those whom it waits for. Where it has seen loss, it resends small frames unasked."""
        timer = self._timer
        if timer.measure(round_, now_s, self._all_links_up) or not self._wait_s or self.wake_s == self._due_s:
            self._wait(timer.wait_s(round_), now_s)
            return
        for neighbour in self._blocking or [speaker for speaker in self._speakers if round_ not in speaker.frames]:
            self._sender.send_status(neighbour, round_, True, now_s)
        for neighbour in self._neighbours.all if timer.sees_loss(round_) else ():
            self._sender.resend(neighbour, now_s, is_asked=False)
        self._wait(min(self._wait_s * (1.25 if timer.sees_loss(round_) else 2), self._timing.heartbeat_s), now_s)

    def _wait(self, wait_s: float, now_s: float) -> None:
        self._wait_s, self.slack_s = wait_s, wait_s / 2
        self.wake_s = now_s + wait_s if wait_s < self._timing.heartbeat_s else inf

    def _due_time(self, round_: int, now_s: float) -> float:
        """A round takes at least a tick, and time lost in waiting is not made up, except by an agent left behind.

        Without a tick, an agent that has lost a link keeps to its earlier pace. Otherwise it would race through the
        run, and have no rounds left to share when the link came back.
        """
        links, timing = self._links, self._timing
        unused = (n for n in self._neighbours.all if n not in links.speakers and n.name not in links.listeners)
        if len(links.speakers) < len(self._neighbours.all) and any(max(n.round - 1, n.since) > round_ for n in unused):
            due_s = now_s
        elif timing.tick_s or self._all_links_up:
            due_s = max(self._due_s + timing.tick_s, now_s)
        else:
            due_s = max(self._due_s + min(self._timer.round_s, 4 * timing.resend_s), now_s - timing.resend_s)
        return max(due_s, now_s + 1e-6) if round_ % BURST_ROUNDS == 0 and not links.speakers else due_s
