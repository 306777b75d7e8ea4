"""From the [model] section to every agent's constants and prior."""

from math import prod
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, normalise
from beliefwire.agent.beliefs import FAMILIES, Belief, Family, Finite, Likelihood, build_belief
from beliefwire.coordinator import limits
from beliefwire.coordinator.network import Network
from beliefwire.coordinator.randomness import Seed
from beliefwire.coordinator.scenario import schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.values import per_agent, single, spread
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.messages import Model

_FINITE_KEYS = ("log_probabilities", "probabilities")


def family_name(options: schema.Model) -> str:
    return lower(options.family) if lower(options.family) in FAMILIES else options.family


def resolve_model(options: schema.Model, network: Network, seed: Seed, sample: Array | None) -> tuple[Model, Belief]:
    """`sample` is some of the data or of the truths: it shows a multinomial's categories and a Gaussian's scale."""
    family = family_name(options)
    if options.hypotheses is not None and options.grid is not None:
        raise InputError("model: give `hypotheses` or `grid`, not both.")
    hypotheses = grid = None
    if options.hypotheses is not None:
        limits.within(len(options.hypotheses), limits.HYPOTHESES, "model.hypotheses: their number")
        points = spread({"values": options.hypotheses}, "model.hypotheses", [""] * len(options.hypotheses), {}, seed)
        if len(np.unique(points, axis=0)) < len(points):
            raise InputError("model.hypotheses: a value is listed twice.")
        hypotheses = points.tolist()
    if options.grid is not None:
        limits.within(prod(axis.points for axis in options.grid), limits.HYPOTHESES, "model.grid: the number of points")
        if any(axis.low >= axis.high for axis in options.grid):
            raise InputError("model.grid: `low` must be below `high`.")
        grid = [[axis.low, axis.high, float(axis.points)] for axis in options.grid]
    extras = _extras(options, family, network, seed, sample, hypotheses, grid)
    model = Model(family, _constants(options, family, network, seed), extras, hypotheses, grid)
    key = "model.hypotheses" if hypotheses else "model.grid"
    if family in FAMILIES and (hypotheses or grid):
        plain = FAMILIES[family](model.known, **extras)
        count = len(hypotheses[0] if hypotheses else grid or [])
        check_parameters(
            np.empty((0, count + (family == "multinomial" and count + 1 == plain.size and not hypotheses))), plain, key
        )
    try:
        belief = build_belief(model)
    except InputError as error:
        raise InputError(f"model.family: {error}") from None
    if isinstance(belief, Finite):
        check_parameters(belief.points, belief.likelihood, key)
    return model, belief


def check_parameters(values: Array, likelihood: Likelihood, key: str) -> Array:
    if values.shape[1] != len(likelihood.parts):
        wanted = "one number" if len(likelihood.parts) == 1 else f"[{', '.join(likelihood.parts)}]"
        hint = " For one value each, write { values = [...] }." * key.endswith("truth")
        raise InputError(f"{key}: the parameter is {wanted}, but {values.shape[1]} number(s) are given.{hint}")
    if not (valid := likelihood.admits(values)).all():
        raise InputError(f"{key}: {values[valid.argmin()].squeeze().tolist()} is not {likelihood.parameter_range}.")
    return values


def _constants(options: schema.Model, family: str, network: Network, seed: Seed) -> dict[str, Any]:
    given = {name: value for name in ("sd", "mean", "trials") if (value := getattr(options, name)) is not None}
    settings = {**given, **options.known}
    if family in FAMILIES:
        defaults = FAMILIES[family].constants
        for name in [*settings, *(key for key in ("unknown", "draw") if getattr(options, key))]:
            if name not in defaults:
                raise InputError(f"model.{name} has no meaning for the family {family!r}.")
        settings = {**defaults, **settings}
    known = {}
    for name, setting in settings.items():
        if setting is None:
            raise InputError(f"model.{name}: the family {family!r} needs this.")
        values = per_agent(setting, f"model.{name}", network, seed)
        if name == "trials" and isinstance(setting, dict) and "uniform" in setting:
            values = values.round()
        valid = np.abs(values) < 1e100
        if family in FAMILIES and name != "mean":
            valid &= values > 1e-50 if name == "sd" else (values >= 1) & (values < 2**53) & (values == values.round())
        if not valid.all():
            wanted = {"sd": "above 0 (from 1e-50 to 1e100)", "trials": "a whole number, 1 or more"}.get(
                name, "a finite number"
            )
            raise InputError(f"model.{name}: {values[valid.argmin()]:g} is not {wanted}.")
        known[name] = values if len(values) > 1 else float(values[0])
    return known


def _extras(
    options: schema.Model, family: str, network: Network, seed: Seed, sample: Array | None, hypotheses: Any, grid: Any
) -> dict[str, Any]:
    """What every agent must agree on, besides the family."""
    if family not in FAMILIES:
        return {key: value for key in ("unknown", "draw") if (value := getattr(options, key))}
    prior = {
        lower(key): spread(value, f"model.prior.{key}", network.names, network.attributes, seed)
        for key, value in options.prior.items()
    }
    if family == "multinomial":
        shapes = [
            part for part in (sample, prior.get("alpha"), hypotheses) if part is not None and np.shape(part)[1] > 1
        ]
        if not shapes:
            raise InputError("observations: a multinomial needs a list as its `truth`, or several columns as `value`.")
        return {"categories": np.shape(shapes[0])[1]}
    if not family.startswith("gaussian") or family == "gaussian-precision":
        return {}
    if hypotheses or grid:
        return {"origin": float(np.median([point[0] for point in hypotheses] if hypotheses else grid[0][:2]))}
    if family == "gaussian-mean":
        return {}
    if "mean" in prior and (sample is None or prior.get("count", np.zeros(1)).max() >= 1e-6):
        return {"origin": float(np.median(prior["mean"]))}
    if sample is None:
        raise InputError("model.prior.mean: with observations on the hosts, give a rough value to measure from.")
    return {"origin": _round_number_near(sample)}


def _round_number_near(sample: Array) -> float:
    """As coarse as precision allows, since every agent is told it. `sample` holds readings or [mean, precision]."""
    centre = float(np.median(sample[:, 0]))
    sd = float(np.abs(sample[:, 1]).max() + 1e-300) ** -0.5 if sample.shape[1] > 1 else float(np.std(sample[:, 0]))
    if not 0 < sd < 1e100 or not np.isfinite(centre):
        return 0.0
    step = 10.0 ** np.ceil(np.log10(30 * sd))
    return float(step * round(centre / step))


def resolve_prior(options: schema.Model, belief: Belief, network: Network, seed: Seed) -> Array:
    """Natural parameters: a row for each agent, or one row for all."""
    family = belief.likelihood
    allowed = [*(_FINITE_KEYS if isinstance(belief, Finite) else ()), *getattr(family, "flat", ())]
    given = {}
    for name, setting in options.prior.items():
        if lower(name) not in allowed:
            raise InputError(f"model.prior: unknown key {name!r}. {suggest(name, allowed)}")
        given[lower(name)] = spread(setting, f"model.prior.{name}", network.names, network.attributes, seed)
    if not given:
        return np.zeros((1, belief.size))
    if not isinstance(family, Family) or given.keys() & _FINITE_KEYS:
        return _finite_prior(given, belief.size)
    if "mean" in given and not given.keys() & {"sd", "count"}:
        needed = "sd" if "sd" in family.flat else "count"
        raise InputError(f"model.prior: a `mean` has no effect without `{needed}`, which says how sure it is.")
    for name, values in given.items():
        if name != "sd" and not (np.abs(values) < 1e100).all():
            raise InputError(f"model.prior.{name}: it must be finite.")
    keys = {name: np.array([value]) for name, value in family.flat.items()}
    keys.update(
        {name: rows if family.width > 1 else single(rows, f"model.prior.{name}") for name, rows in given.items()}
    )
    try:
        natural = family.natural(keys).reshape(-1, family.size)
    except ValueError as error:
        raise InputError(f"model.prior: {error}.") from None
    if not isinstance(belief, Finite):
        return natural
    if (natural[:, np.isneginf(family.basis(belief.points)).any(axis=0)] < 0).any():
        raise InputError("model.prior: its density is infinite at one of the points. Move that point inside the range.")
    return belief.lift(natural)


def _finite_prior(given: dict[str, Array], size: int) -> Array:
    if len(given) > 1:
        raise InputError(f"model.prior: give only one of {', '.join(given)}.")
    ((name, values),) = given.items()
    if values.shape[1] != size:
        raise InputError(f"model.prior.{name}: there are {values.shape[1]} values for {size:,} hypotheses.")
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(values) if name == "probabilities" else values
    if not (logs < np.inf).all() or not np.isfinite(logs).any(axis=1).all():
        raise InputError(f"model.prior.{name}: probabilities must be finite, 0 or more, and not all 0.")
    return normalise(logs)


def model_of(model: Model, agents: Any) -> Model:
    """The model with only the constants of one agent, or of an array of agents."""
    return model._replace(known={name: np.asarray(v)[agents] if np.ndim(v) else v for name, v in model.known.items()})


def model_for_agents(model: Model, agents: Any) -> Model:
    """The same, fit to send: with plain numbers, and without the means to draw observations."""
    known = {name: np.asarray(values).tolist() for name, values in model_of(model, agents).known.items()}
    return model._replace(known=known, options={key: value for key, value in model.options.items() if key != "draw"})
