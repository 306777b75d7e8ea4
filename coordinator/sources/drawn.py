"""Observations that are drawn from the truth."""

from math import prod

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import LOG_LIKELIHOODS
from beliefwire.agent.observations import Block
from beliefwire.coordinator.sources.source import Demand, Source, Supplier
from beliefwire.protocol.errors import InputError, RunError

TILE_VALUES = 1 << 15  # Replicates are put side by side a few at a time, while their draws are in the cache.


class Drawn(Source):
    is_drawn = True

    def _make(self, first_round: int, rounds: int) -> Block:
        demand = self._demand
        thetas = self._truths(first_round, rounds)
        block = self._draw(thetas, "observations", first_round)
        for number, bias in enumerate(demand.biases):
            if bias.truth is not None:  # A bias has its own stream, so that the other agents' draws stay as they were.
                where = bias.rows(first_round), slice(None), bias.agents
                biased = [np.broadcast_to(bias.truth, thetas[0].shape)] * len(thetas)
                block[where] = self._draw(biased, "bias", number, first_round)[where]
        return Block(block.reshape(rounds, -1, block.shape[-1]))

    def _truths(self, first_round: int, rounds: int) -> list[Array]:
        """For each replicate, with the axes (rounds, agents, parts)."""
        demand = self._demand
        shape = rounds, len(demand.names), len(demand.likelihood.parts)
        if demand.path:
            paths = demand.path.of(self._seeds)[first_round : first_round + rounds].swapaxes(0, 1)
            return [np.broadcast_to(path[:, None], shape) for path in paths]
        assert demand.truth
        theta = np.broadcast_to(demand.truth.at(first_round), shape)
        for round_, values in demand.truth.epochs:
            if first_round < round_ < first_round + rounds:
                theta = theta.copy()
                theta[round_ - first_round :] = values
        return [theta] * len(self._seeds)

    def _draw(self, thetas: list[Array], *purpose: object) -> Array:
        """With the axes (rounds, replicates, agents, parts)."""
        draw, shape = self._demand.likelihood.draw, thetas[0].shape[:2]
        width, pairs = self._demand.likelihood.width, list(zip(self._seeds, thetas, strict=True))
        block, step = np.empty((shape[0], len(pairs), shape[1], width)), max(1, TILE_VALUES // (prod(shape) * width))
        for first in range(0, len(pairs), step):
            try:
                drawn = [draw(seed.generator(*purpose), theta) for seed, theta in pairs[first : first + step]]
            except Exception as error:
                raise RunError(f"observations cannot be drawn: {plugins.explain(error)}") from error
            block[:, first : first + step] = np.array(drawn).swapaxes(0, 1)
        return block


class DrawnSupplier(Supplier):
    def source(self, demand: Demand, notes: list[str]) -> Source:
        if demand.model.family == LOG_LIKELIHOODS:
            raise InputError(f"observations.file: {LOG_LIKELIHOODS} cannot be drawn, so give a file to replay.")
        if not demand.likelihood.can_draw:
            raise InputError('model.draw: to draw observations, name a function as "file.py:draw".')
        return Drawn(demand)


SUPPLIER = DrawnSupplier
