"""The rounds that are recorded."""

from collections.abc import Iterator
from itertools import chain, pairwise

from beliefwire.protocol.messages import Schedule


def recorded_rounds(schedule: Schedule, rounds: int) -> Iterator[int]:
    """In order, from round 0 (the prior) to the last."""
    ends = sorted({0, *schedule.extra, rounds})
    stretches = (
        [[first], range(first + schedule.every - first % schedule.every, end, schedule.every)]
        for first, end in pairwise(ends)
    )
    return chain(*chain.from_iterable(stretches), [rounds])
