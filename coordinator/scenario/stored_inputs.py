"""provenance.json, by which a stored run is repeated only with the inputs and the code that it had."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from beliefwire.coordinator.scenario import objects
from beliefwire.coordinator.scenario.bundle import code_references, digest_of, entry_point_digests
from beliefwire.coordinator.scenario.schema import Scenario
from beliefwire.coordinator.scenario.versioned import read_versioned
from beliefwire.protocol.errors import InputError, some

FORMAT = 1
NAME = "provenance.json"
_WAY_OUT = "To run with something else on purpose, name it with --set."


class Provenance(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    release: str
    sha256: dict[str, str] = {}  # of each input, by its path in the run directory
    not_copied: dict[str, list[str]] = {}  # where each large file was: from the run directory, and from the root
    code_in_memory: dict[str, objects.State] = {}  # by its reference in scenario.toml
    code_from: dict[str, str] = {}  # in a traced run, the file that each folder of code was copied from
    entry_points: dict[str, dict[str, str]] = {}  # by dotted key

    @staticmethod
    def beside(scenario: Path) -> "Provenance | None":
        path = scenario.with_name(NAME)
        if scenario.name != "scenario.toml" or not path.exists():
            return None
        try:
            return Provenance.model_validate(read_versioned(path, FORMAT))
        except ValidationError:
            raise InputError(f"{path} is damaged, or is not beliefwire's.") from None

    def find(self, folder: Path, name: Path) -> Path:
        """An input, once it and the modules that were stored with it prove unchanged."""
        together = {other: self._verified(folder, other) for other in self.sha256 if _same_input(Path(other), name)}
        return together.get(str(name), folder / name)

    def _verified(self, folder: Path, name: str) -> Path:
        places = [path for place in (name, *self.not_copied.get(name, ())) if (path := folder / place).is_file()]
        for path in places:
            if digest_of(path) == self.sha256[name]:
                return path
        if places:
            raise InputError(f"{places[0].resolve()} has changed since this run was made. {_WAY_OUT}")
        was = f" It was not copied from {self.not_copied[name][-1]}." if self.not_copied.get(name) else ""
        raise InputError(f"{folder / name} is missing.{was} Put it there to repeat this run. {_WAY_OUT}")

    def check_code(self, folder: Path, scenario: Scenario, changes: Any) -> None:
        """For code that is more than its stored files."""
        in_memory = {str((folder / name).resolve()): state for name, state in self.code_in_memory.items()}
        installed = entry_point_digests(scenario.as_table()) if self.entry_points else {}
        for (section, key), reference in code_references(scenario).items():
            if (dotted := f"{section}.{key}") in changes or section in changes:
                continue
            if reference in in_memory and (changed := objects.differences(in_memory[reference], reference)):
                raise InputError(f"{dotted}: in this run {changed} differed from what the file says. {_WAY_OUT}")
            if (then := self.entry_points.get(dotted)) and then != (now := installed.get(dotted, then)):
                changed = some(sorted({name for name, _ in then.items() ^ now.items()}))
                raise InputError(f"{dotted}: {changed} of {reference!r} has changed since this run. {_WAY_OUT}")


def _same_input(first: Path, second: Path) -> bool:
    """Each input has a folder of its own in inputs/."""
    return first.parts[:2] == second.parts[:2]
