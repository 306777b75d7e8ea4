"""Observations that are drawn from the truth."""

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import LOG_LIKELIHOODS
from beliefwire.agent.observations import Block
from beliefwire.coordinator.sources.source import Demand, Source, Supplier
from beliefwire.protocol.errors import InputError, RunError


class Drawn(Source):
    is_drawn = True

    def _make(self, first_round: int, rounds: int) -> Block:
        demand = self._demand
        assert demand.truth
        truth = demand.truth.at(first_round)
        theta = np.broadcast_to(truth, (rounds, len(demand.names), truth.shape[1]))
        for round_, values in demand.truth.epochs:
            if first_round < round_ < first_round + rounds:
                theta = theta.copy()
                theta[round_ - first_round :] = values
        block = self._draw(theta, "observations", first_round)
        for number, bias in enumerate(demand.biases):
            if bias.truth is not None:  # A bias has its own stream, so that the other agents' draws stay as they were.
                where = bias.rows(first_round), slice(None), bias.agents
                block[where] = self._draw(np.broadcast_to(bias.truth, theta.shape), "bias", number, first_round)[where]
        return Block(block.reshape(rounds, -1, block.shape[-1]))

    def _draw(self, theta: Array, *purpose: object) -> Array:
        """With the axes (rounds, replicates, agents, parts)."""
        try:
            drawn = [self._demand.likelihood.draw(seed.generator(*purpose), theta) for seed in self._seeds]
        except Exception as error:
            raise RunError(f"observations cannot be drawn: {plugins.explain(error)}") from error
        joined = np.hstack([values.reshape(len(theta), -1) for values in drawn]) if len(drawn) > 1 else drawn[0]
        return joined.reshape(len(theta), len(drawn), *drawn[0].shape[1:])


class DrawnSupplier(Supplier):
    def source(self, demand: Demand, notes: list[str]) -> Source:
        if demand.model.family == LOG_LIKELIHOODS:
            raise InputError(f"observations.file: {LOG_LIKELIHOODS} cannot be drawn, so give a file to replay.")
        if not demand.likelihood.can_draw:
            raise InputError('model.draw: to draw observations, name a function as "file.py:draw".')
        return Drawn(demand)


SUPPLIER = DrawnSupplier
