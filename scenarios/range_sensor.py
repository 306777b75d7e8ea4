"""A sensor at (x, y) reads its distance to a source, with Gaussian noise. Alone, it can only draw a circle."""

from typing import Any

import numpy as np


def log_likelihood(reading: Any, source: Any, x: Any, y: Any, noise: Any) -> Any:
    east, north = source
    return -0.5 * ((reading - np.hypot(east - x, north - y)) / noise) ** 2


def draw(rng: Any, source: Any, x: Any, y: Any, noise: Any) -> Any:
    east, north = source
    return rng.normal(np.hypot(east - x, north - y), noise)
