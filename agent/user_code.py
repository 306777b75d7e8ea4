"""A user's file together with the user's modules that it imports, read at one moment.

What is stored, hashed, sent and run is this one reading, so they cannot differ if a file is edited meanwhile.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from beliefwire.protocol.errors import InputError

Parts = tuple[str, ...]  # of a module's dotted name; a last part "*" stands for every module in that package
NEVER_USERS = sys.stdlib_module_names | {"beliefwire", "__main__"}
INSTALLED = {"site-packages", "dist-packages"}


class File(NamedTuple):
    path: str
    source: bytes


# By the name that each has below a common folder, such as "lab/rules.py". The file that was asked for comes first.
Code = dict[str, File]


def digests(code: Code) -> dict[str, str]:
    return {name: sha256(file.source).hexdigest() for name, file in code.items()}


def read_code(path: Path) -> Code:
    """Follows import statements, those inside functions too, and runs nothing."""
    entry = _read(path)
    root = path.parents[_depth(path, entry.source)]
    code = {str(path.relative_to(root)): entry}
    own = path.relative_to(root).with_suffix("").parts
    wanted, seen = [own, *_imports(entry.source, own[:-1])], set()
    while wanted:
        if (parts := wanted.pop()) in seen:
            continue
        seen.add(parts)
        for name, file in _files(parts, root, own[0]):
            if str(name) not in code and file.is_file():
                code[str(name)] = _read(file)
                wanted += _imports(code[str(name)].source, name.parts[:-1])
        if parts[-1] == "*" and (folder := _place(parts[:-1], root, own[0])):
            modules = [*folder.glob("*.py"), *(file.parent for file in folder.glob("*/__init__.py"))]
            wanted += [(*parts[:-1], module.stem) for module in sorted(modules) if module.stem.isidentifier()]
    return code


def _read(path: Path) -> File:
    try:
        return File(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _nodes(source: bytes) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError, RecursionError):  # Importing the file will say what is wrong with it.
        yield from ast.walk(ast.parse(source))


def _depth(path: Path, source: bytes) -> int:
    """How many of the folders around a file are its packages: none, unless it imports from them."""
    packages = [folder.name for folder in takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)]
    levels = [node.level for node in _nodes(source) if isinstance(node, ast.ImportFrom)]
    level = max([*levels, path.name == "__init__.py"])
    by_name = {parts[0] for parts in _imports(source, ())} & {*packages[-1:]} - NEVER_USERS
    return min(max(level, len(packages)), len(path.parents) - 1) if level or by_name else 0


def _imports(source: bytes, package: Parts) -> Iterator[Parts]:
    """Whatever a module of this package may import. Some of it will be functions or constants, and match no file."""
    for node in _nodes(source):
        match node:
            case ast.Import(names):
                yield from (tuple(alias.name.split(".")) for alias in names)
            case ast.ImportFrom(module, names, level) if level <= len(package):
                base = package[: len(package) - level + 1] if level else ()
                yield from ((*base, *(module.split(".") if module else ()), alias.name) for alias in names)
            case ast.Call(ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"), arguments):
                match arguments:
                    case [ast.Constant(str(name)), *_] if name[:1].isidentifier():
                        yield tuple(name.split("."))
                    case _:
                        yield (*package, "*")


def _files(parts: Parts, root: Path, own: str) -> Iterator[tuple[PurePath, Path]]:
    """The name and the place of each file that importing this module could run."""
    for length in range(1, len(parts) + 1):
        if parts[:length] != ("__init__",) and (place := _place(parts[:length], root, own)):
            if (place / "__init__.py").is_file():
                yield PurePath(*parts[:length], "__init__.py"), place / "__init__.py"
            else:
                yield PurePath("/".join(parts[:length]) + ".py"), Path(f"{place}.py")


def _place(parts: Parts, root: Path, own: str) -> Path | None:
    """A module's path without its suffix, or None if it is not the user's."""
    if not parts or parts[0] == own:
        return root.joinpath(*parts)
    top = parts[0]
    if top in NEVER_USERS or not top.isidentifier():
        return None
    place = root / top
    if not (Path(f"{place}.py").is_file() or (place / "__init__.py").is_file()):
        with suppress(ValueError):  # The module was made in memory.
            spec = find_spec(top)
            if spec and spec.origin:
                origin = Path(spec.origin).absolute()
                place = origin.parent if spec.submodule_search_locations else origin.with_suffix("")
            elif spec and not place.is_dir():
                place = Path(next(iter(spec.submodule_search_locations or ()), place)).absolute()
    if INSTALLED & {*place.parts} or any(place.glob("*.so")):  # Compiled code can be neither copied nor loaded twice.
        return None
    return place.joinpath(*parts[1:])
