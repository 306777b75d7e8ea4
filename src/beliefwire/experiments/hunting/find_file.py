"""A find as a scenario file. It names the user's own code and data, so that a fix shows when it is run again."""

import os
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from beliefwire.agent import plugins
from beliefwire.coordinator.recording.directory import replacing
from beliefwire.coordinator.recording.provenance import write_objects
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.bundle import CODE_KEYS, DATA_KEYS, value_at, with_value_at
from beliefwire.protocol.errors import InputError


def check_place(out: Path, overwrite: bool) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name the file that a find should go in.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    folder = next(folder for folder in out.absolute().parents if folder.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{out} cannot be written, as {folder} is no folder that you may write in.")


def write_find(scenario: Scenario, out: Path, overwrite: bool) -> Path:
    """Returns where it went, which is beside `out` if another program has taken that name meanwhile."""
    out = out if overwrite else unused(out)
    folder, table = out.resolve().parent, scenario.model_dump(exclude_unset=True, exclude_none=True)
    for key in (*DATA_KEYS, *CODE_KEYS):
        if isinstance(name := value_at(table, key), str) and (key in DATA_KEYS or plugins.split_file(name)):
            table = with_value_at(table, key, _seen_from(folder, Path(name)))
    table = write_objects(table, folder, unused(folder / f"{out.stem}-inputs").name)
    with replacing(out) as temporary:
        temporary.write_text(_as_toml(table), encoding="utf-8")
    return out


def unused(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _seen_from(folder: Path, path: Path) -> str:
    """Relative within one project, so that the find can be committed with it, and absolute otherwise."""
    is_near = path.is_relative_to(folder) or all(each.is_relative_to(Path.cwd()) for each in (folder, path))
    return os.path.relpath(path, folder) if is_near else str(path)


def _as_toml(table: dict[str, Any]) -> str:
    """With a [[faults]] table for each fault, as users write them."""
    rest = {key: value for key, value in table.items() if key != "faults"}
    faults = (tomli_w.dumps({"faults": {"kind": fault["kind"], **fault}}) for fault in table["faults"])
    return "\n".join([tomli_w.dumps(rest), *(text.replace("[faults]", "[[faults]]", 1) for text in faults)])
