"""An agent's belief and the centralised one, as curves over the first part of the parameter."""

from contextlib import suppress
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import FAMILIES, Family, parameter_points
from beliefwire.analysis.plots.posteriors import Posteriors
from beliefwire.analysis.stored_run import hypothesis_names
from beliefwire.coordinator.judging.reading import has_named_hypotheses
from beliefwire.protocol.messages import Model

POINTS = 121
MOST_BARS = 40


def compare(summary: dict[str, Any], own: dict[str, Any], centralised: dict[str, Any] | None) -> dict[str, Any]:
    """Each belief is given by its keys, as the run directory stores them."""
    beliefs = {name: keys for name, keys in (("this agent", own), ("centralised", centralised)) if keys}
    if "covariance" in own:
        return {"bars": False, "series": {name: _of_vector(keys) for name, keys in beliefs.items()}}
    if "log_probabilities" not in own:
        return {"bars": False, "series": {name: _density(summary["family"], keys) for name, keys in beliefs.items()}}
    probabilities = {name: np.exp(keys["log_probabilities"]) for name, keys in beliefs.items()}
    if (hypotheses := summary["hypotheses"]) and (len(hypotheses) <= MOST_BARS or has_named_hypotheses(summary)):
        return {"bars": True, "series": {name: [hypothesis_names(summary), p] for name, p in probabilities.items()}}
    model = Model(summary["family"], {}, {"categories": len(summary["parameter"])}, hypotheses, summary["grid"])
    points = np.asarray(parameter_points(model))
    axis, which = np.unique(points.reshape(len(points), -1)[:, 0], return_inverse=True)
    step = 1 + len(axis) // (20 * POINTS)
    return {
        "bars": False,
        "series": {name: [axis[::step], np.bincount(which // step, p)] for name, p in probabilities.items()},
    }


def _of_vector(keys: dict[str, Any]) -> tuple[Array, Array]:
    return Posteriors({key: np.asarray(values)[None] for key, values in keys.items()}).density(0, POINTS)


def _density(name: str, keys: dict[str, Any]) -> list[Array]:
    """Empty while the belief is not proper."""
    options = {"categories": len(keys["alpha"])} if name in ("multinomial", "categorical") else {}
    family: Family = FAMILIES[name](
        dict.fromkeys(FAMILIES[name].constants, 1.0), **options, **({"origin": keys["mean"]} if "mean" in keys else {})
    )
    with suppress(ValueError), np.errstate(all="ignore"):
        x = family.natural({key: np.asarray(keys[key], dtype=float) for key in family.flat})
        mean, sd = family.moments(x)
        edges = np.tile(mean, (POINTS + 1, 1))
        edges[:, 0] += sd[0] * np.linspace(-4.5, 4.5, POINTS + 1)
        return [(edges[1:, 0] + edges[:-1, 0]) / 2, np.diff(family.cdf(x, edges)[:, 0]) / np.diff(edges[:, 0])]
    return [np.empty(0), np.empty(0)]
