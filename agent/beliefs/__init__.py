"""Beliefs, and the observation models that they learn from."""

from typing import Any

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs.belief import Belief, Conjugate, Finite
from beliefwire.agent.beliefs.counts import Bernoulli, Binomial, Multinomial
from beliefwire.agent.beliefs.custom import Custom
from beliefwire.agent.beliefs.expectation import Expectation
from beliefwire.agent.beliefs.family import Family, Likelihood
from beliefwire.agent.beliefs.from_scipy import SCIPY_PREFIX, FromScipy
from beliefwire.agent.beliefs.gaussian import Gaussian, GaussianMean
from beliefwire.agent.beliefs.rates import Exponential, GaussianPrecision, Poisson
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.messages import Model

__all__ = [
    "FAMILIES",
    "Belief",
    "Conjugate",
    "Expectation",
    "Family",
    "Finite",
    "Likelihood",
    "build_belief",
    "model_of",
    "parameter_points",
]

FAMILIES: dict[str, Any] = {
    "bernoulli": Bernoulli,
    "binomial": Binomial,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "exponential": Exponential,
    "gaussian-mean": GaussianMean,
    "gaussian-precision": GaussianPrecision,
    "gaussian": Gaussian,
}


def build_belief(model: Model) -> Belief:
    """The belief of one agent, or of all at once if the model's constants are arrays."""
    points = parameter_points(model)
    if model.family in FAMILIES:
        family = FAMILIES[model.family](model.known, **model.options)
        return Conjugate(family) if points is None else Finite(family, points, model.grid is not None)
    from_library = model.family.startswith(SCIPY_PREFIX)
    function: Any = None if from_library else plugins.find(model.family, "likelihoods", FAMILIES)
    if points is None:
        raise InputError(f"{model.family} has no conjugate belief, so it needs `hypotheses` or a `grid`.")
    count = points.shape[1]
    parts = model.options.get("unknown") or (["loc"] if from_library else [f"theta{i}" for i in range(count)])
    if len(parts) != count:
        raise InputError(f"`unknown` names {len(parts)} parameters, but each hypothesis or grid point has {count}.")
    if from_library:
        likelihood: Custom = FromScipy(model.family, model.known, points, parts)
    else:
        sampler = plugins.find(model.options["draw"], "likelihoods", {}) if "draw" in model.options else None
        likelihood = Custom(model.known, points, parts, function, sampler)
    return Finite(likelihood, points, model.grid is not None)


def parameter_points(model: Model) -> Array | None:
    if model.grid is None:
        return None if model.hypotheses is None else np.array(model.hypotheses, dtype=float)
    axes = [np.linspace(low, high, int(count)) for low, high, count in model.grid]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return FAMILIES.get(model.family, Family).grid_points(points, **model.options)


def model_of(model: Model, agents: Any) -> Model:
    """The model with only the constants of one agent, or of an array of agents."""
    return model._replace(known={name: np.asarray(v)[agents] if np.ndim(v) else v for name, v in model.known.items()})
