"""The ring workload as every contender does it: eight hypotheses for a Gaussian's mean, in lockstep."""

import json
import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
from numpy.random import default_rng

MEANS = np.arange(-1.0, 3.0, 0.5)
NEIGHBOUR_WEIGHT = 1 / 6  # lazy Metropolis


def log_likelihoods(readings: Any) -> Any:
    return np.subtract.outer(readings, MEANS) ** 2 / -2


class Learner:
    """One agent's arithmetic, without a transport."""

    def __init__(self, seed: int, rounds: int) -> None:
        self.evidence = log_likelihoods(default_rng(seed).normal(size=rounds))
        self.belief, self.round, self.rounds = np.zeros(len(MEANS)), 0, rounds
        self.mail: dict[int, list[bytes]] = {}

    def message(self) -> bytes:
        return msgpack.packb([self.round, self.belief.tobytes()])

    def take(self, message: bytes) -> None:
        round_, belief = msgpack.unpackb(message)
        self.mail.setdefault(round_, []).append(belief)

    def step(self) -> bool:
        """Finish the round, if both neighbours have spoken."""
        if self.round == self.rounds or len(self.mail.get(self.round, ())) < 2:
            return False
        first, second = map(np.frombuffer, self.mail.pop(self.round))
        mixed = (1 - 2 * NEIGHBOUR_WEIGHT) * self.belief + NEIGHBOUR_WEIGHT * (first + second)
        mixed += self.evidence[self.round]
        self.belief = mixed - np.logaddexp.reduce(mixed)
        self.round += 1
        return True


def time_forked(agent: Callable[..., None], agents: int, rounds: int) -> None:
    """Each agent calls `gather` three times: once it listens, once its links are up, and when it has finished."""
    fork = multiprocessing.get_context("fork")
    gate, ports, times = fork.Barrier(agents + 1, timeout=600), fork.RawArray("i", agents), [time.monotonic()]
    for seat in range(agents):
        fork.Process(target=agent, args=(seat, ports, gate.wait, Learner(seat, rounds)), daemon=True).start()
    for _ in range(3):
        gate.wait()
        times.append(time.monotonic())
    tell(times[2] - times[0], times[3] - times[2])


def tell(startup_s: float, run_s: float) -> None:
    print(json.dumps({"startup_s": startup_s, "run_s": run_s}), flush=True)
