"""Rates and precisions, with Gamma beliefs: x = (shape - 1, rate)."""

from typing import ClassVar

import numpy as np

from beliefwire.agent.arrays import ROUNDING, Array, Mask, columns
from beliefwire.agent.beliefs.family import Constant, Family, is_count, log, positive, require


class GammaFamily(Family):
    parameter_range = "a number above 0 (from 1e-100 to 1e100)"
    flat: ClassVar = {"shape": 1.0, "rate": 0.0}
    parts: tuple[str, ...] = ("rate",)
    size = 2

    def basis(self, theta: Array) -> Array:
        return columns(log(theta[..., 0]), -theta[..., 0])

    def admits(self, theta: Array) -> Mask:
        return (theta[..., 0] > 1e-100) & super().admits(theta)

    def mode(self, x: Array) -> Array:
        return x[..., :1] / positive(x[..., 1:])

    def natural(self, keys: dict[str, Array]) -> Array:
        require((keys["shape"] > 0) & (keys["rate"] >= 0), "shape must be above 0, and rate at least 0")
        return columns(keys["shape"] - 1, keys["rate"])

    def is_proper(self, x: Array) -> Mask:
        return (x[..., 0] > -1) & (x[..., 1] >= 0)

    def keys(self, x: Array) -> dict[str, Array]:
        return {"shape": x[..., 0] + 1, "rate": x[..., 1]}

    def moments(self, x: Array) -> tuple[Array, Array]:
        shape, rate = positive(x[..., :1] + 1), positive(x[..., 1:])
        return shape / rate, np.sqrt(shape) / rate

    def cdf(self, x: Array, theta: Array) -> Array:
        from scipy.special import gammainc

        return gammainc(x[..., :1] + 1, positive(x[..., 1:]) * theta)


def _variance_of(index: int, variance: Array) -> Array:
    """The covariance of two statistics of which one is a constant."""
    covariance = np.zeros((*variance.shape, 2, 2))
    covariance[..., index, index] = variance
    return covariance


def ratio_of_means(first: Array, second: Array) -> Array:
    """Geometric over arithmetic mean."""
    return 2 * np.sqrt(first * second) / (first + second)


class Poisson(GammaFamily):
    support = "a whole number, 0 or more"
    parameter_range = "a rate from 0 to 1e18"

    def statistics(self, y: Array) -> Array:
        return columns(y[..., 0], 1.0)

    def expected(self, theta: Array) -> Array:
        return self.statistics(theta)

    def covariance(self, theta: Array) -> Array:
        return _variance_of(0, theta[..., 0])

    def affinity(self, theta: Array, other: Array) -> Array:
        return np.exp(-((np.sqrt(theta) - np.sqrt(other))[..., 0] ** 2) / 2)

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        return rng.poisson(theta).astype(float)

    def supports(self, y: Array) -> Mask:
        return is_count(y[..., 0])

    def admits(self, theta: Array) -> Mask:
        return (theta[..., 0] >= 0) & (theta[..., 0] <= 1e18)

    def peaks_at_edges(self, x: Array) -> tuple[Mask, Mask]:
        return x[..., :1] <= ROUNDING, np.zeros((), dtype=bool)


class Exponential(GammaFamily):
    support = "a number, 0 or more"

    def statistics(self, y: Array) -> Array:
        return columns(1.0, y[..., 0])

    def expected(self, theta: Array) -> Array:
        return self.statistics(1 / theta)

    def covariance(self, theta: Array) -> Array:
        return _variance_of(1, theta[..., 0] ** -2)

    def affinity(self, theta: Array, other: Array) -> Array:
        return ratio_of_means(theta, other)[..., 0]

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        return rng.standard_exponential(theta.shape) / theta

    def supports(self, y: Array) -> Mask:
        return (y[..., 0] >= 0) & super().supports(y)


class GaussianPrecision(GammaFamily):
    constants: ClassVar = {"mean": Constant(0.0, "The known mean.")}
    parts = ("precision",)

    def statistics(self, y: Array) -> Array:
        return columns(0.5, (y[..., 0] - self.known["mean"]) ** 2 / 2)

    def expected(self, theta: Array) -> Array:
        return columns(0.5, 0.5 / theta[..., 0])

    def covariance(self, theta: Array) -> Array:
        return _variance_of(1, 0.5 / theta[..., 0] ** 2)

    def affinity(self, theta: Array, other: Array) -> Array:
        return np.sqrt(ratio_of_means(theta, other))[..., 0]

    def draw(self, rng: "np.random.Generator", theta: Array) -> Array:
        return self.known["mean"][..., None] + rng.standard_normal(theta.shape) / np.sqrt(theta)
