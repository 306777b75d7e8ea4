"""What the families with a vector for their parameter have in common.

A reading has its values first and its covariates after them. A record is a reading together with its agent's
constants, after a first column of 1, so that records of different agents can be pooled and zeros are no record.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from beliefwire.agent.arrays import Array, columns
from beliefwire.agent.beliefs.family import Likelihood

DESIGN = ("covariate_mean", "covariate_sd")  # the constants from which covariates are drawn


class VectorLikelihood(Likelihood):
    """Beliefs are held in coordinates z that all agents share, where theta = axes @ (z + origin).

    They keep the digits that a covariate such as a Unix time, or a position on a national grid, would cost.
    """

    is_concave: ClassVar = True  # whether every posterior has one mode

    def __init__(
        self,
        known: dict[str, Any],
        parts: Sequence[str],
        measured: int,
        values: int = 1,
        covariates: Sequence[str] = (),
        origin: Sequence[float] | None = None,
    ) -> None:
        """Readings depend on the first `measured` parts. A constant that is a list comes as `name.0`, `name.1` ..."""
        super().__init__(known)
        self.parts, self.measured, self.values, self.covariates = tuple(parts), measured, values, tuple(covariates)
        self.width = values + len(covariates)
        self.origin = np.zeros(len(parts)) if origin is None else np.array(origin)
        self.axes = np.eye(len(parts))

    @abstractmethod
    def log_likelihood(self, records: Array, z: Array) -> Array:
        """Up to a constant. The leading axes of the two broadcast, and `z` has the measured parts."""

    @abstractmethod
    def _draw_values(self, rng: "np.random.Generator", theta: Array, covariates: Array) -> Array: ...

    def records(self, y: Array) -> Array:
        parts = [np.ones(1), *self._record_parts(y)]
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], axis=-1)

    def _record_parts(self, y: Array) -> Sequence[Array]:
        return [y]

    def statistics(self, y: Array) -> Array:
        return self.records(y)

    def constant(self, name: str) -> Array:
        """With its parts along the last axis."""
        return columns(*(values for key, values in self.known.items() if key.partition(".")[0] == name))

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        covariates = rng.standard_normal((*theta.shape[:-1], len(self.covariates)))
        if self.covariates:
            covariates = self.constant(DESIGN[0]) + self.constant(DESIGN[1]) * covariates
        return np.concatenate([self._draw_values(rng, theta[..., : self.measured], covariates), covariates], axis=-1)

    def _has_no_closed_form(self, *arguments: Any, **keywords: Any) -> Array:
        raise TypeError("a vector family has expectations only over hypotheses or a grid")

    expected = ratio_covariance = _has_no_closed_form


class WithCoefficients(VectorLikelihood):
    """A reading depends on the product of its covariates and the parameter."""

    def __init__(
        self,
        known: dict[str, Any],
        intercept: bool = True,
        centre: Sequence[float] | None = None,
        whitening: Sequence[Sequence[float]] | None = None,
        **layout: Any,
    ) -> None:
        """Covariates are measured from `centre`, and then multiplied by `whitening`, as is the intercept's 1."""
        super().__init__(known, **layout)
        self._intercept, count = int(intercept), self.measured
        self._centre = np.zeros(len(self.covariates)) if centre is None else np.array(centre)
        self._whitening = np.eye(count) if whitening is None else np.array(whitening)
        self.axes[:count, :count] = self._whitening
        if intercept:
            self.axes[0, :count] -= self._centre @ self._whitening[1:]

    def design(self, y: Array) -> Array:
        """What z is multiplied by."""
        return (y[..., 1:] - self._centre) @ self._whitening[self._intercept :] + self._intercept * self._whitening[0]

    def _predictor(self, theta: Array, covariates: Array) -> Array:
        slopes = theta[..., self._intercept :]
        return (covariates * slopes).sum(axis=-1, keepdims=True) + self._intercept * theta[..., :1]
