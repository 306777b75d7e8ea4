"""From the [model] section to every agent's constants and prior."""

from math import prod
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, columns, normalise
from beliefwire.agent.beliefs import (
    FAMILIES,
    Belief,
    Family,
    Finite,
    Likelihood,
    build_belief,
    model_of,
    parameter_points,
)
from beliefwire.agent.beliefs.family import LARGEST_VALUE, Constant, Hints, positive
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.values import per_agent, single, spread
from beliefwire.coordinator.plan.memory import check_beliefs_fit
from beliefwire.coordinator.scenario import limits, schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.observations import Observations
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.messages import Model

_FINITE_KEYS = ("log_probabilities", "probabilities")


def family_name(options: schema.Model) -> str:
    return lower(options.family) if lower(options.family) in FAMILIES else options.family


def resolve_model(
    options: schema.Model, network: Network, seed: Seed, sample: Array | None, levels: Array
) -> tuple[Model, Belief]:
    """`sample` is some of the data or of the truths: it shows a multinomial's categories and a Gaussian's scale.

    `levels` has a row for each mean that an agent's readings take, with their standard deviation.
    """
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
    size = len(hypotheses) if hypotheses else prod(int(axis[2]) for axis in grid) if grid else None
    check_beliefs_fit(network.size, size or (1 if sample is None else sample.shape[1]), bool(options.draw))
    known = _constants(options, family, network, seed)
    shared = {key: value for key in ("unknown", "draw") if (value := getattr(options, key))}
    if family in FAMILIES:
        if shared:
            raise InputError(f"model.{next(iter(shared))} has no meaning for the family {family!r}.")
        hints = Hints(sample, _prior_keys(options, network, seed), hypotheses, grid, known, levels)
        shared = FAMILIES[family].shared_options(hints)
    model = Model(family, known, shared, hypotheses, grid)
    key = "model.hypotheses" if hypotheses else "model.grid"
    if family in FAMILIES and (listed := parameter_points(model)) is not None:
        check_parameters(listed, FAMILIES[family](model.known, **shared), key)
    try:
        belief = build_belief(model)
    except InputError as error:
        raise InputError(f"model.family: {error}") from None
    if isinstance(belief, Finite):
        check_parameters(belief.points, belief.likelihood, key)
    return model, belief


def levels_of_truths(options: Observations, network: Network, seed: Seed) -> Array:
    """Where Gaussian readings would lie under each truth of the run. Without a precision, their spread is NaN."""
    settings = {f"observations.changes.{number}.truth": change.truth for number, change in enumerate(options.changes)}
    levels = [np.empty((0, 2))]
    for key, setting in {"observations.truth": options.truth, **settings}.items():
        if setting is not None:
            rows = spread(setting, key, network.names, network.attributes, seed)
            levels.append(columns(rows[:, 0], positive(rows[:, 1]) ** -0.5 if rows.shape[1] > 1 else np.nan))
    return np.vstack(levels)


def check_parameters(values: Array, likelihood: Likelihood, key: str) -> Array:
    if values.shape[1] != len(likelihood.parts):
        wanted = "one number" if len(likelihood.parts) == 1 else f"[{', '.join(likelihood.parts)}]"
        hint = " For one value each, write { values = [...] }." * key.endswith("truth")
        raise InputError(f"{key}: the parameter is {wanted}, but {values.shape[1]} number(s) are given.{hint}")
    if not (valid := likelihood.admits(values)).all():
        raise InputError(f"{key}: {values[valid.argmin()].squeeze().tolist()} is not {likelihood.parameter_range}.")
    return values


def _constants(options: schema.Model, family: str, network: Network, seed: Seed) -> dict[str, Any]:
    built_in = {name for kind in FAMILIES.values() for name in kind.constants}
    settings = {lower(name): setting for name, setting in (options.model_extra or {}).items()}
    for name in settings.keys() - built_in:
        raise InputError(f"model: unknown key {name!r}. {suggest(name, [*schema.Model.model_fields, *built_in])}")
    settings |= options.known
    declared = (
        FAMILIES[family].constants
        if family in FAMILIES
        else {name: Constant(None, "", is_whole=name == "trials") for name in settings}
    )
    for name in settings.keys() - declared:
        raise InputError(f"model.{name} has no meaning for the family {family!r}.")
    known = {}
    for name, constant in declared.items():
        if (setting := settings.get(name, constant.default)) is None:
            raise InputError(f"model.{name}: the family {family!r} needs this.")
        values = per_agent(setting, f"model.{name}", network, seed)
        if constant.is_whole and isinstance(setting, dict) and "uniform" in setting:
            values = values.round()
        if not (valid := (np.abs(values) < LARGEST_VALUE) & constant.accepts(values)).all():
            raise InputError(f"model.{name}: {values[valid.argmin()]:g} is not {constant.wanted}.")
        known[name] = values if len(values) > 1 else float(values[0])
    return known


def _prior_keys(options: schema.Model, network: Network, seed: Seed) -> dict[str, Array]:
    return {
        lower(name): spread(setting, f"model.prior.{name}", network.names, network.attributes, seed)
        for name, setting in options.prior.items()
    }


def resolve_prior(options: schema.Model, belief: Belief, network: Network, seed: Seed) -> Array:
    """Natural parameters: a row for each agent, or one row for all."""
    family = belief.likelihood
    allowed = [*(_FINITE_KEYS if isinstance(belief, Finite) else ()), *getattr(family, "flat", ())]
    given = _prior_keys(options, network, seed)
    for name in given:
        if name not in allowed:
            raise InputError(f"model.prior: unknown key {name!r}. {suggest(name, allowed)}")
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


def model_for_agents(model: Model, agents: Any) -> Model:
    """The same, fit to send: with plain numbers, and without the means to draw observations."""
    known = {name: np.asarray(values).tolist() for name, values in model_of(model, agents).known.items()}
    return model._replace(known=known, options={key: value for key, value in model.options.items() if key != "draw"})
