"""Snapshots arrive agent by agent, and leave round by round."""

from typing import NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol.messages import Report

PAGE_VALUES = 1 << 19


class Rows(NamedTuple):
    """Recorded rounds. An agent that was not there has NaN."""

    rounds: Indices
    times_s: Array  # when the last agent finished each
    snapshots: Array  # (rounds, agents, belief), with what was sent after the belief if psi is recorded


class Snapshots:
    def __init__(self, plan: Plan) -> None:
        schedule, self._rounds = plan.recording.schedule, plan.recording.rounds
        self._times_s = np.zeros(len(self._rounds))
        self._shape = (plan.network.size, plan.belief.size * (1 + schedule.psi))
        self._page_rows = max(1, min(64, PAGE_VALUES // (self._shape[0] * self._shape[1])))
        self._pages: dict[int, Array] = {}
        self._taken = 0

    def add(self, agent: int, report: Report) -> bool:
        """Returns whether the report was well formed."""
        count, width = len(report.recorded_rounds), self._shape[1]
        if not count:
            return True
        first = int(self._rounds.searchsorted(report.recorded_rounds[0]))
        end = first + count
        fits = len(report.snapshots) == 8 * count * width and len(report.recorded_times_s) == count
        if not fits or self._rounds[first:end].tolist() != report.recorded_rounds:
            return False
        snapshots = np.frombuffer(report.snapshots, "<f8").reshape(count, width)
        np.maximum(self._times_s[first:end], report.recorded_times_s, out=self._times_s[first:end])
        for page, within, rows in self._spans(max(first, self._taken), end):
            page[within, agent] = snapshots[rows.start - first : rows.stop - first]
        return True

    def take(self, last_round: int) -> Rows | None:
        first, end = self._taken, int(self._rounds.searchsorted(last_round, side="right"))
        if end <= first:
            return None
        snapshots = np.concatenate([page[within] for page, within, _ in self._spans(first, end)])
        self._taken = end
        self._pages = {number: page for number, page in self._pages.items() if (number + 1) * self._page_rows > end}
        return Rows(self._rounds[first:end], self._times_s[first:end].copy(), snapshots)

    def last_psi(self) -> Array:
        """What was sent in the last round. The beliefs of that round are taken from the final reports."""
        ((page, within, _),) = self._spans(len(self._rounds) - 1, len(self._rounds))
        return page[within][0, :, self._shape[1] // 2 :]

    def _spans(self, first: int, end: int) -> list[tuple[Array, slice, slice]]:
        """Each page that holds some of these rows, their place in it, and which rows those are."""
        spans = []
        while first < end:
            number, offset = divmod(first, self._page_rows)
            count = min(end - first, self._page_rows - offset)
            if number not in self._pages:
                self._pages[number] = np.full((self._page_rows, *self._shape), np.nan)
            spans.append((self._pages[number], slice(offset, offset + count), slice(first, first + count)))
            first += count
        return spans
