"""Finding users' own rules and likelihoods, and pointing at the line where they fail."""

import inspect
import traceback
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import msgpack

from beliefwire.agent.importer import import_file
from beliefwire.agent.user_code import Code, File, read_code
from beliefwire.protocol.errors import InputError, suggest

IN_MEMORY = "memory:"
_objects: dict[str, Any] = {}
_readings: dict[str, Code] = {}  # by the path of the first file; a run keeps to one reading, whatever is edited
_user_files: set[str] = set()


def split_file(reference: str) -> tuple[Path, str] | None:
    """The file and the name in "my_rule.py:MyRule", or None for any other kind of reference."""
    file, _, name = reference.rpartition(":")
    return (Path(file), name) if file.endswith(".py") else None


def reference_to(thing: Any) -> str:
    """A name, good in this process only, for a class or function that was handed to the Python API."""
    reference = f"{IN_MEMORY}{name_of(thing)}:{id(thing)}"
    _objects[reference] = thing
    return reference


def is_in_memory(reference: str) -> bool:
    return reference in _objects


def name_of(thing: Any) -> str:
    return str(getattr(unwrapped(thing), "__name__", type(thing).__name__))


def unwrapped(thing: Any) -> Any:
    """What a partial or a decorator stands for."""
    thing = inspect.unwrap(thing)
    return unwrapped(thing.func) if isinstance(thing, partial) else thing


def find(reference: str, group: str, built_in: dict[str, Any]) -> Any:
    """What a name stands for: something built in, a name in a file, or an entry point of `beliefwire.<group>`."""
    if reference in built_in:
        return built_in[reference]
    if reference in _objects:
        found = _objects[reference]
    elif reference.startswith(IN_MEMORY):
        name = reference.split(":")[1]
        raise InputError(f'{name} was in the memory of the process that ran it. Give it again, as "file.py:{name}".')
    elif place := split_file(reference):
        module = load(code_of(place[0]))
        if not hasattr(module, place[1]):
            names = [name for name in vars(module) if not name.startswith("_")]
            raise InputError(f"{place[0]} does not define {place[1]!r}. {suggest(place[1], names)}")
        return getattr(module, place[1])
    else:
        from importlib.metadata import entry_points

        installed = entry_points(group=f"beliefwire.{group}")
        if reference not in installed.names:
            hint = suggest(reference, [*built_in, *installed.names])
            raise InputError(f'{reference!r} is unknown. {hint} Your own is written "file.py:Name".')
        found = installed[reference].load()
    for member in (unwrapped(found), *getattr(found, "__dict__", {}).values()):
        if code := getattr(member, "__code__", None):
            _user_files.add(code.co_filename)
    return found


def code_of(path: Path) -> Code:
    """The reading of a file that is in use, which is made now if there is none."""
    if str(path) not in _readings:
        load(read_code(path))  # The file may add to sys.path, and only then can all its imports be found.
        use([read_code(path)])
    return _readings[str(path)]


def installed_code(name: str, group: str) -> Code:
    """The files of an entry point, or none if there is no such thing."""
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=f"beliefwire.{group}", name=name):
        if (file := import_module(entry_point.module).__file__ or "").endswith(".py"):
            return read_code(Path(file))
    return {}


def use(readings: Iterable[Code]) -> None:
    _readings.update({next(iter(code.values())).path: code for code in readings})


def forget(reference: str) -> None:
    """Have the reference's file read anew when it is next needed."""
    _readings.pop(reference.rpartition(":")[0], None)


def save_readings(file: Path) -> None:
    """For the fork server, so that agents run the very code that this process has checked."""
    file.write_bytes(msgpack.packb(list(_readings.values())))


def restore_readings(file: Path) -> None:
    use({name: File(*fields) for name, fields in code.items()} for code in msgpack.unpackb(file.read_bytes()))


def load(code: Code, name: str = "") -> ModuleType:
    """The module of one of the code's files, by default the first."""
    name = name or next(iter(code))
    _user_files.update(file.path for file in code.values())
    try:
        return import_file(code, name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{code[name].path} cannot be imported: {explain(error)}") from error


def is_users(filename: str) -> bool:
    return filename in _user_files


def explain(error: BaseException) -> str:
    """The error and, if it passed through a user's file, the last line of theirs."""
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    where = f" ({theirs[-1].filename}, line {theirs[-1].lineno}: {theirs[-1].line})" if theirs else ""
    return f"{type(error).__name__}: {error}{where}"


def return_line(function: Any) -> str:
    """Where a function ends, to blame it for what it returned."""
    function = unwrapped(function)
    if not (code := getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)):
        return name_of(function)
    return f"{code.co_filename}, line {max(line or 0 for _, _, line in code.co_lines())}"
