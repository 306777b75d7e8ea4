"""A user's own log-likelihood, over a finite set of parameter values."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import product
from typing import Any, Self
from warnings import catch_warnings

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Indices, columns
from beliefwire.agent.beliefs.expectation import Expectation
from beliefwire.agent.beliefs.family import Likelihood
from beliefwire.agent.beliefs.outcomes import CHUNK_VALUES, NEGLIGIBLE, Outcomes, sampled
from beliefwire.protocol.errors import InputError

SAMPLED_VALUES = 1 << 24  # of the log-likelihood, over all agents and points, for one expectation
FEWEST_DRAWS, MOST_DRAWS = 1 << 9, 1 << 21
KEPT_EXPECTATIONS, KEPT_VALUES = 32, 1 << 22

# Each replicate builds its likelihood anew, and most ask for the same expectations.
_kept: dict[Any, Expectation] = {}


class Custom(Likelihood):
    """Its statistics are the log-likelihoods of the points themselves, which may have an axis for the agents."""

    def __init__(
        self,
        known: dict[str, Any],
        points: Array,
        parts: Sequence[str],
        log_likelihood: Callable[..., Any],
        sampler: Callable[..., Any] | None,
    ) -> None:
        super().__init__(known)
        self.parts, self.size, self.sampler = tuple(parts), points.shape[-2], sampler
        self._points, self._log_likelihood = points, log_likelihood

    @property
    def can_draw(self) -> bool:
        return self.sampler is not None

    def statistics(self, y: Array) -> Array:
        logs = self._logs(y)
        if not logs.max(initial=0.0) < np.inf:
            self._check(~(logs < np.inf) & ~np.isnan(y[..., :1]))
        return logs

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        if self.sampler is None:
            raise InputError('model.draw: to draw observations, name a function as "file.py:draw".')
        return columns(np.broadcast_to(self.sampler(rng, by_part(theta), **self.known), theta.shape[:-1]))

    def expected(self, theta: Array) -> Array:
        found, kinds = self._expectation_of_kinds(theta)
        return found.mean[kinds]

    def expectation(self, theta: Array) -> Expectation:
        found, kinds = self._expectation_of_kinds(theta)
        return found._replace(batches=found.batches[:, kinds])

    def integrals(self, theta: Array) -> int:
        return len(self._distinct(theta)[1]) * self.size

    def ratio_covariance(self, theta: Array, points: Array, reference: int) -> Array:
        distinct, truths, kinds = self._distinct(theta)
        found = distinct.expectation(truths)
        outcomes = distinct._sample(truths) if found.draws else distinct._outcomes(truths)
        mean, covariance = np.nan_to_num(found.mean, neginf=0.0), np.zeros((len(truths), self.size, self.size))
        for _, weights, logs in distinct._weighted_logs(outcomes):
            centred = np.where(np.isfinite(logs), logs - mean, 0.0)
            ratios = (np.sqrt(weights) * (centred[..., reference, None] - centred)).swapaxes(0, 1)
            covariance += ratios.swapaxes(1, 2) @ ratios
        return covariance[kinds]

    def _logs(self, y: Array) -> Array:
        known = {name: value[..., None] for name, value in self.known.items()}
        with np.errstate(all="ignore"):
            logs = self._log_likelihood(y, by_part(self._points), **known)
        return np.array(np.broadcast_to(logs, (*y.shape[:-1], self.size)), dtype=float)

    def _check(self, invalid: Any) -> None:
        if invalid.any():
            raise ValueError(f"the log-likelihood is NaN or +inf ({plugins.return_line(self._log_likelihood)})")

    def _distinct(self, theta: Array) -> tuple[Self, Array, Indices]:
        """The likelihood and truths of one agent of each kind, and every agent's kind."""
        distinct, points_differ = copy(self), self._points.ndim == 3
        points = self._points.reshape(len(self._points), -1).T if points_differ else np.empty(0)
        rows = columns(*theta.T, *self.known.values(), *points)
        _, firsts, kinds = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        distinct.known = {name: values[firsts] if values.ndim else values for name, values in self.known.items()}
        distinct._points = self._points[firsts] if points_differ else self._points
        return distinct, rows[firsts, : theta.shape[1]], kinds.ravel()

    def _expectation_of_kinds(self, theta: Array) -> tuple[Expectation, Indices]:
        distinct, truths, kinds = self._distinct(theta)
        arrays = self._points, truths, *distinct.known.values()
        with np.errstate(all="ignore"), catch_warnings(action="ignore"):  # The far tails upset some of scipy.
            key = (
                distinct._fingerprint(truths),
                self.parts,
                tuple(self.known),
                *((a.shape, a.tobytes()) for a in arrays),
            )
            if key not in _kept:
                if sum(found.batches.size for found in _kept.values()) > KEPT_VALUES or len(_kept) > KEPT_EXPECTATIONS:
                    _kept.clear()
                _kept[key] = distinct._expectation(truths)
        return _kept[key], kinds

    def _fingerprint(self, truths: Array) -> bytes:
        """What the functions make of a small sample. Their names would not show a change in their global variables."""
        return self._integrate(self._sample(truths, share=32), len(truths)).mean.tobytes()

    def _expectation(self, truths: Array) -> Expectation:
        return self._integrate(self._outcomes(truths), len(truths))

    def _integrate(self, outcomes: Outcomes, agents: int) -> Expectation:
        batches = np.zeros((outcomes.batches, agents, self.size))
        impossible, invalid = np.zeros((2, agents, self.size))  # the chances of -inf, and of NaN or +inf
        for batch, weights, logs in self._weighted_logs(outcomes):
            if not (finite := np.isfinite(logs)).all():
                impossible += (weights * np.isneginf(logs)).sum(axis=0)
                invalid += (weights * ~(logs < np.inf)).sum(axis=0)
                logs[~finite] = 0.0
            batches[batch] += outcomes.batches * np.einsum("ya,yap->ap", weights[..., 0], logs)
        self._check(invalid > NEGLIGIBLE)
        batches[:, impossible > NEGLIGIBLE] = -np.inf
        return Expectation(batches, outcomes.draws)

    def _weighted_logs(self, outcomes: Outcomes) -> Iterator[tuple[int, Array, Array]]:
        """A few outcomes at a time: their batch, their weights and their log-likelihoods."""
        count = outcomes.batches
        for values, weights in outcomes.chunks:
            step = count * max(1, CHUNK_VALUES // (values.shape[1] * self.size))
            for first, batch in product(range(0, len(values), step), range(count)):
                rows = slice(first + batch, first + step, count)
                yield batch, weights[rows, :, None], self._logs(np.atleast_3d(values[rows]))

    def _affordable_draws(self, truths: Array) -> int:
        return int(2 ** np.log2(np.clip(SAMPLED_VALUES / (len(truths) * self.size), FEWEST_DRAWS, MOST_DRAWS)).round())

    def _draws(self, truths: Array, rng: "np.random.Generator", count: int) -> Array:
        drawn = self.draw(rng, np.broadcast_to(truths, (count, *truths.shape)))
        return drawn if self.width > 1 else drawn[..., 0]

    def _sample(self, truths: Array, share: int = 1) -> Outcomes:
        draw = partial(self._draws, truths, np.random.default_rng(0))
        return sampled(draw, self._affordable_draws(truths) // share, len(truths))

    def _outcomes(self, truths: Array) -> Outcomes:
        return self._sample(truths)


def by_part(theta: Array) -> Array:
    """theta as users want it: plain if it has one part, else ready for `east, north = theta`."""
    return theta[..., 0] if theta.shape[-1] == 1 else np.moveaxis(theta, -1, 0)
