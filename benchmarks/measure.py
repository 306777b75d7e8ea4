"""Timing one command, and the memory of its whole process tree."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

BELIEFWIRE = [sys.executable, "-m", "beliefwire"]


class Measured(NamedTuple):
    output: str
    wall_s: float
    peak_mib: float


def measure(command: list[str], folder: Path, memory: bool = False, status: int = 0) -> Measured:
    """Reading memory slows a run, so take its times from another."""
    environment, peak = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}, 0
    with tempfile.TemporaryFile("w+") as output:
        began_s = time.monotonic()
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT)
        while memory and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(member.memory_full_info().pss for member in [process, *process.children(True)]))
            time.sleep(0.2)
        process.communicate()
        code, wall_s = process.returncode, time.monotonic() - began_s
        output.seek(0)
        text = output.read()
    if code != status:
        raise RuntimeError(f"{' '.join(command)} exited with {code}:\n{text}")
    return Measured(text, wall_s, peak / 2**20)


def settings(*changes: str) -> list[str]:
    return [word for change in changes for word in ("--set", change)]
