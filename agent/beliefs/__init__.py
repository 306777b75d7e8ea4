"""Beliefs, and the observation models that they learn from."""

from typing import Any

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs.belief import Belief, Conjugate, Finite
from beliefwire.agent.beliefs.counts import Bernoulli, Binomial, Categorical, Multinomial
from beliefwire.agent.beliefs.custom import Custom
from beliefwire.agent.beliefs.expectation import Expectation
from beliefwire.agent.beliefs.family import Family, Likelihood
from beliefwire.agent.beliefs.from_scipy import SCIPY_PREFIX, FromScipy
from beliefwire.agent.beliefs.gaussian import Gaussian, GaussianMean
from beliefwire.agent.beliefs.information import GaussianBelief, WithUnknownNoise
from beliefwire.agent.beliefs.linear import GaussianVector, Regression, RegressionWithUnknownNoise
from beliefwire.agent.beliefs.mixture import Mixture
from beliefwire.agent.beliefs.motion import LinearMotion, Transitions
from beliefwire.agent.beliefs.named import LOG_LIKELIHOODS, AtPoints, LogLikelihoods, Named
from beliefwire.agent.beliefs.on_points import OnPoints
from beliefwire.agent.beliefs.rates import Exponential, GaussianPrecision, Poisson
from beliefwire.agent.beliefs.smooth import Logistic, Range, Smooth, UsersLikelihood
from beliefwire.agent.beliefs.vector import VectorLikelihood
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.messages import Model

__all__ = [
    "BUILT_IN",
    "FAMILIES",
    "LOG_LIKELIHOODS",
    "VECTOR_FAMILIES",
    "Belief",
    "Conjugate",
    "Expectation",
    "Family",
    "Finite",
    "GaussianBelief",
    "Likelihood",
    "Mixture",
    "Named",
    "build_belief",
    "is_users_family",
    "model_of",
    "parameter_points",
]

FAMILIES: dict[str, Any] = {
    "bernoulli": Bernoulli,
    "binomial": Binomial,
    "categorical": Categorical,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "exponential": Exponential,
    "gaussian-mean": GaussianMean,
    "gaussian-precision": GaussianPrecision,
    "gaussian": Gaussian,
}


VECTOR_FAMILIES: dict[str, Any] = {
    "gaussian-vector": GaussianVector,
    "regression": Regression,
    "logistic": Logistic,
    "range": Range,
}
BUILT_IN = (*FAMILIES, *VECTOR_FAMILIES, LOG_LIKELIHOODS)


def is_users_family(family: str) -> bool:
    return family not in BUILT_IN and not family.startswith(SCIPY_PREFIX)


def build_belief(model: Model) -> Belief:
    """The belief of one agent, or of all at once if the model's constants are arrays."""
    points = parameter_points(model)
    belief = _gaussian_belief(model) if model.layout and points is None else _belief_over(points, model)
    if model.motion:
        law: Any = Transitions if isinstance(belief, Finite) else LinearMotion
        belief.motion = law(belief, *map(np.array, model.motion))
    return belief


def _gaussian_belief(model: Model) -> GaussianBelief:
    family = _vector_family(model)
    if isinstance(family, Smooth):
        return Mixture(family, model.options["components"], model.options["spread"])
    return WithUnknownNoise(family) if isinstance(family, RegressionWithUnknownNoise) else GaussianBelief(family)


def _vector_family(model: Model) -> VectorLikelihood:
    assert model.layout
    if model.family not in VECTOR_FAMILIES:
        return UsersLikelihood(model.known, *_users_functions(model), **model.layout)
    kind = RegressionWithUnknownNoise if "has_prior" in model.layout else VECTOR_FAMILIES[model.family]
    return kind(model.known, **model.layout)


def _users_functions(model: Model) -> tuple[Any, Any]:
    sampler = plugins.find(model.options["draw"], "likelihoods", {}) if "draw" in model.options else None
    return plugins.find(model.family, "likelihoods", dict.fromkeys(BUILT_IN)), sampler


def _belief_over(points: Array | None, model: Model) -> Belief:
    if model.family in FAMILIES and model.names is None:
        family = FAMILIES[model.family](model.known, **model.options)
        return Conjugate(family) if points is None else Finite(family, points, model.grid is not None)
    if model.names is None:
        likelihood = _likelihood_at(points, model)
    elif model.family == LOG_LIKELIHOODS:
        likelihood = LogLikelihoods(len(model.names))
    else:
        own = np.asarray(model.parameters, dtype=float)
        likelihood = Named(_likelihood_at(own, model), own)
    assert points is not None
    return Finite(likelihood, points, model.grid is not None, model.names)


def _likelihood_at(points: Array | None, model: Model) -> Likelihood:
    """One whose statistics are the log-likelihoods of the points."""
    is_users = model.family not in FAMILIES and not model.family.startswith(SCIPY_PREFIX)
    if model.layout and points is not None:
        return OnPoints(_vector_family(model), points)
    function, sampler = _users_functions(model) if is_users else (None, None)
    if points is None:
        smooth = " If it is smooth, a `prior` with a `mean` and an `sd` will do instead." * is_users
        raise InputError(f"{model.family} has no conjugate belief, so it needs `hypotheses` or a `grid`.{smooth}")
    if model.family in FAMILIES:
        return AtPoints(FAMILIES[model.family](model.known, **model.options), points)
    count = points.shape[-1]
    parts = model.options.get("unknown") or ([f"theta{i}" for i in range(count)] if is_users else ["loc"])
    if len(parts) != count:
        raise InputError(f"`unknown` names {len(parts)} parameters, but each hypothesis or grid point has {count}.")
    if function is None:
        return FromScipy(model.family, model.known, points, parts)
    return Custom(model.known, points, parts, function, sampler)


def parameter_points(model: Model) -> Array | None:
    if model.grid is None:
        return None if model.hypotheses is None else np.array(model.hypotheses, dtype=float)
    axes = [np.linspace(low, high, int(count)) for low, high, count in model.grid]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return FAMILIES.get(model.family, Family).grid_points(points, **model.options)


def model_of(model: Model, agents: Any) -> Model:
    """The model with only the constants and parameters of one agent, or of an array of agents."""
    known = {name: np.asarray(value)[agents] if np.ndim(value) else value for name, value in model.known.items()}
    parameters = np.asarray(model.parameters)[agents] if np.ndim(model.parameters) == 3 else model.parameters
    return model._replace(known=known, parameters=parameters)
