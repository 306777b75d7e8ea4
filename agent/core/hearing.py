"""From the frames of one round to what the rule has heard."""

from typing import Any

import numpy as np

from beliefwire.agent.core.neighbours import RoundLinks
from beliefwire.agent.rules import Heard
from beliefwire.agent.weights import SMALLEST_WEIGHT, arc_weights, own_weights
from beliefwire.protocol import messages as m


class Hearing:
    """Each speaker has a row after the agent's own. A missing speaker's weight goes to the agent itself."""

    def __init__(self, spec: m.Spawn) -> None:
        self._spec, self._speakers = spec, [neighbour for neighbour in spec.neighbours if neighbour.inward]
        self._rows = {neighbour.name: row for row, neighbour in enumerate(self._speakers, 1)}
        self._links: RoundLinks | None = None
        self._heard_from: list[Any] = []
        self.heard, self.heard_bytes = Heard.nothing(), memoryview(b"")

    def hear(self, own: bytes, frames: list[m.Frame], links: RoundLinks) -> Heard:
        """The weights are worked out again only when the speakers or their degrees have changed."""
        rows = [own]
        heard_from: list[Any] = []
        for frame in frames:
            rows.append(frame.payload)
            heard_from.append(frame.degree)
        if len(frames) < len(self._speakers):
            rows = [own] * (1 + len(self._speakers))
            for frame in frames:
                rows[self._rows[frame.sender]] = frame.payload
                heard_from.append(frame.sender)
        if links is not self._links or heard_from != self._heard_from:
            self._links, self._heard_from, self.heard = links, heard_from, self._weigh(len(own) // 8, frames, links)
            self.heard_bytes = self.heard.messages.data.cast("B")
        self.heard_bytes[:] = b"".join(rows)
        return self.heard

    def degrees_on(self, links: RoundLinks) -> list[int]:
        """The degrees for which `heard` has its weights, if it is for these links and for all speakers."""
        return self._heard_from if links is self._links and len(links.speakers) == len(self._speakers) else []

    def _weigh(self, width: int, frames: list[m.Frame], links: RoundLinks) -> Heard:
        size = 1 + len(self._speakers)
        linked, present = (
            np.array([self._rows[name] for name in names], dtype=np.intp)
            for names in (links.linked, [frame.sender for frame in frames])
        )
        given, paces = np.array([(0.0, 0.0), *((speaker.weight, speaker.pace) for speaker in self._speakers)]).T
        degrees, weights, listeners = np.zeros(size), np.zeros(size), np.zeros(size, dtype=np.intp)
        degrees[present] = [frame.degree for frame in frames]
        own_given = np.array([self._spec.own_weight])
        weights[linked] = arc_weights(self._spec.weights, listeners[linked], degrees[linked], given[linked], own_given)
        weights = (weights * paces)[present]
        matrix = np.full((1, size), SMALLEST_WEIGHT)
        matrix[0, present], matrix[:, 0] = weights, own_weights(listeners[present], weights, 1)
        heard = Heard(matrix, listeners[present], present, weights)
        heard.messages, heard.silent = np.zeros((size, width), "<f8"), np.array(links.silent, dtype=bool)
        return heard
