"""Response times, the largest jobs, memory over a long run, and what idling and the dashboard cost."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Annotated, Any
from urllib.request import urlopen

import numpy as np
import psutil
import typer
from measure import BELIEFWIRE, measure, settings

RING = [*BELIEFWIRE, "run", "ring", "--no-report"]


def responses(folder: Path) -> str:
    help_s = median(measure([*BELIEFWIRE, "--help"], folder).wall_s for _ in range(5))
    error_s = median(measure([*RING, *settings("model.sd=0")], folder, status=2).wall_s for _ in range(5))
    return f"--help {help_s:.2f} s, a bad scenario {error_s:.2f} s"


def reproduce(folder: Path) -> str:
    return f"{measure([*BELIEFWIRE, 'reproduce', 'exponential-families'], folder).wall_s:.0f} s"


def million_agents(folder: Path) -> str:
    run = measure([*RING, "--engine", "array", *settings("graph.n=1000000", "rounds=100")], folder, memory=True)
    return f"100 rounds in {run.wall_s:.0f} s and {run.peak_mib:,.0f} MiB"


def million_replicates(folder: Path) -> str:
    changes = settings("graph.n=10", "rounds=50", "replicates=1000000", "expect={}")
    run = measure([*RING, "--engine", "array", *changes], folder, memory=True)
    return f"10 agents for 50 rounds in {run.wall_s:.0f} s and {run.peak_mib:,.0f} MiB"


def million_rounds(folder: Path) -> str:
    commands = ([*RING, *settings("graph.n=3", f"rounds={rounds}")] for rounds in (100_000, 1_000_000))
    short, long = (measure(command, folder, memory=True).peak_mib for command in commands)
    return f"3 processes peak at {short:.0f} MiB over 100,000 rounds, and {long:.0f} MiB over 1,000,000"


def idle(folder: Path) -> str:
    slow = settings("graph.n=10", "rounds=1", "timing.mode=free", "timing.tick=1h")
    command = psutil.Popen([*RING, *slow], cwd=folder, stdout=subprocess.DEVNULL)
    time.sleep(4)
    agents = command.children()[0].children()
    before_s = sum(sum(agent.cpu_times()) for agent in agents)
    time.sleep(10)
    used_s = sum(sum(agent.cpu_times()) for agent in agents) - before_s
    command.terminate()
    command.wait()
    return f"{used_s / len(agents) / 10:.2%} of a core for each agent"


def dashboard(folder: Path) -> str:
    """A watched ring runs beside a plain one, so both meet the same noise. A client asks as often as the page does."""

    def processor_s(rounds: int) -> Any:
        commands = [[*RING, *settings(f"rounds={rounds}"), *more] for more in ([], ["--dashboard", "--no-pace"])]
        plain, watched = (subprocess.Popen(c, cwd=folder, stdout=subprocess.PIPE, text=True) for c in commands)
        assert watched.stdout
        base, _, token = watched.stdout.readline().split()[1].partition("?")
        with suppress(OSError):
            while json.load(urlopen(f"{base}api/state?{token}"))["frames"] == 0:
                urlopen(f"{base}api/agent?name=0&{token}").read()
                time.sleep(0.4)
        return np.array([sum(os.wait4(command.pid, 0)[2][:2]) for command in (plain, watched)])

    costs = [np.divide(*(processor_s(2500) - processor_s(500))[::-1]) - 1 for _ in range(3)]
    return f"{median(costs):+.1%} of processor time for each round ({min(costs):+.1%} to {max(costs):+.1%})"


CHECKS: dict[str, Callable[[Path], str]] = {
    check.__name__: check
    for check in (responses, reproduce, million_agents, million_replicates, million_rounds, idle, dashboard)
}


def main(names: Annotated[list[str] | None, typer.Argument(help=f"Some of {', '.join(CHECKS)}.")] = None) -> None:
    for name in names or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {CHECKS[name](Path(folder))}", flush=True)


if __name__ == "__main__":
    typer.run(main)
