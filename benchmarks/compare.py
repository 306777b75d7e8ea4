"""Runs beliefwire, bare loops and other frameworks in turn on the ring workload, and prints medians."""

import json
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from measure import BELIEFWIRE, measure, settings
from rich.console import Console
from rich.table import Table

Contender = Callable[[int, int], list[str]]


def script(name: str, *more: str) -> Contender:
    return lambda agents, rounds: [sys.executable, str(Path(__file__).with_name(name)), str(agents), str(rounds), *more]


def ours(*options: str) -> Contender:
    def command(agents: int, rounds: int) -> list[str]:
        size = settings(f"graph.n={agents}", f"rounds={rounds}", "expect={}")
        return [*BELIEFWIRE, "run", "ring", "--no-report", "--out", "out", *size, *options]

    return command


PROCESSES = {"beliefwire": ours(), "bare pyzmq": script("bare_zmq.py")}
VARIANTS = {
    "beliefwire, CURVE over TCP": ours("--set", "timing.transport=tcp"),
    "beliefwire, simulated": ours("--engine", "simulated"),
}
PEERS = {  # osBrain over TCP sets the goal, so it runs next to beliefwire: a machine's speed drifts
    "mango": script("with_mango.py"),
    "osBrain, ipc": script("with_osbrain.py", "ipc"),
    "osBrain, TCP": script("with_osbrain.py", "tcp"),
}
ARRAYS = {"bare numpy": script("bare_numpy.py"), "beliefwire": ours("--engine", "array")}
CONTESTS = {
    "ring-100": (100, 1500, (PEERS if find_spec("osbrain") and find_spec("mango") else {}) | PROCESSES | VARIANTS),
    "ring-1000": (1000, 200, PROCESSES),
    "array-1000": (1000, 20_000, ARRAYS),
    "array-100000": (100_000, 300, ARRAYS),
}


def once(command: list[str], memory: bool = False) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        measured, summary = measure(command, Path(folder), memory), Path(folder, "out", "summary.json")
        if summary.exists():
            return {**json.loads(summary.read_text())["timing"], "peak_mib": measured.peak_mib}
        line = next(line for line in measured.output.splitlines() if line.startswith("{"))
        return {**json.loads(line), "peak_mib": measured.peak_mib}


def main(
    contests: Annotated[list[str] | None, typer.Argument(help=f"Some of {', '.join(CONTESTS)}.")] = None,
    repeats: int = 3,
) -> None:
    for contest in contests or CONTESTS:
        agents, rounds, contenders = CONTESTS[contest]
        commands = {name: contender(agents, rounds) for name, contender in contenders.items()}
        memory = {name: once(command, memory=True)["peak_mib"] for name, command in commands.items()}  # warms up too
        turns = [{name: once(command) for name, command in commands.items()} for _ in range(repeats)]
        table = Table("", "agent-rounds/s", "beliefwire is", "start-up, s", "MiB per agent", title=contest)
        for name in commands:
            table.add_row(
                name,
                f"{agents * rounds / median(turn[name]['run_s'] for turn in turns):,.0f}",
                f"{median(turn[name]['run_s'] / turn['beliefwire']['run_s'] for turn in turns):.2f}x",
                f"{median(turn[name]['startup_s'] for turn in turns):.2f}",
                f"{memory[name] / agents:.3g}",
            )
        Console(width=110).print(table)


if __name__ == "__main__":
    typer.run(main)
