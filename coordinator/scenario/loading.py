"""From a file, a shipped name or a table, with overrides, to a checked scenario."""

import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from beliefwire import scenarios
from beliefwire.agent import plugins
from beliefwire.coordinator.scenario import limits, objects
from beliefwire.coordinator.scenario.bundle import code_references
from beliefwire.coordinator.scenario.graph import Graph, GraphFile
from beliefwire.coordinator.scenario.migration import migrate
from beliefwire.coordinator.scenario.schema import Scenario
from beliefwire.coordinator.scenario.stored_inputs import Provenance
from beliefwire.coordinator.scenario.text import read_text
from beliefwire.protocol.errors import InputError, suggest

DEEPEST_NESTING = 12
# Changing one of these drops the keys that belonged to its old value (None: all the others in its section).
_FILE_KEYS = GraphFile.model_fields.keys() - Graph.model_fields.keys()
_DEPENDANTS = {"rule.name": None, "graph.kind": ("p", "k", "m", "sizes", *_FILE_KEYS)}


def locate(source: str | Path) -> Path:
    shipped = scenarios.shipped()
    if Path(source).is_dir() and (Path(source) / "scenario.toml").is_file() and source not in shipped:
        return Path(source) / "scenario.toml"
    if Path(source).is_file():
        return Path(source)
    if str(source) in shipped:
        return shipped[str(source)]
    hint = "" if Path(source).suffix else f" {suggest(source, shipped)}"
    raise InputError(f"{source}: no such file, and no shipped scenario of that name.{hint}")


def load_scenario(
    source: str | Path | Mapping[str, Any] | Scenario, changes: Mapping[str, Any] = {}, keeps_code: bool = False
) -> Scenario:
    """`changes` has dotted keys, such as "graph.n". With `keeps_code`, users' files are not read anew."""
    if not isinstance(source, str | Path | Mapping | Scenario) or not isinstance(changes, Mapping):
        raise InputError("A scenario is a path, a shipped name, a dict or a Scenario, and `set` is a dict.")
    path, origin = None, ""
    if isinstance(source, Scenario):
        table = source.as_table()
    elif isinstance(source, Mapping):
        table = dict(source)
    else:
        path = locate(source)
        origin = f"{path}: "
        try:
            table = tomllib.loads(read_text(path, limits.SCENARIO_BYTES))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        except RecursionError:
            raise InputError(f"{path} is nested more than {DEEPEST_NESTING} levels deep.") from None
    table = migrate(table)
    for key, dependants in _DEPENDANTS.items():
        table = _without_dependants(table, key, dependants, changes.get(key))
    for key, value in changes.items():
        table = _with_value(table, key.split("."), value, key)
    _check_nesting(table, origin)
    stored = Provenance.beside(path) if path else None
    try:
        scenario = Scenario.model_validate(table, context=path and _file_finder(path, changes, stored))
    except ValidationError as error:
        raise InputError("\n".join(origin + _describe(problem) for problem in error.errors()[:5])) from None
    for reference in () if keeps_code else code_references(scenario).values():
        plugins.forget(reference)  # The file may have been edited since an earlier run in this process.
    if path and stored:
        stored.check_code(path.parent, scenario, changes)
    return scenario


def for_other_processes(scenario: Scenario, by_value: bool = False) -> Scenario:
    """The scenario with each class or function in memory replaced by its file."""
    for (section, key), reference in code_references(scenario).items():
        try:
            changed = getattr(scenario, section).model_copy(
                update={key: objects.for_other_processes(reference, by_value)}
            )
        except InputError as error:
            raise InputError(f"{section}.{key}: {error}") from None
        scenario = scenario.model_copy(update={section: changed})
    return scenario


def _file_finder(scenario: Path, changes: Mapping[str, Any], stored: Provenance | None) -> Callable[[Path], Path]:
    """A file is beside the scenario. One that a change names may be in the working folder instead."""
    changed = set(_paths_in(dict(changes)))
    is_shipped = scenario.parent == scenarios.FOLDER

    def find(name: Path) -> Path:
        beside = scenario.parent / name
        if name not in changed:
            return stored.find(scenario.parent, name) if stored else beside
        return next(filter(os.path.exists, (name, beside) if is_shipped else (beside, name)), name)

    return find


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, str | Path):
        text = str(value).strip().replace("\\", "/")
        yield (plugins.split_file(text) or [Path(text)])[0]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)


def parse_value(text: str) -> Any:
    """A TOML value, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip()


def split_settings(settings: Iterable[str]) -> dict[str, str]:
    parts = [setting.partition("=") for setting in settings]
    for key, equals, _ in parts:
        if not (key.strip() and equals):
            raise InputError(f"{key + equals!r} is not of the form KEY=VALUE, as in graph.n=20.")
    return {key.strip(): value for key, _, value in parts}


def _without_dependants(
    table: dict[str, Any], key: str, dependants: tuple[str, ...] | None, new: Any
) -> dict[str, Any]:
    section, name = key.split(".")
    old = table.get(section)
    if new is None or not isinstance(old, dict) or old.get(name) == new:
        return table
    return {**table, section: {k: value for k, value in old.items() if dependants and k not in dependants}}


def _with_value(node: Any, path: list[str], value: Any, key: str) -> Any:
    """A copy of the node with one value changed. None removes it."""
    if not path:
        return value
    if len(path) > DEEPEST_NESTING:
        raise InputError(f"{key[:60]}: the key has more than {DEEPEST_NESTING} parts.")
    head, rest = path[0], path[1:]
    if isinstance(node, list) or (node is None and head.isdigit()):
        items = list(node or [])
        if not head.isdigit() or int(head) > len(items):
            raise InputError(f"{key}: {head!r} must be a place in the list, from 0 to {len(items)} (a new entry).")
        index = int(head)
        return [*items[:index], _with_value([*items, None][index], rest, value, key), *items[index + 1 :]]
    table = dict(node) if isinstance(node, dict) else {}
    head = next((known for known in table if known.lower() == head.lower()), head)
    table[head] = _with_value(table.get(head), rest, value, key)
    return {name: item for name, item in table.items() if item is not None}


def _check_nesting(table: dict[str, Any], origin: str) -> None:
    level: list[Any] = [table]
    for _ in range(DEEPEST_NESTING):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    if level:
        raise InputError(f"{origin}the scenario is nested more than {DEEPEST_NESTING} levels deep.")


def _describe(problem: Any) -> str:
    place, message = problem["loc"], problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "this is required"
    elif problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        message = f"{problem['input']!r} is unknown. {suggest(problem['input'], choices)}"
    elif problem["type"] == "model_type":
        message = f"expected a table, not {problem['input']!r:.60}"
    elif problem["type"] != "value_error":
        message = f"{message.replace('Input should', 'it should')}, not {problem['input']!r:.60}"
    return f"{'.'.join(map(str, place))}: {message}" if place else message
