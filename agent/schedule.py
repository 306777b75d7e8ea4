"""The rounds that are recorded."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby

from beliefwire.protocol.messages import Schedule


def recorded_rounds(schedule: Schedule, rounds: int) -> Iterator[int]:
    """In order, from round 0 (the prior) to the last."""
    return (round_ for round_, _ in groupby(merge(range(0, rounds, schedule.every), schedule.extra, [rounds])))
