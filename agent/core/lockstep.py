"""Lockstep: a round ends when a frame for it has come over every link that is in use. There is no global barrier.

A frame or a status acknowledges all rounds before its own. An agent that has waited too long asks for what it lacks,
so loss and delay change the time that a run takes and nothing else. An agent that comes back after its neighbours gave
up on it runs through the rounds that it missed alone, folding in their observations, until it meets them again.
"""

from math import inf

from beliefwire.agent.core.neighbours import EARLY_FRAMES, OFFERED, UP, Neighbour, Neighbours, RoundLinks
from beliefwire.agent.core.policy import Policy
from beliefwire.agent.core.sender import Sender
from beliefwire.protocol import messages as m

BURST_ROUNDS = 256  # An agent with nobody to wait for still reads its inbox this often.
LOSSY_ROUNDS = 16  # A link counts as lossy for this many rounds after a lost frame.


class ResendTimer:
    """How long a stalled agent waits before it asks again. It knows nothing of injected faults.

    The wait is the measured time of a round, times a count that grows while no frame is lost. So it is short on a
    lossy link, and on a sound one it costs no more than the heartbeat.
    """

    def __init__(self, timing: m.Timing, round_: int) -> None:
        self._shortest_s, self._longest_s = timing.resend_s, timing.heartbeat_s
        self.round_s = timing.resend_s
        self.loss_round = round_ - 4 * LOSSY_ROUNDS  # the latest in which a resent frame was needed
        self._measured = round_, -inf  # the round and the time from which the next measurement runs

    def measure(self, round_: int, now_s: float, is_typical: bool) -> bool:
        """Returns whether the agent has moved on since the last call."""
        first, since_s = self._measured
        if round_ > first or since_s == -inf:
            if is_typical and since_s > -inf:
                self.round_s += (min((now_s - since_s) / (round_ - first), 8 * self.round_s) - self.round_s) / 2
            self._measured = round_, now_s
        return round_ > first

    def sees_loss(self, round_: int) -> bool:
        return round_ - self.loss_round < LOSSY_ROUNDS

    def wait_s(self, round_: int) -> float:
        return min(self._shortest_s + ((round_ - self.loss_round) // LOSSY_ROUNDS) ** 2 * self.round_s, self._longest_s)


class Lockstep(Policy):
    def __init__(self, spec: m.Spawn, neighbours: Neighbours, sender: Sender) -> None:
        super().__init__()
        self._timing, self._neighbours, self._sender = spec.timing, neighbours, sender
        self._timer = ResendTimer(spec.timing, spec.first_round)
        self._blocking: list[Neighbour] = []  # The agent cannot begin its round without word from these.
        self._paced_round, self._due_s = 0, 0.0
        self.wake_s = self._wait_s = 0.0
        self.follow(neighbours.in_use, spec.first_round)

    def follow(self, links: RoundLinks, round_: int) -> None:
        self._links, self._speakers, self.must_ask_to_begin = links, dict.fromkeys(links.speakers), True
        self.missing = sum(round_ not in speaker.frames for speaker in links.speakers)
        self._all_links_up = all(neighbour.link is UP for neighbour in self._neighbours.all)

    def keep(self, neighbour: Neighbour, frame: m.Frame, round_: int) -> bool:
        frames, its_round = neighbour.frames, frame.round
        if its_round >= round_ and its_round not in frames and (its_round == round_ or len(frames) < EARLY_FRAMES):
            frames[its_round] = frame
            if its_round == round_ and neighbour in self._speakers:
                self.missing -= 1
            if frame.is_resent:
                self._timer.loss_round, self.must_ask_to_begin = round_, True
        return not self.missing or bool(self._blocking)

    def take_frames(self, round_: int, now_s: float) -> list[m.Frame]:
        frames = []
        for speaker in self._speakers:
            frames.append(speaker.frames.pop(round_))
            self.missing += round_ + 1 not in speaker.frames
        return frames

    def may_begin(self, round_: int, now_s: float) -> bool:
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
        if now_s < self._due_s:
            self.wake_s, self.slack_s = self._due_s, 0.0
        elif not self._blocking or self.wake_s == self._due_s:
            self._timer.measure(round_, now_s, self._all_links_up)
            self._wait(self._timer.wait_s(round_), now_s)
        is_plain = self._all_links_up and links.speakers and not (self._timing.tick_s or sender.may_outrun)
        self.must_ask_to_begin = not is_plain or self._timer.sees_loss(round_)
        return now_s >= self._due_s and not self._blocking

    def on_timer(self, round_: int, now_s: float) -> None:
        """A stalled agent asks those whom it waits for. Where it has seen loss, it resends without being asked, too."""
        timer = self._timer
        if timer.measure(round_, now_s, self._all_links_up) or not self._wait_s or self.wake_s == self._due_s:
            self._wait(timer.wait_s(round_), now_s)
            return
        for neighbour in self._blocking or [speaker for speaker in self._speakers if round_ not in speaker.frames]:
            self._sender.send_status(neighbour, round_, True, now_s)
        for neighbour in self._neighbours.all if timer.sees_loss(round_) else ():
            self._sender.resend(neighbour, now_s)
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
