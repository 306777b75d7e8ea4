"""The traces in a run directory, or in a host's own folder."""

from pathlib import Path
from typing import NamedTuple

from beliefwire.agent.process.trace import FOLDER, SUFFIX, Began, DamagedTrace, read_trace, stem_of
from beliefwire.protocol.messages import Spawn


class Trace(NamedTuple):
    path: Path
    spec: Spawn
    checkpoint: bytes


def trace_files(folder: Path, agent: str | None = None) -> list[Path]:
    pattern = f"{'' if agent is None else stem_of(agent) + '.'}*{SUFFIX}"
    return sorted((folder / FOLDER if (folder / "summary.json").exists() else folder).glob(pattern))


def open_trace(path: Path) -> Trace:
    if not isinstance(began := next(read_trace(path), None), Began):
        raise DamagedTrace(f"{path} is cut short before its first record.")
    return Trace(path, began.spec, began.checkpoint)
