"""From the [model] section to every agent's constants and prior."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, columns, normalise
from beliefwire.agent.beliefs import (
    BUILT_IN,
    FAMILIES,
    LOG_LIKELIHOODS,
    VECTOR_FAMILIES,
    Belief,
    Family,
    Finite,
    GaussianBelief,
    Likelihood,
    Named,
    build_belief,
    model_of,
    parameter_points,
)
from beliefwire.agent.beliefs.family import LARGEST_VALUE, Constant, Hints, positive
from beliefwire.agent.beliefs.linear import padded
from beliefwire.agent.beliefs.named import centres
from beliefwire.agent.beliefs.quadratic import packed_size
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.parameter_table import ParameterTable
from beliefwire.coordinator.inputs.values import as_rows, per_agent, single, spread
from beliefwire.coordinator.plan.memory import check_beliefs_fit
from beliefwire.coordinator.plan.model.hypotheses import (
    by_hypothesis,
    hypothesis_names,
    numbers_of_names,
    own_parameters,
    symbols_of,
)
from beliefwire.coordinator.plan.model.motion import linear_motion, transitions
from beliefwire.coordinator.plan.model.vectors import VectorResolver, gaussian_prior, is_vector
from beliefwire.coordinator.scenario import limits, schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.observations import Observations, TruthFile
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.coordinator.sources.source import Supplier
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.messages import Model

_FINITE_KEYS = ("log_probabilities", "probabilities")


def family_name(options: schema.Model) -> str:
    """A Gaussian mean that moves is a vector of one part."""
    if (
        lower(options.family) == "gaussian-mean"
        and options.motion
        and not (options.hypotheses or options.grid or options.parameters is not None)
    ):
        return "gaussian-vector"
    return lower(options.family) if lower(options.family) in BUILT_IN else options.family


def resolve_model(
    options: schema.Model,
    network: Network,
    seed: Seed,
    supplier: Supplier,
    table: ParameterTable | None,
    is_exact: bool,
) -> tuple[Model, Belief]:
    family = family_name(options)
    names, symbols = hypothesis_names(options, family, table), symbols_of(options, family, table)
    if (names or options.hypotheses) and options.grid is not None:
        raise InputError("model: give `hypotheses` or `grid`, not both.")
    hypotheses = grid = points = parameters = None
    if listed := names or options.hypotheses:
        limits.within(len(listed), limits.HYPOTHESES, "model.hypotheses: their number")
        points = as_rows(list(range(len(names))) if names else listed, "model.hypotheses")
        if len(np.unique(points, axis=0)) < len(points):
            raise InputError("model.hypotheses: a value is listed twice.")
        hypotheses = points.tolist()
    if options.grid is not None:
        limits.within(prod(axis.points for axis in options.grid), limits.HYPOTHESES, "model.grid: the number of points")
        if any(axis.low >= axis.high for axis in options.grid):
            raise InputError("model.grid: `low` must be below `high`.")
        grid = [[axis.low, axis.high, float(axis.points)] for axis in options.grid]
    size = len(hypotheses) if hypotheses else prod(int(axis[2]) for axis in grid) if grid else None
    truths, levels = (None, np.empty((0, 2))) if names else _truths(supplier.options, network, seed)
    # A sample of the data or of the truths shows a multinomial's categories and a Gaussian's scale.
    sample = truths if supplier.sample is None else supplier.sample
    check_beliefs_fit(network.size, size or (1 if sample is None else sample.shape[1]), bool(options.draw))
    has_vector = is_vector(options, family, supplier.options, size is not None)
    known = {} if family in VECTOR_FAMILIES else _constants(options, family, network, seed)
    shared = {key: value for key in ("unknown", "draw") if (value := getattr(options, key))}
    if shared and family in BUILT_IN:
        raise InputError(f"model.{next(iter(shared))} has no meaning for the family {family!r}.")
    if names and family != LOG_LIKELIHOODS:
        parameters = own_parameters(options.parameters, names, table, network, seed)
    if family in FAMILIES:
        if parameters is not None:
            points = parameters - centres(FAMILIES[family], parameters)[..., None, :]
            sample, points = None, np.unique(points.reshape(-1, points.shape[-1]), axis=0)
        levels = levels if supplier.levels is None else supplier.levels
        hints = Hints(
            sample, _prior_keys(options, names, network, seed), points, grid, known, levels, symbols, bool(names)
        )
        shared = FAMILIES[family].shared_options(hints)
    model = Model(family, known, shared, hypotheses, grid, names, parameters)
    if has_vector:
        model = _with_vector(model, options, network, seed, supplier, truths, is_exact)
    if options.motion:
        model = model._replace(motion=_motion(options.motion, model, size, supplier))
    if family in FAMILIES:  # Its belief cannot even be built on points that it does not admit.
        _check_points(model, FAMILIES[family](model.known, **shared), network)
    try:
        belief = build_belief(model)
    except InputError as error:
        raise InputError(f"model.family: {error}") from None
    _check_points(model, belief.likelihood.own if isinstance(belief.likelihood, Named) else belief.likelihood, network)
    return model, belief


def _with_vector(
    model: Model,
    options: schema.Model,
    network: Network,
    seed: Seed,
    supplier: Supplier,
    truths: Array | None,
    is_exact: bool,
) -> Model:
    points = parameter_points(model) if model.parameters is None else model.parameters
    length = next((values.shape[-1] for values in (points, truths) if values is not None), 0)
    still = options if points is None else options.model_copy(update={"motion": None, "prior": {}})
    resolver = VectorResolver(still, model.family, supplier.options, network, seed, length)
    layout = resolver.layout(supplier.sample if supplier.rounds else None, truths, has_points=points is not None)
    shared = {} if points is not None else resolver.mixture_options(is_exact)
    size = packed_size(len(layout["parts"])) * shared.get("components", 1)
    check_beliefs_fit(network.size, size, is_sampled=False)
    return model._replace(known=model.known | resolver.known, options=model.options | shared, layout=layout)


def _motion(motion: schema.Motion, model: Model, hypotheses: int | None, supplier: Supplier) -> list[Any]:
    if hypotheses:
        return transitions(motion, hypotheses)
    if not model.layout:
        raise InputError(f"model.motion: {model.family} can move only over model.hypotheses or a model.grid.")
    return linear_motion(motion, len(model.layout["parts"]), supplier.timeline)


def _check_points(model: Model, likelihood: Likelihood, network: Network) -> None:
    if model.names and (own := model.parameters) is not None:
        first = int(likelihood.admits(own).argmin()) if own.shape[-1] == len(likelihood.parts) else 0
        agent, hypothesis = divmod(first, len(model.names))
        whose = f"agent {network.names[agent]!r} " * (own.ndim == 3)
        key = f"model.parameters ({whose}under {model.names[hypothesis]!r})"
        check_parameters(
            own.reshape(-1, own.shape[-1])[[first]],
            likelihood,
            key,
            may_differ=own.ndim == 2 and len(own) == network.size,
        )
    elif (points := parameter_points(model)) is not None:
        check_parameters(points, likelihood, "model.hypotheses" if model.hypotheses else "model.grid")


class Points(NamedTuple):
    """Reads the settings that stand for a value of theta, such as a truth or a liar's claim."""

    model: Model
    likelihood: Likelihood
    network: Network
    seed: Seed

    def read(self, setting: Any, key: str, may_be_unlisted: bool = True) -> Array:
        """A row for each agent, or one for all. With named hypotheses, it holds a hypothesis's number."""
        names, likelihood, network = self.model.names, self.likelihood, self.network
        if names and (numbers := numbers_of_names(setting, key, names, network, self.seed)) is not None:
            return numbers
        if names and not (may_be_unlisted and isinstance(likelihood, Named)):
            raise InputError(f"{key}: give the name of a hypothesis. {suggest('', names)}")
        values = spread(setting, key, network.names, network.attributes, self.seed)
        own = likelihood.own if isinstance(likelihood, Named) else likelihood
        if own.parts[-1].endswith("_velocity") and 2 * values.shape[1] == len(own.parts):
            values = padded(values, len(own.parts))
        check_parameters(values, own, key, may_differ=key.endswith("truth"))
        return np.full((1, 1), float(likelihood.add_source(values))) if isinstance(likelihood, Named) else values


def _truths(options: Observations, network: Network, seed: Seed) -> tuple[Array | None, Array]:
    """The first truth, and where Gaussian readings would lie under each. Without a precision, their spread is NaN."""
    settings = {f"observations.changes.{number}.truth": change.truth for number, change in enumerate(options.changes)}
    if options.truth is None or isinstance(options.truth, TruthFile):
        return None, np.empty((0, 2))
    settings = {"observations.truth": options.truth, **settings}
    truths = [spread(setting, key, network.names, network.attributes, seed) for key, setting in settings.items()]
    levels = [columns(rows[:, 0], positive(rows[:, 1]) ** -0.5 if rows.shape[1] > 1 else np.nan) for rows in truths]
    return truths[0], np.vstack(levels)


def check_parameters(values: Array, likelihood: Likelihood, key: str, may_differ: bool = False) -> None:
    if values.shape[1] != len(likelihood.parts):
        wanted = "one number" if len(likelihood.parts) == 1 else f"[{', '.join(likelihood.parts)}]"
        hint = " For one value each, write { values = [...] }." * may_differ
        raise InputError(f"{key}: the parameter is {wanted}, but {values.shape[1]} number(s) are given.{hint}")
    if not (valid := likelihood.admits(values)).all():
        raise InputError(f"{key}: {values[valid.argmin()].squeeze().tolist()} is not {likelihood.parameter_range}.")


def _constants(options: schema.Model, family: str, network: Network, seed: Seed) -> dict[str, Any]:
    built_in = {name for kind in FAMILIES.values() for name in kind.constants}
    settings = {lower(name): setting for name, setting in (options.model_extra or {}).items()}
    for name in settings.keys() - built_in:
        raise InputError(f"model: unknown key {name!r}. {suggest(name, [*schema.Model.model_fields, *built_in])}")
    settings |= options.known
    declared = (
        FAMILIES[family].constants
        if family in FAMILIES
        else {}
        if family == LOG_LIKELIHOODS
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


def _prior_keys(options: schema.Model, names: list[str] | None, network: Network, seed: Seed) -> dict[str, Array]:
    found = {}
    for name, setting in options.prior.items():
        key = f"model.prior.{name}"
        if names and lower(name) in _FINITE_KEYS:
            rows = by_hypothesis(setting, key, names, network, seed)
            found[lower(name)] = rows.reshape(len(rows), -1)
        else:
            found[lower(name)] = spread(setting, key, network.names, network.attributes, seed)
    return found


def resolve_prior(options: schema.Model, model: Model, belief: Belief, network: Network, seed: Seed) -> Array:
    """Natural parameters: a row for each agent, or one row for all."""
    if isinstance(belief, GaussianBelief):
        return gaussian_prior(options, belief, network, seed)
    family = belief.likelihood
    allowed = [*(_FINITE_KEYS if isinstance(belief, Finite) else ()), *getattr(family, "flat", ())]
    given = _prior_keys(options, model.names, network, seed)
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
    lists = {name for name, values in family.keys(np.zeros((1, family.size))).items() if values.ndim > 1}
    keys |= {name: rows if name in lists else single(rows, f"model.prior.{name}") for name, rows in given.items()}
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
    own = model_of(model, agents)
    return own._replace(
        known={name: np.asarray(values).tolist() for name, values in own.known.items()},
        options={key: value for key, value in model.options.items() if key != "draw"},
        parameters=np.asarray(own.parameters).tolist(),
    )
