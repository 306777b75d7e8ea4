"""From model.motion to its matrices, and the path of a truth that moves."""

from contextlib import suppress
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Belief, Finite
from beliefwire.coordinator.inputs.timeline import Timeline
from beliefwire.coordinator.scenario import limits, schema
from beliefwire.coordinator.scenario.fields import Timed
from beliefwire.coordinator.scenario.observations import Drawn, Observations, TruthFile
from beliefwire.coordinator.sources.truth import DrawnPath, GivenPath, Path, Truth
from beliefwire.protocol.errors import InputError

KEY = "model.motion"


def square_matrix(setting: Any, key: str, size: int = 0) -> Array:
    with suppress(ValueError, TypeError):
        matrix = np.atleast_2d(np.array(setting, dtype=float))
        if matrix.shape == (size or len(matrix),) * 2 and matrix.size and (np.abs(matrix) < 1e100).all():
            return matrix
    raise InputError(f"{key}: expected a {f'{size} by {size}' if size else 'square'} matrix, not {setting!r:.60}.")


def is_covariance(matrix: Array, may_be_singular: bool) -> bool:
    scales = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0) ** -0.5
    scaled = matrix * np.outer(scales, scales)
    return np.allclose(scaled, scaled.T, atol=1e-9) and np.linalg.eigvalsh(scaled)[0] > (
        -1e-9 if may_be_singular else 1e-14
    )


def state_parts(motion: schema.Motion | None, measured: list[str]) -> list[str]:
    """The parts that readings depend on come first."""
    if motion and motion.kind == "constant-velocity":
        return [*measured, *(f"{part}_velocity" for part in measured)]
    size = len(square_matrix(motion.matrix, f"{KEY}.matrix")) if motion and not motion.kind else len(measured)
    limits.within(size, limits.PARTS, f"{KEY}.matrix: its size")
    if size < len(measured):
        raise InputError(f"{KEY}.matrix: it has {size} row(s), and the parameter is [{', '.join(measured[:8])}].")
    return [*measured, *(f"state{part}" for part in range(len(measured) + 1, size + 1))]


def transitions(motion: schema.Motion, hypotheses: int) -> list[Any]:
    if motion.kind or motion.noise is not None:
        raise InputError(f"{KEY}: over hypotheses or a grid, give only a `matrix` of the chances of each change.")
    matrix = square_matrix(motion.matrix, f"{KEY}.matrix", hypotheses)
    if (matrix < 0).any() or not np.allclose(totals := matrix.sum(axis=1), 1, rtol=0, atol=1e-3):
        hint = " Its columns do, so transpose it." * np.allclose(matrix.sum(axis=0), 1, atol=1e-3)
        raise InputError(f"{KEY}.matrix: each row must have chances that add up to 1.{hint}")
    return [(matrix / totals[:, None]).tolist()]


def linear_motion(motion: schema.Motion, size: int, timeline: Timeline | None) -> list[Any]:
    """F and Q for one round."""
    if motion.noise is None:
        raise InputError(f"{KEY}.noise: this is required. It may be 0.")
    count, noise = size // 2 if motion.kind == "constant-velocity" else size, motion.noise
    if not isinstance(noise, list):
        noise = [noise] * count
    if all(isinstance(entry, int | float) for entry in noise):
        noise = np.diag(noise).tolist()
    if not is_covariance(noise := square_matrix(noise, f"{KEY}.noise", count), may_be_singular=True):
        raise InputError(f"{KEY}.noise: it must be a covariance, symmetric and with no negative variance.")
    if not motion.kind:
        if np.linalg.matrix_rank(matrix := square_matrix(motion.matrix, f"{KEY}.matrix")) < size:
            raise InputError(
                f"{KEY}.matrix: it must have an inverse. For a part without memory, use 1e-6 in place of 0."
            )
        return [matrix.tolist(), noise.tolist()]
    if not (step := motion.step or (timeline.spacing if timeline else 1.0)):
        raise InputError(
            f"{KEY}: the data's times are not evenly spaced, so its rounds would differ in length. "
            f"Set observations.every, or {KEY}.step to take them all as equally long."
        )
    if motion.kind == "random-walk":
        return [np.eye(size).tolist(), (step * noise).tolist()]
    spread = [[step**3 / 3, step**2 / 2], [step**2 / 2, step]]  # of white noise in the acceleration
    return [np.kron([[1, step], [0, 1]], np.eye(count)).tolist(), np.kron(spread, noise).tolist()]


def path_of(
    options: Observations, belief: Belief, truth: Truth | None, rounds: int, timeline: Timeline | None
) -> Path | None:
    """A truth that is drawn from moves by the model's law, unless `changes` says how it moves."""
    if not (
        isinstance(options.truth, TruthFile) or (belief.motion and isinstance(options, Drawn) and not options.changes)
    ):
        return None
    limits.within(rounds * len(belief.likelihood.parts), limits.PATH_VALUES, "rounds: the values in the truth's path")
    if isinstance(options.truth, TruthFile):
        return GivenPath(_from_file(options, belief, rounds, timeline))
    assert truth and belief.motion
    start = truth.at(1)
    if (start != start[0]).any() or (isinstance(belief, Finite) and belief.index_of(start[:1])[0] < 0):
        listed = ", and one of the hypotheses" * isinstance(belief, Finite)
        raise InputError(f"observations.truth: it moves by {KEY}, so it must be the same for all agents{listed}.")
    return DrawnPath(belief.motion, start[0], rounds)


def _from_file(options: Observations, belief: Belief, rounds: int, timeline: Timeline | None) -> Array:
    from beliefwire.coordinator.inputs.tables.truths import TruthTable  # It brings in pandas.

    parts, is_drawn = belief.likelihood.parts, isinstance(options, Drawn)
    table = TruthTable(options.truth, options if isinstance(options, Timed) else Timed(), timeline)
    values, needed = table.values(parts, belief.names), parts[belief.scored]
    if values.shape[1] < len(needed):
        raise InputError(
            f"observations.truth.value: {table.table.origin} needs a column for each of {', '.join(needed[:8])}."
        )
    path = np.full((rounds + 1, len(parts)), np.nan)
    path[1:, : values.shape[1]] = table.by_round(values, rounds, not isinstance(belief, Finite) or belief.is_grid)
    is_known = ~np.isnan(path[:, 0])
    if not (valid := belief.likelihood.admits(np.nan_to_num(path[is_known]))).all():
        found = path[is_known][valid.argmin()].squeeze().tolist()
        raise InputError(f"{table.table.origin}: {found} is not {belief.likelihood.parameter_range}.")
    if is_drawn and not is_known[1:].all():
        raise InputError(
            f"{table.table.origin} has no truth for round {is_known[1:].argmin() + 1:,}. Set fewer `rounds`."
        )
    return path
