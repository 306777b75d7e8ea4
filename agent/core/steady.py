"""Rounds in which nothing happens but that each neighbour's frames come, once and in order.

With a process for each agent, a round's time is mostly that of fetching its code and data into cold caches. So a
stretch of such rounds runs in one short loop, on local variables. The loop decides nothing: at the first input of any
other kind it puts its state back and ends, and the agent takes that input in the usual way.
"""

from beliefwire.agent.arrays import Array
from beliefwire.agent.core.neighbours import RoundLinks
from beliefwire.agent.core.rounds import Rounds, Stretch
from beliefwire.protocol.codec import holds_numbers
from beliefwire.protocol.messages import Frame


class SteadyRounds(Rounds):
    def steady(self, end: int) -> Stretch | None:
        links, round_, ledger = self._neighbours.in_use, self.round, self.ledger
        if len(self._own) != self._shared_bytes or (ledger and ledger.owed is not None) or links.end <= round_ + 1:
            return None
        following = self.observations.after(round_)[: max(0, min(end, links.end) - round_ - 1)]
        if not (len(following) and (degrees := self._hearing.degrees_on(links))):
            return None
        for speaker, degree in zip(links.speakers, degrees, strict=True):
            for due, frame in enumerate(speaker.frames.values(), round_):
                if frame.round != due or due > round_ + 1 or frame.degree != degree:
                    return None
        next(stretch := self._stretch(links, degrees, following))
        return stretch

    def _stretch(self, links: RoundLinks, degrees: list[int], following: Array) -> Stretch:
        """`following` is the evidence of the rounds that may be begun here."""
        learner, ledger, sender, reports = self._learner, self.ledger, self._sender, self._reports
        round_, evidence, may_rule_out = self.round, self._evidence, learner.model.may_rule_out
        heard, heard_bytes, run = self._hearing.heard, self._hearing.heard_bytes, self._neighbours.run
        # A frame is usual if all but its round, its time and its numbers are as in its sender's last.
        rows = {
            (run, speaker.name, speaker.incarnation, degree, len(self._own), False): row
            for row, (speaker, degree) in enumerate(zip(links.speakers, degrees, strict=True), 1)
        }
        payloads, early = [self._own, *self._neighbours.lend(round_)], [b"", *self._neighbours.lend(round_ + 1)]
        sends, delivered, delay_s, now_s = None, 0, 0.0, 0.0
        assert evidence is not None
        try:
            for upcoming in following:
                while b"" in payloads:
                    frame, now_s = yield sends
                    if type(frame) is not Frame:
                        return
                    sends, payload = None, frame.payload
                    row = rows.get(
                        (frame.run, frame.sender, frame.incarnation, frame.degree, len(payload), frame.is_resent)
                    )
                    if not row or early[row] or not holds_numbers(payload, may_rule_out):
                        return
                    if frame.round != (round_ + 1 if payloads[row] else round_):
                        return
                    (early if payloads[row] else payloads)[row] = payload
                    delivered += 1
                    delay_s += now_s - frame.sent_s
                before, heard_bytes[:] = learner.belief, b"".join(payloads)
                learner.update(evidence, ledger.incoming(heard, round_) if ledger else heard)
                if round_ == reports.next_round:
                    self._record(before, evidence, now_s)
                self.round = round_ = round_ + 1
                evidence, payloads, early = upcoming, early, [b""] * len(early)
                payloads[0] = learner.send(round_, evidence).tobytes()
                sender.send_frame(links.listeners, round_, links.degree, payloads[0], now_s)
                sends, sender.outbox = sender.outbox, []
                if reports.is_due:
                    break
            yield sends
        finally:
            self._own, self._evidence, self._policy.missing = payloads[0], evidence, payloads[1:].count(b"")
            self._neighbours.take_back(round_, degrees, payloads[1:], early[1:], delivered, delay_s)
