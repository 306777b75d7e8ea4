"""Many replicates through the Python API, beside the numpy scripts that a user would write instead.

replicates.py [--replicates N] [--turns N] [CASE...] runs each case and its script in turn, each in a new process, and
prints medians. A time is that of the whole call, without `import beliefwire`. A ratio is our rate over the script's.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from replicates_by_hand import AGENTS, MEANS, ROUNDS, TABLES, by_hand

RING = {
    "rounds": ROUNDS,
    "graph": {"kind": "cycle", "n": AGENTS},
    "model": {"family": "gaussian-mean", "hypotheses": MEANS},
    "observations": {"truth": 0.0},
    "rule": {"name": "adaptive", "delta": 0.1},
}
NAMED = {"observations.truth": "a", "model.hypotheses": ["a", "b", "c"]}
CASES = {
    "ring": {},
    "tables": NAMED | {"model.family": "categorical", "model.parameters": {"values": TABLES}},
    "own-likelihood": {"model.family": f"{__file__}:log_likelihood", "model.draw": f"{__file__}:draw"},
    "scipy": {"model.family": "scipy.stats.laplace"},
    "own-rule": {"rule": {"name": f"{Path(__file__).with_name('own_rule.py')}:Forgetful"}},
    "liar": {"faults": [{"kind": "lying", "agents": ["3"], "value": 0.2}]},
    "random-liar": {"faults": [{"kind": "lying", "count": 1, "value": 0.2}]},
    "changing-links": {"graph.uptime": 0.8},
    "random-graph": {"graph.kind": "erdos-renyi"},
    "random-sensors": {"model.sd": {"uniform": [0.5, 2.0]}},
}


def log_likelihood(y, theta):
    return -0.5 * (y - theta) ** 2


def draw(rng, theta):
    return rng.normal(theta)


def processor_s():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(case, replicates):
    """In this process. The cases `simulated` and `simulated-serial` have a hundredth of the replicates."""
    from beliefwire import run

    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter(), processor_s()
        if case.startswith("script-"):
            by_hand(case.removeprefix("script-"), replicates)
        elif case.startswith("simulated"):
            run(RING, "simulated", out, {"replicates": replicates // 100}, workers=1 if "serial" in case else None)
        else:
            run(RING, "array", out, {"replicates": replicates, **CASES[case]})
        return time.perf_counter() - began[0], processor_s() - began[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "simulated"])
    parser.add_argument("--replicates", type=int, default=20_000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return print(json.dumps(measure(options.cases[0], options.replicates)))

    def timed(case):
        command = [sys.executable, __file__, case, "--here", f"--replicates={options.replicates}"]
        return json.loads(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))

    print("| Case | Wall, s | Processor, s | Ratio by the wall | Ratio by the processor |\n|---|---|---|---|---|")
    for case in options.cases:
        other = "simulated-serial" if case == "simulated" else f"script-{case}"
        turns = np.array([[timed(case), timed(other)] for _ in range(options.turns)])
        figures = (*turns[:, 0].T, *(turns[:, 1] / turns[:, 0]).T)
        print(f"| {case} | {' | '.join(f'{median(values):.2f}' for values in figures)} |", flush=True)


if __name__ == "__main__":
    main()
