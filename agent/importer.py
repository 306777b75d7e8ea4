"""Imports users' code from its reading, inside a package of its own.

Python keeps one module for each name, and trusts cached bytecode for a second after an edit. A package for each
reading lets one process run an edited module, or two of the same name from different folders.
"""

import builtins
import importlib
import linecache
import sys
from hashlib import sha256
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import PurePath
from types import ModuleType
from typing import Any

from beliefwire.agent.user_code import NEVER_USERS, Code

_importers: dict[str, "_Importer"] = {}


def import_file(code: Code, name: str) -> ModuleType:
    """The module of one of the code's files."""
    package = f"beliefwire_plugin_{sha256(repr(code).encode()).hexdigest()[:16]}"
    if package not in _importers:
        _importers[package] = _Importer(package, code)
        sys.meta_path.insert(0, _importers[package])
    return importlib.import_module(f"{package}.{_module_name(name)}")


def unload() -> None:
    """Users' modules run anew when they are next imported, so that no global keeps what an earlier run left in it."""
    for name in [name for name in sys.modules if name.partition(".")[0] in _importers]:
        del sys.modules[name]


def _module_name(name: str) -> str:
    parts = PurePath(name).with_suffix("").parts
    return ".".join(part.replace(".", "_") for part in parts).removesuffix(".__init__")


class _Importer:
    def __init__(self, package: str, code: Code) -> None:
        self._package = package
        self._files = {f"{package}.{_module_name(name)}": file for name, file in code.items()}
        self._tops = {_module_name(name).partition(".")[0] for name in code} - NEVER_USERS
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=importlib.__getattribute__)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._files:
            file = PurePath(self._files[name].path)
            folders = [str(file.parent)] if file.name == "__init__.py" else None
            loader: Any = self
            return spec_from_file_location(name, file, loader=loader, submodule_search_locations=folders)
        is_folder = name.startswith(self._package) and any(module.startswith(f"{name}.") for module in self._files)
        return ModuleSpec(name, None, is_package=True) if is_folder else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an ordinary one."""

    def exec_module(self, module: ModuleType) -> None:
        path, source = self._files[module.__name__]
        linecache.cache.pop(path, None)
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        exec(compile(source, path, "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """An absolute import of a user's module becomes one relative to the package."""
        if not level and name.partition(".")[0] in self._tops:
            globals, level = {"__package__": self._package}, 1
        module = builtins.__import__(name, globals, locals, fromlist, level)
        return self._importlib if module is importlib else module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        is_users = name.partition(".")[0] in self._tops
        return importlib.import_module(f"{self._package}.{name}" if is_users else name, package)
