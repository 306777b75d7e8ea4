"""The model of a family whose parameter is a vector, or whose readings have several columns."""

import keyword
import re
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import VECTOR_FAMILIES, GaussianBelief, is_users_family
from beliefwire.agent.beliefs.family import LARGEST_VALUE
from beliefwire.agent.beliefs.linear import Regression, padded
from beliefwire.agent.beliefs.vector import DESIGN
from beliefwire.coordinator.inputs.names import fold
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.values import spread
from beliefwire.coordinator.plan.model import coordinates
from beliefwire.coordinator.plan.model.motion import is_covariance, square_matrix, state_parts
from beliefwire.coordinator.scenario import limits, schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.observations import Drawn, Observations
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.protocol.errors import InputError, suggest

WITH_COEFFICIENTS = ("regression", "logistic")
KEYS = {  # of [model], with the families that have a use for each; None stands for a user's likelihood
    "intercept": WITH_COEFFICIENTS,
    "position": ("range",),
    "origin": (*WITH_COEFFICIENTS, "gaussian-vector"),
    "components": ("logistic", "range", None),
}
CONSTANTS = {"gaussian-vector": {"sd"}, "regression": {"sd", "noise_sd"}, "logistic": set(), "range": {"sd"}}
RANGE_COMPONENTS = 8  # Ranges often leave a mirror image, which one Gaussian would miss.
PRIOR_KEYS = ("mean", "sd", "covariance")


def is_vector(options: schema.Model, family: str, observations: Observations, has_points: bool) -> bool:
    """It refuses the keys that only another family has a use for."""
    is_users = is_users_family(family)
    values, covariates = observations.columns_of_reading
    is_wide = len(values) > 1 or covariates if has_points else "mean" in map(lower, options.prior)
    found = family in VECTOR_FAMILIES or bool(is_users and is_wide)
    idle = [
        f"model.{key}"
        for key, users in KEYS.items()
        if getattr(options, key) is not None and (None if is_users else family) not in users
    ]
    unused = ["covariates", *DESIGN] * (family == "gaussian-vector" or not (found or is_users))
    unused += ["value"] * (isinstance(observations, Drawn) and not (found or is_users))
    idle += [f"observations.{key}" for key in unused if getattr(observations, key, None) is not None]
    if idle:
        raise InputError(f"{idle[0]} has no meaning for the family {family!r}.")
    if has_points and (options.components or options.origin):
        raise InputError(
            f"model.{'components' if options.components else 'origin'} has no meaning with hypotheses or a grid."
        )
    return found


class VectorResolver:
    def __init__(
        self, options: schema.Model, family: str, observations: Observations, network: Network, seed: Seed, length: int
    ) -> None:
        """`length` is that of a value of the parameter that the scenario gives, such as its truth, or 0."""
        self._options, self._family, self._network, self._seed = options, family, network, seed
        self._intercept = family in WITH_COEFFICIENTS and options.intercept is not False
        self._prior = {
            lower(name): self._rows(value, f"model.prior.{name}")
            for name, value in options.prior.items()
            if lower(name) == "mean"
        }
        self._values, self._covariates = observations.columns_of_reading
        self._is_drawn = isinstance(observations, Drawn)
        self.known: dict[str, Any] = {}
        length = length or (self._prior["mean"].shape[1] if self._prior else 0)
        if options.motion and options.motion.kind == "constant-velocity":
            length = (length + 1) // 2
        self._measured = self._measured_parts(length)
        limits.within(len(self._measured), limits.PARTS, "model: the number of the parameter's parts")
        self._parts = state_parts(options.motion, self._measured)
        if len({*map(fold, self._parts)}) < len(self._parts):
            raise InputError(f"model: two of the parameter's parts have one name ({', '.join(self._parts[:8])}).")
        if family in CONSTANTS:
            self._take_constants()
        for key, default in zip(DESIGN, (0.0, 1.0), strict=True):
            if self._is_drawn and self._covariates:
                setting = getattr(observations, key)
                self._take(key, default if setting is None else setting, f"observations.{key}", len(self._covariates))
            elif getattr(observations, key, None) is not None:
                raise InputError(f"observations.{key}: there are no covariates. Name them in observations.covariates.")

    def layout(self, readings: Array | None, truths: Array | None, has_points: bool) -> dict[str, Any]:
        """The keywords of the family's constructor. `readings` is a sample of the data, if there is any."""
        count, family = len(self._measured), self._family
        layout: dict[str, Any] = {"parts": self._parts, "measured": count, "covariates": self._covariates}
        layout["values"] = count if family == "gaussian-vector" else len(self._values) or 1
        if readings is not None and readings.shape[1] != layout["values"] + len(self._covariates):
            raise InputError(f"observations.value: the family takes {layout['values']} column(s).")
        layout |= {"intercept": self._intercept} if family in WITH_COEFFICIENTS else {}
        if self._noise_is_unknown:
            if has_points or self._options.motion:
                raise InputError('model.sd: "unknown" goes with neither hypotheses, a grid nor motion. Give the `sd`.')
            layout["has_prior"] = bool(self._options.prior)
        if has_points:
            return layout
        if readings is not None:
            readings = readings[(np.abs(readings) < LARGEST_VALUE).all(axis=1) | (family == "gaussian-vector")]
        if family in WITH_COEFFICIENTS:
            return self._with_coefficients(layout, readings if readings is not None and len(readings) else None, truths)
        return layout | {"origin": padded(self._origin(readings, truths), len(self._parts)).tolist()}

    def mixture_options(self, is_exact: bool) -> dict[str, Any]:
        """Under averaging, components that start far from a mode settle slowly, and have wrong weights until then."""
        options, family = self._options, self._family
        if family in ("gaussian-vector", "regression"):
            return {}
        if options.motion and (options.components or 1) > 1:
            raise InputError(
                "model.components: with motion every component is expanded at one prediction, so all would be alike."
            )
        widths = np.ones(len(self._parts))
        if family != "logistic":
            sds = np.sqrt(
                np.linalg.pinv(prior_moments(options, self._parts, self._network, self._seed)[1])
                .diagonal(0, 1, 2)
                .max(axis=0)
            )
            extent = np.ptp(self._positions, axis=0).max() if "position.0" in self.known else 0.0
            widths = np.where((widths := np.maximum(sds, extent)) > 0, widths, 1.0)
        default = RANGE_COMPONENTS if family == "range" and is_exact and not options.motion else 1
        return {"components": options.components or default, "spread": widths.tolist()}

    def _measured_parts(self, length: int) -> list[str]:
        family, values, covariates, unknown = self._family, self._values, self._covariates, self._options.unknown
        if family in (*WITH_COEFFICIENTS, "range") and len(values) > 1:
            raise InputError(f"observations.value: {family} takes one column. List others in observations.covariates.")
        if family == "gaussian-vector":
            return values or _numbered("x", length if self._is_drawn else 1)
        if family in WITH_COEFFICIENTS:
            if not covariates and self._is_drawn:
                covariates += _numbered("x", length - self._intercept) * (length > self._intercept)
            if not (covariates or self._intercept):
                raise InputError(f"observations.covariates: without an intercept, {family} needs some.")
            return ["intercept"] * self._intercept + covariates
        if family == "range":
            count = len(covariates) or self._take_position()
            if covariates and self._options.position is not None:
                raise InputError("model.position has no meaning where covariates say where the sensor is.")
            return list("xyz"[:count]) if count <= 3 else _numbered("x", count)
        for name in (re.sub(r"\W", "_", name) for name in covariates):
            if not name.isidentifier() or keyword.iskeyword(name) or name in self._options.known:
                raise InputError(f"observations.covariates: your function cannot get {name!r} as a keyword of its own.")
        return unknown or [f"theta{part}" for part in range(length)]

    def _take_position(self) -> int:
        axes = [name for axis in "xyz" for name in self._network.attributes if fold(name) == axis]
        if (setting := self._options.position) is None and len(axes) < 2:
            raise InputError('model.position: say where each sensor is, as in { attribute = ["east", "north"] }.')
        return self._take("position", {"attribute": axes} if setting is None else setting, "model.position")

    @property
    def _positions(self) -> Array:
        return self._constant("position")

    @property
    def _noise_is_unknown(self) -> bool:
        return self._family == "regression" and lower(self._settings.get("sd")) == "unknown"

    @property
    def _settings(self) -> dict[str, Any]:
        return {lower(name): value for name, value in (self._options.model_extra or {}).items()} | self._options.known

    def _take_constants(self) -> None:
        names = CONSTANTS[self._family] & {"noise_sd" if self._noise_is_unknown and self._is_drawn else "", "sd"}
        for name in self._settings.keys() - names:
            hint = suggest(name, [*schema.Model.model_fields, *names])
            raise InputError(f"model.{name} has no meaning for the family {self._family!r}. {hint}")
        for name in names - ({"sd"} if self._noise_is_unknown else set()):
            has_parts = self._family == "gaussian-vector"
            self._take(name, self._settings.get(name, 1.0), f"model.{name}", len(self._measured) if has_parts else 1)
            if not (self._constant(name) > 1e-50).all() or (
                self._is_drawn and not has_parts and np.isinf(self._constant(name)).any()
            ):
                raise InputError(f"model.{name}: it must be above 0{', and finite' * (not has_parts)}.")

    def _take(self, name: str, setting: Any, key: str, count: int = 0) -> int:
        """Keep a constant that has `count` parts, or any number of them. Returns how many."""
        rows = self._rows(setting, key)
        if count and rows.shape[1] not in (1, count):
            wanted = "one number" + f", or a list of {count}" * (count > 1)
            raise InputError(f"{key}: expected {wanted}. For one each, write {{ values = [...] }}.")
        if name != "sd" and not (np.abs(rows) < LARGEST_VALUE).all():
            raise InputError(f"{key}: every number must be below 1e100 in size.")
        for part, values in enumerate(rows.T):
            self.known[f"{name}.{part}"] = values if len(values) > 1 else float(values[0])
        return rows.shape[1]

    def _constant(self, name: str) -> Array:
        parts = [np.atleast_1d(values) for key, values in self.known.items() if key.startswith(f"{name}.")]
        return np.column_stack(parts)

    def _rows(self, setting: Any, key: str) -> Array:
        return spread(setting, key, self._network.names, self._network.attributes, self._seed)

    def _given_origin(self, count: int) -> Array:
        if len(origin := self._options.origin or [0.0] * count) != count:
            raise InputError(f"model.origin: expected {count} number(s).")
        return np.array(origin)

    def _origin(self, readings: Array | None, truths: Array | None) -> Array:
        """Expansions start from it."""
        count = len(self._measured)
        if self._family == "gaussian-vector" and self._options.origin:
            return self._given_origin(count)
        if self._family == "gaussian-vector" and (sample := truths if readings is None else readings) is not None:
            middle = np.ma.median(np.ma.masked_invalid(padded(sample[:, :count], count)), axis=0).filled(0.0)
            return coordinates.coarse(middle, self._constant("sd").min(axis=0))
        if self._prior:
            return _with_parts(self._prior["mean"], self._parts, 0.0, "model.prior.mean").mean(axis=0)[:count]
        if self._family == "range" and self._covariates:
            raise InputError("model.prior: with sensors that move, give a rough `mean` and `sd` to start from.")
        return self._positions.mean(axis=0) if self._family == "range" else np.zeros(count)

    def _with_coefficients(
        self, layout: dict[str, Any], readings: Array | None, truths: Array | None
    ) -> dict[str, Any]:
        count = len(self._covariates)
        if self._options.origin or (readings is None and not self._is_drawn):
            if self._options.origin and not self._intercept:
                raise InputError("model.origin: covariates can be measured from it only beside an intercept.")
            return layout | {"centre": self._given_origin(count).tolist()}
        if readings is not None:
            covariates = readings[:, 1:]
        else:
            rng = np.random.default_rng(0)
            agents, covariates = rng.integers(self._network.size, size=200 + 20 * count), np.zeros((1, 0))
            if count:
                mean, sd = (rows[agents % len(rows)] for rows in map(self._constant, DESIGN))
                covariates = mean + sd * rng.standard_normal((len(agents), count))
        layout |= coordinates.for_covariates(covariates, self._intercept)
        if self._noise_is_unknown:
            family = Regression({}, **{key: value for key, value in layout.items() if key != "has_prior"})
            if readings is not None:
                layout["origin"] = coordinates.near_the_fit(family.design(readings), readings[:, 0]).tolist()
            elif truths is not None and truths.shape[1] == len(self._parts):
                fit = np.linalg.solve(family.axes, truths[0])
                layout["origin"] = coordinates.coarse(fit, self._constant("noise_sd").max()).tolist()
        return layout


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)] if count > 1 else [stem]


def _with_parts(rows: Array, parts: list[str], rest: float, key: str) -> Array:
    """One number stands for every part. Velocities may be left out."""
    if 2 * rows.shape[1] == len(parts) > 2 - key.endswith("mean") and parts[-1].endswith("_velocity"):
        return np.hstack([rows, np.full(rows.shape, rest)])
    if rows.shape[1] not in (1, len(parts)):
        raise InputError(
            f"{key}: there are {rows.shape[1]} numbers for the {len(parts)} parts [{', '.join(parts[:8])}]."
        )
    return np.broadcast_to(rows, (len(rows), len(parts)))


def prior_moments(options: schema.Model, parts: list[str], network: Network, seed: Seed) -> tuple[Array, Array]:
    """The mean and the inverse of the covariance, each for every agent or for all."""
    given, count = {lower(name): value for name, value in options.prior.items()}, len(parts)
    for name in given.keys() - PRIOR_KEYS:
        raise InputError(f"model.prior: unknown key {name!r}. {suggest(name, PRIOR_KEYS)}")
    if given and ("sd" in given) == ("covariance" in given):
        raise InputError("model.prior: give either `sd` or `covariance`, which says how sure it is.")

    def rows(name: str, default: float) -> Array:
        found = spread(given.get(name, default), f"model.prior.{name}", network.names, network.attributes, seed)
        return _with_parts(found, parts, default, f"model.prior.{name}")

    if not (np.abs(mean := rows("mean", 0.0)) < LARGEST_VALUE).all():
        raise InputError("model.prior.mean: it must be finite.")
    if "covariance" not in given:
        if not ((sd := rows("sd", np.inf)) > 1e-50).all():
            raise InputError("model.prior.sd: it must be above 0.")
        return mean, sd[..., None] ** -2 * np.eye(count)
    covariance = square_matrix(given["covariance"], "model.prior.covariance", count)
    if not is_covariance(covariance, may_be_singular=False):
        raise InputError("model.prior.covariance: it must be symmetric and positive definite.")
    return mean, np.linalg.inv(covariance)[None].astype(float)


def gaussian_prior(options: schema.Model, belief: GaussianBelief, network: Network, seed: Seed) -> Array:
    return belief.natural(*prior_moments(options, list(belief.likelihood.parts), network, seed))
