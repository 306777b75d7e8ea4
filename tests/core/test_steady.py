"""Steady stretches and paired rounds save time, and change nothing else."""

import networkx as nx
import numpy as np
import pytest
from helpers import sensors
from msgspec.structs import replace
from scripted import RUN, Script, spec_of

import beliefwire
from beliefwire.agent.core.agent import Agent
from beliefwire.agent.core.pairs import rank_agents
from beliefwire.agent.core.steady import SteadyRounds
from beliefwire.coordinator.control.coordinator import Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.simulated import Simulation
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.recording.outcome import outcome_of
from beliefwire.protocol import messages as m

BRIEF = {"patience": "100ms"}
CASES = {
    "plain": {},
    "several batches of observations": {"rounds": 700, "graph": {"kind": "cycle", "n": 4}},
    "psi": {"record": {"psi": True}, "rule": {"name": "adaptive"}},
    "full reports": {"model": {"family": "gaussian-mean", "grid": {"low": 0, "high": 6, "points": 600}}, "rounds": 70},
    "exact": {"rule": {"name": "exact", "method": "origin"}},
    "liar": {"faults": [{"kind": "lying", "agents": ["1"], "value": 9.0, "at": 9, "duration": 7}]},
    "cut": {"faults": [{"kind": "partition", "agents": ["1"], "at": 9, "duration": 7}]},
    "death": {"timing": BRIEF, "faults": [{"kind": "crash", "agents": ["1"], "at": "12.5ms"}]},
    "restart": {"timing": BRIEF, "faults": [{"kind": "crash", "agents": ["1"], "at": "12.5ms", "duration": "1s"}]},
    "pause": {"timing": BRIEF, "faults": [{"kind": "pause", "agents": ["1"], "at": "12.5ms", "duration": "1s"}]},
    "one lossy agent": {"faults": [{"kind": "loss", "agents": ["1"], "rate": 0.2, "at": 15, "duration": 9}]},
    "duplicates": {"faults": [{"kind": "duplicate", "agents": ["1"], "rate": 0.3}]},
    "reordering": {"faults": [{"kind": "delay", "agents": ["1"], "mean": "2ms", "jitter": "2ms"}]},
}


def simulate(scenario, cores):
    simulation = Simulation(make_plan(beliefwire.scenario(scenario)), Setup(shared_cores=cores))
    simulation.launch()
    while simulation.coordinator.stage is not Stage.OVER:
        simulation.advance(1000)
    return simulation


@pytest.mark.parametrize("cores", [0, 1])
@pytest.mark.parametrize("case", CASES)
def test_an_agent_does_the_same_with_steady_stretches_as_without(case, cores, monkeypatch):
    def all_that_is_done():
        done, steady_steps, step = [], 0, Agent.step

        def watched(agent, message, now_s):
            nonlocal steady_steps
            stretch, effects = agent._steady, step(agent, message, now_s)
            steady_steps += stretch is not None and stretch is agent._steady
            for notice in effects.notices if effects else ():
                if isinstance(notice, m.Report):  # The delays are added up in another order.
                    notice.counts.delay_s = round(notice.counts.delay_s, 9)
            done.append((agent.spec.agent, now_s, agent.deadline_s, repr(effects)))
            return effects

        with monkeypatch.context() as patch:
            patch.setattr(Agent, "step", watched)
            simulate(sensors(18, 40, "small-world") | CASES[case], cores)
        return done, steady_steps

    with_stretches, steady_steps = all_that_is_done()
    monkeypatch.setattr(SteadyRounds, "steady", lambda self, end: None)
    assert (with_stretches, 0) == all_that_is_done()
    assert steady_steps > 500


@pytest.mark.parametrize(
    "change",
    [
        {"run": RUN + 1},
        {"sender": "stranger"},
        {"payload": bytes(16)},
        {"payload": b""},
        {"payload": np.array([np.nan, 2.0, 1.0]).tobytes()},
    ],
)
def test_a_bad_frame_is_rejected_in_a_steady_stretch(change):
    agent = Script(spec_of())
    for round_ in (1, 2, 3):
        agent.frame(round_)
    assert agent.agent._steady
    assert agent.give(replace(m.Frame(RUN, "1", 0, 4, 2, 0.0, bytes(24)), **change)) == []
    assert agent.frame(4) == ["frame 5 to 1"]
    counts = agent.finish().counts
    assert (counts.rejected, counts.delivered) == (1, 4)


@pytest.mark.parametrize("kind", ["erdos-renyi", "small-world", "scale-free", "cycle"])
def test_rounds_are_paired_on_every_link_of_a_sparse_graph_and_change_no_bit(kind):
    def ending(cores):
        simulation = simulate(sensors(21, 21, kind), cores)
        specs = [agent.spec for agent in simulation.awake.values()]
        assert [len(spec.partners) for spec in specs] == [len(spec.neighbours) * cores for spec in specs]
        assert simulation.coordinator.ended_s < 0.006 * 22, "nobody had to wait for a timer"
        outcome = outcome_of(simulation.coordinator, 0.0, 0.0)
        return outcome.beliefs.tolist(), list(outcome.agents["sent"]), list(outcome.agents["delivered"])

    assert ending(cores=1) == ending(cores=0)


def test_a_frame_for_a_partner_waits_for_the_next_one_or_for_any_irregularity():
    def held():
        agent = Script(replace(spec_of("1"), lower_partners=1, partners=["2", "0"]))
        assert agent.opening == ["frame 1 to 0"]
        agent.frame(1, sender="0")
        assert agent.frame(1, sender="2") == ["frame 1 to 2", "frame 2 to 2"]
        agent.frame(2, sender="2")
        return agent

    assert held().frame(2, sender="0") == ["frame 2 to 0", "frame 3 to 0"]
    assert held().give(m.Hold("1")) == ["frame 2 to 0"]
    assert held().wait_for("frame 2 to 0") < 1


@pytest.mark.parametrize(
    ("graph", "has_faults", "ranks"),
    [
        (nx.grid_2d_graph(3, 4), True, 2),
        (nx.cycle_graph(41), True, 2),
        (nx.cycle_graph(41), False, 3),
        (nx.complete_graph(40), False, 10),
        (nx.complete_graph(40), True, 0),
        (nx.complete_graph(12), False, 0),
        (nx.star_graph(60), False, 0),
    ],
)
def test_agents_are_ranked_only_as_far_as_two_cores_stay_busy(graph, has_faults, ranks):
    assert len(set(rank_agents(nx.to_scipy_sparse_array(graph), 2, has_faults) or ())) == ranks
