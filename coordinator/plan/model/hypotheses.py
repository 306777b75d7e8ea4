"""Named hypotheses: their names, each agent's parameter under each, and the settings that speak of them by name."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import FAMILIES, LOG_LIKELIHOODS
from beliefwire.agent.beliefs.family import LARGEST_VALUE
from beliefwire.agent.beliefs.from_scipy import SCIPY_PREFIX
from beliefwire.coordinator.inputs.names import Matcher, fold, look_up
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.parameter_table import KEY, ParameterTable
from beliefwire.coordinator.inputs.values import as_text, is_by_owner, spread
from beliefwire.coordinator.scenario import schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.observations import Observations, Table
from beliefwire.coordinator.scenario.parameters import ParameterFile
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.protocol.errors import InputError, some, suggest


class _NoNames(Exception):
    """A setting turns out to hold parameters."""


def hypothesis_names(options: schema.Model, family: str, table: ParameterTable | None) -> list[str] | None:
    """None if the hypotheses are values of a parameter that all agents share, or if there are none."""
    listed = table.hypotheses if table else options.hypotheses
    if family == LOG_LIKELIHOODS and options.parameters is not None:
        raise InputError(f"{KEY} has no meaning for the family {family!r}.")
    if family != LOG_LIKELIHOODS and options.parameters is None:
        if words := [name for name in listed or () if isinstance(name, str) and not _is_number(name)]:
            raise InputError(f"{KEY}: give the parameter under {words[0]!r} and each of the other hypotheses.")
        return None
    if not listed or not all(isinstance(name, str | int | float) for name in listed):
        raise InputError('model.hypotheses: give a name for each, as in ["sun", "rain"].')
    return _distinct([as_text(name).strip() for name in listed], "model.hypotheses")


def symbols_of(options: schema.Model, family: str, table: ParameterTable | None) -> list[str] | None:
    if family != "categorical":
        if options.symbols:
            raise InputError(f"model.symbols has no meaning for the family {family!r}.")
        return None
    symbols = options.symbols or (table.symbols if table else None)
    return symbols and _distinct([symbol.strip() for symbol in symbols], "model.symbols")


def _distinct(names: list[str], key: str) -> list[str]:
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1 or "" in names:
        raise InputError(f"{key}: {f'{name!r} is listed twice' if uses > 1 else 'a name is empty'}.")
    return names


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return bool(np.isfinite(float(text)))
    return False


def read_parameter_table(options: schema.Model, family: str) -> ParameterTable | None:
    if not isinstance(options.parameters, ParameterFile):
        return None
    from beliefwire.coordinator.inputs.tables.parameters import read_parameters  # It brings in pandas.

    names = options.hypotheses and hypothesis_names(options, family, None)
    usual = ["loc"] if family.startswith(SCIPY_PREFIX) else getattr(FAMILIES.get(family), "parts", None)
    parts = symbols_of(options, family, None) or options.unknown or usual
    return read_parameters(options.parameters, names or None, parts)


def with_columns_for(options: Observations, family: str, names: list[str] | None) -> Observations:
    """Log-likelihoods are in the columns that have the hypotheses' names, unless `value` lists others."""
    if family != LOG_LIKELIHOODS or not isinstance(options, Table) or not names:
        return options
    if options.layout != "long":
        raise InputError(f'observations.layout: {family} have a column for each hypothesis, so it must be "long".')
    has_others = options.value and {fold(c) if isinstance(c, str) else c for c in options.value} != {*map(fold, names)}
    return options if has_others else options.model_copy(update={"value": names})


def own_parameters(setting: Any, names: list[str], table: ParameterTable | None, network: Network, seed: Seed) -> Array:
    """By hypothesis and part, after an axis for the agents if they differ."""
    if table:
        values = _in_graph_order(table, network, ignores_strangers=setting.unmatched == "ignore")
    else:
        values = by_hypothesis(setting, KEY, names, network, seed)
    if not (np.abs(values) < LARGEST_VALUE).all():
        raise InputError(f"{KEY}: every number must be below 1e100 in size.")
    return values[0] if (values == values[0]).all() else values


def _in_graph_order(table: ParameterTable, network: Network, ignores_strangers: bool) -> Array:
    agents = table.agents
    if agents is None and len(table.values) == 1:
        return table.values
    if agents is None:  # The order in which a graph file lists its agents decides nothing.
        first, everyone = int("0" not in (*network.names, *network.left_out)), {*network.names, *network.left_out}
        agents = [str(number) for number in range(first, first + len(table.values))]
        if not set(network.names) <= set(agents) <= everyone:
            raise InputError(
                f"{table.origin} has {len(agents):,} rows without names, which do not number the {network.size:,} "
                f"agents ({some(network.names, 3)}). Add a column of names, or say which it is in {KEY}.agent."
            )
    graph, rows = Matcher([*network.names, *network.left_out]), np.full(network.size + len(network.left_out), -1)
    for row, name in enumerate(agents):
        if (agent := graph.find(name)) is not None:
            if rows[agent] >= 0:
                raise InputError(f"{table.origin}: {agents[rows[agent]]!r} and {name!r} are the same agent.")
            rows[agent] = row
        elif not ignores_strangers:
            hint = suggest(name, network.names[:100_000])
            raise InputError(
                f'{table.origin}: {name!r} is not in the graph. {hint} To skip it, set {KEY}.unmatched = "ignore".'
            )
    if (lacking := np.flatnonzero(rows[: network.size] < 0)).size:
        raise InputError(f"{table.origin} has no parameters for {some(repr(network.names[a]) for a in lacking)}.")
    return table.values[rows[: network.size]]


def by_hypothesis(setting: Any, key: str, names: list[str], network: Network, seed: Seed) -> Array:
    """A setting that has a list in the hypotheses' order, or a table by their names, for each agent or for all.

    The result has the axes (agents, hypotheses, parts).
    """
    if isinstance(setting, dict) and (setting.keys() == set(names) or not is_by_owner(setting)):
        settings = zip(names, _in_order(setting, names, key), strict=True)
        parts = [spread(own, f"{key}.{name}", network.names, network.attributes, seed) for name, own in settings]
        if len({part.shape[1] for part in parts}) > 1:
            raise InputError(f"{key}: every hypothesis needs as many numbers as the others.")
        return np.stack(np.broadcast_arrays(*parts), axis=1)
    values = spread(setting, key, network.names, network.attributes, seed, read=partial(_lists, names))
    if values.shape[1] != len(names):
        hint = " For one list each, write { values = [...] }." * (isinstance(setting, list) and network.size > 1)
        raise InputError(f"{key}: there are {values.shape[1]:,} values for {len(names):,} hypotheses.{hint}")
    return values


def _in_order(table: dict[str, Any], names: list[str], key: str) -> list[Any]:
    given = {look_up(name, names, f"{key}: there is no hypothesis"): value for name, value in table.items()}
    if len(given) < len(table):
        raise InputError(f"{key}: a hypothesis is given twice.")
    if lacking := [name for name in names if name not in given]:
        raise InputError(f"{key}: there is nothing for {some(map(repr, lacking))}.")
    return [given[name] for name in names]


def _lists(names: list[str], cells: Any, key: str) -> Array:
    try:
        values = np.array([_in_order(c, names, key) if isinstance(c, dict) else c for c in cells], dtype=float)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError):
        values = np.empty(0)
    if values.ndim > 3 or not values.size or np.isnan(values).any():
        hint = " For one list each, write { values = [...] }." * (values.ndim > 3)
        raise InputError(f"{key}: expected a number for each hypothesis, or lists of numbers of one length.{hint}")
    return values.reshape(*values.shape, *[1] * (3 - values.ndim))


def numbers_of_names(setting: Any, key: str, names: list[str], network: Network, seed: Seed) -> Array | None:
    """The hypothesis that a setting names for each agent or for all, or None if it gives parameters instead."""
    keys = {lower(name) for name in setting} if isinstance(setting, dict) else set()
    if "uniform" in keys or "complement" in keys:
        return None
    with suppress(_NoNames):
        numbers = spread(setting, key, network.names, network.attributes, seed, read=partial(_numbers, names))
        return numbers if numbers.shape[1] == 1 else None
    return None


def _numbers(names: Sequence[str], cells: Any, key: str) -> Array:
    """Where hypotheses are named by numbers, a number is a name, and a parameter is written as a list."""
    kinds = (str, int, float) if any(map(_is_number, names)) else str
    are_names = [isinstance(cell, kinds) for cell in cells] if isinstance(cells, list) else []
    if not any(are_names):
        raise _NoNames
    if not all(are_names):
        raise InputError(f"{key}: give names or parameters, not both. A change of truth can set some agents apart.")
    found = {
        cell: names.index(look_up(as_text(cell), names, f"{key}: there is no hypothesis"))
        for cell in dict.fromkeys(cells)
    }
    return np.array([found[cell] for cell in cells], dtype=float)[:, None]
