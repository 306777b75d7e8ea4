"""Any scipy.stats distribution, or a user's own log-likelihood, over a finite set of parameter values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, columns
from beliefwire.agent.beliefs.family import Likelihood
from beliefwire.protocol.errors import InputError, suggest

SCIPY_PREFIX = "scipy.stats."
EXPECTATION_DRAWS = 400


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

    def statistics(self, y: Array) -> Array:
        missing = np.isnan(y)
        known = {name: value[..., None] for name, value in self.known.items()}
        shape = (*y.shape[:-1], self.size)
        with np.errstate(all="ignore"):
            logs = np.broadcast_to(self._log_likelihood(y, _by_part(self._points), **known), shape)
        if not ((logs < np.inf) | missing).all():
            raise ValueError(f"the log-likelihood is NaN or +inf ({plugins.return_line(self._log_likelihood)})")
        return np.array(logs, dtype=float)

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        if self.sampler is None:
            raise InputError('model.draw: to draw observations, name a function as "file.py:draw".')
        return columns(np.broadcast_to(self.sampler(rng, _by_part(theta), **self.known), theta.shape[:-1]))

    def expected(self, theta: Array) -> Array:
        rng = np.random.default_rng(0)  # no closed form, so a fixed sample stands in
        total = sum(self.statistics(self.draw(rng, theta)) for _ in range(EXPECTATION_DRAWS))
        return np.asarray(total) / EXPECTATION_DRAWS


def _by_part(theta: Array) -> Array:
    """theta as users want it: plain if it has one part, else ready for `east, north = theta`."""
    return theta[..., 0] if theta.shape[-1] == 1 else np.moveaxis(theta, -1, 0)


def from_scipy(name: str, known: dict[str, Any], points: Array, unknown: Sequence[str]) -> Custom:
    from scipy import stats

    kinds = (stats.rv_continuous, stats.rv_discrete)
    name = name.removeprefix(SCIPY_PREFIX)
    distribution: Any = getattr(stats, name, None)
    if not isinstance(distribution, kinds):
        names = [other for other in dir(stats) if isinstance(getattr(stats, other), kinds)]
        raise InputError(f"scipy.stats has no distribution {name!r}. {suggest(name, names)}")
    discrete = isinstance(distribution, stats.rv_discrete)
    shapes = (distribution.shapes or "").replace(",", " ").split()
    arguments = [*shapes, "loc"] + ["scale"] * (not discrete)
    for argument in (*unknown, *known):
        if argument not in arguments:
            raise InputError(f"{name} has no parameter {argument!r}. {suggest(argument, arguments)}")
    if unset := [shape for shape in shapes if shape not in (*unknown, *known)]:
        raise InputError(f"{name} needs {', '.join(unset)}: put each in model.known or model.unknown.")

    def named(theta: Array) -> dict[str, Array]:
        return dict(zip(unknown, [theta] if len(unknown) == 1 else theta, strict=True))

    def log_likelihood(y: Array, theta: Array, **constants: Array) -> Array:
        return (distribution.logpmf if discrete else distribution.logpdf)(y, **named(theta), **constants)

    def draw(rng: "np.random.Generator", theta: Array, **constants: Array) -> Array:
        return distribution.rvs(**named(theta), **constants, random_state=rng)

    return Custom(known, points, unknown, log_likelihood, draw)
