"""Classes and functions that have no file, such as a notebook's, packed for other processes with all that they use."""

import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from beliefwire.agent import plugins
from beliefwire.agent.user_code import INSTALLED, NEVER_USERS
from beliefwire.protocol.errors import InputError


class Packed(NamedTuple):
    data: bytes
    digest: str  # It is the same when a script or a notebook is run again, and changes with any code or value.

    def unpack(self) -> str:
        """A reference that holds in this process."""
        return plugins.reference_to(pickle.loads(self.data))


def pack(reference: str) -> Packed:
    thing, described = plugins.find(reference, "", {}), io.BytesIO()
    try:
        with _users_modules_by_value():
            _Describer(described).dump(thing)
            return Packed(cloudpickle.dumps(thing), sha256(described.getvalue()).hexdigest())
    except Exception as error:
        raise InputError(f"{plugins.name_of(thing)} uses what cannot be sent to other processes: {error}") from None


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    """A worker that imported the user's modules would miss the changes made to them here."""
    modules = {name: module for name, module in list(sys.modules.items()) if _is_users(name, module)}
    with ExitStack() as stack:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        yield


def _is_users(name: str, module: Any) -> bool:
    if type(module) is not ModuleType or name != module.__name__ or name.partition(".")[0] in NEVER_USERS:
        return False
    file = Path(vars(module).get("__file__") or "")
    return file.suffix == ".py" and not (INSTALLED & {*file.parts} or file.is_relative_to(sysconfig.get_path("stdlib")))


class _Describer(cloudpickle.Pickler):  # type: ignore[misc]
    """It leaves out what differs between two runs of the same code: a class's random id, and a cell's file name."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            parts = "name code consts names varnames freevars argcount kwonlyargcount flags exceptiontable"
            return list, ([getattr(thing, f"co_{part}") for part in parts.split()],)
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented:
            return list, ([thing.__qualname__, thing.__bases__],), reduced[2:3]
        return reduced
