"""Array types, and the few operations on log-probabilities that beliefs and rules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

ROUNDING = 1e-12  # The relative error that the sums of a long run may gather.


def all_parts(conditions: Mask) -> Mask:
    """Whether a condition holds along the whole last axis."""
    return np.asarray(conditions.all(axis=-1))


def columns(*parts: Any) -> Array:
    """Broadcast the parts against each other, and stack them on a new last axis."""
    stacked = np.empty((*np.broadcast(*parts).shape, len(parts)))
    for index, part in enumerate(parts):
        stacked[..., index] = part
    return stacked


def unrepeated(values: Array) -> Array:
    """One row of each leading axis along which the array was broadcast, as a truth is over rounds and replicates."""
    return values[tuple(slice(None) if stride else slice(1) for stride in values.strides[:-1])]


def log_sum(values: Array, axis: int = -1) -> Array:
    """log(sum(exp(values))), keeping the axis. Agents use it, so it must not cost them scipy's import."""
    peak = values.max(axis=axis, keepdims=True)
    peak[np.isinf(peak)] = 0.0
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(values - peak).sum(axis=axis, keepdims=True))


def normalise(log_belief: Array) -> Array:
    """Log-probabilities that sum to one. A belief that rules out everything stays as it is."""
    total = log_sum(log_belief)
    return log_belief - np.where(np.isinf(total), 0.0, total)


def likeliest(logs: Array) -> Mask:
    """The log-probabilities along the last axis that equal the highest, up to rounding."""
    return logs >= tie_bar(logs.max(axis=-1, keepdims=True))


def tie_bar(logs: Array) -> Array:
    """The lowest log-probabilities that equal these, up to rounding."""
    bar = np.abs(logs)
    bar += 1
    bar *= -ROUNDING
    bar += logs
    return bar


def weighted_logs(weights: Array, logs: Array) -> Array:
    """The sum over the last axis of weights * logs, where 0 * log(0) is 0."""
    if not np.isinf(logs).any():
        return np.einsum("...i,...i->...", weights, logs)
    with np.errstate(invalid="ignore"):
        return np.where(weights == 0, 0.0, weights * logs).sum(axis=-1)
