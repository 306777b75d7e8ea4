"""Classes and functions that were handed to the Python API, and what stands for them outside this process.

Another process can only import an object from its file. It gets the same object only if no global has been changed
here, and no file edited since it was imported, so the two are compared.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from inspect import getclosurevars
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.user_code import Code, read_code
from beliefwire.protocol.errors import InputError, some

State = dict[str, str]  # a digest for each global, method and class attribute


def file_reference(reference: str) -> str | None:
    """The "file.py:Name" under which an object in memory can be imported, if there is one."""
    thing = plugins.find(reference, "", {})
    module = sys.modules.get(getattr(plugins.unwrapped(thing), "__module__", ""))
    file = getattr(module, "__file__", None) or ""
    if module is None or module.__name__ == "__main__" or not file.endswith(".py") or not Path(file).is_file():
        return None
    return next((f"{Path(file).resolve()}:{name}" for name, value in vars(module).items() if value is thing), None)


def for_other_processes(reference: str, by_value: bool = False) -> str:
    """A reference that means the same in any process. With `by_value`, one that has no file is left to be packed."""
    if not reference.startswith(plugins.IN_MEMORY):
        return reference
    name, in_file = reference.split(":")[1], file_reference(reference)
    way_out = 'or call run with engine="simulated"'
    if not in_file and by_value:
        return reference
    if not in_file:
        raise InputError(
            f"{name} was made in a notebook, a function or __main__, or is a partial with no name in its module, so "
            f'other processes cannot import it. Name it in a file of its own and pass "that_file.py:{name}", {way_out}.'
        )
    if changed := differences(state_in_memory(in_file), in_file):
        raise InputError(
            f"{changed} changed in this process, or the file has been edited since it was imported, and other "
            f'processes would get what the file says. Make the value an option, pass "{in_file}", {way_out}.'
        )
    return in_file


def state_in_memory(reference: str) -> State:
    """Of the modules that this process itself has imported from the reference's files."""
    path, name = plugins.split_file(reference) or (Path(), "")
    code = read_code(path)
    plugins.use([code])  # What is stored or sent must be the reading that this state was taken from.
    names = {Path(file.path).resolve(): name for name, file in code.items()}
    endings = tuple({file.name for file in names})
    modules = {}
    for module in list(sys.modules.values()):
        file = str(vars(module).get("__file__")) if isinstance(module, ModuleType) else ""
        if file.endswith(endings) and not module.__name__.startswith("beliefwire_plugin_"):
            modules[names.get(Path(file).resolve(), "")] = module
    return _state(code, {key: module for key, module in modules.items() if key}, name)


def differences(state: State, reference: str) -> str:
    """Names what importing the reference's files gives otherwise than in `state`. Empty if they agree."""
    path, name = plugins.split_file(reference) or (Path(), "")
    code = plugins.code_of(path)
    files = {key.partition(" in ")[2] for key in state} & code.keys()
    fresh = _state(code, {file: plugins.load(code, file) for file in files}, name)
    return some(key for key in state if state[key] != fresh.get(key))


def _state(code: Code, modules: dict[str, ModuleType], chosen: str) -> State:
    """Globals that no function reads are left out, such as the time of the import."""
    compiled: set[CodeType] = set()
    for path, source in code.values():
        with suppress(SyntaxError, ValueError):
            compiled.update(_nested(compile(source, path, "exec")))
    read = {chosen}.union(*(function.co_names for function in compiled))
    own = {module.__name__ for module in modules.values()}

    def describe(value: Any, within: tuple[int, ...] = ()) -> Any:
        """The same for equal values, in any process and wherever their files are."""
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return value.dtype.str, value.shape, sha256(value.tobytes()).hexdigest()
        if isinstance(value, int | float | complex | str | bytes | None):
            return value
        parts = () if id(value) in within else _parts(value, own, compiled)
        described = [repr(describe(part, (*within, id(value)))) for part in parts]
        label = value.__qualname__ if isinstance(value, type | FunctionType) else type(value).__name__
        return label, sorted(described) if isinstance(value, set | frozenset) else described

    values = {}
    for file, module in modules.items():
        for name, value in vars(module).items():
            if name in read and not name.startswith("__"):
                values[f"{name} in {file}"] = value
            if isinstance(value, type) and value.__module__ == module.__name__:
                values |= {f"{name}.{key} in {file}": member for key, member in _attributes(value)}
    return {key: sha256(repr(describe(value)).encode()).hexdigest()[:16] for key, value in values.items()}


def _parts(value: Any, own: set[str], compiled: set[CodeType]) -> Any:
    """What a value is made of. Other libraries' objects are told apart by their type alone."""
    match value:
        case type() | ModuleType():
            return ()
        case dict():
            return list(value.items())
        case list() | tuple() | set() | frozenset():
            return value
        case partial():
            return value.func, value.args, value.keywords
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case FunctionType() if value.__globals__.get("__name__") in own:
            # Another loader, such as pytest's, rewrites what it imports, and dataclasses generate their methods.
            as_written = isinstance(value.__globals__.get("__loader__"), SourceFileLoader)
            edited = as_written and value.__code__.co_filename.endswith(".py") and value.__code__ not in compiled
            return edited, value.__defaults__, value.__kwdefaults__, getclosurevars(value).nonlocals
    if type(value).__module__ in own or isinstance(value, SimpleNamespace):
        return _attributes(value)
    if hasattr(type(value), "to_numpy"):
        return value.to_numpy().tolist()
    return [value.__wrapped__] if "__wrapped__" in getattr(value, "__dict__", ()) else ()


def _attributes(value: Any) -> list[tuple[str, Any]]:
    members = getattr(value, "__dict__", {}).items()
    return [(key, item) for key, item in members if key in ("__init__", "__call__") or not key.startswith("__")]


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
