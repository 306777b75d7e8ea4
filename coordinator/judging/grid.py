"""Whether a grid was fit for the job: wide enough for the truth and the data, and finer than the beliefs."""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import ROUNDING, Array
from beliefwire.agent.beliefs import Finite

MOST_DEVIATIONS = 3.0  # by which the data's best fit may lie beyond an edge by chance


def examine_grid(belief: Finite, sd: Array, target: Array | None, pooled: Array | None) -> dict[str, Any]:
    """`sd` has a row for each agent's belief. `pooled` has those that the data leads to, if it may lie beyond."""
    found: dict[str, Any] = {}
    if target is not None and not belief.spans(np.nan_to_num(target, nan=belief.points[0])).all():
        found["beyond"] = "target"
    elif pooled is not None and any(_rises_past_edge(belief, x, step) for x in pooled for step in _steps(belief)):
        found["beyond"] = "data"
    if len(sd) and (np.median(sd, axis=0) < belief.cell / 2).any():
        found["coarse_cell"] = belief.cell.tolist()
    return found


def _steps(belief: Finite) -> Array:
    return np.vstack([np.diag(belief.cell), -np.diag(belief.cell)])


def _rises_past_edge(belief: Finite, x: Array, outward: Array) -> bool:
    """A parabola through the log-belief's last three points says how far beyond the edge its peak is."""
    best = belief.points[x.argmax()]
    beyond = (best + outward)[None]
    if belief.spans(beyond)[0] or not belief.likelihood.admits(beyond)[0]:
        return False
    edge, second, third = x[belief.nearest(best - np.arange(3)[:, None] * outward)]
    with np.errstate(invalid="ignore"):
        slope, curvature = (3 * edge - 4 * second + third) / 2, 2 * second - edge - third
    return bool(slope > max(MOST_DEVIATIONS * np.sqrt(max(curvature, 0.0)), ROUNDING * (1 + abs(edge))))
