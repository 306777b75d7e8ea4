import json
import socket
import time

import numpy as np
import psutil

OWN_RULE = """import beliefwire
class Mine(beliefwire.Rule):
    def update(self, belief, evidence, heard):
        return heard.mean() + evidence
"""


def sensors(n=6, rounds=40, kind="cycle", **sections):
    """A small scenario in which every agent has its own truth, so that a mistake in fusion shows."""
    return {
        "seed": 5,
        "rounds": rounds,
        "graph": {"kind": kind, "n": n},
        "model": {"family": "gaussian-mean", "sd": {"uniform": [0.5, 2.0]}},
        "observations": {"truth": {"uniform": [1.0, 5.0]}},
        **sections,
    }


def final_beliefs(result):
    """A row of the belief's keys for each agent, from a result or a summary."""
    agents = getattr(result, "summary", result)["agents"]
    return np.array([np.hstack(list(agent["belief"].values())) for agent in agents.values()], dtype=float)


def of_agents(result, key):
    return [agent[key] for agent in getattr(result, "summary", result)["agents"].values()]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return value


def events(folder, name=None):
    path = folder / "events.jsonl"
    found = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
    return [event for event in found if name in (None, event["event"])]


def wait_for_rounds(folder):
    """Until the run has stored some rounds. Returns each agent's pid."""
    wait_until(lambda: list(folder.glob("metrics.parquet/part-*")))
    return {event["agent"]: event["pid"] for event in events(folder, "start")}


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_ports(count=1):
    """The first of some consecutive ports, below those that the kernel hands out by itself."""
    for first in np.random.default_rng().integers(10_000, 30_000, 100).tolist():
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first
    raise AssertionError("no free ports")
