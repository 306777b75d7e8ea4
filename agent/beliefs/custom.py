"""Any scipy.stats distribution, or a user's own log-likelihood, over a finite set of parameter values."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Indices, columns
from beliefwire.agent.beliefs.expectation import Expectation
from beliefwire.agent.beliefs.family import Likelihood
from beliefwire.agent.beliefs.outcomes import NEGLIGIBLE, Outcomes, enumerated, quadrature, sampled
from beliefwire.protocol.errors import InputError, suggest

SCIPY_PREFIX = "scipy.stats."
SAMPLED_VALUES = 1 << 24  # of the log-likelihood, over all agents and points, for one expectation
FEWEST_DRAWS, MOST_DRAWS = 1 << 9, 1 << 21
MOST_CORNERS = 32
CHUNK_VALUES = 1 << 17
KEPT_EXPECTATIONS = 8

# Each replicate builds its likelihood anew, and most ask for the same expectations.
_kept: dict[Any, Expectation] = {}


class Custom(Likelihood):
    """Its statistics are the log-likelihoods of the points themselves."""

    def __init__(
        self,
        known: dict[str, Any],
        points: Array,
        parts: Sequence[str],
        log_likelihood: Callable[..., Any],
        sampler: Callable[..., Any] | None,
    ) -> None:
        super().__init__(known)
        self.parts, self.size, self.sampler = tuple(parts), len(points), sampler
        self._points, self._log_likelihood = points, log_likelihood
        self._identity: Any = log_likelihood, sampler

    @property
    def can_draw(self) -> bool:
        return self.sampler is not None

    def statistics(self, y: Array) -> Array:
        logs = self._logs(y)
        self._check(~(logs < np.inf) & ~np.isnan(y))
        return logs

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        if self.sampler is None:
            raise InputError('model.draw: to draw observations, name a function as "file.py:draw".')
        return columns(np.broadcast_to(self.sampler(rng, _by_part(theta), **self.known), theta.shape[:-1]))

    def expected(self, theta: Array) -> Array:
        found, kinds = self._expectation_of_kinds(theta)
        return found.mean[kinds]

    def expectation(self, theta: Array) -> Expectation:
        found, kinds = self._expectation_of_kinds(theta)
        return found._replace(batches=found.batches[:, kinds])

    def ratio_covariance(self, theta: Array, points: Array, reference: int) -> Array:
        distinct, truths, kinds = self._distinct(theta)
        mean = np.nan_to_num(distinct.expected(truths), neginf=0.0)
        covariance = np.zeros((len(truths), self.size, self.size))
        for weights, logs in distinct._weighted_logs(distinct._outcomes(truths)):
            centred = np.where(np.isfinite(logs), logs - mean, 0.0)
            ratios = (np.sqrt(weights) * (centred[..., reference, None] - centred)).swapaxes(0, 1)
            covariance += ratios.swapaxes(1, 2) @ ratios
        return covariance[kinds]

    def _logs(self, y: Array) -> Array:
        known = {name: value[..., None] for name, value in self.known.items()}
        with np.errstate(all="ignore"):
            logs = self._log_likelihood(y, _by_part(self._points), **known)
        return np.array(np.broadcast_to(logs, (*y.shape[:-1], self.size)), dtype=float)

    def _check(self, invalid: Any) -> None:
        if invalid.any():
            raise ValueError(f"the log-likelihood is NaN or +inf ({plugins.return_line(self._log_likelihood)})")

    def _distinct(self, theta: Array) -> tuple[Self, Array, Indices]:
        """The likelihood and truths of one agent of each kind, and every agent's kind."""
        rows, kinds = np.unique(columns(*theta.T, *self.known.values()), axis=0, return_inverse=True)
        distinct, parts = copy(self), theta.shape[1]
        own = zip(self.known.items(), rows.T[parts:], strict=True)
        distinct.known = {name: values if shared.ndim else shared for (name, shared), values in own}
        return distinct, rows[:, :parts], kinds.ravel()

    def _expectation_of_kinds(self, theta: Array) -> tuple[Expectation, Indices]:
        distinct, truths, kinds = self._distinct(theta)
        arrays = self._points, truths, *distinct.known.values()
        key = self._identity, self.parts, tuple(self.known), *(array.tobytes() for array in arrays)
        if key not in _kept:
            if len(_kept) == KEPT_EXPECTATIONS:
                del _kept[next(iter(_kept))]
            _kept[key] = distinct._integrate(distinct._outcomes(truths))
        return _kept[key], kinds

    def _integrate(self, outcomes: Outcomes) -> Expectation:
        count = outcomes.batches
        batches = np.zeros((count, outcomes.values.shape[1], self.size))
        impossible, invalid = np.zeros((2, *batches.shape[1:]))  # the chances of -inf, and of NaN or +inf
        for index, batch in enumerate(batches):
            part = Outcomes(outcomes.values[index::count], outcomes.weights[index::count], 1)
            for weights, logs in self._weighted_logs(part):
                if not (finite := np.isfinite(logs)).all():
                    impossible += (weights * np.isneginf(logs)).sum(axis=0)
                    invalid += (weights * ~(logs < np.inf)).sum(axis=0)
                    logs[~finite] = 0.0
                batch += count * np.einsum("ya,yap->ap", weights[..., 0], logs)
        self._check(invalid > NEGLIGIBLE)
        return Expectation(np.where(impossible > NEGLIGIBLE, -np.inf, batches), outcomes.draws)

    def _weighted_logs(self, outcomes: Outcomes) -> Iterator[tuple[Array, Array]]:
        """The outcomes' weights and log-likelihoods, a few at a time."""
        step = max(1, CHUNK_VALUES // (outcomes.values.shape[1] * self.size))
        for first in range(0, len(outcomes.values), step):
            rows = slice(first, first + step)
            yield outcomes.weights[rows, :, None], self._logs(outcomes.values[rows, :, None])

    def _affordable_draws(self, truths: Array) -> int:
        return int(2 ** np.log2(np.clip(SAMPLED_VALUES / (len(truths) * self.size), FEWEST_DRAWS, MOST_DRAWS)).round())

    def _sample(self, truths: Array, draws: int) -> Array:
        return self.draw(np.random.default_rng(0), np.broadcast_to(truths, (draws, *truths.shape)))[..., 0]

    def _outcomes(self, truths: Array) -> Outcomes:
        return sampled(self._sample(truths, self._affordable_draws(truths)))


def _by_part(theta: Array) -> Array:
    """theta as users want it: plain if it has one part, else ready for `east, north = theta`."""
    return theta[..., 0] if theta.shape[-1] == 1 else np.moveaxis(theta, -1, 0)


class FromScipy(Custom):
    """Its expectations are finite sums or quadrature. Only a discrete tail that is too long to sum is sampled."""

    def __init__(self, name: str, known: dict[str, Any], points: Array, unknown: Sequence[str]) -> None:
        from scipy import stats

        kinds = (stats.rv_continuous, stats.rv_discrete)
        name = name.removeprefix(SCIPY_PREFIX)
        distribution: Any = getattr(stats, name, None)
        if not isinstance(distribution, kinds):
            names = [other for other in dir(stats) if isinstance(getattr(stats, other), kinds)]
            raise InputError(f"scipy.stats has no distribution {name!r}. {suggest(name, names)}")
        self._distribution, self._is_discrete = distribution, isinstance(distribution, stats.rv_discrete)
        shapes = (distribution.shapes or "").replace(",", " ").split()
        arguments = [*shapes, "loc"] + ["scale"] * (not self._is_discrete)
        for argument in (*unknown, *known):
            if argument not in arguments:
                raise InputError(f"{name} has no parameter {argument!r}. {suggest(argument, arguments)}")
        if unset := [shape for shape in shapes if shape not in (*unknown, *known)]:
            raise InputError(f"{name} needs {', '.join(unset)}: put each in model.known or model.unknown.")
        super().__init__(known, points, unknown, self._log_density, self._draw)
        self._identity = name

    def _arguments(self, theta: Array, constants: dict[str, Array]) -> dict[str, Array]:
        return dict(zip(self.parts, [theta] if len(self.parts) == 1 else theta, strict=True)) | constants

    def _log_density(self, y: Array, theta: Array, /, **constants: Array) -> Array:
        function = self._distribution.logpmf if self._is_discrete else self._distribution.logpdf
        return function(y, **self._arguments(theta, constants))

    def _draw(self, rng: "np.random.Generator", theta: Array, /, **constants: Array) -> Array:
        arguments: dict[str, Any] = self._arguments(theta, constants)
        for name, values in arguments.items():
            if self._is_discrete and ((values % 1 == 0) & (np.abs(values) < 2**53)).all():
                arguments[name] = values.astype(np.int64)  # numpy's samplers refuse a count that is a float.
        return self._distribution.rvs(**arguments, random_state=rng)

    def _outcomes(self, truths: Array) -> Outcomes:
        distribution = self._distribution(**self._arguments(_by_part(truths), self.known))
        if np.isnan(distribution.support()).any():
            raise InputError(f"observations.truth: it is outside the range of {self._identity}'s parameters.")
        with np.errstate(all="ignore"):
            if self._is_discrete:
                centres, most = np.median(self._sample(truths, 9), axis=0), max(1 << 12, self._affordable_draws(truths))
                return enumerated(distribution, centres, most) or super()._outcomes(truths)
            # A log density that has a corner, as Laplace's does, nearly always has it at `loc`.
            corners = np.atleast_2d(self.known.get("loc", 0.0))
            if "loc" in self.parts:
                corners = np.unique(self._points[:, self.parts.index("loc")])[:, None]
                corners = corners[:: -(-len(corners) // MOST_CORNERS)]
            return quadrature(distribution, np.broadcast_to(corners, (len(corners), len(truths))))
