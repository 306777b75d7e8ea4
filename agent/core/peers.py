"""What an agent knows of its neighbours, and how their frames become what its rule hears."""

import numpy as np

from beliefwire.agent.rules import Heard
from beliefwire.agent.weights import SMALLEST_WEIGHT, arc_weights, own_weights
from beliefwire.protocol.messages import DEGREE, PAYLOAD, Frame, Neighbour, Spawn

FLOAT = np.dtype("<f8")

# A frame's degree is 0 when its link is off in that round. These two stand in for frames that never came.
SILENT: Frame = (0, 0, "", 0, 0, 0, -1, 0.0, None)
NOT_YET_HEARD: Frame = (0, 0, "", 0, 0, 0, -2, 0.0, None)


class Peer:
    __slots__ = ("frames", "incarnation", "latest", "listens", "name", "oldest", "quiet_s", "round", "silent", "speaks")

    def __init__(self, neighbour: Neighbour) -> None:
        self.name, self.speaks, self.listens = neighbour.name, neighbour.speaks, neighbour.listens
        self.incarnation = 0
        self.round = neighbour.first_round  # the latest that it is known to have begun
        self.oldest = neighbour.first_round  # it cannot send rounds before this
        self.quiet_s = 0.0
        self.silent = neighbour.absent
        self.frames: dict[int, Frame] = {}  # lockstep: by round
        self.latest = NOT_YET_HEARD  # free-running


class Ear:
    """Weighs one frame from each speaker. A missing speaker's weight goes to the agent itself."""

    def __init__(self, spec: Spawn, width: int) -> None:
        self._scheme, self._own_given = spec.weights, np.array([spec.own_weight])
        self._given = np.array([neighbour.weight for neighbour in spec.neighbours if neighbour.speaks])
        self._shape = (1 + len(self._given), width)
        self._degrees: list[int] | None = None

    def hear(self, own: bytes, frames: list[Frame]) -> Heard:
        rows, degrees = [own], []
        for frame in frames:
            rows.append(frame[PAYLOAD] or own)
            degrees.append(frame[DEGREE])
        if degrees != self._degrees:
            self._degrees, self._heard = degrees, self._weigh(degrees)
        heard = self._heard
        heard.messages = np.ndarray(self._shape, FLOAT, b"".join(rows))
        return heard

    def _weigh(self, told: list[int]) -> Heard:
        degrees = np.array(told, dtype=float)
        linked, present = degrees != 0, np.flatnonzero(degrees > 0)
        listeners = np.zeros(len(degrees), dtype=np.intp)
        weights = np.zeros(len(degrees))
        weights[linked] = arc_weights(
            self._scheme, listeners[linked], degrees[linked], self._given[linked], self._own_given
        )
        matrix = np.full((1, self._shape[0]), SMALLEST_WEIGHT)
        matrix[0, 1 + present] = weights[present]
        matrix[:, 0] = own_weights(listeners[present], weights[present], 1)
        heard = Heard(matrix, listeners[present], 1 + present, weights[present])
        heard.silent = degrees == SILENT[DEGREE]
        return heard
