"""Finding users' own rules and likelihoods, and pointing at the line where they fail."""

import importlib.util
import sys
import traceback
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from beliefwire.protocol.errors import InputError, suggest

_IN_MEMORY = "memory:"
_objects: dict[str, Any] = {}
_user_files: set[str] = set()


def split_file(reference: str) -> tuple[Path, str] | None:
    """The file and the name in "my_rule.py:MyRule", or None for any other kind of reference."""
    file, _, name = reference.rpartition(":")
    return (Path(file), name) if file.endswith(".py") else None


def reference_to(thing: Any) -> str:
    """A name for a class or function handed to the Python API: its file if it can be imported, else this process."""
    module = sys.modules.get(thing.__module__)
    file = getattr(module, "__file__", None)
    name = thing.__qualname__
    if file and thing.__module__ != "__main__" and getattr(module, name, None) is thing:
        return f"{file}:{name}"
    reference = f"{_IN_MEMORY}{thing.__name__}:{id(thing)}"
    _objects[reference] = thing
    return reference


def is_in_memory(reference: str) -> bool:
    return reference.startswith(_IN_MEMORY)


def find(reference: str, group: str, built_in: dict[str, Any]) -> Any:
    """What a name stands for: something built in, a name in a file, or an entry point of `beliefwire.<group>`."""
    if reference in built_in:
        return built_in[reference]
    if reference in _objects:
        found = _objects[reference]
    elif place := split_file(reference):
        module = _load(place[0])
        if not hasattr(module, place[1]):
            names = [name for name in vars(module) if not name.startswith("_")]
            raise InputError(f"{place[0]} does not define {place[1]!r}. {suggest(place[1], names)}")
        found = getattr(module, place[1])
    else:
        from importlib.metadata import entry_points

        installed = entry_points(group=f"beliefwire.{group}")
        if reference not in installed.names:
            hint = suggest(reference, [*built_in, *installed.names])
            raise InputError(f'{reference!r} is unknown. {hint} Your own is written "file.py:Name".')
        found = installed[reference].load()
    for member in (found, *getattr(found, "__dict__", {}).values()):
        if code := getattr(member, "__code__", None):
            _user_files.add(code.co_filename)
    return found


def _load(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    name = f"beliefwire_plugin_{sha256(bytes(path) + source).hexdigest()[:16]}"  # an edited file loads afresh
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        _user_files.add(str(path))
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import the files beside it
        try:
            exec(compile(importlib.util.decode_source(source), path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{path} cannot be imported: {explain(error)}") from error
    return sys.modules[name]


def explain(error: BaseException) -> str:
    """The error and, if it passed through a user's file, the last line of theirs."""
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _user_files]
    where = f" ({theirs[-1].filename}, line {theirs[-1].lineno}: {theirs[-1].line})" if theirs else ""
    return f"{type(error).__name__}: {error}{where}"


def return_line(function: Any) -> str:
    """Where a function ends, to blame it for what it returned."""
    code = function.__code__
    return f"{code.co_filename}, line {max(line or 0 for _, _, line in code.co_lines())}"
