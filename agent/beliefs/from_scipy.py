"""Any scipy.stats distribution, over a finite set of parameter values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Mask
from beliefwire.agent.beliefs.custom import FEWEST_DRAWS, MOST_DRAWS, SAMPLED_VALUES, Custom, by_part
from beliefwire.agent.beliefs.expectation import Expectation
from beliefwire.agent.beliefs.outcomes import Outcomes, enumerated, quadrature
from beliefwire.protocol.errors import InputError, suggest

SCIPY_PREFIX = "scipy.stats."
MOST_CORNERS = 32
MOST_SEARCHED_TRUTHS = 4
PANELS, FINE_PANELS = 4, 64  # for each half of a distribution
REFINED_ERROR, LARGEST_ERROR = 1e-9, 1e-4  # of quadrature: past the first it is refined, and past the second given up


class FromScipy(Custom):
    """Its expectations are finite sums or quadrature. They are sampled only where those fail or are too slow."""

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
        self._name, self.parameter_range = name, f"within the range of {name}'s parameters"

    def admits(self, theta: Array) -> Mask:
        """Beside constants that differ by agent, a parameter out of range shows only when it is used."""
        if any(value.ndim for value in self.known.values()):
            return super().admits(theta)
        with np.errstate(all="ignore"):
            low, _ = self._distribution.support(**self._arguments(by_part(theta), self.known))
        return super().admits(theta) & ~np.isnan(low)

    def _fingerprint(self, truths: Array) -> bytes:
        return self._name.encode()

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

    def _has_own(self, method: str) -> bool:
        """Without its own `_ppf` or `_rvs`, a distribution finds each quantile or draw by a slow search for a root."""
        from scipy import stats

        generic = stats.rv_discrete if self._is_discrete else stats.rv_continuous
        return getattr(type(self._distribution), method) is not getattr(generic, method)

    def _affordable_draws(self, truths: Array) -> int:
        return super()._affordable_draws(truths) if self._has_own("_rvs") or self._has_own("_ppf") else FEWEST_DRAWS

    def _expectation(self, truths: Array) -> Expectation:
        if self._is_discrete:
            return super()._expectation(truths)
        if self._has_own("_ppf") or len(truths) <= MOST_SEARCHED_TRUTHS:
            found = super()._expectation(truths)
            can_refine = self._has_own("_ppf") and self._affordable_draws(truths) > 100 * FINE_PANELS
            if _error(found) > REFINED_ERROR and can_refine:
                found = self._integrate(self._outcomes(truths, FINE_PANELS), len(truths))
            if _error(found) < LARGEST_ERROR:
                return found
        return self._integrate(self._sample(truths), len(truths))

    def _outcomes(self, truths: Array, panels: int = PANELS) -> Outcomes:
        distribution = self._distribution(**self._arguments(by_part(truths), self.known))
        if np.isnan(distribution.support()).any():
            raise InputError(f"observations.truth: it is outside the range of {self._name}'s parameters.")
        if self._is_discrete:
            centres = np.median(self._draws(truths, np.random.default_rng(0), 9), axis=0)
            most = min(MOST_DRAWS, SAMPLED_VALUES // len(truths), 16 * self._affordable_draws(truths))
            return enumerated(distribution, centres, max(64, most)) or self._sample(truths)
        # A log density that has a corner, as Laplace's does, nearly always has it at `loc`.
        corners = np.atleast_2d(self.known.get("loc", 0.0))
        if "loc" in self.parts:
            corners = np.unique(np.atleast_2d(self._points[..., self.parts.index("loc")]).T, axis=0)
            corners = corners[:: -(-len(corners) // MOST_CORNERS)]
        return quadrature(distribution, np.broadcast_to(corners, (len(corners), len(truths))), panels)


def _error(found: Expectation) -> float:
    """The largest relative gap between quadrature's two estimates, or NaN if it met nodes that are not sound."""
    odd, even = np.where(np.isneginf(found.batches), 0.0, found.batches)
    return float((np.abs(odd - even) / (1 + np.abs(even))).max())
