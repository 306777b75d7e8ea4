"""One random stream for each purpose, so that changing the rule or the faults leaves the observations alone."""

from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np


class Seed(NamedTuple):
    seed: int
    replicate: int

    def number(self, *purpose: object) -> int:
        return int.from_bytes(blake2b(repr((*self, *purpose)).encode(), digest_size=7).digest())

    def generator(self, *purpose: object) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64(self.number(*purpose)))


class WatchedSeed(Seed):
    """It notes what it is used for."""

    @cached_property
    def purposes(self) -> set[object]:
        return set()

    def number(self, *purpose: object) -> int:
        self.purposes.add(purpose[0])
        return super().number(*purpose)
