"""Random networks under random faults that all heal. `python tests/fuzz.py FIRST END` runs a range of seeds.

Agent i only observes category i of a multinomial, so a belief's i-th coordinate is how much of i's evidence it holds.
"""

import sys

import numpy as np
import oracle

import beliefwire
from beliefwire.coordinator.control.coordinator import Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.simulated import Simulation
from beliefwire.coordinator.plan.building import make_plan


def draw_scenario(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def time(low, high):
        return f"{rng.uniform(low, high):.4f}s"

    n, rule, mode = int(rng.integers(2, 9)), pick("geometric", "exact"), pick("lockstep", "free")
    kind = pick("cycle", "path", "star", "complete", "erdos-renyi")
    directed = rule == "geometric" and kind in ("cycle", "complete") and bool(pick(0, 1))
    patience, faults = pick("60ms", "150ms", "5s"), []
    for _ in range(rng.integers(1, 6)):
        fault = pick(
            {"kind": "loss", "rate": rng.uniform(0, 0.7), "burst": pick(1, 4)},
            {"kind": "loss", "rate": {"uniform": [0.0, 0.8]}},
            {"kind": "loss", "rate": 1, "links": [["0", "1"]]}
            if kind != "erdos-renyi"
            else {"kind": "loss", "rate": 1},
            {"kind": "delay", "mean": time(0, 0.04), "jitter": time(0, 0.04)},
            {"kind": "duplicate", "rate": 0.5},
            {"kind": "bandwidth", "bytes_per_s": rng.uniform(5e3, 5e4)},
            {"kind": "partition", "count": int(rng.integers(1, n))},
            {"kind": "pause", "count": 1},
            {"kind": "crash", "count": pick(1, 2), "restart": pick("checkpoint", "checkpoint", "empty")},
            {"kind": "crash", "count": 1},
        )
        # A cut that lasts some rounds outlasts any patience, so the long patience goes with times only.
        duration = pick(time(0.001, 0.4), time(0.001, 0.4) if patience == "5s" else int(rng.integers(1, 15)))
        faults.append({**fault, "at": pick(time(0, 0.3), int(rng.integers(0, 15))), "duration": duration})
    if rng.random() < 0.2:
        faults.append({"kind": "churn", "rate": 0.03, "duration": 15, "downtime": time(0.01, 0.2)})
    if rng.random() < 0.2:
        faults.append({"kind": "join", "count": 1, "at": pick(time(0, 0.2), int(rng.integers(2, 15)))})
    return {
        "seed": seed,
        "rounds": 140,
        "graph": {"kind": kind, "n": n, "directed": directed, **({} if directed else {"weights": "metropolis"})},
        "model": {"family": "multinomial"},
        "observations": {"truth": {"values": np.eye(n).tolist()}},
        "rule": {"name": rule},
        "timing": {"mode": mode, "tick": {"uniform": ["8ms", "20ms"]}, "patience": patience},
        "faults": faults,
        "record": {"every": 1000},
    }


def check(seed):
    table = draw_scenario(seed)
    plan = make_plan(beliefwire.scenario(table))
    simulation = Simulation(plan, Setup())
    core, exact = simulation.coordinator, table["rule"]["name"] == "exact"
    simulation.launch()
    while core.stage is not Stage.OVER:
        simulation.advance(1000)
        assert simulation.now_s < 120, "it does not finish"
    assert not core.degraded
    reports = [member.report for member in core.agents.all]
    assert [report.rounds for report in reports] == [plan.rounds] * len(reports)
    held = np.array([report.observations for report in reports])
    assert (
        held + [r.observations_lost for r in reports] == [plan.rounds + 1 - m.first_round for m in core.agents.all]
    ).all()
    beliefs = np.array([np.frombuffer(report.belief) for report in reports])
    # Lockstep stops with the last observations still on their way.
    if exact and plan.free:
        assert (beliefs == held).all(), "it did not settle on the total"
    elif exact:
        assert (beliefs >= held - len(held)).all(), "it did not catch up with the total"
    else:
        assert (beliefs > 0).all(), "someone's evidence never reached someone else"
    unchanged = all(fault["kind"] != "join" and fault.get("restart") != "empty" for fault in table["faults"])
    if not plan.free and not exact and table["timing"]["patience"] == "5s" and unchanged:
        clean = oracle.recursion(_weights(plan.network), 0.0, np.tile(np.eye(len(held)), (plan.rounds, 1, 1)))
        assert np.allclose(beliefs, clean, rtol=1e-12), "short outages changed the numbers"


def _weights(network):
    arcs = zip(network.speakers, network.listeners, strict=True)
    return oracle.weights(arcs, "uniform" if network.directed else "metropolis", network.directed, network.size)


if __name__ == "__main__":
    failures = 0
    for seed in range(*map(int, sys.argv[1:3])):
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(seed, repr(error), flush=True)
    sys.exit(f"{failures} seed(s) failed" if failures else 0)
