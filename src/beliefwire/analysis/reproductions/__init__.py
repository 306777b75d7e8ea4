"""Published experiments. Each module has `settings(changes)`, and `conclude(sweep)`, which draws its figures."""

from importlib import import_module
from types import ModuleType

from beliefwire.protocol.errors import InputError, suggest

NAMES = ("exponential-families", "concentration", "communities", "exact")


def find_experiment(name: str) -> ModuleType:
    if name not in NAMES:
        raise InputError(f"There is no experiment {name!r}. {suggest(name, NAMES)}")
    return import_module(f"{__name__}.{name.replace('-', '_')}")
