"""What an agent knows of its neighbours, and how their frames become what its rule hears."""

import numpy as np

from beliefwire.agent.rules import Heard
from beliefwire.agent.weights import SMALLEST_WEIGHT, arc_weights, own_weights
from beliefwire.protocol.messages import VERSION, Frame, Neighbour, Spawn


def _stand_in(degree: int) -> Frame:
    """For a frame that is not there. A real one's degree is positive, or 0 when its link is off in that round."""
    return Frame(VERSION, 0, "", 0, 0, 0, degree, 0.0, None, 0)


SILENT = _stand_in(-1)
LEFT_OUT = _stand_in(-1)  # counts as silent, but is not waited for
NOT_YET_HEARD = _stand_in(-2)


class Peer:
    __slots__ = (
        "first_round", "frames", "incarnation", "latest", "listens", "name", "oldest", "payload_bytes", "quiet_s",
        "round", "rounds_held", "silent", "speaks",
    )  # fmt: skip

    def __init__(self, neighbour: Neighbour, payload_bytes: int) -> None:
        self.name, self.speaks, self.listens = neighbour.name, neighbour.speaks, neighbour.listens
        self.payload_bytes = payload_bytes if neighbour.speaks else 0
        self.first_round = neighbour.first_round
        self.incarnation = 0
        self.round = neighbour.first_round  # the latest that it is known to have begun
        self.oldest = neighbour.first_round  # it cannot send rounds before this
        self.quiet_s = 0.0
        self.silent = neighbour.absent
        self.frames: dict[int, Frame] = {}  # lockstep: by round, from the agent's own to `rounds_held` after it
        self.rounds_held = 0
        self.latest = NOT_YET_HEARD  # free-running


class Ear:
    """Weighs one frame from each speaker. A missing speaker's weight goes to the agent itself."""

    def __init__(self, spec: Spawn, width: int) -> None:
        self._scheme, self._own_given = spec.weights, np.array([spec.own_weight])
        self._given = np.array([neighbour.weight for neighbour in spec.neighbours if neighbour.speaks])
        self._paces = np.array([neighbour.pace for neighbour in spec.neighbours if neighbour.speaks])
        self._messages = np.zeros((1 + len(self._given), width), "<f8")
        self._bytes = self._messages.data.cast("B")
        self._degrees: list[int] | None = None

    def hear(self, own: bytes, frames: list[Frame]) -> Heard:
        rows, degrees = [own], []
        for frame in frames:
            rows.append(frame.payload or own)
            degrees.append(frame.degree)
        if degrees != self._degrees:
            self._degrees, self._heard = degrees, self._weigh(degrees)
        self._bytes[:] = b"".join(rows)
        return self._heard

    def _weigh(self, told: list[int]) -> Heard:
        degrees = np.array(told, dtype=float)
        linked, present = degrees != 0, np.flatnonzero(degrees > 0)
        listeners = np.zeros(len(degrees), dtype=np.intp)
        weights = np.zeros(len(degrees))
        weights[linked] = arc_weights(
            self._scheme, listeners[linked], degrees[linked], self._given[linked], self._own_given
        )
        weights *= self._paces
        matrix = np.full((1, len(self._messages)), SMALLEST_WEIGHT)
        matrix[0, 1 + present] = weights[present]
        matrix[:, 0] = own_weights(listeners[present], weights[present], 1)
        heard = Heard(matrix, listeners[present], 1 + present, weights[present])
        heard.messages, heard.silent = self._messages, degrees == SILENT.degree
        return heard
