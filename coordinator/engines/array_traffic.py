"""The frames that the array engine's agents would have sent, coded if there is a codec, and their bytes."""

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.codecs import make_codec
from beliefwire.agent.codecs.coder import Coder
from beliefwire.agent.learner import Learner
from beliefwire.agent.rules import Heard
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol.codec import encode
from beliefwire.protocol.messages import Frame


class ArrayTraffic:
    def __init__(self, plan: Plan, network: Network) -> None:
        """`network` has the arcs of all the replicates that run at once."""
        self._plan, self._arcs, self._rounds, self._size = plan, slice(None), 0, 0
        self._frames, self._bytes, self._versions = np.zeros((3, len(network.speakers)), np.intp)
        self._coder = (
            Coder(make_codec(plan.codec_name, plan.codec_options), plan.belief, network.size)
            if plan.codec_name
            else None
        )

    def use(self, arcs: Indices | slice) -> None:
        """These arcs carry the next rounds."""
        self._frames[self._arcs] += self._rounds
        self._bytes[self._arcs] += self._rounds * self._size
        self._arcs, self._rounds = arcs, 0  # type: ignore[assignment]

    def carry(self, heard: Heard, told: Array, learner: Learner) -> Heard:
        """What the agents hear when they have told this."""
        self._rounds += 1
        spared = self._plan.rule.tallies and not learner.tallies  # An agent in a process would send its tally too.
        if not (coder := self._coder):
            heard.messages, self._size = told, 8 * (told.shape[1] + spared)
            return heard if told is learner.message else heard.with_own(learner.message)
        coder.tell(told)
        self._bytes[self._arcs] += coder.sizes(heard.speakers, self._versions[self._arcs], spared)
        self._versions[self._arcs], heard.messages = coder.versions[heard.speakers], coder.copies
        own, untold = coder.own_rows(learner.message, told)
        heard = heard if own is coder.copies else heard.with_own(own)
        heard.untold = untold
        return heard

    def amounts(self) -> Indices:
        """For each arc. The wire has only the frames here, each with the header of one in the middle of the run."""
        self.use(self._arcs)
        payload = bytes(min(int(self._bytes.sum() / max(1, self._frames.sum())), 1 << 16))
        header = len(encode(Frame(0, self._plan.network.names[-1], 0, self._plan.rounds // 2, 1, 0.0, payload))) - len(
            payload
        )
        return np.column_stack([self._bytes, self._bytes + header * self._frames, self._frames])
