"""Every agent's observations, in blocks of rounds that can be asked for again in any order."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.beliefs import Likelihood
from beliefwire.coordinator.randomness import Seed
from beliefwire.protocol.errors import InputError, RunError

BLOCK_VALUES = 1 << 18
BLOCK_ROUNDS = 512
BATCH_ROUNDS = 256  # the fewest that an agent is sent, however short a large network makes the blocks
CACHED_VALUES, CACHED_BLOCKS = 1 << 22, 64


class Truth:
    """The true parameter of each agent (or one row for all), from each round on."""

    def __init__(self, first: Array) -> None:
        self.epochs: list[tuple[int, Array]] = [(1, first)]

    def change(self, round_: int, values: Array, agents: Indices | None, size: int) -> None:
        if agents is not None:
            shape = (size, values.shape[1])
            values, new = np.broadcast_to(self.at(round_), shape).copy(), np.broadcast_to(values, shape)
            values[agents] = new[agents]
        self.epochs = sorted([*self.epochs, (round_, values)], key=lambda epoch: epoch[0])

    def epoch_at(self, round_: int) -> int:
        return max(index for index, (first, _) in enumerate(self.epochs) if first <= max(round_, 1))

    def at(self, round_: int) -> Array:
        return self.epochs[self.epoch_at(round_)][1]


class Bias(NamedTuple):
    agents: Indices
    first_round: int
    end_round: int
    offset: float | None
    truth: Array | None


class Source(ABC):
    """Blocks have the axes (rounds, agents, parts), with NaN for no observation."""

    def __init__(self, agents: int, width: int, rounds: int) -> None:
        self._agents, self._width, self._rounds = agents, width, rounds
        self._block_rounds = max(1, min(BLOCK_ROUNDS, BLOCK_VALUES // (agents * width)))
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self._cached_blocks = min(CACHED_BLOCKS, max(1, CACHED_VALUES // (self._block_rounds * agents * width)))
        self.biases: list[Bias] = []

    @abstractmethod
    def _make(self, first_round: int, rounds: int) -> Array: ...

    def starting_at(self, round_: int) -> Array:
        """From this round to the end of its block."""
        index, offset = divmod(round_ - 1, self._block_rounds)
        if index not in self._cache:
            first = round_ - offset
            block = self._cache[index] = self._make(first, min(self._block_rounds, self._rounds - first + 1))
            for bias in self.biases:
                if bias.offset is not None:
                    block[_rows(bias, first), bias.agents] += bias.offset
            while len(self._cache) > self._cached_blocks:
                self._cache.popitem(last=False)
        self._cache.move_to_end(index)
        return self._cache[index][offset:]

    def between(self, first_round: int, last_round: int, most_rounds: int) -> Iterator[Array]:
        while first_round <= last_round:
            block = self.starting_at(first_round)[: max(1, min(most_rounds, last_round - first_round + 1))]
            first_round += len(block)
            yield block

    def batch(self, agent: int, first_round: int) -> bytes:
        """One agent's next observations. Its neighbours will ask for the same blocks, so these stay at hand."""
        self._cached_blocks = max(self._cached_blocks, 3 * BATCH_ROUNDS // self._block_rounds)
        last_round = min(self._rounds, first_round - 1 + max(BATCH_ROUNDS, self._block_rounds))
        return b"".join(block[:, agent].tobytes() for block in self.between(first_round, last_round, BLOCK_ROUNDS))

    def forget(self) -> None:
        self._cache.clear()


def _rows(bias: Bias, first_round: int) -> slice:
    return slice(max(0, bias.first_round - first_round), max(0, bias.end_round - first_round))


class Drawn(Source):
    def __init__(self, agents: int, rounds: int, likelihood: Likelihood, truth: Truth, seed: Seed) -> None:
        super().__init__(agents, likelihood.width, rounds)
        self._likelihood, self._truth, self._seed = likelihood, truth, seed

    def _make(self, first_round: int, rounds: int) -> Array:
        truth = self._truth.at(first_round)
        theta = np.broadcast_to(truth, (rounds, self._agents, truth.shape[1]))
        for round_, values in self._truth.epochs:
            if first_round < round_ < first_round + rounds:
                theta = theta.copy()
                theta[round_ - first_round :] = values
        block = self._draw(theta, "observations", first_round)
        for number, bias in enumerate(self.biases):
            if bias.truth is not None:  # from a stream of its own, so that the other agents' draws stay as they were
                where = _rows(bias, first_round), bias.agents
                block[where] = self._draw(np.broadcast_to(bias.truth, theta.shape), "bias", number, first_round)[where]
        return block

    def _draw(self, theta: Array, *purpose: object) -> Array:
        try:
            return self._likelihood.draw(self._seed.generator(*purpose), theta)
        except InputError:
            raise
        except Exception as error:
            raise RunError(f"observations cannot be drawn: {plugins.explain(error)}") from error
