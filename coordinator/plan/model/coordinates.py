"""The coordinates that all agents share for a vector, chosen so that sums of squares keep their digits."""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs.origins import CELL, PLACE_IN_CELL

WELL_CONDITIONED = 30  # Covariates whose condition number is lower are only scaled, and not decorrelated.


def coarse(values: Array, spread: Array | float) -> Array:
    """A point near the values if they are far from zero, which is not a round number, as a truth often is."""
    cell = 2.0 ** np.ceil(np.log2(CELL * np.clip(spread, 1e-100, 1e100)))
    return np.where(np.abs(values) > cell, (np.floor(values / cell) + PLACE_IN_CELL) * cell, 0.0)


def for_covariates(covariates: Array, intercept: bool) -> dict[str, Any]:
    """A centre and a matrix, under which this sample of covariates is of size 1 and far from collinear."""
    spread = covariates.std(axis=0)
    step = 2.0 ** np.floor(np.log2(np.where(spread > 0, spread, 1.0)))
    centre = (covariates.mean(axis=0) / step).round() * step * intercept
    design = np.hstack([np.ones((len(covariates), int(intercept))), covariates - centre])
    sizes = np.sqrt((design**2).mean(axis=0))
    scales = 2.0 ** -np.log2(np.where(sizes > 0, sizes, 1.0)).round()
    whitening, triangle = np.diag(scales), np.linalg.qr(design * scales / np.sqrt(len(design)), "r")
    if len(design) > design.shape[1] and WELL_CONDITIONED < np.linalg.cond(triangle) < 1e12:
        whitening = whitening @ np.linalg.inv(triangle)
    return {"centre": centre.tolist(), "whitening": whitening.tolist()}


def near_the_fit(design: Array, values: Array) -> Array:
    """An origin from which the sum of squared values is not much larger than that of the residuals."""
    fit, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-9)
    noise = np.sqrt(((values - design @ fit) ** 2).sum() / max(1, len(values) - rank))
    return coarse(fit.astype(float), max(noise, 1e-13 * np.abs(values).max())) * (len(values) > rank)
