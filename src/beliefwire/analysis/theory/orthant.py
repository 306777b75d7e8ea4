"""The chance that a Gaussian vector is not positive throughout."""

import numpy as np
from scipy.special import ndtr

from beliefwire.agent.arrays import Array

ACCURACY = 1e-3  # of the chance, relative to its size
SURE = 38  # standard deviations, beyond which a chance underflows
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(128)  # Importing scipy's integrals takes longer than a small run.


def chance_of_any_not_positive(mean: Array, covariance: Array) -> float:
    """Summed over which part is the first to fail, since one minus the chance of success would lose a small chance."""
    sd = np.sqrt(np.diag(covariance).clip(0))
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.nan_to_num(mean / sd, nan=-np.inf).clip(-SURE, SURE)
    order = scores.argsort()
    total = float(ndtr(-scores[order[0]]))
    order = order[ndtr(-scores[order]) > ACCURACY * total / len(order)]
    for count in range(2, len(order) + 1 if total < 1 else 0):
        parts, signs = order[:count], np.append(-np.ones(count - 1), 1.0)
        correlation = covariance[np.ix_(parts, parts)] * np.outer(signs / sd[parts], signs / sd[parts])
        # Parts are often exact multiples of one another, and a trace of noise in each keeps the matrix regular.
        correlation += 1e-8 * np.eye(count)
        total += _normal_cdf(-signs * scores[parts], correlation, ACCURACY * total / len(order))
    return min(total, 1.0)


def _normal_cdf(bounds: Array, correlation: Array, error: float) -> float:
    """Sheppard's formula for two parts spares the usual three hypotheses the slow import of scipy.stats."""
    if len(bounds) > 2:
        from scipy.stats import multivariate_normal

        return float(multivariate_normal(cov=correlation, seed=0, allow_singular=True, abseps=error).cdf(bounds))
    first, second = bounds
    widest = np.arcsin(np.clip(correlation[0, 1] / correlation[0, 0], -1, 1))
    angles = widest * (_NODES + 1) / 2
    densities = np.exp(-(((first - second * np.sin(angles)) / np.cos(angles)) ** 2 + second**2) / 2) / (2 * np.pi)
    return max(0.0, float(ndtr(first) * ndtr(second) + widest / 2 * densities @ _WEIGHTS))
