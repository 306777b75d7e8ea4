"""A scenario with its files, for machines that share no disk with this one."""

import re
from pathlib import Path
from typing import Any

from beliefwire.agent import plugins
from beliefwire.coordinator.scenario.schema import Scenario

DATA_KEYS = (("graph", "file"), ("graph", "nodes"), ("observations", "file"))
CODE_KEYS = (("rule", "name"), ("model", "family"), ("model", "draw"))


def code_references(scenario: Scenario) -> dict[tuple[str, str], str]:
    names = {(section, key): getattr(getattr(scenario, section), key) for section, key in CODE_KEYS}
    return {place: name for place, name in names.items() if name}


def bundle(table: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Path]]:
    """The scenario's table with all its files in the same folder, and where each of those is now."""
    files = {}
    for section, key in DATA_KEYS:
        if isinstance(path := table[section].get(key), str):
            table[section][key] = name = f"{section}-{key}-{re.sub(r'[^A-Za-z0-9._-]', '_', Path(path).name)}"
            files[name] = Path(path)
    for section, key in CODE_KEYS:
        if place := plugins.split_file(table[section].get(key, "")):
            table[section][key] = f"{place[0].name}:{place[1]}"
            files[place[0].name] = place[0]
    return table, files
