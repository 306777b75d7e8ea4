"""Sparse linear systems with a row for each agent.

The factors of a large random graph would fill the memory, but iteration soon solves it, even if a few of its parts mix
slowly. So iteration is tried first on a large graph. One that it fails on, such as a long chain, has sparse factors.
"""

from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array

DIRECT_SOLVE_AGENTS = 2000
RESTARTS = 40  # each of about 20 products
ROUGH, FINE = 1e-6, 1e-14  # residuals, relative to the right side and then to the solution


def solve(system: Any, columns: Array) -> Array:
    from scipy import sparse

    solutions = np.empty(columns.shape)
    for place, column in enumerate(columns.T):
        if (solution := by_iteration(system, column)) is None:
            return sparse.linalg.splu(sparse.csc_array(system)).solve(columns)
        solutions[:, place] = solution
    return solutions


def by_iteration(system: Any, column: Array, scale: float = 0.0) -> Array | None:
    """None where a direct solution is called for. `scale` is the norm of anything that the solution corrects."""
    from scipy.sparse.linalg import gcrotmk

    if len(column) <= DIRECT_SOLVE_AGENTS:
        return None
    options: dict[str, Any] = {
        "maxiter": RESTARTS,
        "CU": [],
    }  # The second pass reuses the slow directions of the first.
    rough, failed = gcrotmk(system, column, rtol=ROUGH, atol=FINE * scale, **options)
    if failed:
        return None
    enough = FINE * (scale + np.linalg.norm(column) + np.linalg.norm(rough))
    correction, failed = gcrotmk(system, column - system @ rough, rtol=0, atol=enough, **options)
    return None if failed else rough + correction
