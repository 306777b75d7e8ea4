"""A sweep's data and code as they were when it began, which is what each of its settings runs on."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from beliefwire import __version__
from beliefwire.agent import plugins
from beliefwire.agent.user_code import Code, digests
from beliefwire.coordinator.recording.provenance import keep_copy
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.bundle import (
    DATA_KEYS,
    bundle,
    code_references,
    digest_of,
    entry_point_digests,
    value_at,
    with_value_at,
)
from beliefwire.coordinator.scenario.by_value import Packed, pack
from beliefwire.protocol.errors import RunError


def check_release(release: str) -> None:
    if release != __version__:
        raise RunError(f"its worker runs beliefwire {__version__}, not {release}. Install the same everywhere.")


class Task(NamedTuple):
    """One setting's inputs, as a worker gets them."""

    table: dict[str, Any]
    code: list[Code]  # for a worker on this machine, where the code keeps its own paths
    files: dict[str, bytes]  # for any other worker
    sha256: dict[str, str]  # of the data files, by their names in the table
    entry_points: dict[str, dict[str, str]]
    objects: dict[tuple[str, str], Packed]  # code that has no file, by its section and key

    @contextmanager
    def opened(self) -> Iterator[Scenario]:
        """What could not be copied is checked before and after, so that no result comes from a file that changed."""
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in self.files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(contents)
            plugins.use(self.code)
            self._verify(folder)
            table = _replaced(self.table, {place: packed.unpack() for place, packed in self.objects.items()})
            yield Scenario.model_validate(table, context=Path(folder).joinpath)
            self._verify(folder)

    def _verify(self, folder: str) -> None:
        for name, digest in self.sha256.items():
            if digest_of(Path(folder, name)) != digest:
                raise RunError(f"{name} has changed since the sweep began.")
        if self.entry_points and entry_point_digests(self.table) != self.entry_points:
            raise RunError(f"the installed code of {', '.join(self.entry_points)} is not what the sweep began with.")


class Inputs:
    def __init__(self, scenarios: list[Scenario]) -> None:
        self._tables = [scenario.as_table() for scenario in scenarios]
        self._bundles = [bundle(table) for table in self._tables]
        self._entry_points = [entry_point_digests(table) for table in self._tables]
        packed = cache(pack)
        self._objects = [
            {place: packed(name) for place, name in code_references(s).items() if name.startswith(plugins.IN_MEMORY)}
            for s in scenarios
        ]
        self._sha256 = {path: digest_of(path) for path in {path for b in self._bundles for path in b.data.values()}}
        self._places = {path: path for path in self._sha256}
        self._read = cache(Path.read_bytes)

    def digests(self) -> list[str]:
        """One for each setting, of all that its result depends on, and of no path."""
        found = []
        for (table, data, code), entry_points, objects in zip(
            self._bundles, self._entry_points, self._objects, strict=True
        ):
            table = _replaced(table, {place: packed.digest for place, packed in objects.items()})
            files = {name: self._sha256[path] for name, path in data.items()}
            facts = table, files, {folder: digests(each) for folder, each in code.items()}, entry_points
            found.append(sha256(json.dumps(facts, sort_keys=True, default=_described).encode()).hexdigest())
        return found

    def keep(self, folder: Path) -> None:
        """Copies the data files, so that the originals may change while the sweep runs."""
        for path, digest in self._sha256.items():
            if keep_copy(path, copy := folder.absolute() / digest[:16] / path.name):
                self._places[path] = copy

    def task(self, number: int, shares_disk: bool) -> Task:
        bundled, table, entry_points = self._bundles[number], self._tables[number], self._entry_points[number]
        if not shares_disk:
            files = {name: file.source for name, file in bundled.code_files.items()}
            files |= {name: self._read(self._places[path]) for name, path in bundled.data.items()}
            expected = {name: self._sha256[path] for name, path in bundled.data.items()}
            return Task(bundled.table, [], files, expected, entry_points, self._objects[number])
        for key in DATA_KEYS:
            if isinstance(path := value_at(table, key), str):
                table = with_value_at(table, key, str(self._places[Path(path)]))
        expected = {str(self._places[path]): self._sha256[path] for path in bundled.data.values()}
        return Task(table, list(bundled.code.values()), {}, expected, entry_points, self._objects[number])


def _replaced(table: dict[str, Any], values: dict[tuple[str, str], str]) -> dict[str, Any]:
    for key, value in values.items():
        table = with_value_at(table, key, value)
    return table


def _described(value: Any) -> str:
    """A DataFrame, a graph or a date, as text that changes with its contents."""
    if hasattr(value, "columns"):
        return repr(value.dtypes.to_dict()) + sha256(pd.util.hash_pandas_object(value).to_numpy()).hexdigest()
    if hasattr(value, "edges"):
        return repr((value.is_directed(), list(value.nodes(data=True)), list(value.edges(data=True))))
    return repr(value)
